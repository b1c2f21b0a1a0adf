//! The methods, whether they are called over the wire or on the handle.

pub(crate) mod abort;
pub(crate) mod agent;
mod approvals;
mod channels;
mod chat;
pub(crate) mod commands;
#[cfg(feature = "cron")]
pub(crate) mod cron;
mod devices;
mod heartbeat;
mod history;
pub(crate) mod input;
mod refusal;
pub(crate) mod runs;
pub(crate) mod send;
pub(crate) mod sessions;
pub(crate) mod stop;
pub(crate) mod submit;
pub(crate) mod system;
pub(crate) mod uploads;
pub(crate) mod wait;

use cheliped_protocol::wire::{Error, Method};

pub(crate) use self::refusal::{Refusal, store_failed};
pub(crate) use self::submit::{check_open, check_send_policy};
use crate::caller::Caller;
use crate::core::Core;

/// The sources of the runs that clients start, which is how their keys are told apart.
const CHAT: &str = "chat";
pub(crate) const AGENT: &str = "agent";

/// A [`Method`] that [`Gateway::call`](crate::Gateway::call) can call: any but `connect` and
/// `sessions.subscribe`, which concern a connection. It cannot be implemented elsewhere.
#[expect(private_bounds, reason = "this seals the trait")]
pub trait Call: Method + Handler {}

impl<M: Handler> Call for M {}

pub(crate) trait Handler: Method {
    /// The caller has the method's own scope.
    fn handle(
        self,
        core: &Core,
        caller: &Caller,
    ) -> impl Future<Output = Result<Self::Output, Error>> + Send;
}
