//! What a beat is asked.

use cheliped_sessions::SystemEvent;
use cheliped_types::UserMessage;
use jiff::tz::TimeZone;

use crate::{Beat, HeartbeatConfig};

/// The context key of an event that tells of a background command's end.
pub const EXEC: &str = "exec";
/// What the context key of a scheduled reminder starts with. The job's id follows.
pub const REMINDER: &str = "cron:";
/// The context key of what a quiet beat leaves for the user's next turn.
pub const NOTE: &str = "heartbeat";

const CHECK: &str = "This is a periodic check, and nobody has written. Go through the checklist, if \
    there is one. Do not take up old tasks from the conversation, and leave recurring work to \
    scheduled jobs. If nothing needs the user's attention, answer NO_REPLY.";
const RELAY_EXEC: &str = "Background work has ended, as shown above. Tell the user what \
    matters of its result, or answer NO_REPLY if nothing does.";
const RELAY_REMINDER: &str = "A scheduled reminder is due, as shown above. Pass it on to the user, \
    or do what it says.";
const PRIVATELY: &str = "Your answer goes to no chat, only into the conversation's history.";
const USE_TOOL: &str = "Give your result with the tool heartbeat_respond: your text is not shown.";

/// Whether `checklist` has nothing but blank lines, headings, comments, fences and empty items.
pub fn is_blank_checklist(checklist: &str) -> bool {
    let mut pieces = checklist.trim_start_matches('\u{feff}').split("<!--");
    let first = pieces.next();
    let rest = pieces.map(|piece| piece.split_once("-->").map_or("", |(_, after)| after));
    let text: String = first.into_iter().chain(rest).collect();
    text.lines().map(str::trim).all(|line| {
        let title = line.trim_start_matches('#');
        let is_heading = title.len() < line.len() && (title.is_empty() || title.starts_with(' '));
        let item = line.trim_start_matches(['-', '*', '+']).trim();
        is_heading || line.starts_with("```") || ["", "[ ]", "[]", "[x]", "[X]"].contains(&item)
    })
}

impl Beat {
    fn has_event(&self, key: impl Fn(&str) -> bool) -> bool {
        self.events.iter().filter_map(|event| event.context_key.as_deref()).any(key)
    }

    /// Whether it is about a background command's end.
    pub fn has_exec(&self) -> bool {
        self.has_event(|key| key == EXEC)
    }

    /// Whether it is about a scheduled reminder.
    pub fn has_reminder(&self) -> bool {
        self.has_event(|key| key.starts_with(REMINDER))
    }

    /// The turn's input. With `by_tool` it is told to answer by `heartbeat_respond`.
    pub fn prompt(
        &self,
        config: &HeartbeatConfig,
        checklist: Option<&str>,
        zone: &TimeZone,
        by_tool: bool,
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
        paragraphs.extend(by_tool.then(|| USE_TOOL.into()));
        paragraphs
            .push(format!("It is now {}.", cheliped_sessions::local_time(self.started_at, zone)));
        UserMessage::new(paragraphs.join("\n\n"))
            .preamble(self.events.iter().map(SystemEvent::render).collect::<Vec<_>>())
    }
}
