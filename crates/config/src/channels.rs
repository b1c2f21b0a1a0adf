//! The `channels` section. An account's settings are its channel's, with its own laid over them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cheliped_delivery::{Account, AccountConfig, BotLimit, GroupPolicy, HeartbeatVisibility};
use cheliped_types::Token;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::channel_type::ChannelType;
use crate::environment::Environment;
use crate::error::{InvalidSetting, Mistake};
use crate::keys::is_near;
use crate::path::{KeyPath, Step};
use crate::reader::{self, Parsed, Reader};
use crate::source::read_text;

type Object = Map<String, Value>;

const DEFAULT_ACCOUNT: &str = "default";
const TOKEN_FILE: &str = "tokenFile";

/// The keys of `channels` that are not the id of a channel.
#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
pub(crate) struct ChannelsSection {
    defaults: ChannelDefaults,
}

/// What holds on every channel.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct ChannelDefaults {
    group_policy: GroupPolicy,
    heartbeat_visibility: HeartbeatVisibility,
    bot_loop_protection: Option<BotLimit>,
}

/// The keys of a channel that its accounts do not inherit.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct ChannelSection {
    accounts: BTreeMap<String, Object>,
    default_account: Option<String>,
}

/// The keys of an account that are neither the adapter's nor the policy's.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct AccountSwitches {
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
#[derive(Default)]
pub(crate) struct Channels {
    pub(crate) accounts: Vec<Account>,
    /// For each account on which agents may not use the `message` tool, the key that says so.
    pub(crate) muted: Vec<KeyPath>,
    /// The sections of the channels that are turned off.
    pub(crate) disabled: Vec<KeyPath>,
    /// Each `tokenFile` that is in use, with the token in it.
    pub(crate) file_tokens: Vec<(KeyPath, Token)>,
}

/// An account whose settings have the right types. All paths start at the account.
struct LoadedAccount<'a> {
    account: Result<Account, Mistake>,
    reader: Reader<'a>,
    muted_by: Option<KeyPath>,
}

pub(crate) struct ChannelLoader<'a, 'tree> {
    pub(crate) folder: &'a Path,
    pub(crate) environment: &'a Environment,
    /// The reader of the whole file.
    pub(crate) reader: &'a mut Reader<'tree>,
    /// Gains the files that hold tokens.
    pub(crate) private: &'a mut Vec<PathBuf>,
    /// Gains the reason for each account that cannot be made.
    pub(crate) mistakes: &'a mut Vec<Mistake>,
}

impl ChannelLoader<'_, '_> {
    /// Loads the accounts of each registered channel that has a section.
    pub(crate) fn load(mut self, section: &ChannelsSection) -> Result<Channels, Mistake> {
        let mut channels = Channels::default();
        let environment = self.environment;
        for kind in &environment.adapters.channels {
            self.load_channel(kind, &section.defaults, &mut channels)?;
        }
        Ok(channels)
    }

    /// Adds the accounts of `kind` to `channels`, with the default account first.
    fn load_channel(
        &mut self,
        kind: &ChannelType,
        defaults: &ChannelDefaults,
        channels: &mut Channels,
    ) -> Result<(), Mistake> {
        let root = KeyPath::from(["channels", &kind.id]);
        self.reader.ignored.retain(|path| *path != root);
        self.reader.schema.add_key(root.clone());
        self.reader.schema.add::<ChannelSection>(root.clone());
        let Some(section) = root.find(self.reader.tree).filter(|it| !it.is_null()) else {
            return Ok(());
        };
        let Parsed { value, unread } = reader::parse(section, &root);
        let ChannelSection { mut accounts, default_account } = value?;
        let mut shared = (section.as_object().cloned())
            .ok_or_else(|| Mistake::new(root.clone(), "expected an object"))?;
        shared.retain(|key, _| unread.contains(&root.key(key)));
        if shared.get("enabled") == Some(&Value::Bool(false)) {
            channels.disabled.push(root);
            return Ok(());
        }
        // Two accounts with one token would take each other's messages.
        let own: Object = (kind.credential.as_deref().into_iter().chain([TOKEN_FILE]))
            .filter_map(|key| shared.remove_entry(key))
            .collect();
        let variable = kind.credential.as_ref().and_then(|key| kind.variable_for(key));
        let has_variable = variable.is_some_and(|name| self.environment.get(name).is_some());
        if accounts.is_empty() || !own.is_empty() || has_variable {
            accounts.entry(DEFAULT_ACCOUNT.into()).or_default();
        }
        let first = default_account.as_deref().unwrap_or(DEFAULT_ACCOUNT);
        if default_account.is_some() && !accounts.contains_key(first) {
            return Err(Mistake::new(root.key("defaultAccount"), "there is no such account"));
        }
        let mut accounts = Vec::from_iter(accounts);
        accounts.sort_by_key(|(id, _)| id != first);

        for (id, settings) in accounts {
            let mut merged = shared.clone();
            if id == DEFAULT_ACCOUNT {
                let variables = kind.variables.iter().filter_map(|variable| {
                    Some((variable.key.clone(), self.environment.get(&variable.name)?.into()))
                });
                merged = variables.chain(merged).chain(own.clone()).collect();
            }
            merged.extend(settings.clone());
            defaults.apply(&mut merged, &shared, &settings);
            let place = |path: &KeyPath| {
                let is_own = match path.0.first() {
                    Some(Step::Key(key)) => {
                        settings.contains_key(key)
                            || (id != DEFAULT_ACCOUNT && !shared.contains_key(key))
                    }
                    _ => id != DEFAULT_ACCOUNT,
                };
                if is_own { root.key("accounts").key(&id).join(path) } else { root.join(path) }
            };
            let placed = |mistake: Mistake| Mistake { path: place(&mistake.path), ..mistake };

            let mut merged = Value::Object(merged);
            let token = self.insert_file_token(kind, &mut merged);
            let Some(loaded) = load_account(kind, &id, &merged).map_err(placed)? else { continue };
            for path in loaded.reader.ignored.iter().map(place) {
                if !self.reader.ignored.contains(&path) {
                    self.reader.ignored.push(path);
                }
            }
            self.reader.schema.mount(&root, loaded.reader.schema);
            match (token, loaded.account) {
                (Ok(token), Ok(account)) => {
                    channels.accounts.push(account);
                    channels.muted.extend(loaded.muted_by.as_ref().map(place));
                    channels.file_tokens.extend(token.map(|it| (place(&[TOKEN_FILE].into()), it)));
                }
                (Err(mistake), _) | (_, Err(mistake)) => self.mistakes.push(placed(mistake)),
            }
        }
        Ok(())
    }

    /// Sets the credential in an enabled account's `settings` from its `tokenFile`, and returns it.
    fn insert_file_token(
        &mut self,
        kind: &ChannelType,
        settings: &mut Value,
    ) -> Result<Option<Token>, Mistake> {
        let switches = AccountSwitches::deserialize(&*settings).unwrap_or_default();
        let Some(file) = switches.token_file.filter(|_| switches.enabled != Some(false)) else {
            return Ok(None);
        };
        let Some(credential) = &kind.credential else {
            return Err(Mistake::new([TOKEN_FILE], "this channel takes no token"));
        };
        let file = self.environment.resolve(self.folder, &file);
        if !self.private.contains(&file) {
            self.private.push(file.clone());
        }
        let text =
            if file.is_symlink() { Err("is a symbolic link".into()) } else { read_text(&file) };
        let text = text.map_err(|problem| {
            Mistake::new([TOKEN_FILE], format!("{} {problem}", file.display()))
        })?;
        KeyPath::default().key(credential).set(settings, text.trim().into());
        Ok(Some(Token::new(text.trim())))
    }
}

impl ChannelDefaults {
    /// Completes an account's `merged` settings, given its channel's `shared` ones and its `own`.
    fn apply(&self, merged: &mut Object, shared: &Object, own: &Object) {
        merged.entry("groupPolicy").or_insert(self.group_policy.as_str().into());
        // Unlike other sections, these are inherited key by key.
        for (key, general) in [
            ("heartbeatVisibility", serde_json::to_value(self.heartbeat_visibility).ok()),
            (
                "botLoopProtection",
                self.bot_loop_protection.and_then(|it| serde_json::to_value(it).ok()),
            ),
        ] {
            let layers = [general.as_ref(), shared.get(key), own.get(key)].into_iter().flatten();
            let layers = layers.map(Value::as_object).collect::<Option<Vec<_>>>();
            if let Some(layers) = layers.filter(|layers| !layers.is_empty()) {
                merged.insert(key.into(), layers.into_iter().flat_map(Object::clone).collect());
            }
        }
    }
}

/// Returns `None` for an account that is turned off.
fn load_account<'a>(
    kind: &ChannelType,
    id: &str,
    settings: &'a Value,
) -> Result<Option<LoadedAccount<'a>>, Mistake> {
    let (switches, mut reader) = Reader::first::<AccountSwitches>(settings)?;
    let make = match (kind.read)(&mut reader) {
        Err(mistake) if !mistake.path.0.is_empty() => return Err(mistake),
        // A missing key is reported along with the mistyped key that may be its cause.
        make => make,
    };
    let config: AccountConfig = reader.more(&KeyPath::default())?;
    if switches.enabled == Some(false) {
        return Ok(None);
    }
    let account = make.and_then(|make| {
        let account = make(id, config).map_err(|it| explain(kind, id, &it, &reader.ignored))?;
        if account.info().id != kind.id {
            let problem = format!("this channel's code gives its id as {}", account.info().id);
            return Err(Mistake::new(KeyPath::default(), problem));
        }
        match account.config().contradiction() {
            Some((key, problem)) => Err(Mistake::new([key], problem)),
            None => Ok(account),
        }
    });
    Ok(Some(LoadedAccount { account, reader, muted_by: switches.actions.muted_by() }))
}

/// Turns a channel's complaint about the account `id` into the mistake that most likely caused it.
fn explain(kind: &ChannelType, id: &str, error: &InvalidSetting, unread: &[KeyPath]) -> Mistake {
    if let Some(misspelt) = unread.iter().find(|path| is_near(&path.to_string(), &error.key)) {
        let problem = format!("unknown key; the nearest valid key is {}", error.key);
        return Mistake::new(misspelt.clone(), problem);
    }
    let mut mistake = error.at(&KeyPath::default());
    if let Some(name) = kind.variable_for(&error.key).filter(|_| id == DEFAULT_ACCOUNT) {
        mistake.problem += &format!(", here or in {name}");
    }
    mistake
}
