use cheliped_types::words;

words! {
    /// A wire format for model calls.
    #[derive(Default)]
    pub enum Api {
        /// OpenAI's Chat Completions API, which most servers speak. This is the default.
        #[default]
        ChatCompletions = "openai-completions",
        /// OpenAI's Responses API.
        Responses = "openai-responses",
        /// Anthropic's Messages API.
        AnthropicMessages = "anthropic-messages",
    }

    /// The field in which a Chat Completions server takes the limit on a response.
    pub enum MaxTokensField {
        /// The field that most servers take.
        MaxTokens = "max_tokens",
        /// The field that OpenAI's newer models take.
        MaxCompletionTokens = "max_completion_tokens",
    }
}
