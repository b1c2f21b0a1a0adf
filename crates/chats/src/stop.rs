//! Messages that ask to stop.

use cheliped_admission::{Requester, Run};
use cheliped_agents::Error;
use cheliped_sessions::SessionKey;
use cheliped_types::RunKey;

use crate::commands::Commands;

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

/// Whether `message` is `/stop`, as people type it in a hurry.
pub(crate) fn is_command(message: &str) -> bool {
    bare(message).eq_ignore_ascii_case("/stop")
}

fn bare(message: &str) -> &str {
    message.trim_end_matches(|c: char| {
        c.is_ascii_punctuation() || c.is_whitespace() || "。！？，…؟".contains(c)
    })
}

impl Commands {
    /// Whether `message`, which would become the run `key`, asks to stop the work of `requester` in
    /// `session`.
    ///
    /// A bare word does so only while there is such work. Otherwise it may well answer a question.
    pub async fn is_stop(
        &self,
        requester: &Requester,
        session: &SessionKey,
        key: &RunKey,
        message: &str,
    ) -> Result<bool, Error> {
        let bare = bare(message);
        if is_command(message) {
            return Ok(true);
        }
        let is_stop_word = bare.len() < 64 && STOP_WORDS.contains(&bare.to_lowercase().as_str());
        // A repeat must not stop the very run that the word has started.
        if !is_stop_word || self.sessions.store.run(key).await?.is_some() {
            return Ok(false);
        }
        let may_stop =
            |run: &Run| run.stopping.is_none() && requester.may_abort(&run.request.requester);
        if self.sessions.store.snapshot(session).await?.runs.iter().any(may_stop) {
            return Ok(true);
        }
        let principal = requester.principal.clone().unwrap_or_default();
        Ok(!self.tasks.working_for(session, &principal).await?.is_empty())
    }
}
