//! The `models` section, and the presets that need none.

use std::collections::BTreeMap;

use cheliped_gateway::AgentsConfig;
use cheliped_types::ModelRef;
use serde::Deserialize;

use crate::environment::Environment;
use crate::error::Mistake;
use crate::keys::is_near;
use crate::path::KeyPath;
use crate::plugins::Plugins;
use crate::provider_type::{ConfiguredProvider, ProviderPlan, ProviderType, Selector, section_of};
use crate::reader::Reader;
use crate::registry::AdapterRegistry;

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
pub(crate) struct ModelsSection {
    providers: BTreeMap<String, ProviderHeader>,
    mode: Mode,
}

/// The key that says which type reads the rest of a provider's section.
#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct ProviderHeader {
    api: Option<String>,
}

/// Says whether a key in the environment is enough to add its preset.
#[derive(Deserialize, Default, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Merge,
    Replace,
}

/// The providers whose sections have been read, by name.
pub(crate) struct ProviderPlans(Vec<(String, ProviderPlan)>);

impl ModelsSection {
    /// Reads each provider's section, and adds the presets that `agents` or the environment imply.
    pub(crate) fn read(
        self,
        reader: &mut Reader<'_>,
        agents: &AgentsConfig,
        environment: &Environment,
        plugins: &Plugins,
    ) -> Result<ProviderPlans, Mistake> {
        let mut sections = Vec::from_iter(self.providers);
        #[cfg(feature = "providers")]
        for name in implied_presets(&self.mode, agents, environment, plugins) {
            let is_taken = sections.iter().any(|(known, _)| known.eq_ignore_ascii_case(name))
                || environment
                    .adapters
                    .find_provider(&Selector::Name(name.to_lowercase()))
                    .is_some();
            if !is_taken {
                sections.push((name.into(), ProviderHeader::default()));
            }
        }
        let mut plans = Vec::new();
        for (name, header) in sections {
            let plan = (header.find_type(&name, &environment.adapters)?.read)(&name, reader)?;
            plans.push((name, plan));
        }
        Ok(ProviderPlans(plans))
    }
}

impl ProviderHeader {
    fn find_type<'a>(
        &self,
        name: &str,
        adapters: &'a AdapterRegistry,
    ) -> Result<&'a ProviderType, Mistake> {
        let selector = match &self.api {
            Some(api) => Selector::Api(api.clone()),
            None => Selector::Name(name.to_lowercase()),
        };
        if let Some(registered) = adapters.find_provider(&selector) {
            return Ok(registered);
        }
        if let Some(api) = &self.api
            && !is_built_in_api(api)
            && let Some(nearest) = adapters.apis().find(|known| is_near(known, api))
        {
            let problem = format!("unknown api; the nearest valid one is {nearest}");
            return Err(Mistake::new(section_of(name).key("api"), problem));
        }
        let fallback = adapters.find_provider(&Selector::Fallback);
        fallback.ok_or_else(|| Mistake::not_built(section_of(name), "providers"))
    }
}

fn is_built_in_api(api: &str) -> bool {
    #[cfg(feature = "providers")]
    if api.parse::<cheliped_providers::Api>().is_ok() {
        return true;
    }
    false
}

/// Returns the presets that an agent names, then those that have a key in the environment.
///
/// A named preset is added even without a key, so that its error names the variable to set.
#[cfg(feature = "providers")]
fn implied_presets<'a>(
    mode: &Mode,
    agents: &'a AgentsConfig,
    environment: &Environment,
    plugins: &Plugins,
) -> Vec<&'a str> {
    use cheliped_providers::Preset;

    let preset_of = |model: &'a ModelRef| {
        Some(model.provider.as_str()).filter(|it| Preset::named(it).is_some())
    };
    let mut names: Vec<_> = chosen(agents).filter_map(preset_of).collect();
    for preset in Preset::all() {
        let has_key = !crate::http_provider::preset_keys(preset, &environment.variables).is_empty();
        if *mode == Mode::Merge && plugins.allows_preset(preset.name) && has_key {
            names.push(preset.name);
        }
    }
    // Last, since the first provider may supply the default model.
    names.extend(delegated(agents).filter_map(preset_of));
    names
}

/// Returns the agents' models and fallbacks.
pub(crate) fn chosen(agents: &AgentsConfig) -> impl Iterator<Item = &ModelRef> {
    let choices = agents.entries.values().map(|agent| &agent.model).chain([&agents.defaults.model]);
    choices.flat_map(|choice| choice.primary.iter().chain(choice.fallbacks.iter().flatten()))
}

/// Returns the sub-agents' model and fallbacks.
pub(crate) fn delegated(agents: &AgentsConfig) -> impl Iterator<Item = &ModelRef> {
    let choice = &agents.defaults.subagents.model;
    choice.primary.iter().chain(choice.fallbacks.iter().flatten())
}

impl ProviderPlans {
    /// Lists the sections of the providers that cannot be called, each with the reason.
    pub(crate) fn left_out(&self) -> Vec<(KeyPath, &str)> {
        let reasons = self.0.iter().filter_map(|(name, plan)| match plan {
            ProviderPlan::LeaveOut(reason) => Some((section_of(name), reason.as_str())),
            ProviderPlan::Make(_) => None,
        });
        reasons.collect()
    }

    /// Makes each provider once for each of its keys, and gives `agents` a model if it names none.
    pub(crate) fn make(
        self,
        agents: &mut AgentsConfig,
        environment: &Environment,
    ) -> Result<Vec<ConfiguredProvider>, Mistake> {
        let mut providers = Vec::new();
        for (_, plan) in self.0 {
            if let ProviderPlan::Make(make) = plan {
                providers.extend(make(&environment.variables)?);
            }
        }
        let first = providers.iter().find_map(|provider| {
            Some(ModelRef::new(&provider.name, &provider.model().catalog().first()?.id))
        });
        agents.defaults.model.primary = agents.defaults.model.primary.take().or(first);
        Ok(providers)
    }
}
