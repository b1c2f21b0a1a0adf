//! What a chat is shown of a turn's tool calls.

use cheliped_types::{TurnEvent, text, words};

const MAX_ARGUMENT_CHARS: usize = 300;
const MAX_RESULT_CHARS: usize = 1000;

words! {
    /// How much of its tool calls a turn shows in its chat.
    #[derive(Default)]
    pub enum Verbosity {
        /// Nothing.
        #[default]
        Off = "off",
        /// Each call, and the result of one that has failed.
        On = "on",
        /// Each call and its result.
        Full = "full",
    }
}

impl Verbosity {
    /// The message that shows `event`, if there is one at this level.
    pub(super) fn describe(self, event: &TurnEvent) -> Option<String> {
        let (name, verb, detail) = match event {
            _ if self == Self::Off => return None,
            TurnEvent::ToolStarted(call) => {
                (&call.name, "", text::cut(&call.arguments, MAX_ARGUMENT_CHARS))
            }
            TurnEvent::ToolFinished(result) if result.is_error || self == Self::Full => {
                let verb = if result.is_error { " failed" } else { " returned" };
                (&result.name, verb, text::cut(&result.text, MAX_RESULT_CHARS))
            }
            _ => return None,
        };
        // Indented, so that nothing in it can end the block and pass for the agent's words.
        let detail = detail.replace("\r\n", "\n").replace(['\n', '\r'], "\n    ");
        Some(format!("Tool `{}`{verb}\n\n    {detail}", text::preview(name, 64).replace('`', "")))
    }
}
