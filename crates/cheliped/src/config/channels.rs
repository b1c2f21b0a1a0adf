//! The `channels` section. An account's settings are its channel's, with its own laid over them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cheliped_channels::{
    Discord, DiscordConfig, InvalidSetting, SignedWebhook, SignedWebhookConfig, Slack, SlackConfig,
    Telegram, TelegramConfig,
};
use cheliped_delivery::{Account, AccountConfig, Channel, GroupPolicy, HeartbeatVisibility};
use cheliped_protocol::wire::Token;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Environment;
use super::error::Mistake;
use super::path::{KeyPath, Step};
use super::reader::Reader;
use super::source::read_text;

type Object = Map<String, Value>;

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
pub(super) struct ChannelsSection {
    telegram: Option<ChannelSection>,
    slack: Option<ChannelSection>,
    discord: Option<ChannelSection>,
    webhook: Option<ChannelSection>,
    defaults: Defaults,
}

/// What holds on every channel.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Defaults {
    group_policy: GroupPolicy,
    heartbeat_visibility: HeartbeatVisibility,
}

const VISIBILITY: &str = "heartbeatVisibility";

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct ChannelSection {
    accounts: BTreeMap<String, Object>,
    default_account: Option<String>,
    #[serde(flatten)]
    shared: Object,
}

/// The keys of an account that are neither the adapter's nor the policy's.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Loading {
    enabled: Option<bool>,
    token_file: Option<PathBuf>,
    actions: Actions,
}

/// What an agent may do on a channel. Telegram has the first key, and Slack and Discord the second.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Actions {
    send_message: Option<bool>,
    messages: Option<bool>,
}

impl Actions {
    /// Returns the key that forbids agents to send, if one does.
    fn muted_by(&self) -> Option<KeyPath> {
        let keys = [("sendMessage", self.send_message), ("messages", self.messages)];
        let (key, _) = keys.into_iter().find(|(_, is_allowed)| *is_allowed == Some(false))?;
        Some(["actions", key].into())
    }
}

/// The accounts of all channels.
pub(super) struct Channels {
    pub(super) accounts: Vec<Account>,
    /// For each account on which agents may not use the `message` tool, the key that says so.
    pub(super) muted: Vec<KeyPath>,
}

/// An account whose settings have the right types. Its paths start at the account.
struct Loaded {
    account: Result<Account, Mistake>,
    unread: Vec<KeyPath>,
    muted_by: Option<KeyPath>,
}

/// What the loader needs to know of an adapter.
trait Adapter: DeserializeOwned + Default {
    const ID: &str;
    /// The key that makes a section an account.
    const CREDENTIAL: &str;
    /// The environment variables for the default account, by key.
    const VARIABLES: &[(&str, &str)];

    fn build(self, token: Option<Token>) -> Result<impl Channel, InvalidSetting>;
}

impl Adapter for TelegramConfig {
    const ID: &str = "telegram";
    const CREDENTIAL: &str = "botToken";
    const VARIABLES: &[(&str, &str)] = &[("botToken", "TELEGRAM_BOT_TOKEN")];

    fn build(mut self, token: Option<Token>) -> Result<impl Channel, InvalidSetting> {
        self.bot_token = token.or(self.bot_token);
        Telegram::from_config(&self)
    }
}

impl Adapter for SlackConfig {
    const ID: &str = "slack";
    const CREDENTIAL: &str = "botToken";
    const VARIABLES: &[(&str, &str)] =
        &[("botToken", "SLACK_BOT_TOKEN"), ("appToken", "SLACK_APP_TOKEN")];

    fn build(mut self, token: Option<Token>) -> Result<impl Channel, InvalidSetting> {
        self.bot_token = token.or(self.bot_token);
        Slack::from_config(&self)
    }
}

impl Adapter for DiscordConfig {
    const ID: &str = "discord";
    const CREDENTIAL: &str = "token";
    const VARIABLES: &[(&str, &str)] = &[("token", "DISCORD_BOT_TOKEN")];

    fn build(mut self, token: Option<Token>) -> Result<impl Channel, InvalidSetting> {
        self.token = token.or(self.token);
        Discord::from_config(&self)
    }
}

impl Adapter for SignedWebhookConfig {
    const ID: &str = "webhook";
    const CREDENTIAL: &str = "secret";
    const VARIABLES: &[(&str, &str)] = &[];

    fn build(mut self, token: Option<Token>) -> Result<impl Channel, InvalidSetting> {
        self.secret = token.or(self.secret);
        SignedWebhook::from_config(&self)
    }
}

pub(super) struct Loader<'a> {
    pub(super) folder: &'a Path,
    pub(super) environment: &'a Environment,
    /// Gains the keys that nothing read.
    pub(super) ignored: &'a mut Vec<KeyPath>,
    /// Gains the files that hold tokens.
    pub(super) private: &'a mut Vec<PathBuf>,
    /// Gains the reason for each account that cannot be made.
    pub(super) mistakes: &'a mut Vec<Mistake>,
    /// Gains the keys that become [`Channels::muted`].
    pub(super) muted: Vec<KeyPath>,
}

impl Loader<'_> {
    pub(super) fn accounts(mut self, section: ChannelsSection) -> Result<Channels, Mistake> {
        let ChannelsSection { telegram, slack, discord, webhook, defaults } = section;
        let all = [
            self.channel::<TelegramConfig>(telegram, &defaults)?,
            self.channel::<SlackConfig>(slack, &defaults)?,
            self.channel::<DiscordConfig>(discord, &defaults)?,
            self.channel::<SignedWebhookConfig>(webhook, &defaults)?,
        ];
        Ok(Channels { accounts: all.into_iter().flatten().collect(), muted: self.muted })
    }

    /// The default account comes first.
    fn channel<A: Adapter>(
        &mut self,
        section: Option<ChannelSection>,
        defaults: &Defaults,
    ) -> Result<Vec<Account>, Mistake> {
        let Some(ChannelSection { mut accounts, default_account, mut shared }) = section else {
            return Ok(Vec::new());
        };
        if shared.get("enabled") == Some(&Value::Bool(false)) {
            self.ignored.push(["channels", A::ID].into());
            return Ok(Vec::new());
        }
        // Two accounts with one token would take each other's messages.
        let own: Object = [A::CREDENTIAL, "tokenFile"]
            .into_iter()
            .filter_map(|key| shared.remove_entry(key))
            .collect();
        let has_variable =
            A::VARIABLES.first().is_some_and(|(_, name)| self.environment.get(name).is_some());
        if accounts.is_empty() || !own.is_empty() || has_variable {
            accounts.entry("default".into()).or_default();
        }
        let first = default_account.as_deref().unwrap_or("default");
        if default_account.is_some() && !accounts.contains_key(first) {
            return Err(Mistake::new(
                ["channels", A::ID, "defaultAccount"],
                "there is no such account",
            ));
        }
        let mut accounts = Vec::from_iter(accounts);
        accounts.sort_by_key(|(id, _)| id != first);

        let mut loaded = Vec::new();
        for (id, settings) in accounts {
            let mut merged = shared.clone();
            if id == "default" {
                let variables = A::VARIABLES.iter().filter_map(|(key, name)| {
                    Some(((*key).to_owned(), self.environment.get(name)?.into()))
                });
                merged = variables.chain(merged).chain(own.clone()).collect();
            }
            merged.extend(settings.clone());
            merged.entry("groupPolicy").or_insert(defaults.group_policy.as_str().into());
            // Unlike other sections, this one is inherited flag by flag.
            let general = serde_json::to_value(defaults.heartbeat_visibility).ok();
            let layers = [general.as_ref(), shared.get(VISIBILITY), settings.get(VISIBILITY)]
                .into_iter()
                .flatten();
            if let Some(layers) = layers.map(Value::as_object).collect::<Option<Vec<_>>>() {
                merged.insert(
                    VISIBILITY.into(),
                    layers.into_iter().flat_map(Object::clone).collect(),
                );
            }
            let place = |path: &KeyPath| {
                let is_own = matches!(path.0.first(), Some(Step::Key(key)) if settings.contains_key(key) || (id != "default" && !shared.contains_key(key)));
                let root = KeyPath::from(["channels", A::ID]);
                if is_own { root.key("accounts").key(&id) } else { root }.join(path)
            };
            let placed = |mistake: Mistake| Mistake { path: place(&mistake.path), ..mistake };
            let Some(Loaded { account, unread, muted_by }) =
                self.load::<A>(&id, &merged.into()).map_err(placed)?
            else {
                continue;
            };
            for path in unread.iter().map(place) {
                self.ignored.extend((!self.ignored.contains(&path)).then_some(path));
            }
            match account {
                Ok(account) => {
                    loaded.push(account);
                    self.muted.extend(muted_by.as_ref().map(place));
                }
                Err(mistake) => self.mistakes.push(placed(mistake)),
            }
        }
        Ok(loaded)
    }

    /// Returns `None` for an account that is turned off.
    fn load<A: Adapter>(&mut self, id: &str, settings: &Value) -> Result<Option<Loaded>, Mistake> {
        let (Loading { enabled, token_file, actions }, mut reader) = Reader::first(settings)?;
        let adapter: A = reader.more(&KeyPath::default())?;
        let config: AccountConfig = reader.more(&KeyPath::default())?;
        if enabled == Some(false) {
            return Ok(None);
        }
        let account = self.account(id, adapter, config, token_file, &reader.ignored);
        Ok(Some(Loaded { account, unread: reader.ignored, muted_by: actions.muted_by() }))
    }

    fn account<A: Adapter>(
        &mut self,
        id: &str,
        adapter: A,
        config: AccountConfig,
        token_file: Option<PathBuf>,
        unread: &[KeyPath],
    ) -> Result<Account, Mistake> {
        let token = token_file
            .map(|file| self.token(&file))
            .transpose()
            .map_err(|problem| Mistake::new(["tokenFile"], problem))?;
        let channel = adapter.build(token).map_err(|error| {
            // A misspelt key is the likelier cause of a missing one.
            let misspelt = unread.iter().find(|path| {
                strsim::damerau_levenshtein(
                    &path.to_string().to_lowercase(),
                    &error.key.to_lowercase(),
                ) <= 2
            });
            match misspelt {
                Some(path) => Mistake::new(
                    path.clone(),
                    format!("unknown key; the nearest valid key is {}", error.key),
                ),
                None => {
                    let variable =
                        A::VARIABLES.iter().find(|(key, _)| id == "default" && *key == error.key);
                    let hint = variable.map(|(_, name)| format!(", here or in {name}"));
                    let problem =
                        format!("expected {}{}", error.expected, hint.unwrap_or_default());
                    Mistake::new([error.key], problem)
                }
            }
        })?;
        match config.contradiction() {
            Some((key, problem)) => Err(Mistake::new([key], problem)),
            None => Ok(Account::new(channel, id, config)),
        }
    }

    fn token(&mut self, file: &Path) -> Result<Token, String> {
        let file = self.environment.resolve(self.folder, file);
        let text =
            if file.is_symlink() { Err("is a symbolic link".into()) } else { read_text(&file) };
        let token = text
            .map(|text| Token::new(text.trim()))
            .map_err(|problem| format!("{} {problem}", file.display()));
        if !self.private.contains(&file) {
            self.private.push(file);
        }
        token
    }
}
