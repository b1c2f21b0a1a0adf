//! What a model is told about skills.

use cheliped_types::text;

use super::{SkillLimits, SkillReport, SkillState, Skills};

const LEAD: &str = "# Skills\nWhen one fits the task, read its file first. In that file, {baseDir} \
    and relative paths mean its own folder. Its keys are in your commands' environment already.";
/// The lengths to which descriptions are cut, until the list fits.
const DESCRIPTION_CHARS: [usize; 4] = [1024, 240, 120, 60];
const MAX_NAME_CHARS: usize = 64;

impl Skills {
    /// The list for the system prompt.
    pub(crate) fn section(&self, limits: SkillLimits) -> Option<String> {
        let is_listed =
            |it: &&SkillReport| matches!(it.state, SkillState::Offered | SkillState::ModelOnly);
        let listed = Vec::from_iter(self.reports.iter().filter(is_listed));
        let fitting = |max_chars: usize| {
            let mut room = limits.max_skills_prompt_chars;
            let lines = listed.iter().take(limits.max_skills_in_prompt).map_while(|skill| {
                let name = text::preview(&skill.name, MAX_NAME_CHARS);
                let description = text::preview(&skill.description, max_chars);
                let line = format!("\n- {name}: {description} ({})", skill.file.display());
                room = room.checked_sub(line.chars().count())?;
                Some(line)
            });
            Vec::from_iter(lines)
        };
        let mut lines = Vec::new();
        for max_chars in DESCRIPTION_CHARS {
            if lines.len() < listed.len().min(limits.max_skills_in_prompt) {
                let shorter = fitting(max_chars);
                lines = if shorter.len() > lines.len() { shorter } else { lines };
            }
        }
        let more = match listed.len() - lines.len() {
            0 => String::new(),
            left_out => format!("\n[{left_out} more did not fit into this list.]"),
        };
        (!lines.is_empty()).then(|| format!("{LEAD}{}{more}", lines.concat()))
    }

    /// A line for each skill that `input` calls, as `/name` or `/skill name` at its start, or as
    /// `$name` anywhere.
    pub(crate) fn called_in(&self, input: &str) -> Vec<String> {
        let mut words = input.split_whitespace();
        // Telegram adds the bot's name to a command, and has no hyphens in one.
        let command = words.next().and_then(|word| word.strip_prefix('/')?.split('@').next());
        let command = command.and_then(|it| if it == "skill" { words.next() } else { Some(it) });
        let plain = |name: &str| {
            name.trim_end_matches(|c: char| !c.is_alphanumeric()).replace(['_', ' '], "-")
        };
        let inline = input.split_whitespace().filter_map(|word| word.strip_prefix('$'));
        // `$HOME` is a variable, whatever skills there are.
        let called = command.map(str::to_lowercase).into_iter().chain(inline.map(Into::into));
        let called = Vec::from_iter(called.map(|name| plain(&name)));
        let is_called = |skill: &&SkillReport| {
            matches!(skill.state, SkillState::Offered | SkillState::OnRequest)
                && called.contains(&plain(&skill.name.to_lowercase()))
        };
        let line = |skill: &SkillReport| {
            let (name, file) = (text::preview(&skill.name, MAX_NAME_CHARS), skill.file.display());
            format!("System: The user calls the skill {name}. Read {file} first, and follow it.")
        };
        self.reports.iter().filter(is_called).map(line).collect()
    }
}
