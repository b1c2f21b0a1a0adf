//! What a tenant's handle and a user's have in common.

use std::fmt;
use std::sync::Arc;

use cheliped_agents::config::Spender;
use cheliped_agents::{Decision, Error, Reviewer, Spending};
use cheliped_sessions::SessionKey;
use cheliped_store::digest::digest;
use cheliped_types::{RunKey, RunSource, TenantUser};

use crate::{Approval, Node};

const MAX_ID_BYTES: usize = 256;
const MAX_REASON_BYTES: usize = 8 << 10;

/// Checks an id that the application has chosen.
pub(crate) fn id<'a>(field: &'static str, id: &'a str) -> Result<&'a str, Error> {
    let is_valid = (1..=MAX_ID_BYTES).contains(&id.len()) && !id.contains(char::is_control);
    is_valid.then_some(id).ok_or(Error::InvalidId(field))
}

pub(crate) fn check_reviewer(by: &Reviewer) -> Result<(), Error> {
    id("the reviewer's name", &by.name)?;
    if by.reason.as_ref().is_some_and(|reason| reason.len() > MAX_REASON_BYTES) {
        return Err(Error::invalid(format!("a reason can have at most {MAX_REASON_BYTES} bytes")));
    }
    Ok(())
}

/// The key of the run that `user`, or else the owner, names by `key`, or of a run that has no such name.
pub(crate) fn run_key(user: Option<&TenantUser>, key: Option<&str>) -> Result<RunKey, Error> {
    // No tenant has an empty id.
    let (tenant, user) = user.map_or(("", ""), |user| (&user.tenant, &user.id));
    let id = match key {
        Some(key) => digest(&[tenant, user, id("the key", key)?], 16),
        None => uuid::Uuid::new_v4().simple().to_string(),
    };
    Ok(RunKey::new(RunSource::User, &id))
}

/// All that one tenant has, or one of its users. The ids are checked on each use.
#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) node: Arc<dyn Node>,
    pub(crate) tenant: String,
    pub(crate) user: Option<String>,
}

impl Scope {
    /// The user, if the scope is a user's.
    pub(crate) fn checked(&self) -> Result<Option<TenantUser>, Error> {
        let tenant = id("the tenant's id", &self.tenant)?;
        let user = self.user.as_deref().map(|user| id("the user's id", user)).transpose()?;
        Ok(user.map(|user| TenantUser::new(tenant, user)))
    }

    pub(crate) fn user(&self) -> Result<TenantUser, Error> {
        self.checked()?.ok_or(Error::InvalidId("the user's id"))
    }

    pub(crate) fn group(&self) -> Result<SessionKey, Error> {
        let user = self.checked()?;
        Ok(user.map_or_else(|| SessionKey::of_tenant(&self.tenant), |it| SessionKey::of_user(&it)))
    }

    pub(crate) async fn approvals(&self) -> Result<Vec<Approval>, Error> {
        self.checked()?;
        let services = self.node.services();
        let pending = services.approvals.pending_for(&self.tenant, self.user.as_deref()).await?;
        Ok(pending.into_iter().map(Approval::from).collect())
    }

    pub(crate) async fn decide(
        &self,
        approval: &str,
        decision: Decision,
        by: Reviewer,
    ) -> Result<(), Error> {
        self.checked()?;
        check_reviewer(&by)?;
        let approvals = self.node.services().approvals.clone();
        approvals.check_for(approval, &self.tenant, self.user.as_deref()).await?;
        approvals.resolve(approval, decision, by).await
    }

    pub(crate) async fn spending(&self) -> Result<Spending, Error> {
        let tenant = || Spender::Tenant(self.tenant.clone());
        let spender = self.checked()?.map_or_else(tenant, Spender::User);
        Ok(self.node.services().meter.spending(&spender).await?)
    }

    pub(crate) async fn erase(&self) -> Result<(), Error> {
        Box::pin(self.node.services().eraser.erase(&self.group()?, |_| Ok(()))).await.map(drop)
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entry(&self.tenant).entries(&self.user).finish()
    }
}
