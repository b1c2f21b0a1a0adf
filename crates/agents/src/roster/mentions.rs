use regex::{Regex, RegexBuilder};

use crate::config::{AgentConfig, GroupChatConfig};

/// The ways in which a room addresses an agent, besides the platform's own.
#[derive(Debug, Clone)]
pub(super) struct Mentions(Vec<Regex>);

impl Mentions {
    pub(super) fn new(agent: &AgentConfig, general: &GroupChatConfig) -> Self {
        let own_words = || {
            let word = |name: &str| format!(r"(?:^|\W){}(?:$|\W)", regex::escape(name.trim()));
            let name = agent.identity.name.as_deref().map(word).into_iter();
            name.chain(agent.identity.emoji.as_deref().map(regex::escape)).collect()
        };
        let own = agent.group_chat.mention_patterns.as_ref();
        let patterns = own.or(general.mention_patterns.as_ref()).cloned().unwrap_or_else(own_words);
        let compile = |pattern: &String| {
            let compiled = RegexBuilder::new(pattern).case_insensitive(true).build();
            compiled
                .inspect_err(|error| tracing::warn!(%error, "a mention pattern is ignored"))
                .ok()
        };
        Self(patterns.iter().filter_map(compile).filter(|pattern| !pattern.is_match("")).collect())
    }

    pub(super) fn are_in(&self, text: &str) -> bool {
        self.0.iter().any(|pattern| pattern.is_match(text))
    }
}
