//! Decides whether a command runs, is refused, or needs a person's approval.

mod installers;
mod syntax;
mod variables;
mod words;
mod wrappers;

use std::time::{Duration, Instant};

use cheliped_plugin::{ToolContext, ToolError};
use cheliped_types::text;

use self::installers::Target;
use self::words::Word;
use crate::run::Request;
use crate::{Ask, Security, ShellConfig};

/// Of the command and its variables together.
const MAX_BYTES: usize = 64 << 10;
const MAX_DEPTH: usize = 100;
/// Some malformed scripts would keep the parser busy for minutes.
const MAX_READING_TIME: Duration = Duration::from_secs(3);

/// What a script would run, as far as its text tells.
#[derive(Default)]
struct Reading {
    /// Every simple command. One behind a wrapper is here both with it and without.
    commands: Vec<Vec<Word>>,
    /// The first part that might run something else.
    doubt: Option<String>,
    /// True if the shell itself opens a file.
    redirects: bool,
    started: Option<Instant>,
    is_too_complex: bool,
}

impl Reading {
    fn doubt(&mut self, part: &str) {
        self.doubt.get_or_insert_with(|| text::preview(part, 80));
    }

    fn has_room(&mut self, depth: usize) -> bool {
        let started = self.started.get_or_insert_with(Instant::now);
        self.is_too_complex |= depth > MAX_DEPTH || started.elapsed() > MAX_READING_TIME;
        !self.is_too_complex
    }
}

/// Why `request` needs approval, if it does. A refusal is an error.
pub(crate) fn judge(
    request: &Request,
    config: &ShellConfig,
    context: &ToolContext,
) -> Result<Option<String>, ToolError> {
    let (security, ask) = config.strictest();
    if security == Security::Deny {
        return Err(refused("the configuration allows no commands"));
    }
    let reading = read(request)?;
    for words in &reading.commands {
        let words: Vec<_> = words.iter().map(Option::as_deref).collect();
        if !context.policy.allows_command(&words) {
            return Err(refused(&format!("the tool policy forbids `{}`", show(&words))));
        }
        let is_confined = |target| target == Target::Own && request.access.sandbox.is_some();
        if !config.allow_installers && !installers::installs(&words).is_none_or(is_confined) {
            let why = "installs packages on the machine, which needs tools.exec.allowInstallers";
            return Err(refused(&format!("`{}` {why}", show(&words))));
        }
    }

    // The list of installers is a guard rail, so on its own it gives the benefit of the doubt.
    let doubt = reading.doubt.as_ref().map(|part| format!("what `{part}` runs cannot be checked"));
    let has_rules = context.policy.has_command_rules();
    if let Some(doubt) = doubt.as_ref().filter(|_| has_rules) {
        return Err(refused(doubt));
    }
    let has_allowlist = security == Security::Allowlist;
    let miss = has_allowlist.then(|| doubt.or_else(|| miss(&reading, config, context))).flatten();
    let shortfall = request.access.shortfall;
    let reason = match (miss, ask) {
        (Some(miss), Ask::Off) => return Err(refused(&miss)),
        (Some(miss), _) if let Some(gap) = shortfall => Some(format!("{gap}, and {miss}")),
        (Some(miss), _) => Some(miss),
        _ if let Some(gap) = shortfall => Some(gap.into()),
        (None, Ask::Always) => Some("every command needs approval".into()),
        (None, _) => None,
    };

    if (has_rules || has_allowlist || reason.is_some())
        && let Some(name) = request.env.keys().find(|name| !variables::is_harmless(name))
    {
        return Err(refused(&format!("the variable {name} can change what a command runs")));
    }
    Ok(reason)
}

fn read(request: &Request) -> Result<Reading, ToolError> {
    let Request { command, env, workdir, .. } = request;
    let texts = || env.keys().chain(env.values()).chain(workdir).chain([command]);
    if texts().map(String::len).sum::<usize>() > MAX_BYTES {
        return Err(refused("the command is longer than 64 KiB"));
    }
    if command.trim().is_empty() || texts().any(|text| text.contains('\0')) {
        return Err(refused("the command is empty or holds a NUL"));
    }
    if let Some(name) = env.keys().find(|name| !variables::is_name(name)) {
        return Err(refused(&format!("{name:?} is not the name of a variable")));
    }
    let mut reading = Reading::default();
    reading.script(command, 0);
    if reading.is_too_complex {
        Err(refused("the command is too complex to check"))
    } else {
        Ok(reading)
    }
}

/// Why the allowlist does not admit all that was read.
fn miss(reading: &Reading, config: &ShellConfig, context: &ToolContext) -> Option<String> {
    let is_listed = |words: &[Option<&str>]| {
        // The calls of a tool source pass the tool policy themselves.
        config.allowlist.iter().map(String::as_str).chain(context.commands.names()).any(|entry| {
            let entry: Vec<_> = entry.split_whitespace().map(Some).collect();
            !entry.is_empty() && words.starts_with(&entry)
        })
    };
    let unlisted = reading.commands.iter().find_map(|words| {
        let words: Vec<_> = words.iter().map(Option::as_deref).collect();
        (!is_listed(&words)).then(|| format!("`{}` is not on the allowlist", show(&words)))
    });
    unlisted.or_else(|| reading.redirects.then(|| "the allowlist admits no redirection".into()))
}

fn show(words: &[Option<&str>]) -> String {
    text::preview(&words.iter().map(|word| word.unwrap_or("…")).collect::<Vec<_>>().join(" "), 80)
}

fn refused(why: &str) -> ToolError {
    ToolError::new(format!("not run: {why}"))
}

/// Returns true if `word` is in `list`, which has spaces between its entries.
fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|entry| entry == word)
}
