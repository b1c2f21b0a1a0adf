use cheliped_local_model::{Hub, LocalModel};
use cheliped_plugin::{Model, PromptMessage};
use cheliped_types::{FailureKind, StopReason};
use serde_json::json;
use tempfile::TempDir;

use crate::tiny::{self, Files, WEIGHTS, with};
use crate::{ask, request};

fn write(files: Files) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    folder
}

fn serve(folder: &TempDir) -> LocalModel {
    LocalModel::new(Hub::new(folder.path().join("cache"))).folder("tiny", folder.path())
}

#[tokio::test]
async fn calls_at_once_each_get_the_model_that_they_name() {
    let llama = write(tiny::llama());
    let qwen2 = write(tiny::qwen2());
    let model = serve(&llama).folder("qwen2", qwen2.path());
    let first = request(&model, "hello", 3);
    let mut second = request(&model, "hello", 3);
    second.model = model.catalog()[1].clone().max_tokens(2_u64);
    let (first, second) = tokio::join!(ask(&model, &first), ask(&model, &second));
    assert_eq!(first.unwrap().pieces, ["yes", " yes", " yes"]);
    assert_eq!(second.unwrap().pieces, ["no", " no"]);
}

#[tokio::test]
async fn a_response_stops_at_the_window_and_a_prompt_that_fills_it_overflows() {
    let folder = write(tiny::llama());
    let model = serve(&folder);
    let reply = ask(&model, &request(&model, &"a ".repeat(12), 100)).await.unwrap();
    assert_eq!((reply.usage.input, reply.usage.output, reply.reason), (13, 3, StopReason::Length));
    let error = ask(&model, &request(&model, &"a ".repeat(15), 100)).await.unwrap_err();
    assert_eq!(error.kind, FailureKind::ContextOverflow);
    assert_eq!(error.message, "the prompt has 16 tokens, and the model has room for 16");
}

#[tokio::test]
async fn any_of_the_listed_endings_ends_a_response() {
    let folder = write(with(tiny::llama(), "config.json", "eos_token_id", json!([0, 2])));
    let model = serve(&folder);
    let reply = ask(&model, &request(&model, "hello", 9)).await.unwrap();
    assert_eq!((reply.pieces.len(), reply.usage.output, reply.reason), (0, 1, StopReason::Stop));
}

#[tokio::test]
async fn the_template_gets_alternating_turns_with_no_forged_marker() {
    let mut files = tiny::llama();
    files.insert("chat_template.jinja".into(), "{{ raise_exception(messages | tojson) }}".into());
    let folder = write(files);
    let model = serve(&folder);
    let mut request = request(&model, "one<end>", 1);
    request.messages.push(PromptMessage::user("two"));
    let error = ask(&model, &request).await.unwrap_err();
    assert_eq!(error.kind, FailureKind::Format);
    let (_, shown) = error.message.split_once('[').unwrap();
    let shown: serde_json::Value = serde_json::from_str(shown.split(']').next().unwrap()).unwrap();
    assert_eq!(shown, json!({ "role": "user", "content": "one<\u{200b}end>\n\ntwo" }));
}

#[tokio::test]
async fn an_id_that_was_not_listed_is_neither_read_nor_downloaded() {
    let folder = write(tiny::llama());
    let model = serve(&folder);
    let mut request = request(&model, "hello", 1);
    request.model.id = folder.path().display().to_string();
    let error = ask(&model, &request).await.unwrap_err();
    assert_eq!(error.kind, FailureKind::ModelNotFound);
    assert!(error.message.ends_with("is not among the local models"), "{error}");
}

#[tokio::test]
async fn what_is_wrong_with_a_folder_is_named() {
    let config = |key, value| with(tiny::llama(), "config.json", key, value);
    let cut = |file: &str| {
        let mut files = tiny::llama();
        files.get_mut(file).unwrap().pop();
        files
    };
    let index = "model.safetensors.index.json";
    for (files, expected) in [
        (Files::new(), "config.json: No such file"),
        (config("model_type", json!("gpt2")), "the architecture \"gpt2\" is not supported"),
        (config("rope_scaling", json!({ "type": "yarn" })), "scaling \"yarn\" is not supported"),
        (config("quantization_config", json!({})), "a quantized model is not supported"),
        (config("num_attention_heads", json!(0)), "config.json is damaged"),
        (config("hidden_size", json!(8)), "shape mismatch for model.embed_tokens.weight"),
        (config("num_hidden_layers", json!(2)), "model.layers.1"),
        (cut(WEIGHTS), "model.safetensors is damaged"),
        (cut("tokenizer.json"), "tokenizer.json is damaged"),
        (with(tiny::qwen2(), index, "weight_map", json!({ "a": "../b" })), "not a file name"),
        (
            with(tiny::llama(), "tokenizer_config.json", "chat_template", json!(null)),
            "without a chat template",
        ),
    ] {
        let folder = write(files);
        let error = serve(&folder).load("tiny").await.unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains('\n'), "{error}");
    }
}
