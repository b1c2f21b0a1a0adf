//! Whether a message is let in. No I/O.

use std::collections::BTreeMap;

use cheliped_types::ChatType;

use crate::{AccountConfig, AllowBots, DmPolicy, GroupPolicy, Incoming, Mention, Room};

/// One account's rules on who is heard.
#[derive(Debug, Clone, Copy)]
pub struct Gate<'a> {
    channel: &'a str,
    config: &'a AccountConfig,
    access_groups: &'a BTreeMap<String, Vec<String>>,
    ignores_case: bool,
}

/// What is known about a message besides what it says of itself.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Known {
    /// An operator has approved the sender. That counts in direct chats alone.
    pub is_paired: bool,
    /// The message addresses the bot in a way that the platform does not see, such as by name.
    pub is_addressed: bool,
    /// The message is a chat command.
    pub is_command: bool,
}

/// What becomes of a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Admittance {
    /// The message gets a turn.
    Answer,
    /// The message is kept as context for the room's next turn.
    Overhear,
    /// The sender is offered a pairing code, and the message is not read.
    Pair,
    /// The message is not read, because of this setting.
    Ignore(&'static str),
}

impl<'a> Gate<'a> {
    /// The rules of an account on `channel`, with the members that each access group has there.
    pub fn new(
        channel: &'a str,
        config: &'a AccountConfig,
        access_groups: &'a BTreeMap<String, Vec<String>>,
    ) -> Self {
        Self { channel, config, access_groups, ignores_case: false }
    }

    pub(crate) fn ignoring_case(self, ignores_case: bool) -> Self {
        Self { ignores_case, ..self }
    }

    fn is_entry_for(&self, entry: &str, id: &str) -> bool {
        self.bare(entry) == id || (self.ignores_case && self.bare(entry).eq_ignore_ascii_case(id))
    }

    /// The id in an entry such as `42`, `user:42` or `telegram:42`.
    pub(crate) fn bare<'e>(&self, entry: &'e str) -> &'e str {
        let prefixes = [self.channel, if self.channel == "telegram" { "tg" } else { "" }, "user"];
        prefixes.into_iter().fold(entry.trim(), |entry, prefix| match entry.split_once(':') {
            Some((first, rest)) if first.eq_ignore_ascii_case(prefix) => rest,
            _ => entry,
        })
    }

    /// Whether `list` has `id` by name, itself or in an access group. A `*` does not count.
    pub fn names(&self, list: &[String], id: &str) -> bool {
        list.iter().any(|entry| match entry.trim().strip_prefix("accessGroup:") {
            Some(group) => self
                .access_groups
                .get(group)
                .into_iter()
                .flatten()
                .any(|member| self.is_entry_for(member, id)),
            None => self.is_entry_for(entry, id) && id != "*",
        })
    }

    fn lets_in(&self, list: &[String], id: &str) -> bool {
        list.iter().any(|entry| entry.trim() == "*") || self.names(list, id)
    }

    /// Whether the configuration names the sender of `message`, for any chat or for its room.
    fn knows(&self, message: &Incoming) -> bool {
        let room = self.setting(message, |room| room.allow_from.as_deref());
        let lists = [
            Some(self.config.allow_from.as_slice()),
            self.config.group_allow_from.as_deref(),
            room,
        ];
        let counted = if message.chat_type == ChatType::Direct { 1 } else { lists.len() };
        lists.into_iter().take(counted).flatten().any(|list| self.names(list, &message.sender.id))
    }

    /// The settings of the room of `message`, the nearest first.
    fn rooms(&self, message: &Incoming) -> impl Iterator<Item = &'a Room> {
        let find = |rooms: &'a BTreeMap<String, Room>, id: Option<&String>| {
            id.map(|id| [rooms.get(id), rooms.get("*")])
                .into_iter()
                .flatten()
                .flatten()
                .collect::<Vec<_>>()
        };
        let outer = find(&self.config.rooms, message.rooms.first());
        let inner = message.rooms.get(1);
        let with_inner = |room: &'a Room| {
            [find(&room.topics, inner), find(&room.channels, inner), vec![room]].concat()
        };
        outer.into_iter().flat_map(with_inner).collect::<Vec<_>>().into_iter()
    }

    /// The nearest value of a setting for the room of `message`.
    pub fn setting<T>(
        &self,
        message: &Incoming,
        pick: impl Fn(&'a Room) -> Option<T>,
    ) -> Option<T> {
        self.rooms(message).find_map(pick)
    }

    /// Decides on `message`.
    pub fn judge(&self, message: &Incoming, known: Known) -> Admittance {
        let config = self.config;
        let is_direct = message.chat_type == ChatType::Direct;
        let is_addressed = is_direct || known.is_addressed || message.mention == Mention::Us;
        let bots = self.setting(message, |room| room.allow_bots).or(config.allow_bots);
        let hears_bots = bots == Some(AllowBots::Fixed(true))
            || (bots == Some(AllowBots::Mentions) && is_addressed);
        if message.sender.is_bot && !hears_bots {
            return Admittance::Ignore("allowBots");
        }
        if is_direct {
            return match config.dm_policy {
                _ if config.dm.enabled == Some(false) => Admittance::Ignore("dm.enabled"),
                DmPolicy::Disabled => Admittance::Ignore("dmPolicy"),
                _ if self.lets_in(&config.allow_from, &message.sender.id) => Admittance::Answer,
                DmPolicy::Pairing if known.is_paired => Admittance::Answer,
                DmPolicy::Pairing => Admittance::Pair,
                _ => Admittance::Ignore("allowFrom"),
            };
        }
        if let Some(setting) = self.closed_by(message) {
            return Admittance::Ignore(setting);
        }
        let needs_mention =
            self.setting(message, |room| room.require_mention).or(config.require_mention)
                != Some(false);
        let is_heard = match message.mention {
            _ if is_addressed => true,
            Mention::Undetectable => true,
            Mention::Others => {
                !needs_mention
                    && self.setting(message, |room| room.ignore_other_mentions) != Some(true)
            }
            _ => !needs_mention || (known.is_command && self.knows(message)),
        };
        if is_heard { Admittance::Answer } else { Admittance::Overhear }
    }

    /// The setting that shuts out the room or the sender of `message`, if any does.
    fn closed_by(&self, message: &Incoming) -> Option<&'static str> {
        let config = self.config;
        let sender = &message.sender;
        // Telegram's rooms are groups. On Slack and Discord a group is a direct chat of several people.
        if matches!(self.channel, "slack" | "discord") && message.chat_type == ChatType::Group {
            let is_listed = config.dm.group_channels.is_empty()
                || config.dm.group_channels.contains(&message.peer_id);
            let is_open = config.dm.enabled != Some(false) && config.dm.group_enabled && is_listed;
            return (!is_open || !self.lets_in(&config.allow_from, &sender.id))
                .then_some("dm.groupEnabled");
        }
        let policy = self.setting(message, |room| room.group_policy).unwrap_or(config.group_policy);
        let is_listed = self.rooms(message).next().is_some();
        let shuts_out = |room: &Room| {
            let has =
                |id: &String| room.channels.contains_key(id) || room.channels.contains_key("*");
            !room.channels.is_empty() && !message.rooms.get(1).is_some_and(has)
        };
        let outer =
            message.rooms.first().and_then(|id| config.rooms.get(id).or(config.rooms.get("*")));
        if policy == GroupPolicy::Disabled
            || self.setting(message, |room| room.enabled) == Some(false)
        {
            return Some("groupPolicy");
        }
        if (!is_listed
            && (policy == GroupPolicy::Allowlist
                || !config.rooms.is_empty() && self.channel == "telegram"))
            || outer.is_some_and(shuts_out)
        {
            return Some("the list of rooms");
        }
        let users = self.setting(message, |room| room.allow_from.as_deref());
        let roles = self.setting(message, |room| room.roles.as_deref());
        let inherited = config
            .group_allow_from
            .as_deref()
            .or((self.channel == "telegram").then_some(&config.allow_from));
        let users =
            users.or(inherited.filter(|_| policy == GroupPolicy::Allowlist && roles.is_none()));
        let is_heard = (users.is_none() && roles.is_none())
            || users.is_some_and(|users| self.lets_in(users, &sender.id))
            || roles.is_some_and(|roles| sender.roles.iter().any(|role| roles.contains(role)));
        (!is_heard).then_some("the list of senders")
    }
}
