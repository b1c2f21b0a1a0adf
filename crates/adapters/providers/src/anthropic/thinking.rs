//! How a model is told to think, which depends on its generation, and the room that this takes.

use cheliped_plugin::{ModelRequest, ToolSchema};
use cheliped_types::ThinkingLevel;
use serde::Serialize;

use crate::vendor::Vendor;

/// Room for the answer of a model whose limit is not known.
const ANSWER_TOKENS: u64 = 8192;
/// Every model that thinks adaptively can give this many.
const ADAPTIVE_TOKENS: u64 = 32_000;
const MIN_BUDGET: u64 = 1024;

#[derive(Serialize)]
pub(super) struct Plan {
    max_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Mode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<OutputConfig>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Mode {
    Disabled,
    Enabled {
        budget_tokens: u64,
    },
    Adaptive {
        /// Without summaries, long thinking cannot be told from a stall.
        display: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        block_binding: Option<Binding>,
    },
}

/// Newer models tie their thinking to all that came before it. Without this, a compaction or an
/// edit of the system prompt would fail every later request.
#[derive(Serialize)]
struct Binding {
    prefix_mismatch_behavior: &'static str,
}

#[derive(Default, Serialize)]
struct OutputConfig {
    #[serde(skip_serializing_if = "Option::is_none")]
    effort: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<Format>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "json_schema")]
struct Format {
    schema: ToolSchema,
}

impl Plan {
    pub(super) fn new(request: &ModelRequest, vendor: Vendor) -> Self {
        let id = &request.model.id;
        let version = claude_version(id);
        let can_be_off =
            request.model.reasoning && request.model.thinking_levels.contains(&ThinkingLevel::Off);
        let always_thinks = (version >= (5, 5) && !can_be_off)
            || ["claude-fable", "claude-mythos"].iter().any(|family| id.contains(family));
        match request.thinking {
            ThinkingLevel::Off if !always_thinks => Self {
                max_tokens: request.max_tokens().unwrap_or(ANSWER_TOKENS),
                // From this version on, thinking is the default.
                thinking: (version >= (5, 0)).then_some(Mode::Disabled),
                output_config: None,
            },
            _ if always_thinks || version >= (4, 6) => Self::adaptive(request, vendor),
            _ => Self::budgeted(request),
        }
    }

    /// The schema of an answer shares its field with the effort.
    pub(super) fn with_schema(mut self, schema: Option<ToolSchema>) -> Self {
        if let Some(schema) = schema {
            self.output_config.get_or_insert_default().format = Some(Format { schema });
        }
        self
    }

    pub(super) fn thinks(&self) -> bool {
        !matches!(self.thinking, None | Some(Mode::Disabled))
    }

    pub(super) fn beta(&self) -> Option<&'static str> {
        matches!(self.thinking, Some(Mode::Adaptive { block_binding: Some(_), .. }))
            .then_some("thinking-binding-controls-2026-08-01")
    }

    fn adaptive(request: &ModelRequest, vendor: Vendor) -> Self {
        let effort = match request.thinking {
            ThinkingLevel::Adaptive => None,
            ThinkingLevel::Off | ThinkingLevel::Minimal | ThinkingLevel::Low => Some("low"),
            ThinkingLevel::Medium => Some("medium"),
            ThinkingLevel::High => Some("high"),
            ThinkingLevel::ExtraHigh => Some("xhigh"),
            _ => Some("max"),
        };
        let block_binding = (vendor == Vendor::Anthropic)
            .then_some(Binding { prefix_mismatch_behavior: "drop_block" });
        Self {
            max_tokens: request.max_tokens().unwrap_or(ADAPTIVE_TOKENS),
            thinking: Some(Mode::Adaptive { display: "summarized", block_binding }),
            output_config: effort.map(|effort| OutputConfig { effort: Some(effort), format: None }),
        }
    }

    fn budgeted(request: &ModelRequest) -> Self {
        let wanted = match request.thinking {
            ThinkingLevel::Minimal => MIN_BUDGET,
            ThinkingLevel::Low => 2048,
            ThinkingLevel::Medium | ThinkingLevel::Adaptive => 8192,
            ThinkingLevel::High => 16_384,
            _ => 22_528,
        };
        let max_tokens = request.max_tokens().unwrap_or(wanted + ANSWER_TOKENS);
        // The budget comes out of the limit, and the answer needs some of that too.
        let budget_tokens = wanted.min(max_tokens - max_tokens / 4);
        let thinking = (budget_tokens >= MIN_BUDGET).then_some(Mode::Enabled { budget_tokens });
        Self { max_tokens, thinking, output_config: None }
    }
}

pub(crate) fn has_structured_output(request: &ModelRequest) -> bool {
    let id = &request.model.id;
    claude_version(id) >= (4, 5) || id.contains("claude-mythos")
}

/// `(4, 5)` for `claude-haiku-4-5-20251001`, and `(0, 0)` for another maker's model.
fn claude_version(id: &str) -> (u8, u8) {
    let name = id.split_once("claude").map_or("", |(_, name)| name);
    let parts = name.split(|c: char| !c.is_ascii_alphanumeric()).map(|part| part.parse().ok());
    let mut numbers = parts.skip_while(Option::is_none).map(Option::unwrap_or_default);
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}
