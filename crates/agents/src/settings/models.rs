//! From the names that people type to models.

use cheliped_types::{ModelRef, Principal, text};
use cheliped_worker::ModelSettings;

use super::Settings;
use crate::error::Error;
use crate::input;
use crate::roster::Agent;

impl Settings {
    /// The model that `choice` names: `provider/model`, an alias, or an id that a provider lists.
    pub fn known_model(&self, choice: &str) -> Option<ModelRef> {
        let qualified = choice.parse().ok().filter(|model| self.worker.model_info(model).is_some());
        let is_alias = |settings: &ModelSettings| {
            settings.alias.as_ref().is_some_and(|alias| alias.eq_ignore_ascii_case(choice))
        };
        let mut configured = self.config.worker.models.iter();
        let aliased = || Some(configured.find(|(_, settings)| is_alias(settings))?.0.clone());
        qualified.or_else(aliased).or_else(|| {
            let (provider, info) =
                self.worker.catalog().find(|(_, info)| info.id.eq_ignore_ascii_case(choice))?;
            Some(ModelRef::new(provider, &info.id))
        })
    }

    /// The [known model](Self::known_model) that `choice` names, or else a model of that id from
    /// the agent's provider. Fails as [`Error::Invalid`] if `choice` can be neither, or may not be chosen.
    pub fn model(&self, agent: &Agent, choice: &str) -> Result<ModelRef, Error> {
        let choice = input::name("model", choice)?.trim();
        let bare = || {
            Some(ModelRef::new(&agent.model(None)?.provider, choice))
                .filter(|_| !choice.contains(['/', ' ']))
        };
        let model = self.known_model(choice).or_else(bare).ok_or_else(|| {
            let providers = self.worker.providers().collect::<Vec<_>>().join(", ");
            Error::invalid(format!(
                "no provider has the model {:?}; the providers are: {providers}",
                text::preview(choice, 80)
            ))
        })?;
        let refusal =
            Error::invalid(format!("the agent's modelPolicy.allow does not list {model}"));
        agent.offers(&model, &Principal::Operator, &self.worker).then_some(model).ok_or(refusal)
    }

    /// The [`model`](Self::model) that `choice` names. Fails if `principal` may not choose it.
    pub fn model_for(
        &self,
        agent: &Agent,
        principal: &Principal,
        choice: &str,
    ) -> Result<ModelRef, Error> {
        let chosen = self.model(agent, choice);
        if principal.is_owner() {
            return chosen;
        }
        let offered = chosen.ok().filter(|model| agent.offers(model, principal, &self.worker));
        offered.ok_or_else(|| {
            Error::invalid("only an owner can choose a model that is not this agent's")
        })
    }
}
