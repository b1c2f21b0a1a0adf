//! `tools.media`: what transcribes voice notes.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, iter};

use async_trait::async_trait;
use cheliped_types::{FailureKind, Token};
use cheliped_worker::{MediaPrices, ModelError, OutputFile, Transcriber};
use serde::Deserialize;
use serde_json::Value;

use crate::Environment;
use crate::provider_type::ConfiguredProvider;

/// The providers that are asked if no model is listed, each with its model.
const USUAL: [(&str, &str); 3] = [
    ("openai", "gpt-4o-transcribe"),
    ("groq", "whisper-large-v3-turbo"),
    ("mistral", "voxtral-mini-latest"),
];

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
pub(crate) struct MediaSection {
    models: Vec<Entry>,
    audio: Entry,
}

/// One way to transcribe. `audio` has the same keys, as the defaults of all.
#[derive(Deserialize, Default, Clone)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Entry {
    enabled: Option<bool>,
    /// In `audio`, further entries.
    models: Vec<Entry>,
    /// In `audio`, the `provider/model` to ask first.
    preferred_model: Option<String>,
    capabilities: Option<Vec<String>>,
    #[serde(rename = "type")]
    _kind: Option<String>,
    provider: Option<String>,
    model: Option<String>,
    base_url: Option<String>,
    api_key: Option<Token>,
    cost: Option<MediaPrices>,
    command: Option<String>,
    args: Vec<String>,
    language: Option<String>,
    prompt: Option<String>,
    max_bytes: Option<usize>,
    timeout_seconds: Option<u64>,
    /// These three say whose recordings are sent, and how. They are read only to be refused.
    scope: Option<Value>,
    headers: Option<Value>,
    request: Option<Value>,
}

/// A transcriber, held to its entry's limits.
pub(crate) struct Bounded {
    inner: Arc<dyn Transcriber>,
    max_bytes: Option<usize>,
    timeout: Duration,
}

impl MediaSection {
    /// Returns the transcribers in the order in which they are asked, and warns of unusable ones.
    pub(crate) fn transcribers(
        self,
        providers: &[ConfiguredProvider],
        environment: &Environment,
        warnings: &mut Vec<String>,
    ) -> Vec<Bounded> {
        let Self { models, mut audio } = self;
        if audio.enabled == Some(false) {
            return Vec::new();
        }
        let mut entries = std::mem::take(&mut audio.models);
        // An entry that may have been meant for audio must not be replaced by a vendor.
        let mut is_chosen = !entries.is_empty();
        for entry in models {
            let is_unknown = entry.base_url.is_none()
                && entry.provider.iter().any(|it| usual_model(it).is_none());
            match &entry.capabilities {
                Some(listed) if !listed.iter().any(|it| it == "audio") => continue,
                None if is_unknown => {
                    let name = entry.provider.unwrap_or_default();
                    warnings.push(format!(
                        "tools.media: {name} transcribes only with capabilities: [\"audio\"]"
                    ));
                }
                _ => entries.push(entry),
            }
            is_chosen = true;
        }
        entries.retain(|entry| entry.enabled != Some(false));
        if !is_chosen {
            let usual =
                USUAL.iter().filter(|(name, _)| providers.iter().any(|it| it.is_named(name)));
            entries.extend(
                usual.map(|(name, _)| Entry { provider: Some((*name).into()), ..Entry::default() }),
            );
        }
        entries.sort_by_key(|entry| {
            let name = iter::zip(&entry.provider, &entry.model).next();
            name.map(|(provider, model)| format!("{provider}/{model}")) != audio.preferred_model
                && audio.preferred_model.is_some()
        });
        let make = |entry: Entry| {
            let made = entry.make(&audio, providers, environment);
            made.map_err(|why| {
                warnings.push(format!("tools.media: a transcriber is left out: {why}"))
            })
            .ok()
        };
        entries.into_iter().filter_map(make).collect()
    }
}

fn usual_model(provider: &str) -> Option<&'static str> {
    USUAL.iter().find(|(name, _)| name.eq_ignore_ascii_case(provider)).map(|(_, model)| *model)
}

impl Entry {
    fn make(
        &self,
        general: &Self,
        providers: &[ConfiguredProvider],
        environment: &Environment,
    ) -> Result<Bounded, String> {
        if [self, general]
            .iter()
            .any(|it| [&it.scope, &it.headers, &it.request].iter().any(|key| key.is_some()))
        {
            return Err("scope, headers and request are not supported".into());
        }
        let inner: Arc<dyn Transcriber> = match &self.command {
            #[cfg(feature = "runtimes")]
            Some(command) => {
                let mut program =
                    cheliped_runtimes::CliTranscriber::new(command, self.args.clone());
                environment.pass_basics(&mut program.env);
                Arc::new(program)
            }
            #[cfg(not(feature = "runtimes"))]
            Some(_) => return Err("a command needs the feature runtimes".into()),
            None => self.over_http(general, providers)?,
        };
        let seconds = self.timeout_seconds.or(general.timeout_seconds);
        let timeout = seconds.map_or(Duration::MAX, Duration::from_secs);
        Ok(Bounded { inner, max_bytes: self.max_bytes.or(general.max_bytes), timeout })
    }

    #[cfg(not(feature = "providers"))]
    fn over_http(
        &self,
        _: &Self,
        _: &[ConfiguredProvider],
    ) -> Result<Arc<dyn Transcriber>, String> {
        Err("a provider needs the feature providers".into())
    }

    #[cfg(feature = "providers")]
    fn over_http(
        &self,
        general: &Self,
        providers: &[ConfiguredProvider],
    ) -> Result<Arc<dyn Transcriber>, String> {
        use cheliped_providers::{Api, Provider, Transcription};

        let name = self.provider.as_deref().unwrap_or("without a name");
        let known = providers.iter().find(|it| it.is_named(name)).and_then(|it| it.media.clone());
        let provider = match (known, self.base_url.as_ref().or(general.base_url.as_ref())) {
            (Some(provider), Some(address)) => provider.base_url(address),
            (Some(provider), None) => Ok(provider),
            (None, Some(address)) => Provider::new(Api::ChatCompletions, address),
            (None, None) => return Err(format!("there is no provider {name}, or it has no key")),
        };
        let with_key =
            |it: Provider| self.api_key.iter().try_fold(it, |it, key| it.api_key(key.expose()));
        let provider = provider.and_then(with_key).map_err(|error| error.to_string())?;
        let model = self.model.as_deref().or(usual_model(name));
        let mut model = Transcription::new(provider, model.ok_or(format!("{name} needs a model"))?);
        model.language = self.language.clone().or(general.language.clone());
        model.prompt = self.prompt.clone().or(general.prompt.clone());
        model.cost = self.cost.or(general.cost);
        Ok(Arc::new(model))
    }
}

#[async_trait]
impl Transcriber for Bounded {
    async fn transcribe(&self, recording: &OutputFile) -> Result<String, ModelError> {
        if self.max_bytes.is_some_and(|most| recording.bytes.len() > most) {
            return Err(ModelError::new(
                FailureKind::Limit,
                "the recording is larger than maxBytes",
            ));
        }
        let late = |_| ModelError::new(FailureKind::Timeout, "it took longer than timeoutSeconds");
        tokio::time::timeout(self.timeout, self.inner.transcribe(recording)).await.map_err(late)?
    }

    fn prices(&self) -> Option<MediaPrices> {
        self.inner.prices()
    }
}

impl fmt::Debug for Bounded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bounded").field("max_bytes", &self.max_bytes).finish_non_exhaustive()
    }
}
