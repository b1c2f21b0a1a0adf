//! The thinking level, the tier and the sampling settings for one model.

use std::time::Duration;

use cheliped_types::ThinkingLevel::{self, Adaptive, High, Low, Medium, Minimal, Off};
use cheliped_types::{FastMode, ModelRef, Sampling};

use crate::{ModelInfo, ModelParams, WorkerConfig};

const AUTO_FAST: Duration = Duration::from_mins(1);

fn params(config: &WorkerConfig, model: &ModelRef) -> ModelParams {
    let own = config.models.get(model).map(|settings| settings.params.clone()).unwrap_or_default();
    let thinking = own.thinking.or(config.params.thinking);
    let fast_mode = own.fast_mode.or(config.params.fast_mode);
    own.thinking(thinking).fast_mode(fast_mode)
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
    Some(match wanted.or(config.fast_mode_default).or(params(config, model).fast_mode)? {
        FastMode::Fixed(on) => on,
        _ => elapsed < AUTO_FAST,
    })
}
