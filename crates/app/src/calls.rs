//! Deferred calls, and giving them their results.

use cheliped_admission::{Draft, OpenCall, Run};
use cheliped_agents::{Error, Missing};
use cheliped_types::{CallKey, CallState, Principal, Resolution, Resolver, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Node;
use crate::approval::typed;

const MAX_KEY_BYTES: usize = 8 << 10;
const MAX_RESULT_BYTES: usize = 1 << 20;

/// A deferred call that its run waits for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WaitingCall {
    /// The key by which the user's client resolves the call. Absent if only the application can, so
    /// that events are safe to pass on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<CallKey>,
    /// The model's id for the call, which its result will name.
    pub call_id: String,
    /// The name of the tool.
    pub tool: String,
    /// The call's arguments, as JSON text.
    pub arguments: String,
    /// When the run stops waiting.
    pub expires_at: Timestamp,
}

impl WaitingCall {
    pub(crate) fn of(open: &OpenCall) -> Option<Self> {
        let CallState::Deferred(deferred, until) = &open.state else { return None };
        Some(Self {
            key: (deferred.deferral.resolver == Resolver::Client).then(|| open.key.clone()),
            call_id: open.id.clone(),
            tool: deferred.call.name.clone(),
            arguments: deferred.call.arguments.clone(),
            expires_at: *until,
        })
    }

    /// Reads the arguments just as the tool did.
    ///
    /// # Errors
    ///
    /// Fails if the arguments are not a `T`.
    pub fn arguments<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        typed(&self.arguments)
    }
}

/// Gives the call with `key` its result, with the application's authority.
///
/// # Errors
///
/// Fails if there is no such call, if it no longer waits, or if it has another result.
pub async fn resolve(node: &dyn Node, key: &str, resolution: Resolution) -> Result<(), Error> {
    resolve_as(node, &Principal::Operator, key, resolution).await
}

pub(crate) async fn resolve_as(
    node: &dyn Node,
    principal: &Principal,
    key: &str,
    resolution: Resolution,
) -> Result<(), Error> {
    if resolution.text.len() > MAX_RESULT_BYTES {
        return Err(Error::invalid(format!("a result can have at most {MAX_RESULT_BYTES} bytes")));
    }
    let unknown = || Error::NotFound(Missing::Call);
    let key = Some(key).filter(|key| key.len() <= MAX_KEY_BYTES).ok_or_else(unknown)?;
    let key = CallKey::from(key.to_owned());
    let run_key = key.run().ok_or_else(unknown)?;
    let sessions = node.services().sessions.clone();
    loop {
        let run = sessions.store.run(&run_key).await?;
        let run = run.filter(|run| may_resolve(principal, run, &key)).ok_or_else(unknown)?;
        if run.is_resolved(&key, &resolution)? {
            return Ok(());
        }
        // If the run has ended meanwhile, the next read tells how its call stands.
        let resolve = |draft: &mut Draft| {
            let is_open = draft.open_runs().any(|run| *run.key() == run_key);
            if is_open {
                draft.resolve(&key, &resolution)?;
            }
            Ok::<_, Error>(is_open)
        };
        if sessions.ledger.transact(&run.session, resolve).await? {
            return Ok(());
        }
    }
}

fn may_resolve(principal: &Principal, run: &Run, key: &CallKey) -> bool {
    let is_for_client = match run.call(key) {
        Some(CallState::Deferred(deferred, _)) => deferred.deferral.resolver == Resolver::Client,
        Some(CallState::Stored | CallState::Started) => false,
        // Nothing that is sent can change such a call.
        _ => true,
    };
    principal.is_owner()
        || (is_for_client && run.request.requester.principal.as_ref() == Some(principal))
}
