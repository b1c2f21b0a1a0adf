//! A mail address that is safe in a header and in a command.

use std::fmt;

/// In lower case, as all mail providers compare them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Address {
    pub(super) local: String,
    pub(super) domain: String,
}

impl Address {
    /// Quoted and non-ASCII local parts are refused.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let is_made_of = |part: &str, marks: &str| {
            !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        let text = text.to_ascii_lowercase();
        let (local, domain) = text.split_once('@')?;
        (text.len() <= 254 && is_made_of(local, ".#$&'+-/=?^_`{}~") && is_made_of(domain, ".-"))
            .then(|| Self { local: local.into(), domain: domain.into() })
    }

    /// Whether mail to `other` arrives here, also under a tag such as `agent+news`.
    pub(super) fn receives(&self, other: &Self) -> bool {
        let tag = other.local.strip_prefix(&self.local);
        self.domain == other.domain && tag.is_some_and(|tag| tag.is_empty() || tag.starts_with('+'))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.local, self.domain)
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        address.to_string()
    }
}
