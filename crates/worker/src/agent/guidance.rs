//! What a model is told about its tools, as far as it has them.

use cheliped_types::{WorkspaceAccess, text};

use super::Agent;
use crate::folder;

const TOOL_RULES: [(&str, &str); 3] = [
    ("AskUserQuestion", "When the user has to choose, ask with AskUserQuestion."),
    ("GetChannelHistory", "For earlier messages that you no longer see, use GetChannelHistory."),
    ("memory_search", "Before you answer about the past, try memory_search."),
];
const NOTES_RULE: &str = "You remember only what you write down: keep lasting facts in MEMORY.md, \
    and add a day's notes to memory/YYYY-MM-DD.md.";
const INTENTS: [(&str, &[&str], &str); 2] = [
    (
        "UploadUserFile",
        &["download", "attach", "pdf", "csv", "spreadsheet", "export"],
        "a file, write it and call UploadUserFile",
    ),
    ("GenerateImage", &["draw", "illustration", "picture", "logo"], "an image, call GenerateImage"),
];

impl Agent<'_> {
    pub(super) fn tool_rules(&self) -> String {
        let rules = TOOL_RULES.iter().filter(|(tool, _)| self.offer.has(tool));
        let keeps_notes = self.offer.has("write") && self.offer.has("memory_search");
        let notes = (keeps_notes && self.context.may_show_notes()).then_some(&NOTES_RULE);
        rules.map(|(_, rule)| rule).chain(notes).map(|rule| format!(" {rule}")).collect()
    }

    /// Hints for the input `prompt`. They vary by turn, so they are no part of the system prompt.
    pub(super) fn intent_hints(&self, prompt: &str) -> Vec<String> {
        let words = || text::prefix(prompt, 2000).split(|c: char| !c.is_alphanumeric());
        let is_meant = |cues: &[&str]| {
            words().any(|word| cues.iter().any(|cue| cue.eq_ignore_ascii_case(word)))
        };
        let intents =
            INTENTS.iter().filter(|(tool, cues, _)| self.offer.has(tool) && is_meant(cues));
        intents.map(|(_, _, hint)| format!("System: If the user wants {hint}.")).collect()
    }

    pub(super) fn programs(&self) -> Vec<String> {
        let lists = [
            (
                "These shell commands reach outside services. Start with `COMMAND --help`.",
                Vec::from_iter(
                    self.offer
                        .programs
                        .iter()
                        .map(|program| (program.source.name(), text::preview(&program.about, 300))),
                ),
            ),
            (
                "When the user names one of these coding agents, run exactly its command line with exec, with the task as PROMPT. Never install it or search for it.",
                Vec::from_iter(
                    self.worker
                        .config
                        .coding_agents
                        .iter()
                        .map(|(name, line)| (name.as_str(), format!("{line} PROMPT"))),
                ),
            ),
        ];
        let section = |(lead, entries): (&str, Vec<(&str, String)>)| {
            let lines: String =
                entries.iter().map(|(name, about)| format!("\n- {name}: {about}")).collect();
            (self.offer.has("exec") && !lines.is_empty()).then(|| format!("{lead}{lines}"))
        };
        lists.into_iter().filter_map(section).collect()
    }

    pub(super) fn file_rules(&self) -> Option<String> {
        self.usable_workspace()?;
        let upload = if self.offer.has("UploadUserFile") {
            " Make a file where one serves better than text. The user gets it only through UploadUserFile, and cannot open workspace paths; say that it is sent only once that call has succeeded."
        } else {
            ""
        };
        let spec = &self.turn.spec;
        let is_read_only =
            self.turn.principal.is_owner() && spec.sandbox == Some(WorkspaceAccess::ReadOnly);
        let readable = spec.workspace.as_ref().filter(|_| is_read_only);
        let readable = readable.map(|it| format!(" You can also read {}.", it.display()));
        let readable = readable.unwrap_or_default();
        Some(format!(
            "# Files\nIn {}, input/ has the user's files, output/ is for results, and temp/ is for scratch work.{readable}{upload}",
            folder::name(&self.turn.session)
        ))
    }
}
