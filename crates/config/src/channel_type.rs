//! How one kind of channel is made from its settings.

use std::fmt;
use std::sync::Arc;

use cheliped_delivery::{Account, AccountConfig, Channel};
use serde::de::DeserializeOwned;

use crate::error::{InvalidSetting, Mistake};
use crate::path::KeyPath;
use crate::reader::{self, Parsed, Reader};
use crate::revision;

/// Makes the account with an id and the common settings, from channel settings that were read.
pub(crate) type MakeAccount =
    Box<dyn FnOnce(&str, AccountConfig) -> Result<Account, InvalidSetting>>;

type ReadSettings = dyn Fn(&mut Reader<'_>) -> Result<MakeAccount, Mistake> + Send + Sync;

/// A kind of chat channel that is configured in `channels.<id>`.
///
/// The section takes `accounts`, `defaultAccount`, `enabled` and the keys of [`AccountConfig`], as
/// every channel does. See [`AdapterRegistry`](crate::AdapterRegistry) for an example.
#[derive(Clone)]
#[must_use]
pub struct ChannelType {
    pub(crate) id: String,
    pub(crate) credential: Option<String>,
    pub(crate) variables: Vec<KeyVariable>,
    pub(crate) read: Arc<ReadSettings>,
}

/// An environment variable that stands in for a key of the default account.
#[derive(Clone)]
pub(crate) struct KeyVariable {
    pub(crate) key: String,
    pub(crate) name: String,
}

impl ChannelType {
    /// Describes the channel `id`, which must also be the id in its [`Channel::info`].
    ///
    /// At each load, `build` is called once for each enabled account, with that account's settings
    /// and all references resolved. It must not connect to anything, since `config check` calls it
    /// too. An error from `build` fails the load.
    ///
    /// `S` should be a struct that derives `Deserialize`. It must not use `deny_unknown_fields`,
    /// because the common keys are in the same section, nor `flatten`, which hides mistyped keys.
    pub fn new<S, C>(
        id: &str,
        build: impl Fn(S) -> Result<C, InvalidSetting> + Send + Sync + 'static,
    ) -> Self
    where
        S: DeserializeOwned + 'static,
        C: Channel,
    {
        let build = Arc::new(build);
        let read = move |reader: &mut Reader<'_>| -> Result<MakeAccount, Mistake> {
            let root = KeyPath::default();
            let Parsed { value, unread } = reader::parse::<S>(reader.tree, &root);
            let revision = revision::digest(reader.tree, &unread);
            reader.record::<S>(&root, unread);
            let settings = value?;
            let build = Arc::clone(&build);
            Ok(Box::new(move |account_id: &str, config| {
                Ok(Account::new(build(settings)?, account_id, config).revision(revision))
            }))
        };
        Self { id: id.into(), credential: None, variables: Vec::new(), read: Arc::new(read) }
    }

    /// Names the key that holds an account's secret. By default a channel has no such key.
    ///
    /// Named accounts do not inherit this key from the channel's section, and `tokenFile` sets it
    /// from a file.
    pub fn credential(self, key: &str) -> Self {
        Self { credential: Some(key.into()), ..self }
    }

    /// Takes the default account's `key` from the environment variable `name`, unless the file sets it.
    pub fn variable(mut self, key: &str, name: &str) -> Self {
        self.variables.push(KeyVariable { key: key.into(), name: name.into() });
        self
    }

    /// Returns the name of the variable that stands in for `key`, if one does.
    pub(crate) fn variable_for(&self, key: &str) -> Option<&str> {
        self.variables.iter().find(|it| it.key == key).map(|it| it.name.as_str())
    }
}

impl fmt::Debug for ChannelType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ChannelType").field(&self.id).finish()
    }
}
