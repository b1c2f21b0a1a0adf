//! Converts OpenClaw's events to our messages.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cheliped_sessions::{Audience, KeyForm, SessionDraft, SessionWrite};
use cheliped_types::{
    AssistantMessage, Attachment, Block, Message, ModelRef, Note, Notice, NoticeKind, Provenance,
    ProvenanceKind, StopReason, Thinking, Timestamp, ToolCall, ToolResult, Usage, UserMessage,
};
use serde::Deserialize;
use serde_json::Value;

use crate::entry::Entry;
use crate::events::Events;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub(crate) enum Body {
    Message {
        message: Box<Said>,
    },
    CustomMessage {
        content: Content,
    },
    BranchSummary {
        summary: String,
    },
    Compaction {
        summary: String,
        first_kept_entry_id: Option<String>,
    },
    Reset {
        first_kept_entry_id: Option<String>,
    },
    /// Goes back to an earlier event.
    Leaf {
        target_id: Option<String>,
    },
    /// Neither people nor models are shown it.
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "role", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Said {
    User {
        content: Content,
        provenance: Option<Origin>,
        #[serde(default, rename = "__openclaw")]
        extra: Extra,
    },
    Assistant {
        content: Content,
        provider: Option<String>,
        model: Option<String>,
        stop_reason: Option<String>,
        usage: Option<Tokens>,
    },
    ToolResult {
        content: Content,
        tool_call_id: String,
        #[serde(default)]
        tool_name: String,
        #[serde(default)]
        is_error: bool,
    },
    Custom {
        content: Content,
    },
}

#[derive(Deserialize)]
pub(crate) struct Origin {
    kind: String,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub(crate) struct Extra {
    media: Vec<Medium>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Medium {
    url: Option<String>,
    path: Option<String>,
    content_type: Option<String>,
    file_name: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Tokens {
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(crate) enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Part {
    Text {
        text: String,
    },
    Thinking {
        thinking: String,
    },
    ToolCall {
        id: String,
        name: String,
        arguments: Value,
    },
    Image {
        data: Option<String>,
        mime_type: Option<String>,
    },
    #[serde(other)]
    Other,
}

impl Content {
    fn parts(self) -> Vec<Part> {
        match self {
            Self::Text(text) => vec![Part::Text { text }],
            Self::Parts(parts) => parts,
        }
    }
}

/// One entry of our transcript.
#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "nearly every step is a message")]
enum Step {
    Say(Audience, Message),
    Reset,
}

#[derive(Default)]
pub(crate) struct Transcript {
    steps: Vec<(Option<Timestamp>, Step)>,
    /// By key.
    pub(crate) blobs: Vec<(String, Vec<u8>)>,
    /// How many there are of each sort of thing that could not be taken.
    pub(crate) losses: BTreeMap<&'static str, usize>,
}

impl Transcript {
    /// Adds a conversation, which takes the place of the one before.
    pub(crate) fn add(&mut self, events: Events, media: &Path) {
        self.lose("messages on abandoned branches", events.abandoned);
        self.lose("events that cannot be read", events.unreadable);
        if !self.steps.is_empty() {
            self.steps.push((None, Step::Reset));
        }
        let mut positions = HashMap::new();
        for event in events.branch {
            let at = event.timestamp.and_then(|text| text.parse::<jiff::Timestamp>().ok());
            let at = at.map(|at| Timestamp::from_millis(at.as_millisecond()));
            let end = self.steps.len();
            positions.extend(event.id.map(|id| (id, end)));
            let position =
                |id: Option<String>| id.and_then(|id| positions.get(&id).copied()).unwrap_or(end);
            let step = match event.body {
                Body::Message { message } => self.message(*message, media),
                Body::CustomMessage { content } => self.message(Said::Custom { content }, media),
                Body::BranchSummary { summary } => {
                    self.message(Said::Custom { content: Content::Text(summary) }, media)
                }
                Body::Compaction { summary, first_kept_entry_id } => {
                    let first_kept = position(first_kept_entry_id) as u64;
                    Step::Say(
                        Audience::Models,
                        Message::Note(Note::compaction(summary, first_kept)),
                    )
                }
                Body::Reset { first_kept_entry_id } => {
                    self.reset(at, position(first_kept_entry_id));
                    continue;
                }
                Body::Leaf { .. } | Body::Other => continue,
            };
            self.steps.push((at, step));
        }
    }

    pub(crate) fn lose(&mut self, what: &'static str, count: usize) {
        if count > 0 {
            *self.losses.entry(what).or_default() += count;
        }
    }

    /// How many entries people are shown, or were before a reset.
    pub(crate) fn shown(&self) -> usize {
        let is_shown =
            |step: &Step| matches!(step, Step::Say(audience, _) if audience.includes_people());
        self.steps.iter().filter(|(_, step)| is_shown(step)).count()
    }

    /// The write that makes the empty session of `draft` this conversation.
    pub(crate) fn write(self, mut draft: SessionDraft, entry: Entry) -> SessionWrite {
        let (times, steps): (Vec<_>, Vec<_>) = self.steps.into_iter().unzip();
        for step in steps {
            match step {
                Step::Say(audience, message) => draft.append(None, audience, message),
                Step::Reset => draft.reset(),
            }
        }
        entry.write_over(draft.entry_mut());
        // OpenClaw writes its keys in lower case.
        draft.entry_mut().key_form = KeyForm::Folded;
        let mut write = draft.into_write();
        let mut last = None;
        for (entry, at) in write.append.iter_mut().zip(times) {
            last = at.or(last);
            entry.at = last.unwrap_or(entry.at);
        }
        write
    }

    /// Our resets keep nothing, so what this one keeps is said again, to models alone.
    fn reset(&mut self, at: Option<Timestamp>, first_kept: usize) {
        let kept = self.steps.iter().skip(first_kept).filter_map(|(at, step)| match step {
            Step::Say(_, Message::Note(_) | Message::Notice(_)) | Step::Reset => None,
            Step::Say(_, message) => Some((*at, Step::Say(Audience::Models, message.clone()))),
        });
        let steps = Vec::from_iter([(at, Step::Reset)].into_iter().chain(kept));
        self.steps.extend(steps);
    }

    fn message(&mut self, said: Said, media: &Path) -> Step {
        let message = match said {
            Said::User { content, provenance, extra } => {
                let (text, mut files) = self.text_and_images(content);
                if files.is_empty() {
                    files.extend(extra.media.into_iter().filter_map(|it| self.medium(it, media)));
                }
                let provenance = provenance.and_then(|it| it.kind.parse::<ProvenanceKind>().ok());
                Message::User(
                    UserMessage::new(text)
                        .attachments(files)
                        .provenance(provenance.map(Provenance::new)),
                )
            }
            Said::Assistant { content, provider, model, stop_reason, usage } => {
                let blocks =
                    Vec::from_iter(content.parts().into_iter().filter_map(|it| self.block(it)));
                let stop_reason = match stop_reason.as_deref() {
                    Some("error") if blocks.is_empty() => {
                        let notice =
                            Notice::new(NoticeKind::Failure, "The model failed to answer.");
                        return Step::Say(Audience::People, Message::Notice(notice));
                    }
                    Some("error") => StopReason::Aborted,
                    other => other.and_then(|it| it.parse().ok()).unwrap_or(StopReason::Stop),
                };
                // Under its own name OpenClaw files what no model wrote.
                let model = provider.filter(|it| it != "openclaw").zip(model);
                let Tokens { input, output, cache_read, cache_write } = usage.unwrap_or_default();
                Message::Assistant(
                    AssistantMessage::new(blocks, stop_reason)
                        .model(model.map(|(provider, model)| ModelRef::new(&provider, &model)))
                        .usage(
                            Usage::new(input, output)
                                .cache_read(cache_read)
                                .cache_write(cache_write),
                        ),
                )
            }
            Said::ToolResult { content, tool_call_id, tool_name, is_error } => {
                let (text, images) = self.text_and_images(content);
                Message::ToolResult(
                    ToolResult::new(tool_call_id, tool_name, text)
                        .is_error(is_error)
                        .images(images),
                )
            }
            Said::Custom { content } => {
                let (text, images) = self.text_and_images(content);
                return Step::Say(
                    Audience::Models,
                    Message::User(UserMessage::new(text).attachments(images)),
                );
            }
        };
        Step::Say(Audience::All, message)
    }

    /// Reasoning loses its signature, which holds only in the request that OpenClaw built.
    fn block(&mut self, part: Part) -> Option<Block> {
        match part {
            Part::Text { text } => Some(Block::Text(text)),
            Part::Thinking { thinking } => Some(Block::Thinking(Thinking::new(thinking))),
            Part::ToolCall { id, name, arguments } => {
                Some(Block::ToolCall(ToolCall::new(id, name, arguments.to_string())))
            }
            Part::Image { .. } | Part::Other => {
                self.lose("message parts of other kinds", 1);
                None
            }
        }
    }

    fn text_and_images(&mut self, content: Content) -> (String, Vec<Attachment>) {
        let mut texts = Vec::new();
        let mut images = Vec::new();
        for part in content.parts() {
            match part {
                Part::Text { text } => texts.push(text),
                Part::Image { data, mime_type } => {
                    images.extend(
                        self.attach(data.and_then(|it| BASE64_STANDARD.decode(it).ok()), mime_type),
                    );
                }
                _ => self.lose("message parts of other kinds", 1),
            }
        }
        (texts.join("\n"), images)
    }

    /// Only the file's name counts, so that a transcript cannot have other files read.
    fn medium(&mut self, medium: Medium, folder: &Path) -> Option<Attachment> {
        let read = |place: String| std::fs::read(folder.join(Path::new(&place).file_name()?)).ok();
        let bytes = [medium.url, medium.path].into_iter().flatten().find_map(read);
        Some(self.attach(bytes, medium.content_type)?.name(medium.file_name))
    }

    fn attach(&mut self, bytes: Option<Vec<u8>>, mime_type: Option<String>) -> Option<Attachment> {
        self.lose("attachments that are gone", bytes.is_none().into());
        let key = format!("inbound/{}", uuid::Uuid::new_v4());
        let bytes = bytes?;
        let mime_type = mime_type.unwrap_or_else(|| "application/octet-stream".into());
        let attachment = Attachment::new(&key, mime_type, bytes.len() as u64);
        self.blobs.push((key, bytes));
        Some(attachment)
    }
}
