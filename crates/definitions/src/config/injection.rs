//! What an agent's system prompt takes in, and how its replies are sampled.

use cheliped_types::{Bootstrap, TurnSpec, words};

use super::{AgentConfig, AgentDefaults};

words! {
    /// Whether workspace files, such as `AGENTS.md` and `MEMORY.md`, go into the system prompt.
    pub enum ContextInjection {
        /// Every turn's system prompt includes the files.
        Always = "always" | "continuation-skip",
        /// No system prompt includes the files. The agent can still read them with its tools.
        Never = "never",
    }
}

impl AgentConfig {
    /// Fills in the settings for the prompt that this agent leaves to `defaults`.
    pub fn inheriting(mut self, defaults: &AgentDefaults) -> Self {
        self.skills = self.skills.or_else(|| defaults.skills.clone());
        self.context_injection = self.context_injection.or(defaults.context_injection);
        self
    }

    /// Applies this agent's settings for the prompt and for sampling to what a request `asked` for.
    pub fn applied_to(&self, asked: &TurnSpec) -> TurnSpec {
        let mut spec = asked.clone().sampling(asked.sampling.or(&self.params));
        if self.context_injection == Some(ContextInjection::Never) {
            spec.bootstrap = Bootstrap::Lightweight;
        }
        if let Some(own) = &self.skills {
            let allowed = spec.allowed_skills.get_or_insert_with(|| own.clone());
            allowed.retain(|name| own.contains(name));
        }
        spec
    }
}
