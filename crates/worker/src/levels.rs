//! The thinking level, the tier and the sampling settings for one model.

use std::time::Duration;

use cheliped_types::ThinkingLevel::{self, Adaptive, High, Low, Medium, Minimal, Off};
use cheliped_types::{FastMode, ModelRef, Sampling};
use serde_json::{Map, Value};

use crate::{ModelInfo, ModelParams, WorkerConfig};

const AUTO_FAST_SECONDS: u64 = 60;

fn params(config: &WorkerConfig, model: &ModelRef) -> ModelParams {
    let own = config.models.get(model).map(|settings| settings.params.clone()).unwrap_or_default();
    let thinking = own.thinking.or(config.params.thinking);
    let fast_mode = own.fast_mode.or(config.params.fast_mode);
    let seconds = own.fast_auto_on_seconds.or(config.params.fast_auto_on_seconds);
    own.thinking(thinking).fast_mode(fast_mode).fast_auto_on_seconds(seconds)
}

/// Takes each setting from the first that has it: the turn, the model, all models, the provider.
/// `chosen` is the model as it was named, which may be `auto`.
pub(crate) fn sampling(
    config: &WorkerConfig,
    chosen: &ModelRef,
    info: &ModelInfo,
    wanted: &Sampling,
) -> Sampling {
    let resolved = ModelRef::new(&chosen.provider, &info.id);
    let layers = [params(config, &resolved), params(config, chosen), config.params.clone()];
    layers.iter().fold(wanted.clone(), |all, layer| all.or(&layer.sampling())).or(&info.params)
}

/// Adds the fields that the settings of `model`, and then those of all models, put into a request.
pub(crate) fn extend_body(config: &WorkerConfig, model: &ModelRef, body: &mut Map<String, Value>) {
    let own = config.models.get(model).map(|settings| &settings.params);
    for params in own.into_iter().chain([&config.params]) {
        let object = |map: &Map<_, _>| (!map.is_empty()).then(|| Value::Object(map.clone()));
        let only_for = |providers: &[&str], value: Option<Value>| {
            value.filter(|_| providers.contains(&model.provider.as_str()))
        };
        let tier = params.service_tier.clone().map(Value::String);
        let named = [
            ("chat_template_kwargs", object(&params.chat_template_kwargs)),
            ("service_tier", only_for(&["openai", "anthropic"], tier)),
            ("provider", only_for(&["openrouter"], object(&params.provider))),
        ];
        let named = named.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
        for (key, value) in params.extra_body.clone().into_iter().chain(named) {
            body.entry(key).or_insert(value);
        }
    }
}

/// The highest level of the model that is not above the wanted one, else its lowest.
pub(crate) fn thinking(
    config: &WorkerConfig,
    model: &ModelRef,
    info: &ModelInfo,
    wanted: Option<ThinkingLevel>,
) -> ThinkingLevel {
    let supported: &[ThinkingLevel] = match (info.reasoning, info.thinking_levels.as_slice()) {
        (false, _) => &[Off],
        (true, []) => &[Off, Minimal, Low, Medium, High],
        (true, listed) => listed,
    };
    let default = params(config, model).thinking.or(config.thinking_default).unwrap_or(Medium);
    let wanted = match wanted.unwrap_or(default) {
        level if supported.contains(&level) => return level,
        Adaptive if default != Off && supported.contains(&default) => return default,
        level => level,
    };
    let rank = |level| if level == Adaptive { Medium } else { level };
    let on = || supported.iter().copied().filter(|&level| level != Off);
    on().filter(|&level| rank(level) <= rank(wanted)).max().or_else(|| on().min()).unwrap_or(Off)
}

pub(crate) fn fast(
    config: &WorkerConfig,
    model: &ModelRef,
    wanted: Option<FastMode>,
    elapsed: Duration,
) -> Option<bool> {
    let params = params(config, model);
    Some(match wanted.or(config.fast_mode_default).or(params.fast_mode)? {
        FastMode::Fixed(on) => on,
        _ => elapsed.as_secs() < params.fast_auto_on_seconds.unwrap_or(AUTO_FAST_SECONDS),
    })
}
