//! One account that messages can go out by.

use std::fmt;
use std::time::Duration;

use cheliped_types::{Route, text};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    AccountConfig, Channel, ChannelInfo, Format, Gate, InvalidTarget, RouteError, StreamingMode,
};

/// A [`Channel`] with its name and its settings. Any channel converts to one with the defaults.
pub struct Account {
    channel: Box<dyn Channel>,
    info: ChannelInfo,
    id: String,
    config: AccountConfig,
    /// When its next call may be made. Everything that calls the platform shares this.
    next_call: Mutex<Option<Instant>>,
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
            channel: Box::new(channel),
            id: id.trim().to_lowercase(),
            config,
            next_call: Mutex::default(),
        }
    }

    /// Its channel.
    pub fn channel(&self) -> &dyn Channel {
        self.channel.as_ref()
    }

    /// What its platform is and takes.
    pub fn info(&self) -> &ChannelInfo {
        &self.info
    }

    /// Its id among the platform's accounts.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// `<channel>/<id>`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.info.id, self.id)
    }

    /// Its settings.
    pub fn config(&self) -> &AccountConfig {
        &self.config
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
            .account_id(self.id.clone())
            .to(target.to)
            .thread_id(thread_id.or(target.thread_id)))
    }

    /// The route to the person that `entry` of an allowlist names, if that is one of this channel's.
    pub fn direct_route(&self, entry: &str) -> Option<Route> {
        let no_groups = Default::default();
        let id = Gate::new(&self.info.id, &self.config, &no_groups).bare(entry);
        let is_person = !id.contains([':', '*']) && !id.starts_with('-');
        self.route(&self.channel.direct_chat(id), None).ok().filter(|_| is_person)
    }

    pub(crate) fn format(&self) -> Format {
        let (config, own) = (&self.config, self.info.format);
        Format::new(own.markup, own.max_units.min(config.text_chunk_limit.unwrap_or(usize::MAX)))
            .max_lines(config.max_lines_per_message.or(own.max_lines))
            .tables(config.markdown.tables.unwrap_or(own.tables))
            .chunk_mode(config.streaming.chunk_mode.unwrap_or(own.chunk_mode))
    }

    pub(crate) fn previews(&self) -> bool {
        self.config.streaming.mode.map_or(self.info.previews, |mode| mode != StreamingMode::Off)
    }

    /// Takes the next call, or says how long it is until one may be made.
    pub(crate) fn take_call(&self) -> Result<(), Duration> {
        let (mut next_call, now) = (self.next_call.lock(), Instant::now());
        if let Some(later) = next_call.filter(|&at| at > now) {
            return Err(later - now);
        }
        *next_call = Some(now + self.info.pace);
        Ok(())
    }

    pub(crate) fn pause(&self, wait: Duration) {
        let mut next_call = self.next_call.lock();
        *next_call = (*next_call).max(Some(Instant::now() + wait.min(Duration::from_hours(1))));
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Account").field(&self.name()).finish()
    }
}
