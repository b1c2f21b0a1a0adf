//! Which agent and session a request is for.

use cheliped_admission::{Conversation, Visibility};
use cheliped_agents::input::{given, optional_name};
use cheliped_agents::{Agent, Error, input};
use cheliped_protocol::wire::AgentParams;
use cheliped_sessions::{Origin, Peer, SessionKey, SessionKind, SessionQuery};
use cheliped_types::{ChatType, Route, text};

use super::AgentMethods;
use super::preflight::Checked;

/// Sources of messages that are not places to send one to.
const INTERNAL_CHANNELS: [&str; 7] =
    ["last", "webchat", "heartbeat", "cron", "webhook", "voice", "sessions_send"];
const CHAT_CHANNELS: [&str; 9] = [
    "telegram",
    "slack",
    "discord",
    "whatsapp",
    "signal",
    "imessage",
    "matrix",
    "irc",
    "googlechat",
];

/// A request with the agent, the session and the conversation that it is for.
pub(super) struct Routed<'a> {
    pub(super) checked: Checked,
    pub(super) agent: &'a Agent,
    pub(super) session: SessionKey,
    pub(super) conversation: Conversation,
    /// The chat that the request says it belongs to.
    pub(super) hint: Option<Route>,
}

pub(super) async fn route(checked: Checked, methods: &AgentMethods) -> Result<Routed<'_>, Error> {
    let params = &checked.params;
    let mut visibility = checked.visibility;
    let chosen = given(&params.agent_id);
    let session_id = optional_name("sessionId", &params.session_id)?;
    let to_session = given(&params.to).filter(|to| SessionKey::is_qualified(to));
    let recipient = params.to.clone().filter(|_| to_session.is_none());
    chat_channel(methods, &params.reply_channel)?;
    let hint = chat_channel(methods, &params.channel)?
        .map(|channel| input::route(channel, &recipient, &params.account_id, &params.thread_id))
        .transpose()?;

    let (agent, session) = if let Some(key) = given(&params.session_key) {
        methods.sessions.find(key, chosen).await?
    } else if let Some(id) = session_id {
        methods.sessions.find(&key_of_conversation(methods, id, chosen).await?, chosen).await?
    } else if let Some(key) = to_session {
        methods.sessions.find(key, chosen).await?
    } else if let Some(origin) = hint.as_ref().and_then(origin) {
        let agent = methods.settings.roster.bound_to(&origin, chosen)?;
        (agent, methods.sessions.for_origin(agent, &origin).await?)
    } else if chosen.is_some() {
        methods.settings.roster.key("main", chosen)?
    } else {
        // Nothing names a session, so the run gets one that vanishes with it.
        visibility = Visibility::Internal;
        let agent = methods.settings.roster.named_or_default(None)?;
        (agent, SessionKind::OneOff.key(&agent.id, &uuid::Uuid::new_v4().to_string())?)
    };
    let conversation = conversation(params, session_id)?;
    Ok(Routed { checked: Checked { visibility, ..checked }, agent, session, conversation, hint })
}

/// The channel that `name` is, unless it is an internal one.
pub(super) fn chat_channel<'a>(
    methods: &AgentMethods,
    name: &'a Option<String>,
) -> Result<Option<&'a str>, Error> {
    let Some(name) = given(name) else { return Ok(None) };
    let is_named = |known: &str| known.eq_ignore_ascii_case(name);
    let bound =
        methods.settings.config.bindings.iter().map(|binding| binding.when.channel.as_str());
    if INTERNAL_CHANNELS.into_iter().any(is_named)
        && methods.settings.accounts.find(name, None).is_none()
    {
        Ok(None)
    } else if CHAT_CHANNELS.into_iter().chain(bound).any(is_named)
        || methods.settings.accounts.find(name, None).is_some()
    {
        Ok(Some(name))
    } else {
        Err(Error::invalid(format!("unknown channel {:?}", text::preview(name, 64))))
    }
}

async fn key_of_conversation(
    methods: &AgentMethods,
    id: &str,
    agent: Option<&str>,
) -> Result<String, Error> {
    let mut query = SessionQuery::first(1);
    query.session_id = Some(id.into());
    query.agent = agent
        .map(|name| methods.settings.roster.get(name))
        .transpose()?
        .map(|agent| agent.id.to_string());
    let found = methods.sessions.store.list_sessions(query).await?.sessions.pop();
    Ok(found.map_or_else(|| format!("explicit:{id}"), |(key, _)| key.to_string()))
}

/// Reads a recipient such as `42`, `telegram:-100`, `user:U1` or `channel:C1`.
fn origin(route: &Route) -> Option<Origin> {
    let to = route.to.as_deref()?;
    let to = to.strip_prefix(&route.channel).and_then(|rest| rest.strip_prefix(':')).unwrap_or(to);
    let (to, topic) =
        to.split_once(":topic:").map_or((to, None), |(chat, topic)| (chat, Some(topic.to_owned())));
    let peer = match to.split_once(':') {
        Some(("user", id)) => Peer::new(ChatType::Direct, id),
        Some(("group", id)) => Peer::new(ChatType::Group, id),
        Some(("channel", id)) => Peer::new(ChatType::Channel, id),
        _ if to.starts_with('-') => Peer::new(ChatType::Group, to),
        _ => Peer::new(ChatType::Direct, to),
    };
    Some(
        Origin::new(&route.channel, peer)
            .account_id(route.account_id.clone())
            .thread_id(topic.or(route.thread_id.clone())),
    )
}

fn conversation(params: &AgentParams, session_id: Option<&str>) -> Result<Conversation, Error> {
    match (
        optional_name("expectedExistingSessionId", &params.expected_existing_session_id)?,
        session_id,
    ) {
        (Some(_), _) if given(&params.session_key).is_none() => {
            Err(Error::invalid("expectedExistingSessionId needs sessionKey"))
        }
        (Some(expected), Some(id)) if expected != id => {
            Err(Error::invalid("expectedExistingSessionId and sessionId differ"))
        }
        (Some(expected), _) => Ok(Conversation::Exactly(expected.into())),
        (None, Some(id)) => Ok(Conversation::Named(id.into())),
        (None, None) => Ok(Conversation::Current),
    }
}
