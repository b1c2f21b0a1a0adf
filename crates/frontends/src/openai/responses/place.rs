//! Where a response lies, which its id and those of its items tell.

use axum::http::StatusCode;
use cheliped_app::Conversation;
use cheliped_gateway::Error;

use crate::Refusal;
use crate::openai::reply::Reply;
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

/// A conversation that ends with the response or the item `previous`, or an empty one. If others
/// have followed that response, this is a fork.
pub(super) async fn after(visit: &Visit, previous: Option<&str>) -> Result<Conversation, Refusal> {
    let Some(previous) = previous else {
        return Ok(visit.conversation("openai", &new_id()).await?);
    };
    let unknown = || {
        let mut refusal = Refusal::invalid("previous_response_id", "no such response is stored");
        refusal.status = StatusCode::NOT_FOUND;
        refusal.code("previous_response_not_found")
    };
    let mut parts = previous.split('_').skip(1);
    let (name, run) = parts.next().zip(parts.next()).ok_or_else(unknown)?;
    let conversation = visit.conversation("openai", &format!("{PREFIX}{name}")).await?;
    let (mut before, mut is_last) = (None, true);
    loop {
        let page = match conversation.history(before, 200).await {
            Err(Error::NotFound(_)) => return Err(unknown()),
            page => page?,
        };
        for message in page.items.iter().rev() {
            match message.run.as_deref() == Some(run) {
                true if is_last => return Ok(conversation),
                true => return Ok(conversation.fork(message.id, &new_id()).await?),
                false => is_last = false,
            }
        }
        before = Some(page.next.ok_or_else(unknown)?);
    }
}
