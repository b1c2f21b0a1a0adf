//! What an import did, and what it did not.

use std::fmt;

use cheliped_config::ConfigError;
use serde::Serialize;

/// What became of everything in the source. A report holds no secret and no message.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Report {
    /// True if this was a dry run, which writes nothing.
    pub dry_run: bool,
    /// One line for each item in the source.
    pub lines: Vec<Line>,
    /// What must be edited in the imported config before a gateway starts with it.
    #[serde(serialize_with = "as_text", skip_serializing_if = "Option::is_none")]
    pub config_problem: Option<ConfigError>,
}

/// What became of one item in the source.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Line {
    /// The kind of the item.
    pub kind: Kind,
    /// What the import did with the item.
    pub outcome: Outcome,
    /// The item's name, such as a session key or a path.
    pub name: String,
    /// The item's size, or the reason for the outcome. May be empty.
    pub detail: String,
}

cheliped_types::words! {
    /// A kind of item in OpenClaw's state folder.
    pub enum Kind {
        /// The config.
        Config = "config",
        /// A workspace, skills, or a file that the config names.
        Files = "files",
        /// A session with its transcript.
        Conversation = "conversation",
        /// A scheduled job.
        Job = "job",
        /// A sender who was let in on a channel.
        Sender = "sender",
        /// A paired client.
        Device = "device",
        /// Anything else.
        Other = "other",
    }

    /// What an import did with an item.
    pub enum Outcome {
        /// This run imported the item.
        Imported = "imported",
        /// An earlier run imported the item.
        Earlier = "earlier",
        /// The item was not imported.
        LeftOut = "leftOut",
        /// There is something to know about the item.
        Note = "note",
    }
}

impl Line {
    pub(crate) fn new(
        kind: Kind,
        outcome: Outcome,
        name: impl ToString,
        detail: impl ToString,
    ) -> Self {
        Self { kind, outcome, name: name.to_string(), detail: detail.to_string() }
    }
}

impl Report {
    pub(crate) fn new(dry_run: bool) -> Self {
        Self { dry_run, lines: Vec::new(), config_problem: None }
    }

    pub(crate) fn add(
        &mut self,
        kind: Kind,
        outcome: Outcome,
        name: impl ToString,
        detail: impl ToString,
    ) {
        self.lines.push(Line::new(kind, outcome, name, detail));
    }

    pub(crate) fn left_out(&mut self, kind: Kind, name: impl ToString, why: impl ToString) {
        self.add(kind, Outcome::LeftOut, name, why);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let headings = [
            (Outcome::Imported, if self.dry_run { "Would import" } else { "Imported" }),
            (Outcome::Earlier, "Imported earlier, and not touched"),
            (Outcome::LeftOut, "Left out"),
            (Outcome::Note, "Notes"),
        ];
        for (outcome, heading) in headings {
            let mut lines = self.lines.iter().filter(|line| line.outcome == outcome).peekable();
            if lines.peek().is_some() {
                writeln!(f, "{heading}:")?;
            }
            for Line { kind, name, detail, .. } in lines {
                let colon = if detail.is_empty() { "" } else { ": " };
                let text = format!("{name}{colon}{detail}").replace(char::is_control, " ");
                writeln!(f, "  {:<13}{text}", kind.as_str())?;
            }
        }
        Ok(())
    }
}

fn as_text<S: serde::Serializer>(error: &Option<ConfigError>, out: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(ToString::to_string).serialize(out)
}
