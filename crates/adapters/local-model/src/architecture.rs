//! What `config.json` says about a model's shape.

use std::f64::consts::TAU;
use std::num::NonZeroUsize;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use crate::{LoadError, files};

/// Qwen2 differs from Llama only by biases, which show in the weights.
const MODEL_TYPES: [&str; 2] = ["llama", "qwen2"];

#[derive(Deserialize)]
pub(crate) struct Architecture {
    pub(crate) vocab_size: usize,
    pub(crate) hidden_size: usize,
    pub(crate) intermediate_size: usize,
    pub(crate) num_hidden_layers: usize,
    pub(crate) max_position_embeddings: usize,
    pub(crate) rms_norm_eps: f64,
    #[serde(default)]
    pub(crate) tie_word_embeddings: bool,
    num_attention_heads: NonZeroUsize,
    num_key_value_heads: Option<NonZeroUsize>,
    head_dim: Option<usize>,
    rope_theta: Option<f64>,
    rope_scaling: Option<Rope>,
    /// Newer files have this in place of the two above.
    rope_parameters: Option<Rope>,
}

#[derive(Deserialize)]
struct Rope {
    rope_theta: Option<f64>,
    #[serde(flatten)]
    stretch: Option<Stretch>,
}

/// Llama 3 reaches a longer context by slowing its slowest rotations.
#[derive(Deserialize)]
struct Stretch {
    factor: f64,
    low_freq_factor: f64,
    high_freq_factor: f64,
    original_max_position_embeddings: f64,
}

impl Architecture {
    pub(crate) fn read(folder: &Path) -> Result<Self, LoadError> {
        let path = folder.join(files::CONFIG);
        let config: Value = files::read_json(&path)?;
        match unsupported(&config) {
            Some(what) => Err(LoadError::Unsupported(what)),
            None => Self::deserialize(config).map_err(|error| LoadError::damaged(&path, error)),
        }
    }

    pub(crate) fn query_heads(&self) -> usize {
        self.num_attention_heads.get()
    }

    pub(crate) fn key_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads).get()
    }

    pub(crate) fn head_size(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    /// By how many radians each pair of a head's values turns from one position to the next.
    pub(crate) fn rotations(&self) -> Vec<f32> {
        let rope = self.rope_parameters.as_ref().or(self.rope_scaling.as_ref());
        let base = rope.and_then(|rope| rope.rope_theta).or(self.rope_theta).unwrap_or(10_000.0);
        let stretch = rope.and_then(|rope| rope.stretch.as_ref());
        let pairs = self.head_size() / 2;
        (0..pairs)
            .map(|pair| base.powf(-(pair as f64) / pairs as f64))
            .map(|angle| stretch.map_or(angle, |stretch| stretch.apply(angle)) as f32)
            .collect()
    }
}

impl Stretch {
    fn apply(&self, angle: f64) -> f64 {
        let turns = self.original_max_position_embeddings * angle / TAU;
        let band = self.high_freq_factor - self.low_freq_factor;
        let kept = ((turns - self.low_freq_factor) / band).clamp(0.0, 1.0);
        angle * (kept + (1.0 - kept) / self.factor)
    }
}

/// What would make our arithmetic wrong for this model.
fn unsupported(config: &Value) -> Option<String> {
    let text = |pointer: &str| config.pointer(pointer).and_then(Value::as_str);
    let model_type = text("/model_type").unwrap_or("unknown");
    let scaling = ["/rope_parameters/rope_type", "/rope_scaling/rope_type", "/rope_scaling/type"];
    let scaling = scaling.into_iter().find_map(text).unwrap_or("default");
    let activation = text("/hidden_act").unwrap_or("silu");
    if !MODEL_TYPES.contains(&model_type) {
        Some(format!("the architecture {model_type:?}"))
    } else if !matches!(scaling, "default" | "llama3") {
        Some(format!("the position scaling {scaling:?}"))
    } else if activation != "silu" {
        Some(format!("the activation {activation:?}"))
    } else if config.get("use_sliding_window") == Some(&Value::Bool(true)) {
        Some("sliding-window attention".into())
    } else {
        config.get("quantization_config").filter(|it| !it.is_null())?;
        Some("a quantized model".into())
    }
}
