//! The input of a beat's turn.

use cheliped_sessions::SystemEvent;
use cheliped_types::UserMessage;
use jiff::tz::TimeZone;

use crate::beat::Beat;
use crate::checklist::is_blank_checklist;
use crate::config::HeartbeatConfig;

const CHECK: &str = "This is a periodic check, and nobody has written. Go through the checklist, if \
    there is one. Do not take up old tasks from the conversation, and leave recurring work to \
    scheduled jobs. If nothing needs the user's attention, answer NO_REPLY.";
const RELAY_EXEC: &str = "Background work has ended, as shown above. Tell the user what \
    matters of its result, or answer NO_REPLY if nothing does.";
const RELAY_REMINDER: &str = "A scheduled reminder is due, as shown above. Pass it on to the user, \
    or do what it says.";
const PRIVATELY: &str = "Your answer goes to no chat, only into the conversation's history.";
const USE_TOOL: &str = "Give your result with the tool heartbeat_respond: your text is not shown.";

/// How the agent is told to give a beat's result.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReplyMode {
    /// As the text of its reply.
    #[default]
    Text,
    /// With the tool `heartbeat_respond`, whose arguments are a [`Response`](crate::Response).
    Tool,
}

impl Beat {
    /// Builds the turn's input, with the time shown in `zone`. A beat about a command or a reminder
    /// is asked to pass that on. Any other gets the configured prompt and the `checklist`.
    pub fn prompt(
        &self,
        config: &HeartbeatConfig,
        checklist: Option<&str>,
        zone: &TimeZone,
        reply_mode: ReplyMode,
    ) -> UserMessage {
        let relays = [(self.has_exec(), RELAY_EXEC), (self.has_reminder(), RELAY_REMINDER)];
        let mut paragraphs: Vec<_> =
            relays.into_iter().filter(|(has, _)| *has).map(|(_, task)| task.to_owned()).collect();
        if paragraphs.is_empty() {
            let own = config.prompt.as_deref().map(str::trim).filter(|prompt| !prompt.is_empty());
            paragraphs.push(own.unwrap_or(CHECK).into());
            let checklist = checklist.filter(|checklist| !is_blank_checklist(checklist));
            paragraphs.extend(
                checklist.map(|list| format!("The checklist, from HEARTBEAT.md:\n{}", list.trim())),
            );
        } else if self.route.is_none() {
            paragraphs.push(PRIVATELY.into());
        }
        paragraphs.extend((reply_mode == ReplyMode::Tool).then(|| USE_TOOL.into()));
        paragraphs
            .push(format!("It is now {}.", cheliped_sessions::local_time(self.started_at, zone)));
        UserMessage::new(paragraphs.join("\n\n"))
            .preamble(self.events.iter().map(SystemEvent::render).collect::<Vec<_>>())
    }
}
