//! The one policy over every tool. The policy reads OpenClaw's spelling and Lobu's.

use std::sync::Arc;

use cheliped_types::{ToolPolicy, ToolProfile, text};

/// The origin of the tools of every [`ToolSource`](crate::ToolSource), in OpenClaw's word.
pub(crate) const SOURCES: &str = "bundle-mcp";

const GROUPS: [(&str, &str); 9] = [
    ("fs", "read write edit ls grep find uploaduserfile"),
    ("runtime", "exec process"),
    ("web", "web_fetch web_search"),
    ("memory", "memory_search memory_get"),
    (
        "sessions",
        "sessions_list sessions_history sessions_send sessions_spawn subagents session_status getchannelhistory",
    ),
    ("messaging", "message"),
    ("automation", "cron heartbeat_respond"),
    ("agents", "agents_list askuserquestion"),
    ("media", "generateimage generateaudio"),
];
const ALIASES: [(&str, &str); 5] = [
    ("bash", "exec"),
    ("automations", "cron"),
    ("ask_user", "askuserquestion"),
    ("image_generate", "generateimage"),
    ("tts", "generateaudio"),
];
const CODING: &str = "group:fs group:runtime group:web group:sessions group:memory cron askuserquestion generateimage bundle-mcp";
const MESSAGING: &str = "group:messaging group:sessions askuserquestion bundle-mcp";

/// What a turn may use. The default allows everything.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    layers: Arc<[Layer]>,
    /// In a guest's turn, the only tool sources that it may use.
    shared_sources: Option<Arc<[String]>>,
}

#[derive(Debug)]
struct Layer {
    /// A tool must be in each of these.
    allow: Vec<Vec<String>>,
    deny: Vec<String>,
    /// If there are any, a command must start with one.
    allow_commands: Vec<Vec<String>>,
    deny_commands: Vec<Vec<String>>,
}

impl Policy {
    /// Allows what every one of `layers` does.
    pub fn new(layers: &[ToolPolicy]) -> Self {
        Self { layers: layers.iter().map(Layer::new).collect(), shared_sources: None }
    }

    /// The name that a policy means by `name`: in lower case, and with an alias such as `bash`
    /// replaced by the tool that it stands for.
    pub fn canonical_name(name: &str) -> String {
        normalize(name)
    }

    /// Narrows the policy for a guest. A tool source acts with its owner's credentials, so a guest
    /// gets only the `shared` ones, and no login.
    #[must_use]
    pub fn for_guest(self, shared: &[String]) -> Self {
        let shared = shared.iter().map(|name| source_name(name));
        Self { shared_sources: Some(shared.collect()), ..self }
    }

    /// Whether the tool source with the [name](crate::NamedSource::name) `name` may be used.
    pub fn allows_source(&self, name: &str) -> bool {
        self.shared_sources.as_ref().is_none_or(|shared| shared.iter().any(|it| it == name))
    }

    /// A login holds for everyone who uses the source, so no guest may change it.
    pub(crate) fn allows_logins(&self) -> bool {
        self.shared_sources.is_none()
    }

    /// Whether the tool `name`, which comes from the plugin `origin`, may be used.
    pub fn allows(&self, name: &str, origin: &str) -> bool {
        self.layers.iter().all(|layer| {
            let name = name.to_lowercase();
            let lists = |list: &Vec<String>| list.iter().any(|entry| covers(entry, &name, origin));
            // A beat that is offered this has no other way to speak.
            !lists(&layer.deny) && (name == "heartbeat_respond" || layer.allow.iter().all(lists))
        })
    }

    /// Whether the policy has any rule for shell commands. If so, a command that cannot be parsed
    /// must be refused.
    pub fn has_command_rules(&self) -> bool {
        self.layers
            .iter()
            .any(|layer| !layer.allow_commands.is_empty() || !layer.deny_commands.is_empty())
    }

    /// Whether one simple command may run. A word is `None` if only the shell can tell its value.
    ///
    /// Doubt counts against the command: a deny rule also matches a program under any path, an
    /// unknown word, and arguments that come later than the rule has them.
    pub fn allows_command(&self, words: &[Option<&str>]) -> bool {
        let starts_with = |rule: &Vec<String>| {
            rule.len() <= words.len()
                && rule.iter().zip(words).all(|(wanted, word)| {
                    word.is_some_and(|word| word.eq_ignore_ascii_case(wanted))
                })
        };
        let may_match = |rule: &Vec<String>| {
            let (Some((program, wanted)), Some((first, args))) =
                (rule.split_first(), words.split_first())
            else {
                return false;
            };
            let Some(first) = first else { return true };
            let mut args = args.iter();
            file_name(first).eq_ignore_ascii_case(file_name(program))
                && (args.as_slice().contains(&None)
                    || wanted.iter().all(|wanted| {
                        args.any(|word| word.is_some_and(|word| word.eq_ignore_ascii_case(wanted)))
                    }))
        };
        self.layers.iter().all(|layer| {
            !layer.deny_commands.iter().any(may_match)
                && (layer.allow_commands.is_empty() || layer.allow_commands.iter().any(starts_with))
        })
    }
}

impl Layer {
    fn new(policy: &ToolPolicy) -> Self {
        let plain = |lists: &[&Vec<String>]| -> Vec<String> {
            lists.iter().copied().flatten().map(|entry| normalize(entry)).collect()
        };
        // A rule for commands admits the shell that runs them.
        let admitted = |list: Vec<String>| {
            let all = list.into_iter().chain(plain(&[&policy.also_allow]));
            all.map(|entry| if command_rule(&entry).is_some() { "exec".into() } else { entry })
                .collect()
        };
        let profile = match policy.profile {
            None | Some(ToolProfile::Full) => None,
            Some(ToolProfile::Coding) => Some(CODING),
            Some(ToolProfile::Messaging) => Some(MESSAGING),
            Some(_) => Some("session_status"),
        };
        let restrictions = [
            profile.map(|list| list.split(' ').map(str::to_owned).collect()),
            (!policy.allow.is_empty()).then(|| plain(&[&policy.allow])),
            policy.strict_mode.then(|| plain(&[&policy.allowed_tools])),
        ];
        let allowed = plain(&[&policy.allow, &policy.also_allow, &policy.allowed_tools]);
        let deny = plain(&[&policy.deny, &policy.denied_tools]);
        let rules = |list: &[String]| list.iter().filter_map(|entry| command_rule(entry)).collect();
        let allows_any_command = allowed.iter().any(|entry| entry == "exec");
        Self {
            allow: restrictions.into_iter().flatten().map(admitted).collect(),
            allow_commands: if allows_any_command { Vec::new() } else { rules(&allowed) },
            deny_commands: rules(&deny),
            deny,
        }
    }
}

fn normalize(entry: &str) -> String {
    let entry = entry.trim().to_lowercase();
    if command_rule(&entry).is_some_and(|words| words.is_empty()) {
        return "exec".into();
    }
    ALIASES
        .iter()
        .find(|(alias, _)| *alias == entry)
        .map_or(entry.clone(), |(_, name)| (*name).into())
}

/// The words of `bash(git status:*)`.
fn command_rule(entry: &str) -> Option<Vec<String>> {
    let rule =
        entry.strip_prefix("bash(").or_else(|| entry.strip_prefix("exec("))?.strip_suffix(')')?;
    Some(
        rule.trim_end_matches('*')
            .trim_end_matches(':')
            .split_whitespace()
            .map(str::to_owned)
            .collect(),
    )
}

fn file_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

fn covers(entry: &str, name: &str, origin: &str) -> bool {
    let group = || {
        GROUPS
            .iter()
            .find(|(_, names)| names.split(' ').any(|known| known == name))
            .map(|(group, _)| *group)
    };
    match entry.strip_prefix("group:") {
        Some("plugins") => group().is_none(),
        Some("openclaw") => group().is_some_and(|group| group != "fs" && group != "runtime"),
        Some(wanted) => group() == Some(wanted),
        None => entry.eq_ignore_ascii_case(origin) || text::fits(entry, name),
    }
}

/// What models call the source that was added as `name`.
pub(crate) fn source_name(name: &str) -> String {
    let name = plain_name(name.trim()).to_lowercase();
    let prefix = if name.starts_with(char::is_alphabetic) { "" } else { "mcp-" };
    format!("{prefix}{}", text::prefix(&name, 30))
}

/// Replaces the characters that some provider refuses in a tool's name.
pub(crate) fn plain_name(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-")
}
