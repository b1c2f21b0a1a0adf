//! From a request's messages to the input of a run.

use cheliped_app::{self as app, Input, Message};
use cheliped_types::is_default;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::RequestLimits;
use crate::Refusal;
use crate::files::Upload;

const MAX_FILES: usize = 8;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Role {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
    Tool,
}

/// One message, of either API.
#[derive(Deserialize)]
pub(super) struct Said {
    pub(super) role: Role,
    pub(super) content: Option<Content>,
    pub(super) tool_calls: Option<Vec<Call>>,
    pub(super) tool_call_id: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Call {
    pub(super) id: String,
    pub(super) function: Function,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Function {
    pub(super) name: String,
    pub(super) arguments: String,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, or an array of text, image and file parts")]
pub(super) enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Part {
    #[serde(alias = "input_text", alias = "output_text", alias = "refusal")]
    Text {
        #[serde(alias = "refusal")]
        text: String,
    },
    ImageUrl {
        image_url: Image,
    },
    InputImage {
        image_url: String,
    },
    File {
        file: File,
    },
    InputFile(File),
}

#[derive(Deserialize)]
pub(super) struct Image {
    url: String,
}

#[derive(Deserialize)]
pub(super) struct File {
    #[serde(default)]
    file_data: String,
    filename: Option<String>,
}

/// An earlier message as the model is shown it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Quote<'a> {
    role: Role,
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<&'a [Call]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    call_id: Option<&'a str>,
    /// The positions of its files among those of the input, from 1.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    attached_files: Vec<usize>,
    #[serde(skip_serializing_if = "is_default")]
    files_left_out: usize,
}

/// A request's messages.
pub(super) struct Prompt {
    /// The request's name for them.
    field: &'static str,
    system: Vec<String>,
    earlier: Vec<Said>,
    /// A user's message, or the results of calls.
    new: Vec<Said>,
}

impl Prompt {
    pub(super) fn new(field: &'static str, messages: Vec<Said>) -> Result<Self, Refusal> {
        let (system, mut earlier): (Vec<_>, Vec<_>) =
            messages.into_iter().partition(|it| it.role == Role::System);
        let new = match earlier.last().map(|last| last.role) {
            Some(Role::User) => 1,
            Some(Role::Tool) => earlier.iter().rev().take_while(|it| it.role == Role::Tool).count(),
            _ => {
                return Err(Refusal::invalid(
                    field,
                    "the last one must be the user's, or a tool's result",
                ));
            }
        };
        let new = earlier.split_off(earlier.len() - new);
        if new.iter().any(|it| it.role == Role::Tool && !it.parts().iter().all(Part::is_text)) {
            return Err(Refusal::invalid(field, "a tool's result can only be text"));
        }
        Ok(Self { field, system: system.iter().map(Said::text).collect(), earlier, new })
    }

    /// Whether the client keeps the conversation itself.
    pub(super) fn has_history(&self) -> bool {
        self.earlier.iter().any(|said| said.role == Role::Assistant)
    }

    /// Leaves out what a conversation that ends with `stored` has already: all up to the last
    /// answer, and inputs that have had none. Calls stay, for the sake of their results.
    pub(super) fn forget(&mut self, stored: &[Message]) {
        let answer = self.earlier.iter().rposition(|said| said.role == Role::Assistant);
        let has_results = self
            .earlier
            .iter()
            .chain(&self.new)
            .skip(answer.unwrap_or(0))
            .any(|it| it.role == Role::Tool);
        self.earlier.drain(..answer.map_or(0, |at| at + usize::from(!has_results)));
        let is_stored =
            |text: &str| stored.iter().any(|it| it.role == app::Role::User && it.text == text);
        self.earlier.retain(|said| said.role != Role::User || !is_stored(&said.text()));
    }

    /// The last input of `stored`, if this asks it again: after it has failed, or with a history
    /// that lacks its answer.
    pub(super) fn repeated(&self, stored: &[Message]) -> Option<u64> {
        let input = stored.iter().rfind(|message| message.role == app::Role::User)?;
        let is_same = |said: &Said| {
            said.role == Role::User
                && said.parts().iter().all(Part::is_text)
                && said.text() == input.text
        };
        let answer = stored.last().filter(|it| {
            it.role == app::Role::Assistant && it.calls.is_empty() && it.cut_by.is_none()
        });
        let resent = self.earlier.iter().rfind(|said| said.role == Role::Assistant);
        let is_answered = answer
            .is_some_and(|answer| resent.is_none_or(|said| said.text().contains(&answer.text)));
        (self.new.iter().all(is_same) && !is_answered).then_some(input.id)
    }

    /// `input` with the system messages.
    pub(super) fn instruct(&self, input: Input) -> Input {
        if self.system.is_empty() { input } else { input.instructions(self.system.join("\n\n")) }
    }

    /// The ids of the calls that the request ends with, and their results.
    pub(super) fn results(&self) -> Vec<(&str, String)> {
        self.new
            .iter()
            .filter_map(|said| Some((said.tool_call_id.as_deref()?, said.text())))
            .collect()
    }

    /// System messages join the system prompt. Earlier messages are quoted as JSON, so that none can
    /// pass for another.
    pub(super) fn input(&self, limits: &RequestLimits) -> Result<Input, Refusal> {
        let invalid = |problem: &str| Refusal::invalid(self.field, problem);
        let asked = self.new.iter().find(|said| said.role == Role::User);
        let files = asked.iter().flat_map(|said| said.files(limits));
        let mut files =
            files.collect::<Result<Vec<_>, _>>().map_err(|problem| invalid(&problem))?;
        if files.len() > MAX_FILES {
            return Err(invalid(&format!(
                "the last one may have up to {MAX_FILES} images and files"
            )));
        }
        let now = match (asked.map(Said::text), files.len()) {
            (Some(text), 0) if text.trim().is_empty() => {
                return Err(invalid("the last one is empty"));
            }
            (Some(text), _) if text.trim().is_empty() => Some("(A file, without text.)".into()),
            (text, _) => text,
        };
        // From the newest back, so that the oldest files are the ones to find no room.
        let quoted =
            self.earlier.iter().chain(self.new.iter().filter(|said| said.role == Role::Tool));
        let mut quoted = Vec::from_iter(quoted.rev().map(|said| said.quote(&mut files, limits)));
        quoted.reverse();
        let text = match (quoted.join("\n"), now) {
            (none, Some(text)) if none.is_empty() => text,
            (earlier, Some(text)) => {
                format!("The conversation so far:\n{earlier}\n\nThe user now says:\n\n{text}")
            }
            (earlier, None) => format!(
                "The conversation so far:\n{earlier}\n\nGo on from the results of those calls."
            ),
        };
        let files = files.into_iter().map(Upload::into_file);
        Ok(self.instruct(files.fold(Input::text(text), Input::file)))
    }
}

impl Part {
    fn is_text(&self) -> bool {
        matches!(self, Self::Text { .. })
    }
}

impl Said {
    pub(super) fn new(role: Role, content: Content) -> Self {
        Self { role, content: Some(content), tool_calls: None, tool_call_id: None }
    }

    fn parts(&self) -> &[Part] {
        if let Some(Content::Parts(parts)) = &self.content { parts } else { &[] }
    }

    fn text(&self) -> String {
        if let Some(Content::Text(text)) = &self.content {
            return text.clone();
        }
        let texts = self.parts().iter().filter_map(|part| {
            if let Part::Text { text } = part { Some(text.as_str()) } else { None }
        });
        texts.collect::<Vec<_>>().join("\n")
    }

    fn files(&self, limits: &RequestLimits) -> impl Iterator<Item = Result<Upload, String>> {
        self.parts().iter().filter_map(|part| {
            let (file, limits) = match part {
                Part::Text { .. } => return None,
                Part::ImageUrl { image_url: Image { url } }
                | Part::InputImage { image_url: url } => {
                    (Upload::from_url(None, url), &limits.images)
                }
                Part::File { file } | Part::InputFile(file) => {
                    (Upload::from_url(file.filename.clone(), &file.file_data), &limits.files)
                }
            };
            Some(file.map_err(String::from).and_then(|file| file.check(limits)))
        })
    }

    /// Returns the message as one line of JSON, and adds its files to `files` while there is room.
    fn quote(&self, files: &mut Vec<Upload>, limits: &RequestLimits) -> String {
        let mut quote = Quote {
            role: self.role,
            text: self.text(),
            calls: self.tool_calls.as_deref(),
            call_id: self.tool_call_id.as_deref(),
            attached_files: Vec::new(),
            files_left_out: 0,
        };
        for file in self.files(limits) {
            match file {
                Ok(file) if files.len() < MAX_FILES => {
                    files.push(file);
                    quote.attached_files.push(files.len());
                }
                _ => quote.files_left_out += 1,
            }
        }
        json!(quote).to_string()
    }
}
