//! Agents that an application looks up when a tenant's user needs one.

use std::fmt;
use std::sync::Arc;

use cheliped_budget::Caps;
use cheliped_plugin::{BoxError, DynTool, Model, NamedSource, Part, ToolSource};
use cheliped_types::{ContextError, ModelRef, RunContext, Sampling, TenantUser, ThinkingLevel};
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;

type Found = Result<Option<AgentDefinition>, BoxError>;

/// An application's function from a user's turn to the agent that answers it.
#[derive(Clone)]
pub struct AgentSource(Arc<dyn Fn(AgentRequest) -> BoxFuture<'static, Found> + Send + Sync>);

impl AgentSource {
    /// A source that asks `look_up`, which returns `None` for a tenant or a user that has no agent.
    pub fn new<F>(look_up: impl Fn(AgentRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Option<AgentDefinition>, BoxError>> + Send + 'static,
    {
        Self(Arc::new(move |request| look_up(request).boxed()))
    }

    /// Looks up the agent for a turn of `user` with `context`.
    ///
    /// # Errors
    ///
    /// Returns the application's own error.
    pub async fn agent(&self, user: &TenantUser, context: &RunContext) -> Found {
        let (tenant, user) = (user.tenant.clone(), user.id.clone());
        (self.0)(AgentRequest { tenant, user, context: context.clone() }).await
    }
}

impl fmt::Debug for AgentSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AgentSource")
    }
}

/// Whose turn an agent is wanted for.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct AgentRequest {
    /// The tenant's id.
    pub tenant: String,
    /// The user's id within the tenant.
    pub user: String,
    context: RunContext,
}

impl AgentRequest {
    /// Reads the run's context, by which a tenant can have several agents. Ask for an `Option` if a
    /// run may have none.
    ///
    /// # Errors
    ///
    /// Fails if the run has no context, or it is not a `T`.
    pub fn context<T: DeserializeOwned>(&self) -> Result<T, ContextError> {
        self.context.get()
    }
}

/// The agent for one turn of a tenant's user. What it leaves open is as for the gateway's default
/// agent. A definition is never stored, so it may hold API keys.
///
/// ```
/// use cheliped_definitions::AgentDefinition;
/// use cheliped_definitions::config::{Cap, Caps};
///
/// let agent = AgentDefinition::new()
///     .instructions("You answer for Acme's shop.")
///     .model("openai", "gpt-5")
///     .only_tools(["order"])
///     .user_caps(Caps::new().daily(Cap::new().tokens(200_000)));
/// ```
#[derive(Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct AgentDefinition {
    /// Set by [`instructions`](Self::instructions).
    pub instructions: Option<String>,
    /// Added to by [`model`](Self::model).
    pub models: Vec<ModelRef>,
    /// Set by [`sampling`](Self::sampling).
    pub sampling: Sampling,
    /// Set by [`thinking`](Self::thinking).
    pub thinking: Option<ThinkingLevel>,
    /// The agent's own providers, tools and tool sources.
    pub parts: Vec<Part>,
    /// Set by [`only_tools`](Self::only_tools).
    pub only_tools: Option<Vec<String>>,
    /// Added to by [`shared_source`](Self::shared_source).
    pub shared_sources: Vec<String>,
    /// Set by [`tenant_caps`](Self::tenant_caps).
    pub tenant_caps: Caps,
    /// Set by [`user_caps`](Self::user_caps).
    pub user_caps: Caps,
}

impl AgentDefinition {
    /// An agent that is like the gateway's default one.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says who the agent is, in place of the system prompt's standard role.
    pub fn instructions(self, text: impl Into<String>) -> Self {
        Self { instructions: Some(text.into()), ..self }
    }

    /// Asks the model `id` of `provider`. Call this again for each fallback. The default is the first
    /// model that the agent's own provider lists, or without one the default agent's models.
    pub fn model(mut self, provider: &str, id: &str) -> Self {
        self.models.push(ModelRef::new(provider, id));
        self
    }

    /// Serves the agent's models `<name>/...` with `model`, which holds the tenant's own key. It
    /// replaces the gateway's provider of that name.
    pub fn provider(mut self, name: &str, model: impl Model) -> Self {
        self.parts.push(Part::Model { provider: name.into(), model: Arc::new(model) });
        self
    }

    /// Sets how the agent's replies are sampled, unless an input says otherwise.
    pub fn sampling(self, sampling: Sampling) -> Self {
        Self { sampling, ..self }
    }

    /// Sets how much the agent's models reason.
    pub fn thinking(self, level: ThinkingLevel) -> Self {
        Self { thinking: Some(level), ..self }
    }

    /// Offers `tool` to this agent alone.
    pub fn tool(mut self, tool: impl DynTool) -> Self {
        self.parts.push(Part::Tool(Arc::new(tool)));
        self
    }

    /// Offers the tools of `source` to this agent alone, as `<name>__<tool>`.
    pub fn tool_source(mut self, name: &str, source: impl ToolSource) -> Self {
        self.parts.push(Part::ToolSource(NamedSource::new(name, Arc::new(source))));
        self.shared_source(name)
    }

    /// Lets the agent use the gateway's tool source `name`. By default it gets none of those, since a
    /// source may act with the operator's credentials.
    pub fn shared_source(mut self, name: &str) -> Self {
        self.shared_sources.push(name.into());
        self
    }

    /// Offers only these of the gateway's tools, besides the agent's own. An entry is a name, a
    /// pattern with `*` or a group, as in a tool policy. By default all are offered.
    pub fn only_tools(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { only_tools: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Caps what all of the tenant's users spend together.
    pub fn tenant_caps(self, caps: Caps) -> Self {
        Self { tenant_caps: caps, ..self }
    }

    /// Caps what this user spends.
    pub fn user_caps(self, caps: Caps) -> Self {
        Self { user_caps: caps, ..self }
    }
}
