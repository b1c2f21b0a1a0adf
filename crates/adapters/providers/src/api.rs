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
        /// Ollama's own API, in which a request sets the context window.
        Ollama = "ollama",
    }
}
