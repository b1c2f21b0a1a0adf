//! Plugins: Rust values that add tools, models, hooks and services.

use std::fmt;
use std::sync::Arc;

use cheliped_store::BoxError;

use crate::{DynTool, Hooks, Model, NamedSource, Runtime, Service, ToolSource};

/// Adds any number of tools, models, hooks and services to a gateway, in one value.
///
/// ```
/// use cheliped_plugin::{BoxError, Hooks, Part, Plugin, Registry};
///
/// struct Audit;
///
/// impl Hooks for Audit {}
///
/// impl Plugin for Audit {
///     fn register(self, registry: &mut Registry) -> Result<(), BoxError> {
///         registry.hooks(self);
///         Ok(())
///     }
/// }
///
/// assert_eq!(Audit.name(), "Audit");
/// let mut registry = Registry::default();
/// Audit.register(&mut registry)?;
/// assert!(matches!(registry.into_parts().as_slice(), [Part::Hooks(_)]));
/// # Ok::<(), BoxError>(())
/// ```
pub trait Plugin {
    /// The plugin's name in the log, and in the tool policy, where it stands for all of the
    /// plugin's tools. The default is the name of the type.
    fn name(&self) -> &str {
        let path = std::any::type_name::<Self>().split('<').next().unwrap_or_default();
        path.rsplit("::").next().unwrap_or(path)
    }

    /// Adds the plugin's parts to `registry`.
    ///
    /// # Errors
    ///
    /// An error or a panic is logged, and none of the parts is added.
    fn register(self, registry: &mut Registry) -> Result<(), BoxError>;
}

/// One thing that a [`Plugin`] has added to its [`Registry`].
#[expect(clippy::exhaustive_enums, reason = "whoever runs a plugin has to install every kind")]
pub enum Part {
    /// A tool.
    Tool(Arc<dyn DynTool>),
    /// A source of tools.
    ToolSource(NamedSource),
    /// One key of a provider of models.
    Model {
        /// The provider's name, as in `<provider>/<model>`.
        provider: String,
        /// The provider.
        model: Arc<dyn Model>,
    },
    /// A runtime.
    Runtime {
        /// The runtime's name, as in `<name>/<model>`.
        name: String,
        /// The runtime.
        runtime: Arc<dyn Runtime>,
    },
    /// Hooks.
    Hooks(Arc<dyn Hooks>),
    /// A service.
    Service(Box<dyn Service>),
}

/// What a [`Plugin`] adds its parts to.
#[derive(Debug, Default)]
pub struct Registry {
    parts: Vec<Part>,
}

impl Registry {
    fn add(&mut self, part: Part) -> &mut Self {
        self.parts.push(part);
        self
    }

    /// Offers `tool` to models.
    pub fn tool(&mut self, tool: impl DynTool) -> &mut Self {
        self.add(Part::Tool(Arc::new(tool)))
    }

    /// Offers the tools of `source` as `<name>__<tool>`.
    pub fn tool_source(&mut self, name: &str, source: impl ToolSource) -> &mut Self {
        self.add(Part::ToolSource(NamedSource::new(name, Arc::new(source))))
    }

    /// Serves the models `<provider>/...` with `model`.
    pub fn model(&mut self, provider: &str, model: impl Model) -> &mut Self {
        self.add(Part::Model { provider: provider.into(), model: Arc::new(model) })
    }

    /// Hands the turns of the models `<name>/...` to `runtime`.
    pub fn runtime(&mut self, name: &str, runtime: impl Runtime) -> &mut Self {
        self.add(Part::Runtime { name: name.into(), runtime: Arc::new(runtime) })
    }

    /// Runs `hooks` after those that were added before.
    pub fn hooks(&mut self, hooks: impl Hooks) -> &mut Self {
        self.add(Part::Hooks(Arc::new(hooks)))
    }

    /// Starts and stops `service` with the gateway.
    pub fn service(&mut self, service: impl Service) -> &mut Self {
        self.add(Part::Service(Box::new(service)))
    }

    /// Returns the parts in the order in which they were added.
    pub fn into_parts(self) -> Vec<Part> {
        self.parts
    }
}

impl fmt::Debug for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tool(tool) => write!(f, "Tool({})", tool.spec().name),
            Self::ToolSource(source) => write!(f, "ToolSource({})", source.name()),
            Self::Model { provider, .. } => write!(f, "Model({provider})"),
            Self::Runtime { name, .. } => write!(f, "Runtime({name})"),
            Self::Hooks(_) => f.write_str("Hooks"),
            Self::Service(_) => f.write_str("Service"),
        }
    }
}
