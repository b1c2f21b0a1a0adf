//! What a beat's turn amounts to.

use cheliped_delivery::reply::without_silence;
use cheliped_protocol::wire::HeartbeatOutcome;
use cheliped_types::{ReplyPayload, is_default, record, words};
use schemars::JsonSchema;

const TOKEN: &str = "HEARTBEAT_OK";
/// How much text beside the token still only says that all is well.
const MAX_ACK_CHARS: usize = 300;
const RUN_FAILED: &str =
    "A background check failed before it had a result. Chatting is not affected.";

record! {
    /// How a beat's turn ended.
    #[derive(Default)]
    pub struct Answer {} optional {
        /// Its reply.
        reply: Option<ReplyPayload>,
        /// Its last valid call of `heartbeat_respond`.
        response: Option<Response>,
        /// A tool that changes things, whose last call failed.
        failed_tool: Option<String>,
        /// Whether the run itself failed.
        has_run_failed: bool,
        /// Whether it was to pass on a command's result, to a chat that wants that.
        relays_exec: bool,
        /// Whether its text is private, and only tools speak.
        is_tool_only: bool,
        /// What replies start with. It is taken off here, and put on when they are sent.
        prefix: Option<String>,
    }

    /// The result of a check.
    #[derive(JsonSchema)]
    pub struct Response {
        /// What the check came to.
        outcome: Finding,
        /// Whether the user should be told now.
        notify: bool,
        /// The result in brief.
        summary: String,
    } optional {
        /// What to tell the user, if not the summary.
        notification_text: Option<String>,
        /// Why.
        reason: Option<String>,
        /// low, normal or high.
        priority: Option<String>,
        /// When to look again.
        next_check: Option<String>,
        /// A new checklist, in place of HEARTBEAT.md.
        scratch: Option<String>,
    }

    /// All is well.
    pub struct Ack {
        /// `ok-empty` or `ok-token`.
        status: HeartbeatOutcome,
    } optional {
        /// Whether not even a chat that wants to hear so is told.
        is_silent: bool,
        /// What it said beside that.
        preview: Option<String>,
    }

    /// Something to tell.
    pub struct Alert {
        /// The message.
        payload: ReplyPayload,
    } optional {
        /// Whether it should arrive without a notification.
        is_silent: bool,
    }

    /// The beat did not do its work.
    pub struct Failure {
        /// `agent-tool-failure` or `agent-runner-failure`.
        reason: String,
        /// The best description at hand.
        preview: String,
    } optional {
        /// What to tell.
        alert: Option<Alert>,
    }
}

words! {
    /// What a check came to.
    #[derive(JsonSchema)]
    #[allow(missing_docs, reason = "each would be in the model's request")]
    pub enum Finding {
        NoChange = "no_change",
        Progress = "progress",
        Done = "done",
        Blocked = "blocked",
        NeedsAttention = "needs_attention",
    }
}

/// What a beat's turn amounts to.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Verdict {
    /// All is well.
    Ack(Ack),
    /// There is something to tell.
    Alert(Alert),
    /// It did not do its work.
    Failure(Failure),
}

impl Failure {
    pub(crate) const RUNNER: &str = "agent-runner-failure";
}

/// Reads `answer`. The first rule that applies decides.
pub fn classify(answer: &Answer) -> Verdict {
    let reply = answer.reply.as_ref().filter(|reply| !reply.is_empty());
    let response = answer.response.as_ref();
    let responded = response.map(|response| {
        let text =
            response.notification_text.as_deref().map(str::trim).filter(|text| !text.is_empty());
        Alert::new(ReplyPayload::new(text.unwrap_or(response.summary.trim())))
    });
    let ack = |status, is_silent| Verdict::Ack(Ack::new(status).is_silent(is_silent));

    if let Some(tool) = &answer.failed_tool {
        let alert = reply
            .map(|reply| normalize(reply, answer))
            .or(responded)
            .filter(|alert| !alert.payload.is_empty());
        let said = alert.as_ref().map(|alert| &alert.payload.text).filter(|text| !text.is_empty());
        let preview = said.or(response.map(|response| &response.summary)).unwrap_or(tool).clone();
        return Verdict::Failure(Failure::new("agent-tool-failure", preview).alert(alert));
    }
    if let Some((response, alert)) = response.zip(responded) {
        return match response.notify && !alert.payload.is_empty() {
            true => Verdict::Alert(alert),
            false => {
                Verdict::Ack(Ack::new(HeartbeatOutcome::OkToken).preview(response.summary.clone()))
            }
        };
    }
    if answer.has_run_failed {
        let alert = Alert::new(ReplyPayload::new(RUN_FAILED).is_error(true));
        return Verdict::Failure(Failure::new(Failure::RUNNER, RUN_FAILED).alert(alert));
    }
    let Some(reply) = reply else { return ack(HeartbeatOutcome::OkEmpty, false) };
    if answer.is_tool_only && !answer.relays_exec && !reply.is_error {
        return ack(HeartbeatOutcome::OkToken, true);
    }
    match normalize(reply, answer) {
        alert if !alert.payload.is_empty() => Verdict::Alert(alert),
        _ if without_silence(&reply.text).is_empty() => ack(HeartbeatOutcome::OkEmpty, false),
        alert => ack(HeartbeatOutcome::OkToken, alert.is_silent),
    }
}

/// `text` without the all-clear token at its ends. A beat is asked for that token, so there it
/// counts within a sentence too.
fn without_all_clear(text: &str) -> &str {
    let is_token = |word: &str| {
        !word.contains('`') && word.trim_matches(|c: char| c.is_ascii_punctuation()) == TOKEN
    };
    let mut text = text.trim();
    while let Some((rest, _)) = text.rsplit_once(char::is_whitespace).filter(|it| is_token(it.1)) {
        text = rest.trim_end();
    }
    while let Some((_, rest)) = text.split_once(char::is_whitespace).filter(|it| is_token(it.0)) {
        text = rest.trim_start();
    }
    text
}

/// `reply` without what is meant for the gateway.
fn normalize(reply: &ReplyPayload, answer: &Answer) -> Alert {
    let text = reply.text.trim();
    let text =
        answer.prefix.as_deref().and_then(|prefix| text.strip_prefix(prefix)).unwrap_or(text);
    let text = ["b", "strong", "i", "em", "code"]
        .iter()
        .fold(text.to_owned(), |text, tag| text.replace(&format!("<{tag}>{TOKEN}</{tag}>"), TOKEN));
    let (before, last) = text.rsplit_once('\n').unwrap_or(("", &text));
    let is_silent = last.replace(' ', "").eq_ignore_ascii_case("notify=false");
    let text = if is_silent { before } else { &text };

    let said = without_silence(without_all_clear(text));
    let had_token = said.matches(TOKEN).count() < text.matches(TOKEN).count();
    // A command's result may well be short.
    let is_ack = had_token && !answer.relays_exec && said.chars().count() <= MAX_ACK_CHARS;
    let mut payload = reply.clone();
    payload.text = if is_ack { String::new() } else { said.into() };
    Alert::new(payload).is_silent(is_silent)
}
