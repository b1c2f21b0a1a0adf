//! The limit on each caller's open requests.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use cheliped_types::TenantUser;
use parking_lot::Mutex;

use crate::Refusal;

const MAX_OPEN_OF_USER: usize = 32;
const MAX_OPEN_OF_OWNER: usize = 1024;

/// A tenant and its user, or `None` for the owner.
type Name = Option<(String, String)>;

#[derive(Clone, Default)]
pub(crate) struct OpenRequests(Arc<Mutex<HashMap<Name, usize>>>);

/// One of a caller's open requests, until it is dropped.
pub(crate) struct Place {
    open: OpenRequests,
    caller: Name,
}

impl OpenRequests {
    pub(crate) fn take_place(&self, user: Option<&TenantUser>) -> Result<Place, Refusal> {
        let most = if user.is_some() { MAX_OPEN_OF_USER } else { MAX_OPEN_OF_OWNER };
        let caller = user.map(|user| (user.tenant.clone(), user.id.clone()));
        let mut open = self.0.lock();
        let count = open.entry(caller.clone()).or_default();
        if *count >= most {
            let why = format!("you have {most} requests open; wait for one to end");
            let refusal =
                Refusal::new(StatusCode::TOO_MANY_REQUESTS, why).code("rate_limit_exceeded");
            return Err(refusal.retry_after(Duration::ZERO));
        }
        *count += 1;
        Ok(Place { open: self.clone(), caller })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut open = self.open.0.lock();
        match open.get_mut(&self.caller) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = open.remove(&self.caller),
        }
    }
}
