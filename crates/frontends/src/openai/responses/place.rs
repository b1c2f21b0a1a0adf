//! Where a response lies, which its id and those of its items tell.

use axum::http::StatusCode;
use cheliped_app::{Conversation, Input, Message, Role};
use cheliped_gateway::Error;
use cheliped_types::ToolCall;

use crate::Refusal;
use crate::openai::reply::Reply;
use crate::openai::settings::Settings;
use crate::visit::Visit;

/// What the ids of these conversations begin with.
const PREFIX: &str = "response-";

/// The conversation, the run, and the part of the run.
pub(super) struct Place(String);

impl Place {
    pub(super) fn of(reply: &Reply) -> Self {
        let session = reply.run().session().as_str();
        let name = session.rsplit_once(PREFIX).map(|(_, name)| name);
        let name = name.filter(|name| name.chars().all(|c| c.is_ascii_hexdigit())).unwrap_or("0");
        Self(format!("{name}_{}_{}", reply.run().id(), reply.part()))
    }

    /// The id of the response, or of one of its items.
    pub(super) fn id(&self, kind: &str) -> String {
        format!("{kind}_{}", self.0)
    }
}

fn new_id() -> String {
    format!("{PREFIX}{:016x}", uuid::Uuid::new_v4().as_u64_pair().1)
}

/// Sends `input` after the response or the item `previous`, or else in a new conversation. If
/// anything else follows that response, `input` goes to a fork.
pub(super) async fn start_after(
    visit: &Visit,
    previous: Option<&str>,
    input: Input,
    settings: &Settings,
) -> Result<Reply, Refusal> {
    let Some(previous) = previous else {
        let conversation = visit.conversation("openai", &new_id()).await?;
        return Ok(Reply::start(visit, conversation, input, settings).await?);
    };
    let parts = Vec::from_iter(previous.split('_'));
    let [_, name, run, part, ..] = parts[..] else { return Err(unknown()) };
    let conversation = visit.conversation("openai", &format!("{PREFIX}{name}")).await?;
    let messages = since(&conversation, run).await?;
    let own = || messages.iter().filter(|message| message.run.as_deref() == Some(run));
    let is_clients = |call: &ToolCall| settings.tools.iter().any(|tool| tool.name == call.name);
    let responses = own().filter(|message| message.role == Role::Assistant);
    let mut responses = responses.skip(part.parse().map_err(|_| unknown())?);
    let pause = responses.find(|response| response.calls.iter().any(is_clients));
    let end = pause.or_else(|| own().next_back()).ok_or_else(unknown)?.id;

    if messages.last().is_some_and(|last| last.id == end) {
        let reply = Reply::start(visit, conversation.clone(), input.clone(), settings).await?;
        if is_next(&conversation, run, reply.run().id()).await? {
            return Ok(reply);
        }
    }
    Ok(Reply::start(visit, conversation.fork(end, &new_id()).await?, input, settings).await?)
}

fn unknown() -> Refusal {
    let mut refusal = Refusal::invalid("previous_response_id", "no such response is stored");
    refusal.status = StatusCode::NOT_FOUND;
    refusal.code("previous_response_not_found")
}

/// The messages from the first of `run` on.
async fn since(conversation: &Conversation, run: &str) -> Result<Vec<Message>, Refusal> {
    let (mut messages, mut before) = (Vec::new(), None);
    loop {
        let page = match conversation.history(before, 200).await {
            Err(Error::NotFound(_)) => return Err(unknown()),
            page => page?,
        };
        messages.splice(..0, page.items);
        before = page.next;
        match messages.iter().position(|message| message.run.as_deref() == Some(run)) {
            Some(first) if first > 0 || before.is_none() => return Ok(messages.split_off(first)),
            None if before.is_none() => return Err(unknown()),
            _ => {}
        }
    }
}

/// Whether `own` has won the place after `previous`, which another request may have wanted too.
async fn is_next(conversation: &Conversation, previous: &str, own: &str) -> Result<bool, Refusal> {
    let queued = conversation.pending().await?.into_iter().map(|input| input.run);
    let stored = since(conversation, previous).await?.into_iter().filter_map(|it| it.run);
    Ok(stored.chain(queued).find(|run| run != previous).is_none_or(|next| next == own))
}
