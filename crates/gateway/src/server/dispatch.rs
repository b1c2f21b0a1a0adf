//! From a frame to its method, and back.

use cheliped_agents::Error;
use cheliped_agents::input::given;
use cheliped_protocol::wire::{
    self, AgentParams, ChatAbortParams, ChatSendParams, ConnectParams, MessagesSubscribeParams,
    MessagesSubscribed, MessagesUnsubscribeParams, Method, ResponseFrame, RunStatus,
    SessionsSubscribeParams, Subscribed,
};
use cheliped_types::json::well_formed_str;
use cheliped_types::text;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::connection::Client;
use super::order::Ticket;
use crate::error::to_wire;
use crate::handle::Gateway;
use crate::methods::{Size, authorized};

const MAX_ID_BYTES: usize = 1024;
/// The methods that only a connection has.
pub(super) const OF_CONNECTIONS: [&str; 3] =
    [SessionsSubscribeParams::NAME, MessagesSubscribeParams::NAME, MessagesUnsubscribeParams::NAME];

/// A request whose parameters have not been read yet.
pub(super) struct Request {
    pub(super) id: String,
    pub(super) method: String,
    params: Option<Box<RawValue>>,
}

/// A frame that is not a request.
pub(super) struct BadFrame {
    pub(super) id: String,
    pub(super) error: wire::Error,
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
        let bad = |id: Option<String>, problem: &str| BadFrame {
            id: id.unwrap_or_else(|| "invalid".into()),
            error: wire::Error::invalid(format!(
                "invalid request frame: {}",
                text::preview(problem, 200)
            )),
            is_json: true,
        };
        let text = &*well_formed_str(text);
        let fields: Fields<'_> = serde_json::from_str(text).map_err(|error| BadFrame {
            is_json: error.is_data(),
            ..bad(None, &error.to_string())
        })?;
        // serde also reads a struct from an array of its fields.
        if !text.trim_start().starts_with('{') {
            return Err(bad(None, "expected an object"));
        }
        let string = |field: Option<&RawValue>| {
            let json = field.map(RawValue::get).filter(|json| json.len() <= MAX_ID_BYTES)?;
            serde_json::from_str::<String>(json).ok().filter(|text| !text.is_empty())
        };
        match (string(fields.kind).as_deref(), string(fields.id), string(fields.method)) {
            (Some("req"), Some(id), Some(method)) => {
                Ok(Self { id, method, params: fields.params.map(ToOwned::to_owned) })
            }
            (_, id, _) => Err(bad(id, "it needs type \"req\", and short strings as id and method")),
        }
    }

    pub(super) fn params(&self) -> &str {
        self.params.as_deref().map_or("{}", RawValue::get)
    }
}

pub(super) fn json(frame: &impl Serialize) -> String {
    serde_json::to_string(frame).unwrap_or_default()
}

pub(super) fn response<T: Serialize>(id: &str, result: Result<T, wire::Error>) -> String {
    serde_json::to_string(&ResponseFrame::new(id, result)).unwrap_or_else(|error| {
        json(&ResponseFrame::<()>::new(
            id,
            Err(wire::Error::unavailable(format!("the result cannot be sent: {error}"))),
        ))
    })
}

/// Answers `request`. Most methods only need the table; those here also concern the connection.
pub(super) async fn dispatch(gateway: &Gateway, client: &Client, request: Request) {
    let Request { id, method, .. } = &request;
    let refused = match method.as_str() {
        ChatSendParams::NAME => Box::pin(chat_send(gateway, client, &request)).await,
        ChatAbortParams::NAME => Box::pin(chat_abort(gateway, client, &request)).await,
        AgentParams::NAME => Box::pin(run_agent(gateway, client, &request)).await,
        SessionsSubscribeParams::NAME => subscribe(client, &request),
        MessagesSubscribeParams::NAME => Box::pin(follow(gateway, client, &request)).await,
        MessagesUnsubscribeParams::NAME => Box::pin(unfollow(gateway, client, &request)).await,
        ConnectParams::NAME => Err(Error::invalid("connect is valid only as the first request")),
        name => {
            let api = gateway.process.api();
            match api.methods.get(name) {
                Some(route) => {
                    let _permit = match route.size() {
                        Size::Page => {
                            let room = client.mailbox.room_for_page();
                            let Some(turn) = client.caller.gone.run_until_cancelled(room).await
                            else {
                                return;
                            };
                            Some((turn, client.limits.pages.acquire().await))
                        }
                        Size::Small => None,
                    };
                    let answer = route.call(request.params(), &client.caller, gateway).await;
                    return client.mailbox.respond(id, answer);
                }
                None => Err(Error::invalid(format!("unknown method: {}", text::preview(name, 80)))),
            }
        }
    };
    if let Err(error) = refused {
        client.mailbox.respond::<()>(id, Err(to_wire(error)));
    }
}

/// Waits for the client's earlier requests of the session `name`. A name that is no key has none.
async fn wait_in_line<'a>(
    gateway: &Gateway,
    client: &'a Client,
    name: &str,
    agent: &Option<String>,
) -> Option<Ticket<'a>> {
    let session = gateway.process.agents.services().settings.roster.key(name, given(agent)).ok()?.1;
    Some(client.order.enter(session.folded()).await)
}

async fn call(gateway: &Gateway, client: &Client, id: &str, params: impl Method) {
    let answer = gateway.process.api().methods.call(params, &client.caller, gateway).await;
    client.mailbox.respond(id, answer.map_err(to_wire));
}

async fn chat_send(gateway: &Gateway, client: &Client, request: &Request) -> Result<(), Error> {
    let params: ChatSendParams = authorized(request.params(), &client.caller)?;
    let _until_acknowledged = client.mailbox.hold(&params.idempotency_key);
    let _ticket = wait_in_line(gateway, client, &params.session_key, &params.agent_id).await;
    call(gateway, client, &request.id, params).await;
    Ok(())
}

async fn chat_abort(gateway: &Gateway, client: &Client, request: &Request) -> Result<(), Error> {
    let params: ChatAbortParams = authorized(request.params(), &client.caller)?;
    let _ticket = wait_in_line(gateway, client, &params.session_key, &params.agent_id).await;
    call(gateway, client, &request.id, params).await;
    Ok(())
}

async fn run_agent(gateway: &Gateway, client: &Client, request: &Request) -> Result<(), Error> {
    let params: AgentParams = authorized(request.params(), &client.caller)?;
    let until_acknowledged = client.mailbox.hold(&params.idempotency_key);
    let name = [&params.session_key, &params.session_id, &params.to].into_iter().find_map(given);
    let ticket = wait_in_line(gateway, client, name.unwrap_or("main"), &params.agent_id).await;
    let agent = &gateway.process.api().agent.clone();
    // Boxed, so that its memory is freed before the long wait.
    let first = Box::pin(async move {
        let submitted = agent.admit(&client.caller, params).await;
        drop(ticket);
        agent.first_response(submitted?).await
    })
    .await;
    let accepted = first.as_ref().ok().filter(|first| first.status == RunStatus::Accepted);
    let accepted = accepted.map(|first| first.run_id.clone());
    client.mailbox.respond(&request.id, first.map_err(to_wire));
    drop(until_acknowledged);
    if let Some(run_id) = accepted {
        let second = agent.second_response(&client.caller, &run_id).await;
        client.mailbox.respond(&request.id, second.map_err(to_wire));
    }
    Ok(())
}

fn subscribe(client: &Client, request: &Request) -> Result<(), Error> {
    authorized::<SessionsSubscribeParams>(request.params(), &client.caller)?;
    client.mailbox.subscribe_to_sessions();
    client.mailbox.respond(&request.id, Ok(Subscribed::new()));
    Ok(())
}

async fn follow(gateway: &Gateway, client: &Client, request: &Request) -> Result<(), Error> {
    let params: MessagesSubscribeParams = authorized(request.params(), &client.caller)?;
    let _ticket = wait_in_line(gateway, client, &params.key, &params.agent_id).await;
    let sessions = gateway.process.agents.services().sessions.clone();
    let (_, key) = sessions.find(&params.key, given(&params.agent_id)).await?;
    client.following.add(&sessions, key.clone(), client.mailbox.clone()).await?;
    client.mailbox.respond(&request.id, Ok(MessagesSubscribed::new(true, key.wire_name())));
    Ok(())
}

async fn unfollow(gateway: &Gateway, client: &Client, request: &Request) -> Result<(), Error> {
    let params: MessagesUnsubscribeParams = authorized(request.params(), &client.caller)?;
    let _ticket = wait_in_line(gateway, client, &params.key, &params.agent_id).await;
    let sessions = gateway.process.agents.services().sessions.clone();
    let (_, key) = sessions.find(&params.key, given(&params.agent_id)).await?;
    client.following.remove(&key);
    client.mailbox.respond(&request.id, Ok(MessagesSubscribed::new(false, key.wire_name())));
    Ok(())
}
