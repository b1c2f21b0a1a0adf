//! The ways in which servers differ from the format that they speak.

use cheliped_plugin::{ModelRequest, ToolSchema};
use cheliped_types::{is_default, record, words};

use crate::vendor::Vendor;

record! {
    /// How a server differs from the format that it speaks. What is not set follows the server's host.
    /// Unless a field says otherwise, it concerns Chat Completions alone.
    #[derive(Default)]
    pub struct Compat {} optional {
        /// The field for the limit on a response.
        max_tokens_field: Option<MaxTokensField>,
        /// How the model is told whether to think.
        thinking_format: Option<ThinkingFormat>,
        /// How the parts of a prompt that are worth caching are marked.
        cache_control_format: Option<CacheControlFormat>,
        /// Whether the server takes `stream_options`.
        supports_usage_in_streaming: Option<bool>,
        /// Whether the server takes an effort of reasoning, in either of OpenAI's formats.
        supports_reasoning_effort: Option<bool>,
        /// Whether the server takes `store`, in either of OpenAI's formats.
        supports_store: Option<bool>,
        /// Whether the server takes `prompt_cache_key`, in either of OpenAI's formats.
        supports_prompt_cache_key: Option<bool>,
        /// Whether the model takes a temperature, in any format.
        supports_temperature: Option<bool>,
        /// Whether the server takes a schema as its `response_format`.
        supports_json_schema_response_format: Option<bool>,
        /// Whether a message's content has to be a string, which rules images out.
        requires_string_content: bool,
        /// Whether a tool's result has to name its tool.
        requires_tool_result_name: bool,
        /// Whether a response has to stand between a tool's result and new input.
        requires_assistant_after_tool_result: Option<bool>,
        /// Whether each earlier response needs a `reasoning_content`.
        requires_reasoning_content_on_assistant_messages: Option<bool>,
        /// Whether the server streams tool calls only if it is sent `tool_stream`.
        zai_tool_stream: Option<bool>,
        /// The keywords to take out of the tools' schemas, in any format.
        unsupported_tool_schema_keywords: Vec<String>,
    }
}

words! {
    /// The field in which a Chat Completions server takes the limit on a response.
    pub enum MaxTokensField {
        /// The field that most servers take.
        MaxTokens = "max_tokens",
        /// The field that OpenAI's newer models take.
        MaxCompletionTokens = "max_completion_tokens",
    }

    /// How a Chat Completions server is told whether to think.
    pub enum ThinkingFormat {
        /// By `reasoning_effort`.
        OpenAi = "openai",
        /// By `reasoning.effort`.
        OpenRouter = "openrouter",
        /// By `thinking.type` and `reasoning_effort`.
        DeepSeek = "deepseek",
        /// As at DeepSeek.
        Zai = "zai",
        /// By `reasoning.enabled`.
        Together = "together",
        /// By `enable_thinking`.
        Qwen = "qwen",
        /// By `chat_template_kwargs.enable_thinking`.
        QwenChatTemplate = "qwen-chat-template",
    }

    /// How a Chat Completions server is told what to cache.
    pub enum CacheControlFormat {
        /// By `cache_control` on a message's parts.
        Anthropic = "anthropic",
    }
}

impl Compat {
    /// These settings, with those of `vendor` for the model `id` where they leave a choice.
    pub(crate) fn completed(&self, vendor: Vendor, id: &str) -> Self {
        let mut all = self.clone();
        let is = |vendors: &[Vendor]| vendors.contains(&vendor);
        all.max_tokens_field.get_or_insert(match vendor {
            Vendor::OpenAi => MaxTokensField::MaxCompletionTokens,
            _ => MaxTokensField::MaxTokens,
        });
        all.thinking_format.get_or_insert(match vendor {
            Vendor::DeepSeek | Vendor::Zai => ThinkingFormat::DeepSeek,
            Vendor::OpenRouter => ThinkingFormat::OpenRouter,
            _ => ThinkingFormat::OpenAi,
        });
        // Other makers' models cache unasked, and a router's own model may turn out to be Claude.
        if is(&[Vendor::OpenRouter]) && (id.contains("anthropic/") || id.starts_with("openrouter/"))
        {
            all.cache_control_format.get_or_insert(CacheControlFormat::Anthropic);
        }
        all.supports_usage_in_streaming.get_or_insert(!is(&[Vendor::Mistral]));
        all.requires_assistant_after_tool_result.get_or_insert(is(&[Vendor::Mistral]));
        all.requires_reasoning_content_on_assistant_messages.get_or_insert(is(&[Vendor::DeepSeek]));
        all.supports_json_schema_response_format
            .get_or_insert(!is(&[Vendor::DeepSeek, Vendor::Zai]));
        all.zai_tool_stream.get_or_insert(is(&[Vendor::Zai]));
        all
    }

    /// `request` without what the server takes in no format. `None` if that is nothing.
    pub(crate) fn trimmed(&self, request: &ModelRequest) -> Option<ModelRequest> {
        let keywords = &self.unsupported_tool_schema_keywords;
        let lacks_temperature = self.supports_temperature == Some(false);
        if keywords.is_empty() && !lacks_temperature {
            return None;
        }
        let mut request = request.clone();
        request.sampling.temperature.take_if(|_| lacks_temperature);
        for tool in &mut request.tools {
            if let Ok(mut schema) = serde_json::from_str(tool.parameters.as_str()) {
                cheliped_types::json_schema::visit_each(&mut schema, &|it| {
                    it.retain(|keyword, _| !keywords.contains(keyword))
                });
                tool.parameters = ToolSchema::from(schema);
            }
        }
        Some(request)
    }
}
