//! The chat commands, as `/help` and the platforms' menus list them.

use cheliped_delivery::MenuCommand;

/// Each command's name, what may follow it, and what it does.
const COMMANDS: [(&str, &str, &str); 13] = [
    ("new", "[model] [message]", "Start a new conversation"),
    ("reset", "[message]", "Start a new conversation with the same model"),
    ("stop", "", "Abort what is running or queued"),
    ("approve", "ID allow-once | allow-always | deny", "Decide on a tool call that waits"),
    ("compact", "[instructions]", "Summarize the earlier conversation, to make room"),
    ("status", "", "Show this session's model, usage and queue"),
    ("model", "[provider/model | default]", "Show or choose the model"),
    ("models", "", "List the models"),
    ("verbose", "[off | on | full]", "Show or choose how much you see of its tool calls"),
    ("whoami", "", "Show your id"),
    (
        "think",
        "[level | default] [message]",
        "Show or choose how much it reasons; with a message, for that one alone",
    ),
    (
        "queue",
        "[steer | followup | collect | interrupt | default] [debounce:2s] [cap:20] [drop:old | new]",
        "Show or choose what happens to messages while it is busy",
    ),
    ("help", "", "List these commands"),
];

/// The commands that the gateway answers itself.
pub fn commands() -> Vec<MenuCommand> {
    COMMANDS
        .map(|(name, arguments, description)| MenuCommand::new(name, arguments, description))
        .into()
}

pub(crate) fn help() -> String {
    let line = |(name, arguments, description)| {
        format!("{}: {description}", format!("/{name} {arguments}").trim_end())
    };
    COMMANDS.map(line).join("\n")
}
