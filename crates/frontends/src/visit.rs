//! One request of a known caller, and what that caller reaches.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use cheliped_app::{Conversation, Input, Owner, RunHandle, User};
use cheliped_gateway::{Error, Gateway};
use cheliped_protocol::wire::AgentsListParams;
use cheliped_types::{json, text};
use serde::de::DeserializeOwned;

use crate::open::Place;
use crate::{Caller, Refusal};

pub(crate) const MAX_BODY_BYTES: usize = 20 << 20;
const BODY_TIMEOUT: Duration = Duration::from_mins(1);

/// The request counts as open for as long as a clone of this lives.
#[derive(Clone)]
pub(crate) struct Visit {
    pub(crate) gateway: Gateway,
    pub(crate) caller: Caller,
    /// The agent that the request asks for in place of the default one.
    pub(crate) agent: Option<String>,
    traceparent: Option<String>,
    _place: Arc<Place>,
}

enum Party {
    Owner(Owner),
    User(User),
}

/// The header `name`, unless it is blank.
pub(crate) fn header(headers: &HeaderMap, name: &str) -> Option<String> {
    let value = String::from_utf8_lossy(headers.get(name)?.as_bytes());
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Reads `body` as JSON. An error names the field at fault.
pub(crate) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    let bad = |problem: String| {
        let problem = text::preview(&problem, 300);
        Refusal::new(StatusCode::BAD_REQUEST, format!("invalid request body: {problem}"))
    };
    let body = json::well_formed(body);
    let mut json = serde_json::Deserializer::from_slice(&body);
    let value =
        serde_path_to_error::deserialize(&mut json).map_err(|error| bad(error.to_string()))?;
    json.end().map_err(|error| bad(error.to_string()))?;
    Ok(value)
}

impl Visit {
    pub(crate) fn new(gateway: Gateway, caller: Caller, headers: &HeaderMap, place: Place) -> Self {
        let agent = header(headers, "x-openclaw-agent-id");
        let traceparent = header(headers, "traceparent");
        Self { gateway, caller, agent, traceparent, _place: Arc::new(place) }
    }

    pub(crate) fn is_owner(&self) -> bool {
        self.caller.user.is_none()
    }

    pub(crate) async fn read(&self, body: Body, max_bytes: usize) -> Result<Vec<u8>, Refusal> {
        let read = self.gateway.buffers().read(body.into_data_stream(), max_bytes);
        tokio::time::timeout(BODY_TIMEOUT, read).await.ok().flatten().ok_or_else(|| {
            let why =
                format!("the body must be at most {max_bytes} bytes, and come within a minute");
            Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, why)
        })
    }

    pub(crate) async fn json<T: DeserializeOwned>(&self, body: Body) -> Result<T, Refusal> {
        parse(&self.read(body, MAX_BODY_BYTES).await?)
    }

    /// The ids of the agents that the caller may choose from. A user's agent is chosen for them.
    pub(crate) async fn agents(&self) -> Result<Vec<String>, Refusal> {
        if !self.is_owner() {
            return Ok(Vec::new());
        }
        let list = self.gateway.call(AgentsListParams::new()).await;
        let list = list.map_err(|error| Error::Unavailable(error.message))?;
        Ok(list.agents.into_iter().map(|agent| agent.id).collect())
    }

    fn party(&self) -> Result<Party, Error> {
        match (&self.caller.user, &self.agent) {
            (None, None) => Ok(Party::Owner(self.gateway.owner())),
            (None, Some(agent)) => Ok(Party::Owner(self.gateway.owner().agent(agent))),
            (Some(user), None) => Ok(Party::User(self.gateway.user(&user.tenant, &user.id))),
            (Some(_), Some(_)) => Err(Error::invalid("only an owner chooses the agent")),
        }
    }

    /// The caller's conversation `id`. An owner's is a session whose name begins with `kind`.
    pub(crate) async fn conversation(&self, kind: &str, id: &str) -> Result<Conversation, Error> {
        match self.party()? {
            Party::Owner(owner) => owner.conversation(kind, id).await,
            Party::User(user) => Ok(user.conversation(id)),
        }
    }

    /// An owner's session `key`, or a user's conversation of that name.
    pub(crate) async fn session(&self, key: &str) -> Result<Conversation, Error> {
        match self.party()? {
            Party::Owner(owner) => owner.session(key).await,
            Party::User(user) => Ok(user.conversation(key)),
        }
    }

    /// A conversation for one [unrecorded](Input::unrecorded) input.
    pub(crate) async fn scratch(&self) -> Result<Conversation, Error> {
        self.session(&format!("one-off:{}", uuid::Uuid::new_v4())).await
    }

    pub(crate) async fn run(&self, id: &str) -> Result<RunHandle, Error> {
        match self.party()? {
            Party::Owner(owner) => owner.run(id).await,
            Party::User(user) => user.run(id).await,
        }
    }

    /// The name under which the caller's decisions are recorded. Fails if they may make none.
    pub(crate) fn reviewer(&self) -> Result<&str, Refusal> {
        let name = self.caller.user.as_ref().map_or("operator", |user| &user.id);
        let refusal =
            || Refusal::new(StatusCode::FORBIDDEN, "somebody else decides on this approval");
        self.caller.may_approve.then_some(name).ok_or_else(refusal)
    }

    /// `input` with the caller's context and the request's trace.
    pub(crate) fn sign(&self, mut input: Input) -> Input {
        if let Some(context) = &self.caller.context {
            input = input.context(context);
        }
        match &self.traceparent {
            Some(traceparent) => input.traceparent(traceparent),
            None => input,
        }
    }
}
