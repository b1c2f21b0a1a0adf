//! The channels and model providers that a config file can ask for.

use crate::channel_type::ChannelType;
use crate::provider_type::{ProviderType, Selector};

/// The channels and model providers that a config file can ask for.
///
/// [`Environment::adapters`](crate::Environment::adapters) makes a load use the registry.
///
/// ```
/// use cheliped_config::{AdapterRegistry, ChannelType, Environment};
/// # use cheliped_delivery::{Channel, ChannelInfo, Format, Markup, Outgoing, SendError};
///
/// /// The keys of `channels.pager`, besides those that every channel has.
/// #[derive(serde::Deserialize)]
/// struct Pager {
///     url: String,
///     token: cheliped_types::Token,
/// }
/// # #[async_trait::async_trait]
/// # impl Channel for Pager {
/// #     fn info(&self) -> ChannelInfo {
/// #         ChannelInfo::new("pager", Format::new(Markup::Plain, 160_usize))
/// #     }
/// #     async fn send(&self, _: &Outgoing) -> Result<String, SendError> {
/// #         Ok("1".into())
/// #     }
/// # }
///
/// let pager = ChannelType::new("pager", |pager: Pager| Ok(pager)).credential("token");
/// let environment = Environment::from_process().adapters(AdapterRegistry::new().channel(pager));
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct AdapterRegistry {
    pub(crate) channels: Vec<ChannelType>,
    providers: Vec<ProviderType>,
}

impl AdapterRegistry {
    /// Returns a registry with the built-in adapters whose Cargo features are on.
    pub fn new() -> Self {
        let channels = vec![
            #[cfg(feature = "telegram")]
            ChannelType::new("telegram", |settings| {
                Ok(cheliped_channels::Telegram::from_config(&settings)?)
            })
            .credential("botToken")
            .variable("botToken", "TELEGRAM_BOT_TOKEN"),
            #[cfg(feature = "slack")]
            ChannelType::new("slack", |settings| {
                Ok(cheliped_channels::Slack::from_config(&settings)?)
            })
            .credential("botToken")
            .variable("botToken", "SLACK_BOT_TOKEN")
            .variable("appToken", "SLACK_APP_TOKEN"),
            #[cfg(feature = "discord")]
            ChannelType::new("discord", |settings| {
                Ok(cheliped_channels::Discord::from_config(&settings)?)
            })
            .credential("token")
            .variable("token", "DISCORD_BOT_TOKEN"),
            #[cfg(feature = "matrix")]
            ChannelType::new("matrix", |settings| {
                Ok(cheliped_channels::Matrix::from_config(&settings)?)
            })
            .credential("accessToken")
            .variable("accessToken", "MATRIX_ACCESS_TOKEN")
            .variable("homeserver", "MATRIX_HOMESERVER"),
            #[cfg(feature = "email")]
            ChannelType::new("email", |settings| {
                Ok(cheliped_channels::Email::from_config(&settings)?)
            })
            .credential("password")
            .variable("password", "EMAIL_PASSWORD"),
            #[cfg(feature = "webhook")]
            ChannelType::new("webhook", |settings| {
                Ok(cheliped_channels::SignedWebhook::from_config(&settings)?)
            })
            .credential("secret"),
        ];
        let providers = vec![
            #[cfg(feature = "providers")]
            crate::http_provider::provider_type(),
        ];
        Self { channels, providers }
    }

    /// Adds `channel`, in place of any channel with the same id.
    pub fn channel(mut self, channel: ChannelType) -> Self {
        self.channels.retain(|known| known.id != channel.id);
        self.channels.push(channel);
        self
    }

    /// Adds `provider`, in place of any provider with the same name or `api`.
    pub fn provider(mut self, provider: ProviderType) -> Self {
        self.providers.retain(|known| known.selector != provider.selector);
        self.providers.push(provider);
        self
    }

    pub(crate) fn has_channel(&self, id: &str) -> bool {
        self.channels.iter().any(|channel| channel.id == id)
    }

    pub(crate) fn find_provider(&self, selector: &Selector) -> Option<&ProviderType> {
        self.providers.iter().find(|provider| provider.selector == *selector)
    }

    /// Returns the values of `api` that have been registered.
    pub(crate) fn apis(&self) -> impl Iterator<Item = &str> {
        self.providers.iter().filter_map(|provider| match &provider.selector {
            Selector::Api(api) => Some(api.as_str()),
            _ => None,
        })
    }
}

impl Default for AdapterRegistry {
    fn default() -> Self {
        Self::new()
    }
}
