//! Messages that ask to stop.

use cheliped_admission::Run;
use cheliped_protocol::wire::Error;
use cheliped_sessions::SessionKey;
use cheliped_types::RunKey;

use super::store_failed;
use crate::caller::Caller;
use crate::core::Core;
use crate::tasks;

pub(crate) const COMMAND: &str = "/stop";
const STOP_WORDS: &[&str] = &[
    "stop",
    "esc",
    "abort",
    "exit",
    "interrupt",
    "halt",
    "please stop",
    "stop please",
    "stop it",
    "stop now",
    "stop run",
    "stop agent",
    "stop the agent",
    "stop action",
    "stop current run",
    "stop current action",
    "stopp",
    "anhalten",
    "aufhören",
    "arrête",
    "arrete",
    "arrêtez",
    "detente",
    "detén",
    "pare",
    "стоп",
    "остановись",
    "停止",
    "停下",
    "やめて",
    "止めて",
    "रुको",
    "توقف",
];

/// Whether `message`, which would become the run `key`, asks to stop the caller's work in `session`.
///
/// A bare word does so only while there is such work. Otherwise it may well answer a question.
pub(crate) async fn is_meant(
    core: &Core,
    caller: &Caller,
    session: &SessionKey,
    key: &RunKey,
    message: &str,
) -> Result<bool, Error> {
    let bare = message.trim_end_matches(|c: char| {
        c.is_ascii_punctuation() || c.is_whitespace() || "。！？，…؟".contains(c)
    });
    if bare.eq_ignore_ascii_case(COMMAND) {
        return Ok(true);
    }
    let is_stop_word = bare.len() < 64 && STOP_WORDS.contains(&bare.to_lowercase().as_str());
    // A repeat must not stop the very run that the word has started.
    if !is_stop_word || core.store.run(key).await.map_err(store_failed)?.is_some() {
        return Ok(false);
    }
    let may_stop =
        |run: &Run| run.stopping.is_none() && caller.requester.may_abort(&run.request.requester);
    if core.store.snapshot(session).await.map_err(store_failed)?.runs.iter().any(may_stop) {
        return Ok(true);
    }
    let principal = caller.requester.principal.clone().unwrap_or_default();
    Ok(!tasks::working_for(core, session, &principal).await?.is_empty())
}
