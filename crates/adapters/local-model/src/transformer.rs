//! The network: tokens go in, and a score for each possible next token comes out.

use std::collections::HashMap;
use std::path::Path;

use candle_core::{DType, Device, Module, Result, Tensor};
use candle_nn::{Embedding, Linear, RmsNorm, VarBuilder};

use crate::architecture::Architecture;
use crate::{LoadError, files};

const CPU: &Device = &Device::Cpu;

pub(crate) struct Transformer {
    embedding: Embedding,
    layers: Vec<Layer>,
    norm: RmsNorm,
    head: Linear,
    rotations: Vec<f32>,
    /// The tokens whose keys and values the layers hold.
    seen: Vec<u32>,
}

struct Layer {
    attention_norm: RmsNorm,
    attention: Attention,
    mlp_norm: RmsNorm,
    gate: Linear,
    up: Linear,
    down: Linear,
}

struct Attention {
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
    head_size: usize,
    keys: Memory,
    values: Memory,
}

/// A row for each head and token, with room to spare so that a new token copies nothing.
struct Memory(Tensor);

/// Where the tokens of one step stand in the text.
struct Positions {
    start: usize,
    cos: Tensor,
    sin: Tensor,
    /// Added to the attention scores, it hides from each token those after it.
    mask: Option<Tensor>,
}

impl Transformer {
    pub(crate) fn load(
        folder: &Path,
        shape: &Architecture,
    ) -> std::result::Result<Self, LoadError> {
        let mut tensors = HashMap::new();
        for name in files::weights(folder)? {
            let path = folder.join(name);
            let parsed = candle_core::safetensors::load_buffer(&files::read(&path)?, CPU);
            tensors.extend(parsed.map_err(|error| LoadError::damaged(&path, error))?);
        }
        Self::new(shape, &VarBuilder::from_tensors(tensors, DType::F32, CPU))
            .map_err(|error| LoadError::damaged(folder, error))
    }

    fn new(shape: &Architecture, weights: &VarBuilder) -> Result<Self> {
        let body = weights.pp("model");
        let hidden = shape.hidden_size;
        let embedding = candle_nn::embedding(shape.vocab_size, hidden, body.pp("embed_tokens"))?;
        let head = match shape.tie_word_embeddings {
            true => Linear::new(embedding.embeddings().clone(), None),
            false => linear(hidden, shape.vocab_size, weights.pp("lm_head"))?,
        };
        let layer = |index| Layer::new(shape, &body.pp("layers").pp(index));
        Ok(Self {
            embedding,
            layers: (0..shape.num_hidden_layers).map(layer).collect::<Result<_>>()?,
            norm: candle_nn::rms_norm(hidden, shape.rms_norm_eps, body.pp("norm"))?,
            head,
            rotations: shape.rotations(),
            seen: Vec::new(),
        })
    }

    /// Forgets all but what it has seen of the start of `tokens`, and returns how many those are.
    pub(crate) fn rewind(&mut self, tokens: &[u32]) -> usize {
        let shared = self.seen.iter().zip(tokens).take_while(|(old, new)| old == new).count();
        // The last token is read again for its scores.
        self.seen.truncate(shared.min(tokens.len().saturating_sub(1)));
        self.seen.len()
    }

    /// Reads `tokens` after those that it has seen, and scores what may follow.
    pub(crate) fn advance(&mut self, tokens: &[u32]) -> Result<Vec<f32>> {
        let positions = Positions::new(self.seen.len(), tokens.len(), &self.rotations)?;
        let mut state = self.embedding.forward(&Tensor::new(tokens, CPU)?)?;
        for layer in &mut self.layers {
            state = layer.forward(&state, &positions)?;
        }
        self.seen.extend(tokens);
        let last = state.narrow(0, tokens.len().saturating_sub(1), 1)?;
        last.apply(&self.norm)?.apply(&self.head)?.squeeze(0)?.to_vec1()
    }
}

impl Layer {
    fn new(shape: &Architecture, weights: &VarBuilder) -> Result<Self> {
        let hidden = shape.hidden_size;
        let inner = shape.intermediate_size;
        let mlp = weights.pp("mlp");
        let norm = |name| candle_nn::rms_norm(hidden, shape.rms_norm_eps, weights.pp(name));
        Ok(Self {
            attention_norm: norm("input_layernorm")?,
            attention: Attention::new(shape, &weights.pp("self_attn"))?,
            mlp_norm: norm("post_attention_layernorm")?,
            gate: linear(hidden, inner, mlp.pp("gate_proj"))?,
            up: linear(hidden, inner, mlp.pp("up_proj"))?,
            down: linear(inner, hidden, mlp.pp("down_proj"))?,
        })
    }

    fn forward(&mut self, state: &Tensor, positions: &Positions) -> Result<Tensor> {
        let attended = self.attention.forward(&state.apply(&self.attention_norm)?, positions)?;
        let state = (state + attended)?;
        let normed = state.apply(&self.mlp_norm)?;
        let gated = (normed.apply(&self.gate)?.silu()? * normed.apply(&self.up)?)?;
        state + gated.apply(&self.down)?
    }
}

impl Attention {
    fn new(shape: &Architecture, weights: &VarBuilder) -> Result<Self> {
        let hidden = shape.hidden_size;
        let head_size = shape.head_size();
        let wide = shape.query_heads() * head_size;
        let narrow = shape.key_heads() * head_size;
        let memory = || Tensor::zeros((shape.key_heads(), 1, head_size), DType::F32, CPU);
        Ok(Self {
            query: linear(hidden, wide, weights.pp("q_proj"))?,
            key: linear(hidden, narrow, weights.pp("k_proj"))?,
            value: linear(hidden, narrow, weights.pp("v_proj"))?,
            output: linear(wide, hidden, weights.pp("o_proj"))?,
            head_size,
            keys: Memory(memory()?),
            values: Memory(memory()?),
        })
    }

    fn forward(&mut self, state: &Tensor, positions: &Positions) -> Result<Tensor> {
        let count = state.dim(0)?;
        let size = self.head_size;
        let by_head = |projection: &Linear| {
            state.apply(projection)?.reshape((count, (), size))?.transpose(0, 1)?.contiguous()
        };
        let keys = self.keys.write(positions.start, &positions.rotate(&by_head(&self.key)?)?)?;
        let values = self.values.write(positions.start, &by_head(&self.value)?)?;
        let queries = (positions.rotate(&by_head(&self.query)?)? / (size as f64).sqrt())?;

        // The heads that share their keys are stacked, so that the keys need no copy for each.
        let (groups, total, _) = keys.dims3()?;
        let mut scores = queries.reshape((groups, (), size))?.matmul(&keys.t()?)?;
        if let Some(mask) = &positions.mask {
            let masked = scores.reshape(((), count, total))?.broadcast_add(mask)?;
            scores = masked.reshape(scores.shape())?;
        }
        let mixed = candle_nn::ops::softmax_last_dim(&scores)?.matmul(&values)?;
        mixed.reshape(((), count, size))?.transpose(0, 1)?.reshape((count, ()))?.apply(&self.output)
    }
}

impl Memory {
    /// Puts `rows` at the position `start`, and returns all rows up to their end.
    fn write(&mut self, start: usize, rows: &Tensor) -> Result<Tensor> {
        let (heads, room, size) = self.0.dims3()?;
        let end = start + rows.dim(1)?;
        if end > room {
            let larger = Tensor::zeros((heads, end.next_power_of_two(), size), DType::F32, CPU)?;
            larger.slice_set(&self.0, 1, 0)?;
            self.0 = larger;
        }
        self.0.slice_set(rows, 1, start)?;
        self.0.narrow(1, 0, end)
    }
}

impl Positions {
    fn new(start: usize, count: usize, rotations: &[f32]) -> Result<Self> {
        let end = start + count;
        let angles = (start..end).flat_map(|at| rotations.iter().map(move |by| at as f32 * by));
        let angles = Tensor::from_iter(angles, CPU)?.reshape((count, rotations.len()))?;
        let row = |at| (0..end).map(move |other| if other > at { f32::NEG_INFINITY } else { 0.0 });
        let mask = || Tensor::from_iter((start..end).flat_map(row), CPU)?.reshape((count, end));
        let mask = (count > 1).then(mask).transpose()?;
        Ok(Self { start, cos: angles.cos()?, sin: angles.sin()?, mask })
    }

    fn rotate(&self, heads: &Tensor) -> Result<Tensor> {
        candle_nn::rotary_emb::rope(&heads.unsqueeze(0)?, &self.cos, &self.sin)?.squeeze(0)
    }
}

fn linear(inputs: usize, outputs: usize, weights: VarBuilder) -> Result<Linear> {
    candle_nn::linear_b(inputs, outputs, weights.contains_tensor("bias"), weights)
}
