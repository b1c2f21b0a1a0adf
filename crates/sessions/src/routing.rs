//! From a chat on a channel to an agent and a session.

use cheliped_types::{ChatType, has_global_ids, is_default, record, text};

use crate::{AgentId, DmScope, GroupScope, KeyError, SessionConfig, SessionKey, outside_id};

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
        /// Whether the sender is a guest rather than an owner.
        is_guest: bool,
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
    /// The session of `agent` that messages from `origin` belong to. Two ids that differ in any
    /// byte get different sessions, unless a scope or an identity link joins them.
    pub fn key_for(
        &self,
        agent: &AgentId,
        origin: &Origin,
        scopes: BindingScopes,
    ) -> Result<SessionKey, KeyError> {
        let peer = self.linked_name(origin).unwrap_or_else(|| self.exact_peer(origin));
        let thread = origin.thread_id.as_deref().map(outside_id::key_part);
        self.key_of(agent, origin, scopes, &peer, thread.as_deref())
    }

    /// The key under which the session of `origin` lies if its [form](crate::KeyForm::Folded) is folded.
    pub fn folded_key_for(
        &self,
        agent: &AgentId,
        origin: &Origin,
        scopes: BindingScopes,
    ) -> Option<SessionKey> {
        let peer = self.linked_name(origin).unwrap_or_else(|| origin.peer.id.trim().into());
        let key = self.key_of(agent, origin, scopes, &peer, origin.thread_id.as_deref());
        Some(key.ok()?.folded())
    }

    fn key_of(
        &self,
        agent: &AgentId,
        origin: &Origin,
        scopes: BindingScopes,
        peer: &str,
        thread: Option<&str>,
    ) -> Result<SessionKey, KeyError> {
        let channel = origin.channel.to_lowercase();
        let main = self.main_key(agent);
        let chat = if origin.peer.kind == ChatType::Direct {
            match scopes.dm_scope.unwrap_or(self.dm_scope) {
                DmScope::Owners if origin.is_guest => format!("{channel}:direct:{peer}"),
                DmScope::Owners | DmScope::Main => main.rest().into(),
                DmScope::PerPeer => format!("direct:{peer}"),
                DmScope::PerChannelPeer => format!("{channel}:direct:{peer}"),
                DmScope::PerAccountChannelPeer => {
                    format!("{channel}:{}:direct:{peer}", origin.account())
                }
            }
        } else {
            match scopes.group_scope.unwrap_or(self.group_scope) {
                GroupScope::Main => return Ok(main),
                GroupScope::PerGroup => format!("{channel}:{}:{peer}", origin.peer.kind),
            }
        };
        let is_forum = channel == "telegram" && origin.peer.kind != ChatType::Direct;
        match thread {
            Some(topic) if is_forum => SessionKey::new(agent, &format!("{chat}:topic:{topic}")),
            Some(thread) => SessionKey::new(agent, &format!("{chat}:thread:{thread}")),
            None => SessionKey::new(agent, &chat),
        }
    }

    /// The peer's id with all that scopes it.
    fn exact_peer(&self, origin: &Origin) -> String {
        let is_global = has_global_ids(&origin.channel);
        let id = outside_id::key_part(&origin.peer.id);
        let id = if is_global { id.to_lowercase() } else { id };
        let account = origin.account().to_lowercase();
        // Nobody becomes a linked person by choosing that person's name as their id.
        let is_link_name = self.identity_links.keys().any(|name| name.trim().to_lowercase() == id);
        if is_link_name || (!is_global && account != DEFAULT_ACCOUNT) {
            return format!("{}/{id}", outside_id::key_part(&account));
        }
        id
    }

    fn linked_name(&self, origin: &Origin) -> Option<String> {
        let is_id = |id: &str| match has_global_ids(&origin.channel) {
            true => id.eq_ignore_ascii_case(&origin.peer.id),
            false => id == origin.peer.id,
        };
        let is_peer = |link: &String| {
            let qualified = link.trim().split_once(':');
            is_id(link.trim())
                || qualified.is_some_and(|(channel, id)| {
                    channel.eq_ignore_ascii_case(&origin.channel) && is_id(id)
                })
        };
        let (name, _) = self.identity_links.iter().find(|(_, ids)| ids.iter().any(is_peer))?;
        (origin.peer.kind == ChatType::Direct).then(|| name.trim().to_lowercase())
    }
}
