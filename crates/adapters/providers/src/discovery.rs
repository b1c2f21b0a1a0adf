//! What a server says about its own models.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use cheliped_plugin::{InputKind, ModelInfo, Prices};
use cheliped_types::ThinkingLevel;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::Instant;

pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);
/// A local server may be restarted with another window.
const FRESH: Duration = Duration::from_mins(10);
const RETRY: Duration = Duration::from_mins(1);
const MAX_MODELS: usize = 256;

/// The answers so far, by model. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Answers(Arc<Mutex<HashMap<String, Answer>>>);

struct Answer {
    info: Option<ModelInfo>,
    stale_at: Instant,
}

impl Answers {
    pub(crate) fn get(&self, id: &str) -> Option<ModelInfo> {
        self.0.lock().get(id)?.info.clone()
    }

    pub(crate) fn is_fresh(&self, id: &str) -> bool {
        self.0.lock().get(id).is_some_and(|answer| Instant::now() < answer.stale_at)
    }

    /// Without an `info`, the last one stands.
    pub(crate) fn put(&self, id: &str, info: Option<ModelInfo>) {
        let mut answers = self.0.lock();
        if answers.len() >= MAX_MODELS {
            answers.clear();
        }
        let stale_at = Instant::now() + if info.is_some() { FRESH } else { RETRY };
        let info = info.or_else(|| answers.remove(id)?.info);
        answers.insert(id.into(), Answer { info, stale_at });
    }
}

/// A list of models in OpenAI's form, to which each server adds fields of its own.
#[derive(Deserialize)]
pub(crate) struct List {
    data: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    id: String,
    /// OpenRouter's, vLLM's and LM Studio's names.
    #[serde(alias = "max_model_len", alias = "loaded_context_length")]
    context_length: Option<u64>,
    meta: Option<LlamaCpp>,
    architecture: Option<Architecture>,
    supported_parameters: Option<Vec<String>>,
    reasoning: Option<Reasoning>,
    pricing: Option<Pricing>,
}

#[derive(Deserialize)]
struct LlamaCpp {
    n_ctx: Option<u64>,
}

#[derive(Deserialize)]
struct Architecture {
    input_modalities: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Reasoning {
    mandatory: Option<bool>,
}

/// In dollars for a token. A price that depends on the route is negative.
#[derive(Deserialize)]
struct Pricing {
    prompt: Option<String>,
    completion: Option<String>,
    input_cache_read: Option<String>,
    input_cache_write: Option<String>,
}

impl List {
    /// `None` unless the list has the model's window.
    pub(crate) fn info(mut self, id: &str) -> Option<ModelInfo> {
        // llama.cpp serves its one model under any name, and OpenRouter's ids take a suffix.
        let named = |id| self.data.iter().position(|entry| entry.id == id);
        let index = named(id).or_else(|| named(id.rsplit_once(':')?.0));
        let entry = self.data.swap_remove(index.or((self.data.len() == 1).then_some(0))?);
        let window = entry.context_length.or_else(|| entry.meta?.n_ctx).filter(|it| *it > 0)?;
        let mut info = ModelInfo::new(id).context_window(window);
        let modalities = entry.architecture.and_then(|it| it.input_modalities);
        if modalities.is_some_and(|all| all.iter().all(|it| it != "image")) {
            info.input = vec![InputKind::Text];
        }
        if let Some(parameters) = entry.supported_parameters.filter(|all| !all.is_empty()) {
            let takes = |name| parameters.iter().any(|parameter| parameter == name);
            (info.no_tools, info.reasoning) = (!takes("tools"), takes("reasoning"));
        }
        if info.reasoning {
            use ThinkingLevel::{High, Low, Medium, Off};
            let is_optional = entry.reasoning.is_some_and(|it| it.mandatory == Some(false));
            info.thinking_levels = is_optional.then_some(Off).into_iter().collect();
            info.thinking_levels.extend([Low, Medium, High]);
        }
        info.cost = entry.pricing.and_then(Pricing::prices);
        Some(info)
    }
}

impl Pricing {
    fn prices(self) -> Option<Prices> {
        let price = |text: Option<String>| {
            text?.parse::<f64>().ok().filter(|price| *price >= 0.0).map(|price| price * 1e6)
        };
        let prices = Prices::new().input(price(self.prompt)?).output(price(self.completion)?);
        Some(
            prices
                .cache_read(price(self.input_cache_read))
                .cache_write(price(self.input_cache_write)),
        )
    }
}
