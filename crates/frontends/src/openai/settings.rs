//! The parameters of a request, which both APIs share but for their spelling.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use axum::http::{HeaderMap, StatusCode};
use cheliped_app::Input;
use cheliped_types::{ClientTool, ThinkingLevel, ToolChoice, text};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde_json::{Map, Value, json};

use crate::Refusal;
use crate::visit::{self, Visit};

const MAX_STOPS: usize = 4;
const MAX_STOP_BYTES: usize = 1000;
/// The fields that cannot change an answer, whatever their value.
const HINTS: [&str; 12] = [
    "include",
    "metadata",
    "parallel_tool_calls",
    "prediction",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "store",
    "stream_options",
    "truncation",
];

/// The fields that an API's own request has not taken.
#[derive(Deserialize)]
pub(super) struct Fields(BTreeMap<String, Value>);

pub(super) struct Settings {
    max_tokens: Option<NonZeroU64>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    stop: Vec<String>,
    thinking: Option<ThinkingLevel>,
    model: Option<String>,
    pub(super) tools: Vec<ClientTool>,
    tool_choice: ToolChoice,
    pub(super) schema: Option<Value>,
    /// What only a provider can honour, in its own format.
    extra: Vec<(&'static str, Value)>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, or an array of strings")]
enum Stop {
    One(String),
    Several(Vec<String>),
}

/// Chat Completions puts what describes a function into a field, and Responses does not.
#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a function with a name; no other kind of tool is supported"
)]
enum Tool {
    Nested { function: Function },
    Flat(Function),
}

#[derive(Deserialize)]
struct Function {
    name: String,
    #[serde(rename = "type")]
    _kind: Option<FunctionKind>,
    description: Option<String>,
    parameters: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum FunctionKind {
    Function,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase", expecting = "expected auto, none, required or a function")]
enum Choice {
    Auto,
    None,
    Required,
    #[serde(untagged)]
    Named(Tool),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Format {
    Text,
    JsonObject,
    JsonSchema { json_schema: Option<Schema>, schema: Option<Map<String, Value>> },
}

#[derive(Deserialize)]
struct Schema {
    schema: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
struct Text {
    format: Option<Format>,
}

#[derive(Deserialize)]
struct Reasoning {
    effort: Option<ThinkingLevel>,
}

impl Fields {
    fn take<T: DeserializeOwned>(&mut self, name: &'static str) -> Result<Option<T>, Refusal> {
        let value = self.0.remove(name).unwrap_or_default();
        Option::deserialize(value.into_deserializer())
            .map_err(|error| Refusal::invalid(name, text::preview(&error.to_string(), 300)))
    }

    fn number(
        &mut self,
        name: &'static str,
        least: f64,
        most: f64,
    ) -> Result<Option<f64>, Refusal> {
        match self.take(name)? {
            Some(number) if !(least..=most).contains(&number) => {
                Err(Refusal::invalid(name, format!("expected a number from {least} to {most}")))
            }
            number => Ok(number),
        }
    }

    /// Takes what is honoured, and refuses any other field that could change the answer.
    pub(super) fn into_settings(
        mut self,
        visit: &Visit,
        headers: &HeaderMap,
    ) -> Result<Settings, Refusal> {
        let model = visit::header(headers, "x-openclaw-model");
        if model.is_some() && !visit.is_owner() {
            return Err(Refusal::invalid("x-openclaw-model", "only an owner chooses the model"));
        }
        let mut extra = Vec::from_iter(self.take::<i64>("seed")?.map(|seed| ("seed", json!(seed))));
        for name in ["frequency_penalty", "presence_penalty"] {
            extra.extend(
                self.number(name, -2.0, 2.0)?.filter(|it| *it != 0.0).map(|it| (name, json!(it))),
            );
        }
        let tools = self
            .take::<Vec<Tool>>("tools")?
            .unwrap_or_default()
            .into_iter()
            .map(Tool::into_function);
        let tools = tools.map(|it| {
            ClientTool::new(
                it.name,
                it.description.unwrap_or_default(),
                it.parameters.unwrap_or_default(),
            )
        });
        let format = self
            .take("response_format")?
            .or(self.take::<Text>("text")?.and_then(|text| text.format));
        let limits = [
            self.take("max_output_tokens")?,
            self.take("max_completion_tokens")?,
            self.take("max_tokens")?,
        ];
        let settings = Settings {
            max_tokens: limits.into_iter().flatten().next(),
            temperature: self.number("temperature", 0.0, 2.0)?,
            top_p: self.number("top_p", 0.0, 1.0)?,
            stop: self.take("stop")?.map_or(Ok(Vec::new()), Stop::checked)?,
            thinking: self
                .take("reasoning_effort")?
                .or(self.take::<Reasoning>("reasoning")?.and_then(|it| it.effort)),
            tools: tools.collect(),
            tool_choice: match self.take("tool_choice")? {
                None | Some(Choice::Auto) => ToolChoice::Auto,
                Some(Choice::None) => ToolChoice::None,
                Some(Choice::Required) => ToolChoice::Required,
                Some(Choice::Named(tool)) => ToolChoice::Tool(tool.into_function().name),
            },
            schema: format.and_then(Format::into_schema),
            model,
            extra,
        };
        self.0.iter().try_for_each(|(name, value)| check_unhonoured(name, value))?;
        Ok(settings)
    }
}

impl Settings {
    pub(super) fn apply(&self, mut input: Input) -> Input {
        input = self.max_tokens.into_iter().fold(input, |input, most| input.max_tokens(most.get()));
        input = self.temperature.into_iter().fold(input, Input::temperature);
        input = self.top_p.into_iter().fold(input, Input::top_p);
        input = self.stop.iter().fold(input, Input::stop);
        input = self.thinking.into_iter().fold(input, Input::thinking);
        input = self.model.iter().fold(input, Input::model);
        input = self.tools.iter().cloned().fold(input, Input::client_tool);
        input = self.schema.iter().fold(input, Input::output_schema);
        input =
            self.extra.iter().fold(input, |input, (name, value)| input.extra(name, value.clone()));
        input.tool_choice(self.tool_choice.clone())
    }
}

impl Stop {
    fn checked(self) -> Result<Vec<String>, Refusal> {
        let texts = match self {
            Self::One(text) => vec![text],
            Self::Several(texts) => texts,
        };
        let is_usable = |text: &String| (1..=MAX_STOP_BYTES).contains(&text.len());
        if texts.len() > MAX_STOPS || !texts.iter().all(is_usable) {
            return Err(Refusal::invalid(
                "stop",
                "expected up to four texts, each of 1 to 1000 bytes",
            ));
        }
        Ok(texts)
    }
}

impl Tool {
    fn into_function(self) -> Function {
        let (Self::Nested { function } | Self::Flat(function)) = self;
        function
    }
}

impl Format {
    fn into_schema(self) -> Option<Value> {
        let schema = match self {
            Self::Text => return None,
            Self::JsonObject => None,
            Self::JsonSchema { json_schema, schema } => {
                json_schema.and_then(|it| it.schema).or(schema)
            }
        };
        Some(schema.map_or_else(|| json!({ "type": "object" }), Value::Object))
    }
}

/// Refuses a field that is not honoured, unless ignoring it cannot change the answer.
fn check_unhonoured(name: &str, value: &Value) -> Result<(), Refusal> {
    let asks_for_the_usual = match name {
        "n" => value == 1,
        "functions" => *value == json!([]),
        "function_call" => value == "auto",
        "modalities" => *value == json!(["text"]),
        "logit_bias" => *value == json!({}),
        "logprobs" | "background" => value == false,
        "top_logprobs" => value == 0,
        "verbosity" => value == "medium",
        _ => HINTS.contains(&name),
    };
    if asks_for_the_usual || value.is_null() {
        return Ok(());
    }
    let why = "this value is not supported, and would change the result; leave it out";
    Err(Refusal::new(StatusCode::BAD_REQUEST, format!("{}: {why}", text::preview(name, 64))))
}
