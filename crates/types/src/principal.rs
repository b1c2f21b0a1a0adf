//! Who a run is for.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{ChatType, is_default};

/// Whose authority a run has. Its sub-agents, jobs, background commands and approvals inherit it.
///
/// An owner reaches the agent's workspace and all that the tool policy allows. Anyone else reaches
/// only what lies in their [scope](Self::scope).
///
/// ```
/// use cheliped_types::{Person, Principal};
///
/// let guest = Principal::Guest(Person::new("telegram", "default", "202").into());
/// assert_eq!(guest.scope().as_deref(), Some("telegram/default/direct/202"));
/// assert!(Principal::Operator.controls(&guest) && !guest.controls(&Principal::Operator));
/// ```
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Principal {
    /// An owner who holds the gateway's token or its handle.
    #[default]
    Operator,
    /// An owner who writes on a channel.
    Owner(Arc<Person>),
    /// A sender who is allowed to write on a channel, and is not an owner.
    Guest(Arc<Person>),
    /// A user of a tenant, whom the application names.
    User(Arc<TenantUser>),
}

record! {
    /// One user of one of an application's tenants.
    #[derive(Eq, PartialOrd, Ord, Hash)]
    pub struct TenantUser {
        /// The application's id for the tenant, byte for byte.
        tenant: String,
        /// The application's id for the user within the tenant, byte for byte.
        id: String,
    }

    /// A sender on a channel, and the place in which they wrote.
    pub struct Person {
        /// The channel, such as `telegram`.
        channel: String,
        /// The id of the gateway's account on the channel.
        account: String,
        /// The platform's id for the sender, byte for byte.
        id: String,
    } optional {
        /// The room in which the sender wrote. Absent for a direct chat.
        room: Option<ChatRoom>,
    }

    /// A group or a channel in which somebody wrote.
    pub struct ChatRoom {
        /// Whether the room is a group or a channel.
        kind: ChatType,
        /// The platform's id for the room, byte for byte.
        id: String,
    } optional {
        /// The ids under which the configuration knows the room, outermost first.
        path: Vec<String>,
        /// The sender's roles in the room.
        roles: Vec<String>,
    }
}

impl Principal {
    /// Whether this principal owns the gateway.
    pub fn is_owner(&self) -> bool {
        matches!(self, Self::Operator | Self::Owner(_))
    }

    /// The sender, if the principal wrote on a channel.
    pub fn person(&self) -> Option<&Person> {
        match self {
            Self::Operator | Self::User(_) => None,
            Self::Owner(person) | Self::Guest(person) => Some(person),
        }
    }

    /// The user, if the principal is a tenant's.
    pub fn user(&self) -> Option<&TenantUser> {
        if let Self::User(user) = self { Some(user) } else { None }
    }

    /// Names the files, the memory and the standing approvals that the principal has in place of
    /// the agent's. The guests of one room share a scope, and an owner has none.
    pub fn scope(&self) -> Option<String> {
        let Person { channel, account, id, room } = match self {
            Self::Operator | Self::Owner(_) => return None,
            // The quotes show where each id ends, and no channel's name starts like this.
            Self::User(user) => return Some(serde_json::json!([user.tenant, user.id]).to_string()),
            Self::Guest(person) => person.as_ref(),
        };
        Some(match room {
            Some(room) => format!("{channel}/{account}/room/{}", room.id),
            None => format!("{channel}/{account}/direct/{id}"),
        })
    }

    /// Whether this principal may see, change and stop the work that `other` has started.
    pub fn controls(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Guest(own), Self::Guest(theirs)) => {
                own.id == theirs.id && self.scope() == other.scope()
            }
            (Self::User(own), Self::User(theirs)) => own == theirs,
            _ => self.is_owner(),
        }
    }

    /// Whether the principal wrote in a room, where other people read the reply.
    pub fn is_in_room(&self) -> bool {
        self.person().is_some_and(|person| person.room.is_some())
    }
}
