use reqwest::Url;

#[cfg(test)]
mod tests;

/// Whose server it is, where that changes what a request may or must hold.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Vendor {
    Anthropic,
    DeepSeek,
    Google,
    Mistral,
    OpenAi,
    OpenRouter,
    Zai,
    Other,
}

impl Vendor {
    pub(crate) fn at(url: &Url) -> Self {
        match url.host_str() {
            Some("api.anthropic.com") => Self::Anthropic,
            Some("api.deepseek.com") => Self::DeepSeek,
            Some("generativelanguage.googleapis.com") => Self::Google,
            Some("api.mistral.ai" | "codestral.mistral.ai") => Self::Mistral,
            Some("api.openai.com") => Self::OpenAi,
            Some("openrouter.ai") => Self::OpenRouter,
            Some("api.z.ai" | "open.bigmodel.cn") => Self::Zai,
            _ => Self::Other,
        }
    }
}
