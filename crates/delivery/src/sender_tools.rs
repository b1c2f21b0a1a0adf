//! Tool policies for single senders.

use std::collections::BTreeMap;

use cheliped_types::ToolPolicy;
use serde::{Deserialize, Serialize};

use crate::Sender;

/// A `toolsBySender` section. A key is `channel:<channel>:<id>`, `id:<id>`, a bare id,
/// `e164:<id>` where ids are phone numbers, `name:<display name>` or `*`, and the first of these that matches stands.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "BTreeMap<String, ToolPolicy>")]
pub struct SenderTools(BTreeMap<String, ToolPolicy>);

impl SenderTools {
    /// The policy for `sender` on `channel`, if there is one.
    pub fn get(&self, channel: &str, sender: &Sender) -> Option<&ToolPolicy> {
        let Sender { id, name, .. } = sender;
        let keys = [
            format!("channel:{channel}:{id}"),
            format!("id:{id}"),
            id.clone(),
            format!("e164:{id}"),
            format!("name:{name}"),
        ];
        let find = |wanted: &str| {
            let is_wanted = |key: &str| key.trim().to_lowercase() == wanted.to_lowercase();
            self.0.iter().find_map(|(key, policy)| is_wanted(key).then_some(policy))
        };
        keys.iter().find_map(|key| find(key)).or_else(|| find("*"))
    }
}

impl TryFrom<BTreeMap<String, ToolPolicy>> for SenderTools {
    type Error = String;

    /// Fails on a user name, which no channel reports: its restriction would hold for nobody.
    fn try_from(policies: BTreeMap<String, ToolPolicy>) -> Result<Self, String> {
        // A Matrix id starts with an at sign too, and has a colon.
        let is_user_name = |key: &&String| {
            key.trim().to_lowercase().starts_with("username:")
                || (key.starts_with('@') && !key.contains(':'))
        };
        match policies.keys().find(is_user_name) {
            Some(key) => {
                Err(format!("{key} is a user name, and senders are known by id; write id:<id>"))
            }
            None => Ok(Self(policies)),
        }
    }
}
