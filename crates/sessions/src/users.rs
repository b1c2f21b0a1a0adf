//! The keys of the sessions of tenants' users: `agent:_users:<tenant>/<user>/<conversation>`.
//!
//! The first one or two parts, with their slash, are a group key. It stands for all of a tenant's or
//! a user's conversations.

use std::ops::Range;

use cheliped_types::TenantUser;

use crate::outside_id::key_part;
use crate::{AgentId, SessionKey};

const USERS: &str = "_users";

impl AgentId {
    /// The agent that the sessions of all tenants' users belong to.
    pub fn of_users() -> Self {
        Self::new(USERS)
    }
}

impl SessionKey {
    /// The group key of all conversations of the users of `tenant`.
    pub fn of_tenant(tenant: &str) -> Self {
        Self::fixed(&AgentId::of_users(), &format!("{}/", key_part(tenant)))
    }

    /// The group key of all conversations of `user`.
    pub fn of_user(user: &TenantUser) -> Self {
        let rest = format!("{}/{}/", key_part(&user.tenant), key_part(&user.id));
        Self::fixed(&AgentId::of_users(), &rest)
    }

    /// The key of the conversation `id` of `user`.
    ///
    /// ```
    /// use cheliped_sessions::SessionKey;
    /// use cheliped_types::TenantUser;
    ///
    /// let key = SessionKey::of_conversation(&TenantUser::new("acme", "a/b"), "cron:1");
    /// assert_eq!(key.as_str(), "agent:_users:acme/a%2Fb/cron%3A1");
    /// assert!(SessionKey::of_tenant("acme").includes(&key));
    /// assert!(!SessionKey::of_user(&TenantUser::new("acme", "a")).includes(&key));
    /// ```
    pub fn of_conversation(user: &TenantUser, id: &str) -> Self {
        let rest = format!("{}{}", Self::of_user(user).rest(), key_part(id));
        Self::fixed(&AgentId::of_users(), &rest)
    }

    /// Whether the session's agent is [that of tenants' users](AgentId::of_users).
    pub fn is_for_users(&self) -> bool {
        self.agent() == USERS
    }

    /// If this is a group key, the range in which the keys of its conversations lie.
    pub fn members(&self) -> Option<Range<String>> {
        let stem = self.as_str().strip_suffix('/').filter(|_| self.is_for_users())?;
        // The digit is the byte after the slash.
        Some(self.to_string()..format!("{stem}0"))
    }

    /// Whether `other` is this key, or a member of its group.
    pub fn includes(&self, other: &Self) -> bool {
        let is_group = self.is_for_users() && self.as_str().ends_with('/');
        self == other || (is_group && other.as_str().starts_with(self.as_str()))
    }
}
