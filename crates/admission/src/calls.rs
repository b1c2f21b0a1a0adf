//! What a run remembers of its tool calls, beside the transcript.

use cheliped_sessions::call_key;
use cheliped_store::digest::digest;
use cheliped_types::{CallKey, CallState, Message, Resolution, is_default, record};

use crate::Run;

record! {
    /// A stored tool call that has no result in the transcript yet.
    pub struct OpenCall {
        /// The call's key.
        key: CallKey,
        /// The model's id for the call, which its result will name.
        id: String,
    } optional {
        /// How far the call has come.
        state: CallState,
        /// The name of the tool that is called.
        name: String,
    }

    /// A deferred call whose result is in the transcript. It is kept so that a repeated resolution is
    /// told from a different one.
    pub struct ClosedCall {
        /// The call's key.
        key: CallKey,
    } optional {
        /// The digest of the resolution. Absent if the call has expired.
        digest: Option<String>,
    }
}

/// Why a deferred call was not given a result.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ResolveError {
    /// The run has no such call that could take a result.
    #[error("there is no such call")]
    Unknown,
    /// The call's time was up, or its run has ended.
    #[error("the call no longer waits for a result")]
    Expired,
    /// The call has been given another result.
    #[error("the call already has another result")]
    Conflict,
}

fn digest_of(resolution: &Resolution) -> String {
    digest(&[&resolution.text, &resolution.is_error.to_string()], 16)
}

impl Run {
    /// What goes into the keys of the run's calls. The conversation's id is random, so nobody can
    /// work a key out.
    pub fn salt(&self) -> String {
        format!(
            "{}@{}",
            self.session_id.as_deref().unwrap_or_default(),
            self.accepted_at.as_millis()
        )
    }

    /// How the open call with `key` stands.
    pub fn call(&self, key: &CallKey) -> Option<&CallState> {
        self.open_calls.iter().find(|call| call.key == *key).map(|call| &call.state)
    }

    /// Whether the call with `key` has been given `resolution` before. False if it can take it now.
    ///
    /// # Errors
    ///
    /// Fails if the call can take no result, or has another.
    pub fn is_resolved(
        &self,
        key: &CallKey,
        resolution: &Resolution,
    ) -> Result<bool, ResolveError> {
        let closed = self.closed_calls.iter().find(|call| call.key == *key);
        let earlier = match (self.call(key), closed) {
            (Some(CallState::Held), _) | (None, None) => return Err(ResolveError::Unknown),
            (Some(CallState::Resolved(earlier, _)), _) => Some(digest_of(earlier)),
            (Some(CallState::Expired(_) | CallState::Lost), _) => None,
            (Some(_), _) if self.is_open() && self.stopping.is_none() => return Ok(false),
            (Some(_), _) => None,
            (None, Some(closed)) => closed.digest.clone(),
        };
        match earlier {
            Some(earlier) if earlier == digest_of(resolution) => Ok(true),
            Some(_) => Err(ResolveError::Conflict),
            None => Err(ResolveError::Expired),
        }
    }

    /// Opens or closes the calls of `message`, which the run stores at `position`.
    pub(crate) fn track_calls(&mut self, position: u64, message: &Message) {
        match message {
            Message::Assistant(response) => {
                for (index, call) in response.tool_calls().enumerate() {
                    let key = call_key(self.key(), &self.salt(), position, index);
                    self.open_calls.push(OpenCall::new(key, &call.id).name(call.name.clone()));
                }
            }
            Message::ToolResult(result) => {
                let index = self.open_calls.iter().position(|call| call.id == result.call_id);
                let Some(call) = index.map(|index| self.open_calls.remove(index)) else { return };
                let digest = match &call.state {
                    CallState::Resolved(resolution, _) => Some(digest_of(resolution)),
                    CallState::Deferred(..) | CallState::Expired(_) | CallState::Lost => None,
                    _ => return,
                };
                self.closed_calls.push(ClosedCall::new(call.key).digest(digest));
            }
            _ => {}
        }
    }
}
