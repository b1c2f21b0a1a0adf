//! A model of four words and one layer, whose answer can be worked out on paper: every token is
//! embedded as "yes", so it says that for ever, unless a bias on the values outweighs it with "no".

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub(crate) type Files = BTreeMap<String, Vec<u8>>;

pub(crate) const WEIGHTS: &str = "model.safetensors";

pub(crate) fn llama() -> Files {
    let config = json!({
        "model_type": "llama", "vocab_size": 4, "hidden_size": 4, "intermediate_size": 4,
        "num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 16,
        "rms_norm_eps": 1e-5, "rope_scaling": null,
    });
    let tokenizer = json!({
        "added_tokens": [{
            "id": 1, "content": "<end>", "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        }],
        "pre_tokenizer": { "type": "WhitespaceSplit" },
        "model": {
            "type": "WordLevel", "unk_token": "?",
            "vocab": { "?": 0, "<end>": 1, "yes": 2, "no": 3 },
        },
    });
    let settings = json!({
        "eos_token": { "content": "<end>" },
        "chat_template": "{% for m in messages %}{{ m.content.strip() + eos_token }}{% endfor %}",
    });
    let files = [
        ("config.json", config),
        ("tokenizer.json", tokenizer),
        ("tokenizer_config.json", settings),
    ];
    let mut files = Files::from(files.map(|(name, json)| (name.into(), json.to_string().into())));
    files.insert(WEIGHTS.into(), weights());
    files
}

/// The same in two files, the second of which holds the bias.
pub(crate) fn qwen2() -> Files {
    let mut files = with(llama(), "config.json", "model_type", json!("qwen2"));
    let bias = ("model.layers.0.self_attn.v_proj.bias".into(), vec![0., 0., 0., 9.]);
    let index = json!({ "weight_map": { "rest": "1.safetensors", "bias": "2.safetensors" } });
    files.remove(WEIGHTS);
    files.insert("1.safetensors".into(), weights());
    files.insert("2.safetensors".into(), safetensors([bias]));
    files.insert("model.safetensors.index.json".into(), index.to_string().into());
    files
}

pub(crate) fn with(mut files: Files, file: &str, key: &str, value: Value) -> Files {
    let mut json: Value = serde_json::from_slice(&files[file]).unwrap();
    json[key] = value;
    files.insert(file.into(), json.to_string().into());
    files
}

fn weights() -> Vec<u8> {
    let identity = Vec::from_iter((0..16).map(|at| f32::from(at % 5 == 0)));
    let layer = |name: &str| format!("model.layers.0.{name}.weight");
    let zeros = ["self_attn.q", "self_attn.k", "self_attn.v", "mlp.gate", "mlp.up", "mlp.down"];
    let zeros = zeros.map(|name| (layer(&format!("{name}_proj")), vec![0.; 16]));
    safetensors(zeros.into_iter().chain([
        ("model.embed_tokens.weight".into(), [0., 0., 1., 0.].repeat(4)),
        (layer("input_layernorm"), vec![1.; 4]),
        (layer("self_attn.o_proj"), identity.clone()),
        (layer("post_attention_layernorm"), vec![1.; 4]),
        ("model.norm.weight".into(), vec![1.; 4]),
        ("lm_head.weight".into(), identity),
    ]))
}

fn safetensors(tensors: impl IntoIterator<Item = (String, Vec<f32>)>) -> Vec<u8> {
    let mut header = json!({});
    let mut data = Vec::new();
    for (name, values) in tensors {
        let start = data.len();
        let shape = vec![4; values.len().ilog(4) as usize];
        data.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        header[name] =
            json!({ "dtype": "F32", "shape": shape, "data_offsets": [start, data.len()] });
    }
    let header = header.to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()
}
