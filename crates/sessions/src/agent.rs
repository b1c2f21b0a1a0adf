use std::fmt;

use cheliped_types::text::prefix;
use serde::{Deserialize, Serialize};

/// An agent's name, and the form that it takes in session keys. The default is `main`.
///
/// Two names that differ in any byte are different ids. If both take the same form in keys, as
/// `Müller` and `Möller` do, a gateway refuses to start with the two of them.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct AgentId {
    in_keys: String,
    name: String,
}

impl AgentId {
    /// The agent called `name`.
    pub fn new(name: &str) -> Self {
        let lowered = name.to_lowercase();
        let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        let words: Vec<_> =
            lowered.split(|c| !allowed(c)).filter(|word| !word.is_empty()).collect();
        let in_keys = match prefix(words.join("-").trim_matches('-'), 64).trim_end_matches('-') {
            "" => "main".into(),
            id => id.into(),
        };
        Self { in_keys, name: name.into() }
    }

    /// The form that the id takes in session keys: up to 64 of `a-z`, `0-9`, `_` and `-`.
    pub fn as_str(&self) -> &str {
        &self.in_keys
    }

    /// The name as it was written.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether a caller who writes `name` means this agent. That takes its own name or its form in
    /// keys. Case is ignored only if its own name is in lower case.
    pub fn answers_to(&self, name: &str) -> bool {
        name == self.name
            || name == self.in_keys
            || (self.name == self.in_keys && name.eq_ignore_ascii_case(&self.name))
    }
}

impl Default for AgentId {
    fn default() -> Self {
        Self::new("main")
    }
}

impl From<String> for AgentId {
    fn from(name: String) -> Self {
        Self::new(&name)
    }
}

impl From<AgentId> for String {
    fn from(id: AgentId) -> Self {
        id.name
    }
}

impl fmt::Display for AgentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.in_keys)
    }
}
