//! Adding to a conversation what an agent has said elsewhere.

use cheliped_admission::{Draft, Run, RunRequest, Visibility};
use cheliped_protocol::wire::Error;
use cheliped_sessions::SessionKey;
use cheliped_types::{RunKey, Task, TurnSpec, UserMessage};

use crate::core::Core;
use crate::once::once;

/// Makes `text` the agent's next message in `session`, once for each `cause`. It is a run, so that
/// it never lands in the middle of another.
pub(crate) async fn say(
    core: &Core,
    session: &SessionKey,
    cause: &Run,
    text: &str,
) -> Result<(), Error> {
    let request = RunRequest::new(
        RunKey::new("said", &format!("said:{}", cause.key().id())),
        UserMessage::new(""),
    )
    .spec(TurnSpec::new().task(Task::Say(text.into())))
    .requester(cause.request.requester.clone())
    .visibility(Visibility::AnswerOnly)
    .automated(true);
    once(core, session, |draft: &mut Draft| draft.follow_up(request.clone())).await
}
