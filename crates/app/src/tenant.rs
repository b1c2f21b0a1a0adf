use std::sync::Arc;

use cheliped_agents::{Decision, Error, Reviewer, Spending};

use crate::scope::Scope;
use crate::{Approval, Export, Node, User};

/// The handle for one tenant: for what concerns all of its users, such as the approvals that its staff
/// decide on. It reaches nothing of another tenant. Clones are cheap.
///
/// Every method fails as [`Error::InvalidId`] if the tenant's id is not one, and as [`Error::Store`]
/// if the store fails.
#[derive(Debug, Clone)]
pub struct Tenant(Scope);

impl Tenant {
    /// The handle for the tenant `id` on `node`. An application gets one from its gateway.
    pub fn new(node: Arc<dyn Node>, id: &str) -> Self {
        Self(Scope { node, tenant: id.into(), user: None })
    }

    /// The handle for the tenant's user `id`.
    pub fn user(&self, id: &str) -> User {
        User(Scope { user: Some(id.into()), ..self.0.clone() })
    }

    /// The calls of the tenant's users that wait for a decision, oldest first.
    pub async fn approvals(&self) -> Result<Vec<Approval>, Error> {
        self.0.approvals().await
    }

    /// As [`User::approve`], for a call of any of the tenant's users.
    pub async fn approve(&self, approval: &str, by: Reviewer) -> Result<(), Error> {
        self.0.decide(approval, Decision::AllowOnce, by).await
    }

    /// As [`User::deny`], for a call of any of the tenant's users.
    pub async fn deny(&self, approval: &str, by: Reviewer) -> Result<(), Error> {
        self.0.decide(approval, Decision::Deny, by).await
    }

    /// What the tenant's users have used together.
    pub async fn spending(&self) -> Result<Spending, Error> {
        self.0.spending().await
    }

    /// As [`User::export`], for all of the tenant's users.
    pub fn export(&self) -> Export {
        Export::of(self.0.clone())
    }

    /// As [`User::erase`], for all of the tenant's users, and for the tenant's own spending.
    pub async fn erase(&self) -> Result<(), Error> {
        self.0.erase().await
    }
}
