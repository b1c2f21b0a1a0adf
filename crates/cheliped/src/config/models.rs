//! The `models` section, and the presets that need none.

use std::collections::BTreeMap;

use cheliped_gateway::AgentsConfig;
use cheliped_protocol::ModelRef;
use cheliped_providers::{Preset, Provider};
use cheliped_worker::Model;
use serde::Deserialize;

use super::Environment;
use super::error::Mistake;
use super::path::KeyPath;
use super::plugins::Plugins;
use super::provider::{ProviderSection, preset_keys};
use super::reader::Reader;

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
pub(super) struct ModelsSection {
    providers: BTreeMap<String, ProviderSection>,
    mode: Mode,
}

/// Whether a key in the environment is enough to add its preset.
#[derive(Deserialize, Default, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Merge,
    Replace,
}

impl ModelsSection {
    /// Reads the keys of each listed model that say how it is called.
    pub(super) fn read_servers(&mut self, reader: &mut Reader<'_>) -> Result<(), Mistake> {
        (self.providers.iter_mut())
            .try_for_each(|(name, section)| section.read_servers(&path_of(name), reader))
    }

    /// Lists the providers that cannot be called, each with the reason.
    pub(super) fn left_out(&self) -> Vec<(KeyPath, String)> {
        let reasons = self.providers.iter().map(|(name, it)| (name, it.why_left_out(name)));
        reasons.filter_map(|(name, why)| Some((path_of(name), why?))).collect()
    }

    /// Each provider once for each of its keys. Also gives `agents` a model if it names none.
    pub(super) fn interpret(
        self,
        agents: &mut AgentsConfig,
        environment: &Environment,
        plugins: &Plugins,
    ) -> Result<Vec<(String, Provider)>, Mistake> {
        let choices =
            agents.entries.values().map(|agent| &agent.model).chain([&agents.defaults.model]);
        let named = choices
            .flat_map(|choice| choice.primary.iter().chain(choice.fallbacks.iter().flatten()))
            .map(|model| model.provider.as_str());
        let keyed = Preset::all()
            .iter()
            .filter(|preset| self.mode == Mode::Merge && plugins.allows_preset(preset.name))
            .filter(|preset| !preset_keys(preset, environment).is_empty());

        let mut sections: Vec<_> = self.providers.into_iter().collect();
        // A preset that is named but has no key is added too, so that its error names the variable.
        for name in named
            .filter(|name| Preset::named(name).is_some())
            .chain(keyed.map(|preset| preset.name))
        {
            if !sections.iter().any(|(known, _)| known.eq_ignore_ascii_case(name)) {
                sections.push((name.into(), ProviderSection::default()));
            }
        }

        let mut providers = Vec::new();
        for (name, section) in sections {
            if section.why_left_out(&name).is_none() {
                let keyed =
                    section.interpret(Preset::named(&name), &path_of(&name), environment)?;
                providers.extend(keyed.into_iter().map(|provider| (name.clone(), provider)));
            }
        }
        let first = providers.iter().find_map(|(name, provider)| {
            Some(ModelRef::new(name, &provider.catalog().first()?.id))
        });
        agents.defaults.model.primary = agents.defaults.model.primary.take().or(first);
        Ok(providers)
    }
}

fn path_of(provider: &str) -> KeyPath {
    ["models", "providers", provider].into()
}
