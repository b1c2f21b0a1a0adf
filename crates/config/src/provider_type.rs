//! How one kind of model provider is made from its settings.

use std::fmt;
use std::sync::Arc;

use cheliped_gateway::GatewayBuilder;
use cheliped_worker::Model;
use serde::de::DeserializeOwned;

use crate::error::{InvalidSetting, Mistake};
use crate::path::KeyPath;
use crate::reader::Reader;
use crate::variables::Variables;

/// Makes a provider whose settings were read, once for each of its API keys.
pub(crate) type MakeProviders =
    Box<dyn FnOnce(&Variables) -> Result<Vec<ConfiguredProvider>, Mistake>>;

type ReadSettings = dyn Fn(&str, &mut Reader<'_>) -> Result<ProviderPlan, Mistake> + Send + Sync;

/// A kind of model provider that is configured in a section of `models.providers`.
///
/// Add one to an [`AdapterRegistry`](crate::AdapterRegistry). The section's name is the provider's
/// name in model references, as `acme` is in `acme/large`.
#[derive(Clone)]
#[must_use]
pub struct ProviderType {
    pub(crate) selector: Selector,
    pub(crate) read: Arc<ReadSettings>,
}

/// The sections that a [`ProviderType`] reads.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Selector {
    /// The section with this name, in lower case, if it has no `api`.
    Name(String),
    /// Each section with this `api`.
    Api(String),
    /// Each section that no other type reads.
    Fallback,
}

/// What becomes of a section that has been read.
pub(crate) enum ProviderPlan {
    Make(MakeProviders),
    /// The provider cannot be called, for this reason.
    LeaveOut(String),
}

impl ProviderType {
    /// Describes the provider in `models.providers.<name>`. The name's case does not matter, and a
    /// section that sets `api` goes to that API's provider instead.
    ///
    /// At each load that has the section, `build` is called with its settings and all references
    /// resolved. It must not connect to anything, since `config check` calls it too. An error from
    /// `build` fails the load.
    ///
    /// `S` should be a struct that derives `Deserialize`, without `deny_unknown_fields` or `flatten`.
    pub fn named<S, M>(
        name: &str,
        build: impl Fn(S) -> Result<M, InvalidSetting> + Send + Sync + 'static,
    ) -> Self
    where
        S: DeserializeOwned + 'static,
        M: Model,
    {
        Self::new(Selector::Name(name.to_lowercase()), build)
    }

    /// Describes the providers whose sections set `api` to this value, whatever their names.
    ///
    /// `build` is called once for each such section, as for [`named`](Self::named).
    pub fn api<S, M>(
        api: &str,
        build: impl Fn(S) -> Result<M, InvalidSetting> + Send + Sync + 'static,
    ) -> Self
    where
        S: DeserializeOwned + 'static,
        M: Model,
    {
        Self::new(Selector::Api(api.into()), build)
    }

    fn new<S: DeserializeOwned + 'static, M: Model>(
        selector: Selector,
        build: impl Fn(S) -> Result<M, InvalidSetting> + Send + Sync + 'static,
    ) -> Self {
        let build = Arc::new(build);
        let read = move |name: &str, reader: &mut Reader<'_>| -> Result<ProviderPlan, Mistake> {
            let path = section_of(name);
            let settings = match reader.required::<S>(&path) {
                Err(mistake) if mistake.path != path => return Err(mistake),
                // A missing key is reported later, after the mistyped key that may be its cause.
                settings => settings,
            };
            let build = Arc::clone(&build);
            let name = name.to_owned();
            Ok(ProviderPlan::Make(Box::new(move |_: &Variables| {
                let model = build(settings?).map_err(|error| error.at(&path))?;
                Ok(vec![ConfiguredProvider::new(&name, model)])
            })))
        };
        Self { selector, read: Arc::new(read) }
    }
}

impl fmt::Debug for ProviderType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ProviderType").field(&self.selector).finish()
    }
}

pub(crate) fn section_of(provider: &str) -> KeyPath {
    ["models", "providers", provider].into()
}

/// A provider with one API key.
pub(crate) struct ConfiguredProvider {
    pub(crate) name: String,
    model: Box<dyn BoxedModel>,
    /// The same provider, if it can also make images and speech.
    #[cfg(feature = "providers")]
    pub(crate) media: Option<cheliped_providers::Provider>,
}

/// A model that can be given to a builder as its own type.
trait BoxedModel: Model {
    fn add_to(self: Box<Self>, name: &str, builder: GatewayBuilder) -> GatewayBuilder;
}

impl<M: Model> BoxedModel for M {
    fn add_to(self: Box<Self>, name: &str, builder: GatewayBuilder) -> GatewayBuilder {
        builder.model(name, *self)
    }
}

impl ConfiguredProvider {
    pub(crate) fn new(name: &str, model: impl Model) -> Self {
        Self {
            name: name.into(),
            model: Box::new(model),
            #[cfg(feature = "providers")]
            media: None,
        }
    }

    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    pub(crate) fn model(&self) -> &dyn Model {
        &*self.model
    }

    pub(crate) fn add_to(self, builder: GatewayBuilder) -> GatewayBuilder {
        self.model.add_to(&self.name, builder)
    }
}

impl fmt::Debug for ConfiguredProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ConfiguredProvider").field(&self.name).finish()
    }
}
