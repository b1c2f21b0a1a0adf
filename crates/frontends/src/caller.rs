//! Who makes a request.

use async_trait::async_trait;
use axum::http::request::Parts;
use cheliped_types::TenantUser;

use crate::Refusal;

/// Whom a request acts for.
#[derive(Debug, Clone, PartialEq)]
pub struct Caller {
    /// Absent for the owner.
    pub(crate) user: Option<TenantUser>,
    pub(crate) may_approve: bool,
    pub(crate) context: Option<serde_json::Value>,
}

impl Caller {
    /// The gateway's owner, who reaches every agent with its workspace, and decides on approvals.
    pub fn owner() -> Self {
        Self { user: None, may_approve: true, context: None }
    }

    /// The user `id` of `tenant`, who reaches only what is their own.
    pub fn user(tenant: &str, id: &str) -> Self {
        Self { user: Some(TenantUser::new(tenant, id)), may_approve: false, context: None }
    }

    /// Lets a user decide on the approvals of their own runs. Otherwise their reply waits until the
    /// application or an owner has decided.
    #[must_use]
    pub fn may_approve(self, may_approve: bool) -> Self {
        Self { may_approve, ..self }
    }

    /// Stores `value` as the [context](cheliped_app::Input::context) of the request's run.
    #[must_use]
    pub fn context(self, value: impl Into<serde_json::Value>) -> Self {
        Self { context: Some(value.into()), ..self }
    }
}

/// Names the caller of a request. A function from the request's head is one.
#[async_trait]
pub trait Login: Send + Sync + 'static {
    /// Returns whom `request` acts for. It is asked before the body is read.
    ///
    /// # Errors
    ///
    /// A refusal goes to the client in its protocol's form.
    async fn caller(&self, request: &Parts) -> Result<Caller, Refusal>;
}

#[async_trait]
impl<F> Login for F
where
    F: Fn(&Parts) -> Result<Caller, Refusal> + Send + Sync + 'static,
{
    async fn caller(&self, request: &Parts) -> Result<Caller, Refusal> {
        self(request)
    }
}
