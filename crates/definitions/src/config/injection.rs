//! What an agent's system prompt takes in, and how its replies are sampled.

use cheliped_types::{Bootstrap, ContextLimits, TurnSpec, is_default, record, words};

use super::{AgentConfig, AgentDefaults};

record! {
    /// How much of a note a call shows.
    #[derive(Default, Copy)]
    pub struct NoteLimits {} optional {
        /// The most characters of a result of `memory_get`. Defaults to the limit of any result.
        memory_get_max_chars: Option<usize>,
    }

    /// How long an agent's list of skills may be.
    #[derive(Default, Copy)]
    pub struct SkillsLimits {} optional {
        /// The most characters. Defaults to `skills.limits.maxSkillsPromptChars`.
        max_skills_prompt_chars: Option<usize>,
    }
}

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
    /// Fills in the settings that this agent leaves to `defaults`.
    pub fn inheriting(mut self, defaults: &AgentDefaults) -> Self {
        self.skills = self.skills.or_else(|| defaults.skills.clone());
        self.context_injection = self.context_injection.or(defaults.context_injection);
        let of_notes = &mut self.context_limits.memory_get_max_chars;
        *of_notes = of_notes.or(defaults.context_limits.memory_get_max_chars);
        self.sandbox = self.sandbox.or(defaults.sandbox);
        self.model_policy.get_or_insert_with(|| defaults.model_policy.clone());
        self
    }

    /// Applies this agent's settings for the prompt and for sampling to what a request `asked` for.
    pub fn applied_to(&self, asked: &TurnSpec) -> TurnSpec {
        let mut spec = asked.clone().sampling(asked.sampling.or(&self.params));
        let asked = spec.limits;
        spec.limits = ContextLimits::new()
            .bootstrap_max_chars(asked.bootstrap_max_chars.or(self.bootstrap_max_chars))
            .bootstrap_total_max_chars(
                asked.bootstrap_total_max_chars.or(self.bootstrap_total_max_chars),
            )
            .max_skills_prompt_chars(
                asked.max_skills_prompt_chars.or(self.skills_limits.max_skills_prompt_chars),
            )
            .memory_get_max_chars(
                asked.memory_get_max_chars.or(self.context_limits.memory_get_max_chars),
            );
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
