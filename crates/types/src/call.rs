//! How a stored tool call stands until it has a result.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{ApprovalDecision, RunKey, Timestamp, ToolCall, is_default};

/// Names one tool call, and is the same on every attempt at it.
///
/// Give it to an outside service as an idempotency key, or keep it to resolve a deferred call. A key
/// cannot be guessed, and holds only ASCII letters, digits and `-._~`. In the run of a tenant's user
/// it has 62 characters.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CallKey(Arc<str>);

impl CallKey {
    /// The key of the call that `digest` stands for in `run`.
    ///
    /// ```
    /// use cheliped_types::{CallKey, RunKey};
    ///
    /// let run = RunKey::new("agent", "order 1_b");
    /// let key = CallKey::new(&run, "5e1f");
    /// assert_eq!((key.as_str(), key.run()), ("agent_order~201~5Fb.5e1f", Some(run)));
    /// ```
    pub fn new(run: &RunKey, digest: &str) -> Self {
        let escape = |byte: u8| match byte {
            b':' => "_".into(),
            _ if byte == b'-' || byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
            _ => format!("~{byte:02X}"),
        };
        format!("{}.{digest}", run.as_str().bytes().map(escape).collect::<String>()).into()
    }

    /// The run that the key names. `None` if the text is not a key.
    pub fn run(&self) -> Option<RunKey> {
        let escaped = self.0.split_once('.')?.0.replace('_', ":");
        let mut parts = escaped.split('~');
        let mut bytes = Vec::from(parts.next()?);
        for part in parts {
            let (hex, rest) = part.split_at_checked(2)?;
            bytes.push(u8::from_str_radix(hex, 16).ok()?);
            bytes.extend(rest.bytes());
        }
        let (source, id) = str::from_utf8(&bytes).ok()?.split_once(':')?;
        Some(RunKey::new(source, id))
    }

    /// The key as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for CallKey {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl AsRef<str> for CallKey {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for CallKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// How far a stored tool call has come.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum CallState {
    /// Nothing more is known. If every call before it has a result, it may have started.
    #[default]
    Stored,
    /// The call waits for approval, and has not started.
    Held,
    /// The call may have started.
    Started,
    /// The call waits for its result until this time.
    Deferred(Box<DeferredCall>, Timestamp),
    /// The result has come from outside, and is not in the transcript yet.
    Resolved(Resolution, Option<ApprovalDecision>),
    /// No result has come in time.
    Expired(Option<ApprovalDecision>),
    /// The call was interrupted and will not be repeated, so it takes no result any more.
    Lost,
}

/// What a worker has to store about a call before it goes on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum CallStep {
    /// Changes nothing, except that a call whose time is up expires.
    Check,
    /// A person is about to be asked.
    Hold,
    /// The call is about to start.
    Start,
    /// The tool has put its result off.
    Defer(Box<DeferredCall>),
    /// The call is about to be answered with an unknown outcome, unless its result has come.
    GiveUp,
}

impl CallState {
    /// The state after `step`, which is taken at `now`. Taking a step again changes nothing.
    #[must_use]
    pub fn after(self, step: &CallStep, now: Timestamp) -> Self {
        match (self, step) {
            (Self::Deferred(call, until), _) if until <= now => Self::Expired(call.decision),
            (Self::Stored | Self::Started, CallStep::Hold) => Self::Held,
            (Self::Stored | Self::Held, CallStep::Start) => Self::Started,
            (Self::Stored | Self::Started, CallStep::Defer(call)) => {
                Self::Deferred(call.clone(), now + call.deferral.within)
            }
            (Self::Stored | Self::Started, CallStep::GiveUp) => Self::Lost,
            // The result has overtaken the tool's own return.
            (Self::Resolved(resolution, _), CallStep::Defer(call)) => {
                Self::Resolved(resolution, call.decision.clone())
            }
            (state, _) => state,
        }
    }
}

record! {
    /// A tool that a client brings along with its input, and executes itself.
    pub struct ClientTool {
        /// The name by which the model calls the tool.
        name: String,
        /// What the tool does.
        description: String,
        /// The JSON Schema of the tool's arguments.
        parameters: serde_json::Map<String, serde_json::Value>,
    }

    /// A tool's word that its result will come later.
    #[derive(Copy)]
    pub struct Deferral {
        /// How long the run waits for the result.
        within: Duration,
        /// Who may give the result.
        resolver: Resolver,
    }

    /// A call whose result will come later.
    pub struct DeferredCall {
        /// The call, with the arguments that its tool was given.
        call: ToolCall,
        /// How long the call waits, and for whom.
        deferral: Deferral,
    } optional {
        /// The approval under which the call started, if it needed one.
        decision: Option<ApprovalDecision>,
    }

    /// The result of a deferred call. Any text converts into a successful one.
    pub struct Resolution {
        /// What the model is shown.
        text: String,
    } optional {
        /// True if the work has failed.
        is_error: bool,
    }
}

words! {
    /// Who may give the result of a deferred call.
    pub enum Resolver {
        /// Only the application, as when a webhook arrives.
        Application = "application",
        /// Also the run's own user, whose client executes the tool.
        Client = "client",
    }
}

impl Resolution {
    /// A result that tells the model why the work has failed.
    pub fn error(why: impl Into<String>) -> Self {
        Self::new(why).is_error(true)
    }
}

impl<T: Into<String>> From<T> for Resolution {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}
