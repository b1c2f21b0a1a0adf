//! From a chat on a channel to an agent and a session.

use cheliped_protocol::{ChatType, is_default, record, text};

use crate::{AgentId, DmScope, GroupScope, KeyError, SessionConfig, SessionKey};

const DEFAULT_ACCOUNT: &str = "default";

record! {
    /// Where on a channel a message was written.
    pub struct Origin {
        /// The channel.
        channel: String,
        /// The person or the group.
        peer: Peer,
    } optional {
        /// Which of our accounts received it. Absent means the default one.
        account_id: Option<String>,
        /// The room that `peer` is a thread of, on channels where a thread is a room too.
        parent_peer: Option<Peer>,
        /// The thread or topic within `peer`.
        thread_id: Option<String>,
        /// The Discord server.
        guild_id: Option<String>,
        /// The Slack workspace.
        team_id: Option<String>,
        /// The sender's roles on that server.
        roles: Vec<String>,
    }

    /// A person or a group on a channel.
    pub struct Peer {
        /// Which of the two.
        kind: ChatType,
        /// The channel's id for them. In a binding, `*` matches any.
        #[serde(deserialize_with = "text::or_number")]
        id: String,
    }

    /// Gives the messages of some chats to an agent.
    pub struct Binding {
        /// The agent.
        agent_id: AgentId,
        /// The chats.
        #[serde(rename = "match")]
        when: BindingMatch,
    } optional {
        /// Scopes that replace the configured ones for these chats.
        session: BindingScopes,
        /// A note for people.
        comment: Option<String>,
    }

    /// Conditions on an [`Origin`]. All that are given must hold.
    pub struct BindingMatch {
        /// The channel.
        channel: String,
    } optional {
        /// Our account: absent for the default one, `*` for any.
        account_id: Option<String>,
        /// The person or the group.
        peer: Option<Peer>,
        /// The Discord server.
        guild_id: Option<String>,
        /// The Slack workspace.
        team_id: Option<String>,
        /// Roles, of which the sender must have one.
        roles: Vec<String>,
    }

    /// A binding's own scopes.
    #[derive(Default, Copy)]
    pub struct BindingScopes {} optional {
        /// For direct messages.
        dm_scope: Option<DmScope>,
        /// For groups.
        group_scope: Option<GroupScope>,
    }
}

/// How closely a binding fits, closest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    Peer,
    ParentPeer,
    AnyPeer,
    GuildAndRoles,
    Guild,
    Team,
    Account,
    AnyAccount,
}

impl Origin {
    fn account(&self) -> &str {
        self.account_id.as_deref().unwrap_or(DEFAULT_ACCOUNT)
    }

    /// The binding that fits most closely; among equals, the first.
    pub fn binding<'a>(&self, bindings: &'a [Binding]) -> Option<&'a Binding> {
        let fits = bindings.iter().filter_map(|binding| Some((self.tier(&binding.when)?, binding)));
        fits.min_by(|(a, _), (b, _)| a.cmp(b)).map(|(_, binding)| binding)
    }

    fn tier(&self, when: &BindingMatch) -> Option<Tier> {
        let account = when.account_id.as_deref().unwrap_or(DEFAULT_ACCOUNT);
        let holds = when.channel.eq_ignore_ascii_case(&self.channel)
            && (account == "*" || account.eq_ignore_ascii_case(self.account()))
            && (when.guild_id.is_none() || when.guild_id == self.guild_id)
            && (when.team_id.is_none() || when.team_id == self.team_id)
            && (when.roles.is_empty() || when.roles.iter().any(|role| self.roles.contains(role)));
        if !holds {
            return None;
        }
        let Some(wanted) = &when.peer else {
            return Some(match (&when.guild_id, &when.team_id) {
                (Some(_), _) if !when.roles.is_empty() => Tier::GuildAndRoles,
                (Some(_), _) => Tier::Guild,
                (None, Some(_)) => Tier::Team,
                (None, None) if account == "*" => Tier::AnyAccount,
                (None, None) => Tier::Account,
            });
        };
        // Channels disagree on what is a group and what a room, so the two match each other.
        let alike =
            |peer: &Peer| (peer.kind == ChatType::Direct) == (wanted.kind == ChatType::Direct);
        let same = |peer: &Peer| alike(peer) && peer.id == wanted.id;
        if same(&self.peer) {
            Some(Tier::Peer)
        } else if self.parent_peer.as_ref().is_some_and(same) {
            Some(Tier::ParentPeer)
        } else {
            (wanted.id == "*" && alike(&self.peer)).then_some(Tier::AnyPeer)
        }
    }
}

impl SessionConfig {
    /// The session of `agent` that messages from `origin` belong to.
    pub fn key_for(
        &self,
        agent: &AgentId,
        origin: &Origin,
        scopes: BindingScopes,
    ) -> Result<SessionKey, KeyError> {
        let (channel, id) = (origin.channel.to_lowercase(), origin.peer.id.trim());
        let main = self.main_key(agent);
        let chat = if origin.peer.kind == ChatType::Direct {
            let peer = self.linked_name(&channel, id).unwrap_or(id);
            match scopes.dm_scope.unwrap_or(self.dm_scope) {
                _ if peer.is_empty() => main.rest().into(),
                DmScope::Main => main.rest().into(),
                DmScope::PerPeer => format!("direct:{peer}"),
                DmScope::PerChannelPeer => format!("{channel}:direct:{peer}"),
                DmScope::PerAccountChannelPeer => {
                    format!("{channel}:{}:direct:{peer}", origin.account())
                }
            }
        } else {
            match scopes.group_scope.unwrap_or(self.group_scope) {
                GroupScope::Main => return Ok(main),
                GroupScope::PerGroup => format!("{channel}:{}:{id}", origin.peer.kind),
            }
        };
        let is_forum = channel == "telegram" && origin.peer.kind != ChatType::Direct;
        match &origin.thread_id {
            Some(topic) if is_forum => SessionKey::new(agent, &format!("{chat}:topic:{topic}")),
            Some(thread) => SessionKey::new(agent, &format!("{chat}:thread:{thread}")),
            None => SessionKey::new(agent, &chat),
        }
    }

    fn linked_name(&self, channel: &str, id: &str) -> Option<&str> {
        let qualified = format!("{channel}:{id}");
        let is_peer =
            |link: &String| [id, &qualified].iter().any(|id| link.trim().eq_ignore_ascii_case(id));
        let mut links = self.identity_links.iter();
        links.find(|(_, ids)| ids.iter().any(is_peer)).map(|(name, _)| name.trim())
    }
}
