//! What is known of a model: from the catalog, from its family, or from its server.

use cheliped_providers::{Api, Preset, Provider};
use cheliped_testkit::{HttpReply, HttpStub};
use cheliped_types::ThinkingLevel;
use cheliped_worker::{Model, ModelInfo};
use serde_json::{Value, json};

fn info(preset: &str, id: &str) -> Option<ModelInfo> {
    Preset::named(preset).unwrap().provider().info(id)
}

#[test]
fn each_vendors_models_have_a_window_and_prices_and_the_default_is_first() {
    let defaults = [
        ("anthropic", "claude-opus-5-5"),
        ("deepseek", "deepseek-v4-pro"),
        ("google", "gemini-3.1-pro-preview"),
        ("groq", "openai/gpt-oss-120b"),
        ("mistral", "mistral-large-latest"),
        ("openai", "gpt-6-astra"),
        ("xai", "grok-4.7"),
        ("zai", "glm-5.2"),
    ];
    for (preset, default) in defaults {
        let provider = Preset::named(preset).unwrap().provider();
        assert_eq!(provider.catalog()[0].id, default);
        for model in provider.catalog() {
            assert!(model.cost.is_some() && model.context_window >= model.max_tokens, "{model:?}");
        }
    }
    assert_eq!(info("openai", "gpt-6-astra").unwrap().context_window, Some(272_000));
}

#[test]
fn a_listed_model_keeps_what_it_does_not_state() {
    let listed = ModelInfo::new("gpt-6-astra").context_window(900_000);
    let provider = Preset::named("openai").unwrap().provider().models([listed]);
    let expected = info("openai", "gpt-6-astra").unwrap().context_window(900_000);
    assert_eq!(provider.info("gpt-6-astra"), Some(expected));
}

#[test]
fn an_unlisted_model_takes_after_its_family_but_has_no_price() {
    for (preset, id) in
        [("anthropic", "claude-opus-9-1"), ("openai", "gpt-9-nova"), ("google", "gemini-9-flash")]
    {
        let model = info(preset, id).unwrap();
        assert!(model.thinking_levels.contains(&ThinkingLevel::High) && model.window() > 200_000);
        assert_eq!((model.id.as_str(), model.cost), (id, None));
    }
    let snapshot = info("anthropic", "claude-haiku-4-5-20251001").unwrap();
    assert_eq!(snapshot.context_window, Some(200_000));
    assert_eq!([info("openai", "gpt-3.5-turbo"), info("openai", "davinci")], [None, None]);
}

async fn discovered(path: &'static str, models: Value, id: &str) -> ModelInfo {
    let server = HttpStub::start(move |request| match request.target == path {
        true => HttpReply::json(200, json!({ "data": models }).to_string()),
        false => HttpReply::json(200, r#"{"data":[]}"#),
    })
    .await;
    let provider = Provider::new(Api::ChatCompletions, &format!("{}/v1", server.url())).unwrap();
    let provider = provider.discover_limits();
    provider.discover(id).await;
    let asked = server.requests().len();
    provider.clone().discover(id).await;
    assert_eq!(server.requests().len(), asked);
    provider.info(id).unwrap()
}

#[tokio::test]
async fn a_server_is_asked_once_for_its_models_window() {
    for (path, models) in [
        ("/v1/models", json!([{ "id": "other", "meta": { "n_ctx": 2048, "n_ctx_train": 8192 } }])),
        ("/v1/models", json!([{ "id": "other" }, { "id": "m", "max_model_len": 2048 }])),
        ("/api/v0/models", json!([{ "id": "m", "loaded_context_length": 2048 }])),
    ] {
        assert_eq!(discovered(path, models, "m").await.context_window, Some(2048));
    }
}

#[tokio::test]
async fn openrouter_also_tells_abilities_and_prices() {
    let model = json!({
        "id": "a/b", "context_length": 9000, "architecture": { "input_modalities": ["text"] },
        "supported_parameters": ["reasoning"], "pricing": { "prompt": "0.000002", "completion": "0.5" },
    });
    let info = discovered("/v1/models", json!([{ "id": "c" }, model]), "a/b:nitro").await;
    assert!(info.reasoning && info.no_tools && !info.sees_images());
    assert_eq!(info.cost.map(|it| (it.input, it.output)), Some((2.0, 500_000.0)));
}
