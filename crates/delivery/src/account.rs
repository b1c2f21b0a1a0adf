//! One account that messages come in and go out by.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use cheliped_types::{Route, text};
use parking_lot::Mutex;

use crate::pace::Pace;
use crate::{
    AccountConfig, Channel, ChannelInfo, Format, Gate, InvalidTarget, RouteError, SendError,
    StreamingMode, Webhook,
};

/// A [`Channel`] with its name and its settings. Any channel converts to one with the defaults.
pub struct Account {
    channel: Arc<dyn Channel>,
    info: ChannelInfo,
    id: String,
    config: AccountConfig,
    revision: Option<String>,
    /// All callers share this, as do the account's successors.
    pace: Arc<Mutex<Pace>>,
}

impl<C: Channel> From<C> for Account {
    fn from(channel: C) -> Self {
        Self::new(channel, "default", AccountConfig::default())
    }
}

impl Account {
    /// The account `id` of its platform.
    pub fn new(channel: impl Channel, id: &str, config: AccountConfig) -> Self {
        Self {
            info: channel.info(),
            channel: Arc::new(channel),
            id: id.trim().to_lowercase(),
            config,
            revision: None,
            pace: Arc::default(),
        }
    }

    /// Names the settings that the account's channel was built from, such as a digest of its
    /// credentials and address. By default an account has no revision.
    ///
    /// [`Accounts::succeeding`](crate::Accounts::succeeding) keeps a connection for as long as the
    /// revision stays the same.
    #[must_use]
    pub fn revision(self, revision: impl Into<String>) -> Self {
        Self { revision: Some(revision.into()), ..self }
    }

    /// The path of the account's settings in the configuration: `channels.<channel>` for the account
    /// `default`, and `channels.<channel>.accounts.<id>` for any other.
    pub fn section(&self) -> String {
        match self.id() {
            "default" => format!("channels.{}", self.info.id),
            id => format!("channels.{}.accounts.{id}", self.info.id),
        }
    }

    /// The channel that connects the account to its platform.
    pub fn channel(&self) -> &dyn Channel {
        self.channel.as_ref()
    }

    /// The platform's name and limits.
    pub fn info(&self) -> &ChannelInfo {
        &self.info
    }

    /// The account's id among the platform's accounts, in lower case.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The account's full name, `<channel>/<id>`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.info.id, self.id)
    }

    /// The account's settings.
    pub fn config(&self) -> &AccountConfig {
        &self.config
    }

    /// The account's rules on who is heard, with the members that each access group has on its channel.
    pub fn gate<'a>(&'a self, access_groups: &'a BTreeMap<String, Vec<String>>) -> Gate<'a> {
        Gate::new(&self.info.id, &self.config, access_groups).ignoring_case(self.info.ignores_case)
    }

    /// The route to the chat `to`, as people write it, by this account.
    pub fn route(&self, to: &str, thread_id: Option<String>) -> Result<Route, RouteError> {
        let bare = to
            .split_once(':')
            .filter(|(prefix, _)| prefix.eq_ignore_ascii_case(&self.info.id))
            .map_or(to, |(_, rest)| rest)
            .trim();
        let target = if bare.is_empty() {
            Err(InvalidTarget::expected("a chat"))
        } else {
            self.channel.target(bare)
        };
        let target = target
            .map_err(|cause| RouteError::InvalidTarget { to: text::preview(to, 80), cause })?;
        Ok(Route::new(&self.info.id)
            .account_id(self.id())
            .to(target.to)
            .thread_id(thread_id.or(target.thread_id)))
    }

    /// The route to the person that `entry` of an allowlist names, if that is one of this channel's.
    pub fn direct_route(&self, entry: &str) -> Option<Route> {
        let no_groups = Default::default();
        let id = self.gate(&no_groups).bare(entry);
        let names_other = |(first, _): (&str, &str)| first.starts_with(char::is_alphabetic);
        let is_person = !id.split_once(':').is_some_and(names_other)
            && !id.contains('*')
            && !id.starts_with('-');
        self.route(&self.channel.direct_chat(id), None).ok().filter(|_| is_person)
    }

    /// This account, with what it inherits from the `earlier` one of the same name.
    pub(crate) fn succeeding(&self, earlier: &Self) -> Self {
        let is_unchanged = self.revision.is_some() && self.revision == earlier.revision;
        let connected = if is_unchanged { earlier } else { self };
        Self {
            channel: connected.channel.clone(),
            info: connected.info.clone(),
            id: self.id.clone(),
            config: self.config.clone(),
            revision: self.revision.clone(),
            pace: earlier.pace.clone(),
        }
    }

    pub(crate) fn shares_channel(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.channel, &other.channel)
    }

    pub(crate) fn webhook(&self) -> Option<&dyn Webhook> {
        self.channel.inbound()?.webhook()
    }

    pub(crate) fn format(&self) -> Format {
        let config = &self.config;
        let own = self.info.format;
        Format::new(own.markup, own.max_units.min(config.text_chunk_limit.unwrap_or(usize::MAX)))
            .max_lines(config.max_lines_per_message.or(own.max_lines))
            .tables(config.markdown.tables.unwrap_or(own.tables))
            .chunk_mode(config.streaming.chunk_mode.unwrap_or(own.chunk_mode))
    }

    pub(crate) fn previews(&self) -> bool {
        self.config.streaming.mode.map_or(self.info.previews, |mode| mode != StreamingMode::Off)
    }

    /// Takes the next call for `route`, or says how long it is until one may be made.
    pub(crate) fn take_call(&self, route: &Route) -> Result<(), Duration> {
        self.pace.lock().take(route.to.as_deref().unwrap_or_default(), self.info.pace)
    }

    /// Takes in how a call for `route` went.
    pub(crate) fn note_call(&self, route: &Route, error: Option<&SendError>) {
        self.pace.lock().note(route.to.as_deref().unwrap_or_default(), error);
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Account").field(&self.name()).finish()
    }
}
