//! Telling a model's reasoning from its answer, for servers that may mix the two.

use cheliped_plugin::{ModelError, ModelEvent, ModelRequest, PromptMessage};
use cheliped_types::Thinking;

use crate::inline::Splitter;
use crate::signature::Signature;
use crate::stream::BufferedBytes;
use crate::vendor::Vendor;

const CLOSE: &str = "</think>";
/// How far into a response a lone closing tag is looked for.
const MAX_UNSURE_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct Prose {
    reasoning: String,
    /// Present if the server takes the reasoning back.
    signature: Option<Signature>,
    inline: Splitter,
    /// The text so far. Some chat templates have the opening tag in the prompt, so that all of this
    /// may yet turn out to be reasoning.
    unsure: String,
    is_sure: bool,
    /// True after such a tag, until the answer begins.
    skips_blanks: bool,
    held: BufferedBytes,
}

impl Prose {
    /// A lone tag is text at a vendor that keeps reasoning apart, and where the model has been shown one.
    pub(crate) fn for_request(request: &ModelRequest, vendor: Vendor) -> Self {
        let has_tag = |message: &PromptMessage| match message {
            PromptMessage::User(input) => input.text.contains("think>"),
            PromptMessage::ToolResult(result) => result.text.contains("think>"),
            PromptMessage::Assistant(_) => false,
        };
        let may_mix = matches!(vendor, Vendor::OpenRouter | Vendor::Other);
        Self { is_sure: !may_mix || request.messages.iter().any(has_tag), ..Self::default() }
    }

    /// Takes a `piece` of what is known to be reasoning.
    pub(crate) fn think(
        &mut self,
        piece: Option<String>,
        signature: Option<Signature>,
        out: &mut Vec<ModelEvent>,
    ) -> Result<(), ModelError> {
        let Some(piece) = piece.filter(|piece| !piece.is_empty()) else { return Ok(()) };
        (self.is_sure, self.signature) = (true, signature.or(self.signature));
        self.reasoning.push_str(&piece);
        self.held.add(piece.len(), out)
    }

    /// Takes a `piece` of text that may have reasoning in it.
    pub(crate) fn split(
        &mut self,
        piece: String,
        out: &mut Vec<ModelEvent>,
    ) -> Result<(), ModelError> {
        let (thought, mut answer) = self.inline.push(piece);
        self.think(Some(thought), None, out)?;
        if let Some((thought, rest)) = self.find_lone_tag(&answer) {
            out.push(ModelEvent::TextReset);
            self.think(Some(thought), None, out)?;
            (answer, self.skips_blanks) = (rest, true);
        }
        if self.skips_blanks {
            answer = answer.trim_start().into();
            self.skips_blanks = answer.is_empty();
        }
        self.say(Some(answer), out);
        Ok(())
    }

    /// What comes before and after a closing tag, if `piece` completes one that cannot be prose.
    fn find_lone_tag(&mut self, piece: &str) -> Option<(String, String)> {
        if self.is_sure {
            return None;
        }
        let from = self.unsure.floor_char_boundary(self.unsure.len().saturating_sub(CLOSE.len()));
        self.unsure.push_str(piece);
        self.is_sure = self.unsure.len() > MAX_UNSURE_BYTES;
        self.unsure.get(from..)?.find(CLOSE)?;
        self.is_sure = true;
        let (before, after) = self.unsure.split_once(CLOSE)?;
        let is_mid_sentence =
            before.strip_suffix(' ').is_some_and(|it| !it.ends_with(['.', '!', '?']));
        let is_mentioned = is_mid_sentence
            || before.ends_with(['"', '\'', '(', '*', '_'])
            || before.contains("<think>")
            || before.matches('`').count() % 2 == 1
            || before.trim_start().starts_with('{');
        (!is_mentioned).then(|| (before.into(), after.into()))
    }

    /// Takes `text` that is known to be part of the answer.
    pub(crate) fn say(&mut self, text: Option<String>, out: &mut Vec<ModelEvent>) {
        if let Some(text) = text.filter(|text| !text.is_empty()) {
            self.flush(out);
            out.push(ModelEvent::Text(text));
        }
    }

    pub(crate) fn end(&mut self, out: &mut Vec<ModelEvent>) {
        let rest = self.inline.end();
        self.say(rest, out);
        self.flush(out);
    }

    fn flush(&mut self, out: &mut Vec<ModelEvent>) {
        let text = std::mem::take(&mut self.reasoning);
        if !text.is_empty() {
            out.push(ModelEvent::Thinking(match self.signature {
                Some(signature) => signature.sign(text, ""),
                None => Thinking::new(text),
            }));
        }
    }
}
