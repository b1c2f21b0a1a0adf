//! A request as the tokens that a model was trained on, by way of its own chat template.

use std::path::Path;

use cheliped_plugin::{ModelError, ModelRequest, PromptMessage};
use cheliped_types::FailureKind;
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, context};
use serde_json::Value;
use tokenizers::Tokenizer;

use crate::error::failed;
use crate::{LoadError, files};

const TEMPLATE: &str = "chat";
/// A template is a downloaded program, so the number of its steps is bounded.
const FUEL: u64 = 10_000_000;

pub(crate) struct Prompter {
    pub(crate) tokenizer: Tokenizer,
    templates: Environment<'static>,
    /// The texts of the tokens that mark turns and the like.
    markers: Vec<String>,
    /// The tokens with which the model ends its turn.
    endings: Vec<u32>,
}

impl Prompter {
    pub(crate) fn load(folder: &Path) -> Result<Self, LoadError> {
        let path = folder.join(files::TOKENIZER);
        let damaged = |error| LoadError::damaged(&path, error);
        let mut tokenizer = Tokenizer::from_bytes(files::read(&path)?).map_err(damaged)?;
        tokenizer.with_padding(None).with_truncation(None).map_err(damaged)?;
        let added = tokenizer.get_added_tokens_decoder().into_values();
        let markers = added.filter(|token| token.special).map(|token| token.content).collect();

        let settings: Value = files::read_json(&folder.join(files::TOKENIZER_CONFIG))?;
        let mut templates = compile(template(folder, &settings)?)
            .map_err(|error| LoadError::Unsupported(format!("its chat template ({error})")))?;
        for name in ["bos_token", "eos_token", "pad_token", "unk_token"] {
            templates.add_global(name, token_text(&settings, name).unwrap_or_default());
        }

        let ending = token_text(&settings, "eos_token");
        let mut endings = Vec::from_iter(ending.and_then(|text| tokenizer.token_to_id(text)));
        for file in [files::CONFIG, files::GENERATION_CONFIG] {
            let config: Option<Value> = files::optional(files::read_json(&folder.join(file)))?;
            let Some(ids) = config.as_ref().and_then(|it| it.get("eos_token_id")) else { continue };
            let ids = ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice);
            endings.extend(ids.iter().filter_map(|id| u32::try_from(id.as_u64()?).ok()));
        }
        Ok(Self { tokenizer, templates, markers, endings })
    }

    pub(crate) fn ends_turn(&self, token: u32) -> bool {
        self.endings.contains(&token)
    }

    pub(crate) fn tokens(&self, request: &ModelRequest) -> Result<Vec<u32>, ModelError> {
        let message = |(role, text)| context! { role => role, content => self.defuse(text) };
        let messages: minijinja::Value = turns(request).into_iter().map(message).collect();
        let input = context! { messages => messages, add_generation_prompt => true };
        let text = self.templates.get_template(TEMPLATE).and_then(|it| it.render(input));
        let text = text.map_err(|error| {
            ModelError::new(FailureKind::Format, format!("its chat template failed: {error}"))
        })?;
        // The template has already written whatever must come first.
        Ok(self.tokenizer.encode_fast(text, false).map_err(failed)?.get_ids().to_vec())
    }

    /// Breaks up markers with a zero-width space, so that a message cannot forge another turn.
    fn defuse(&self, mut text: String) -> String {
        for marker in &self.markers {
            let mut rest = marker.chars();
            if let Some(first) = rest.next().filter(|_| text.contains(marker)) {
                text = text.replace(marker, &format!("{first}\u{200b}{}", rest.as_str()));
            }
        }
        text
    }
}

/// Each with its role. Neighbours of one role are joined, since many templates insist on that.
fn turns(request: &ModelRequest) -> Vec<(&'static str, String)> {
    let messages = request.messages.iter().map(|message| match message {
        PromptMessage::User(_) => ("user", message.text()),
        PromptMessage::Assistant(_) => ("assistant", message.text()),
        PromptMessage::ToolResult(result) => ("user", format!("A tool returned: {}", result.text)),
    });
    let all = [("system", request.system.clone())].into_iter().chain(messages);
    let mut turns: Vec<(_, String)> = Vec::new();
    for (role, text) in all.filter(|(_, text)| !text.is_empty()) {
        match turns.last_mut() {
            Some((last, joined)) if *last == role => joined.extend(["\n\n", &text]),
            _ => turns.push((role, text)),
        }
    }
    turns
}

/// From its own file, or else from the tokenizer's settings, which may list several by name.
fn template(folder: &Path, settings: &Value) -> Result<String, LoadError> {
    if let Some(bytes) = files::optional(files::read(&folder.join(files::CHAT_TEMPLATE)))? {
        return Ok(String::from_utf8_lossy(&bytes).into());
    }
    let is_default = |it: &&Value| it.get("name").is_some_and(|name| name == "default");
    let source = match settings.get("chat_template") {
        Some(Value::Array(named)) => {
            named.iter().find(is_default).and_then(|it| it.get("template"))
        }
        other => other,
    };
    let source = source.and_then(Value::as_str).map(str::to_owned);
    source.ok_or_else(|| LoadError::Unsupported("a model without a chat template".into()))
}

/// Templates are written for Python's Jinja, with these settings.
fn compile(source: String) -> Result<Environment<'static>, minijinja::Error> {
    let mut templates = Environment::new();
    templates.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    templates.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    templates.set_fuel(Some(FUEL));
    templates.add_function("raise_exception", |why: String| {
        Err::<String, _>(minijinja::Error::new(ErrorKind::InvalidOperation, why))
    });
    templates.add_template_owned(TEMPLATE, source)?;
    Ok(templates)
}

/// A token is given as its text, or as an object that holds it.
fn token_text<'a>(settings: &'a Value, name: &str) -> Option<&'a str> {
    let token = settings.get(name)?;
    token.get("content").unwrap_or(token).as_str()
}
