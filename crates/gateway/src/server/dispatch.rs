//! From a frame to its method, and back.

use cheliped_protocol::wire::{
    self, AgentParams, ChatAbortParams, ChatSendParams, Error, Method, ResponseFrame, RunStatus,
    Scope, SessionsSubscribeParams, Subscribed,
};
use cheliped_types::text;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::connection::Client;
use super::order::Turn;
use crate::core::Core;
use crate::methods::input::given;
use crate::methods::{Handler, agent};

const MAX_ID_BYTES: usize = 1024;

/// A request whose parameters have not been read yet.
pub(super) struct Request {
    pub(super) id: String,
    pub(super) method: String,
    params: Option<Box<RawValue>>,
}

/// A frame that is not a request.
pub(super) struct BadFrame {
    pub(super) id: String,
    pub(super) error: Error,
    pub(super) is_json: bool,
}

impl Request {
    pub(super) fn parse(text: &str) -> Result<Self, BadFrame> {
        /// Each field apart, so that a bad frame can still be answered under its id.
        #[derive(Deserialize)]
        struct Fields<'a> {
            #[serde(borrow, rename = "type")]
            kind: Option<&'a RawValue>,
            id: Option<&'a RawValue>,
            method: Option<&'a RawValue>,
            params: Option<&'a RawValue>,
        }
        let bad = |id: Option<String>, problem: &str, is_json| BadFrame {
            id: id.unwrap_or_else(|| "invalid".into()),
            error: Error::invalid(format!(
                "invalid request frame: {}",
                text::preview(problem, 200)
            )),
            is_json,
        };
        let fields: Fields<'_> = serde_json::from_str(text)
            .map_err(|error| bad(None, &error.to_string(), error.is_data()))?;
        // serde also reads a struct from an array of its fields.
        if !text.trim_start().starts_with('{') {
            return Err(bad(None, "expected an object", true));
        }
        let string = |field: Option<&RawValue>| {
            let json = field.map(RawValue::get).filter(|json| json.len() <= MAX_ID_BYTES)?;
            serde_json::from_str::<String>(json).ok().filter(|text| !text.is_empty())
        };
        match (string(fields.kind).as_deref(), string(fields.id), string(fields.method)) {
            (Some("req"), Some(id), Some(method)) => {
                Ok(Self { id, method, params: fields.params.map(ToOwned::to_owned) })
            }
            (_, id, _) => {
                Err(bad(id, "it needs type \"req\", and short strings as id and method", true))
            }
        }
    }

    /// serde_json stops at 128 levels of nesting, so no frame can exhaust the stack.
    pub(super) fn params<M: Method>(self) -> Result<M, Error> {
        let json = self.params.as_deref().map_or("{}", RawValue::get);
        let invalid = |problem: &str| {
            Error::invalid(format!("invalid {} params: {}", M::NAME, text::preview(problem, 300)))
        };
        if !json.starts_with('{') {
            return Err(invalid("expected an object"));
        }
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
            .map_err(|error| invalid(&error.to_string()))
    }

    fn authorized<M: Method>(self, client: &Client) -> Result<M, Error> {
        M::SCOPE.map_or(Ok(()), |scope| client.caller.require(scope))?;
        self.params()
    }
}

pub(super) fn json(frame: &impl Serialize) -> String {
    serde_json::to_string(frame).unwrap_or_default()
}

pub(super) fn response<T: Serialize>(id: &str, result: Result<T, Error>) -> String {
    serde_json::to_string(&ResponseFrame::new(id, result)).unwrap_or_else(|error| {
        json(&ResponseFrame::<()>::new(
            id,
            Err(Error::unavailable(format!("the result cannot be sent: {error}"))),
        ))
    })
}

macro_rules! routes {
    ($($(#[$when:meta])? $params:ty => $handler:ident,)*) => {
        /// The methods that work, as `hello-ok` lists them.
        pub(super) const METHODS: &[&str] = &[$($(#[$when])? <$params>::NAME),*];

        pub(super) async fn dispatch(core: &Core, client: &Client, request: Request) {
            let id = request.id.clone();
            let error = match request.method.as_str() {
                $($(#[$when])? <$params>::NAME => match request.authorized::<$params>(client) {
                    // Boxed, so that a request takes the room of its own method and not of the largest.
                    Ok(params) => return Box::pin($handler(core, client, &id, params)).await,
                    Err(error) => error,
                },)*
                wire::ConnectParams::NAME => Error::invalid("connect is valid only as the first request"),
                unknown if client.caller.has(&Scope::ADMIN) => Error::invalid(format!("unknown method: {}", text::preview(unknown, 80))),
                _ => Error::missing_scope(Scope::ADMIN),
            };
            client.mailbox.respond::<()>(&id, Err(error));
        }
    };
}

routes! {
    wire::HealthParams => call,
    wire::StatusParams => call,
    wire::AgentsListParams => call,
    wire::ModelsListParams => call,
    wire::SystemEventParams => call,
    wire::WakeParams => call,
    wire::LastHeartbeatParams => call,
    wire::SetHeartbeatsParams => call,
    #[cfg(feature = "cron")] wire::CronStatusParams => call,
    #[cfg(feature = "cron")] wire::CronListParams => page,
    #[cfg(feature = "cron")] wire::CronGetParams => call,
    #[cfg(feature = "cron")] wire::CronRunsParams => page,
    #[cfg(feature = "cron")] wire::CronAddParams => call,
    #[cfg(feature = "cron")] wire::CronUpdateParams => call,
    #[cfg(feature = "cron")] wire::CronRemoveParams => call,
    #[cfg(feature = "cron")] wire::CronRunParams => call,
    #[cfg(feature = "cron")] wire::CronScratchGetParams => call,
    #[cfg(feature = "cron")] wire::CronScratchSetParams => call,
    ChatSendParams => chat_send,
    ChatAbortParams => chat_abort,
    wire::ChatHistoryParams => page,
    AgentParams => run_agent,
    wire::AgentWaitParams => call,
    wire::SessionsListParams => page,
    SessionsSubscribeParams => subscribe,
    wire::SessionsPatchParams => call,
    wire::SessionsResetParams => call,
    wire::SessionsDeleteParams => call,
    wire::SessionsCompactParams => call,
    wire::RunsListParams => page,
    wire::RunsGetParams => page,
    wire::RunsAbortParams => call,
    wire::SpendingParams => call,
    wire::SendParams => call,
    wire::ChannelsStatusParams => call,
    wire::PairingListParams => call,
    wire::PairingApproveParams => call,
    wire::PairingDismissParams => call,
    wire::PairingRevokeParams => call,
    wire::OutboxListParams => page,
    wire::OutboxRetryParams => call,
    wire::ApprovalListParams => call,
    wire::ApprovalGetParams => call,
    wire::ApprovalRequestParams => call,
    wire::ApprovalWaitParams => call,
    wire::ApprovalResolveParams => call,
    wire::DevicePairListParams => call,
    wire::DevicePairApproveParams => call,
    wire::DevicePairRejectParams => call,
    wire::DevicePairRemoveParams => call,
    wire::DeviceTokenRevokeParams => call,
}

async fn call(core: &Core, client: &Client, id: &str, params: impl Handler) {
    client.mailbox.respond(id, params.handle(core, &client.caller).await);
}

async fn page(core: &Core, client: &Client, id: &str, params: impl Handler) {
    let _turn = client.room.pages.acquire().await;
    call(core, client, id, params).await;
}

/// Waits for the client's earlier requests of the session `name`. A name that is no key has none.
async fn turn<'a>(
    core: &Core,
    client: &'a Client,
    name: &str,
    agent: &Option<String>,
) -> Option<Turn<'a>> {
    let (_, session) = core.agents.key(name, given(agent)).ok()?;
    Some(client.order.turn(session.folded()).await)
}

async fn chat_send(core: &Core, client: &Client, id: &str, params: ChatSendParams) {
    let _until_acknowledged = client.mailbox.hold(&params.idempotency_key);
    let _turn = turn(core, client, &params.session_key, &params.agent_id).await;
    call(core, client, id, params).await;
}

async fn chat_abort(core: &Core, client: &Client, id: &str, params: ChatAbortParams) {
    let _turn = turn(core, client, &params.session_key, &params.agent_id).await;
    call(core, client, id, params).await;
}

async fn run_agent(core: &Core, client: &Client, id: &str, params: AgentParams) {
    let until_acknowledged = client.mailbox.hold(&params.idempotency_key);
    let name = [&params.session_key, &params.session_id, &params.to].into_iter().find_map(given);
    let turn = turn(core, client, name.unwrap_or("main"), &params.agent_id).await;
    // Boxed, so that its room is freed before the long wait.
    let first = Box::pin(async move {
        let submitted = agent::admit(core, &client.caller, params).await;
        drop(turn);
        agent::first(core, submitted?).await
    })
    .await;
    let accepted = first
        .as_ref()
        .ok()
        .filter(|first| first.status == RunStatus::Accepted)
        .map(|first| first.run_id.clone());
    client.mailbox.respond(id, first);
    drop(until_acknowledged);
    if let Some(run_id) = accepted {
        client.mailbox.respond(id, agent::second(core, &client.caller, &run_id).await);
    }
}

async fn subscribe(_: &Core, client: &Client, id: &str, _: SessionsSubscribeParams) {
    client.mailbox.subscribe_to_sessions();
    client.mailbox.respond(id, Ok(Subscribed::new(true)));
}
