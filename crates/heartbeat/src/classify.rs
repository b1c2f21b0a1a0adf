//! Classifying a beat's answer as all clear, an alert or a failure.

use cheliped_delivery::reply::without_silence;
use cheliped_types::{ReplyPayload, is_default, record, words};
use schemars::JsonSchema;

use crate::event::HeartbeatOutcome;
use crate::reason::FailureReason;

const TOKEN: &str = "HEARTBEAT_OK";
/// How much text beside the token still only says that all is well, by default.
const MAX_ACK_CHARS: usize = 300;
const RUN_FAILED: &str =
    "A background check failed before it had a result. Chatting is not affected.";

record! {
    /// How a beat's turn ended. Every flag defaults to false.
    #[derive(Default)]
    pub struct Answer {} optional {
        /// The agent's reply.
        reply: Option<ReplyPayload>,
        /// The arguments of the agent's last valid call of `heartbeat_respond`.
        response: Option<Response>,
        /// A tool that changes things, whose last call failed.
        failed_tool: Option<String>,
        /// If true, the run itself failed.
        has_run_failed: bool,
        /// If true, the turn passes a command's result on, so even a short text is an alert.
        relays_exec: bool,
        /// If true, the reply's text is private, and the agent speaks only through tools.
        is_tool_only: bool,
        /// How much text beside the token still only says that all is well. The default is 300.
        ack_max_chars: Option<usize>,
        /// The prefix that delivery adds to replies. It is removed if the agent wrote it too.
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
        /// If true, even a chat that shows all-clear messages gets none. Defaults to false.
        is_silent: bool,
        /// The agent's summary, for the event.
        preview: Option<String>,
    }

    /// A message for the beat's chat.
    pub struct Alert {
        /// The message.
        payload: ReplyPayload,
    } optional {
        /// If true, the message arrives without a notification. Defaults to false.
        is_silent: bool,
    }

    /// The beat did not do its work.
    pub struct BeatFailure {
        /// What failed.
        reason: FailureReason,
        /// A description for the event: the agent's text, or else the name of the tool.
        preview: String,
    } optional {
        /// The message that tells the chat of the failure.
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

/// The meaning of a beat's answer, as [`classify`] reads it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Verdict {
    /// All is well.
    Ack(Ack),
    /// There is something to tell.
    Alert(Alert),
    /// The beat did not do its work.
    Failure(BeatFailure),
}

/// Classifies `answer`. A failed tool outranks a call of `heartbeat_respond`, which outranks a failed
/// run, which outranks the reply's text.
///
/// ```
/// use cheliped_heartbeat::{Answer, Verdict, classify};
/// use cheliped_types::ReplyPayload;
///
/// let answer = |text| Answer::new().reply(ReplyPayload::new(text));
/// assert!(matches!(classify(&answer("All fine. HEARTBEAT_OK")), Verdict::Ack(_)));
/// assert!(matches!(classify(&answer("The disk is full.")), Verdict::Alert(_)));
/// ```
pub fn classify(answer: &Answer) -> Verdict {
    let reply = answer.reply.as_ref().filter(|reply| !reply.is_empty());
    let response = answer.response.as_ref();
    let responded = response.map(|response| {
        let text =
            response.notification_text.as_deref().map(str::trim).filter(|text| !text.is_empty());
        Alert::new(ReplyPayload::new(text.unwrap_or(response.summary.trim())))
    });

    if let Some(tool) = &answer.failed_tool {
        let alert = reply
            .map(|reply| normalize(reply, answer))
            .or(responded)
            .filter(|alert| !alert.payload.is_empty());
        let said = alert.as_ref().map(|alert| &alert.payload.text).filter(|text| !text.is_empty());
        let preview = said.or(response.map(|response| &response.summary)).unwrap_or(tool).clone();
        return Verdict::Failure(BeatFailure::new(FailureReason::Tool, preview).alert(alert));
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
        return Verdict::Failure(BeatFailure::new(FailureReason::Run, RUN_FAILED).alert(alert));
    }
    let Some(reply) = reply else { return Verdict::Ack(Ack::new(HeartbeatOutcome::OkEmpty)) };
    if answer.is_tool_only && !answer.relays_exec && !reply.is_error {
        return Verdict::Ack(Ack::new(HeartbeatOutcome::OkToken).is_silent(true));
    }
    match normalize(reply, answer) {
        alert if !alert.payload.is_empty() => Verdict::Alert(alert),
        _ if without_silence(&reply.text).is_empty() => {
            Verdict::Ack(Ack::new(HeartbeatOutcome::OkEmpty))
        }
        alert => Verdict::Ack(Ack::new(HeartbeatOutcome::OkToken).is_silent(alert.is_silent)),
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

/// `reply` without its control tokens.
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
    let is_ack = had_token
        && !answer.relays_exec
        && said.chars().count() <= answer.ack_max_chars.unwrap_or(MAX_ACK_CHARS);
    let mut payload = reply.clone();
    payload.text = if is_ack { String::new() } else { said.into() };
    Alert::new(payload).is_silent(is_silent)
}
