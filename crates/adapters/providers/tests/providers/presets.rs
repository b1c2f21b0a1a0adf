//! No request leaves these tests: a preset is only called where it must fail before that.

use cheliped_providers::{Api, Preset, Provider};
use cheliped_testkit::HttpStub;
use cheliped_types::FailureKind;
use cheliped_worker::{Model, ModelInfo};
use futures::FutureExt;

use super::{events, hello};

#[test]
fn each_preset_is_valid_and_found_by_its_names() {
    for preset in Preset::all() {
        assert!(std::ptr::eq(Preset::named(preset.name).unwrap(), preset));
        Provider::new(preset.api, preset.base_url).unwrap();
        assert_eq!(preset.key_vars.is_empty(), preset.base_url.starts_with("http://127.0.0.1:"));
        assert_eq!(preset.key_vars.is_empty(), preset.provider().catalog().is_empty());
    }
    let found = ["Z.AI", "z-ai", "gemini", "llama.cpp", "other"]
        .map(|name| Preset::named(name).map(|preset| preset.name));
    assert_eq!(found, [Some("zai"), Some("zai"), Some("google"), Some("llama-cpp"), None]);
}

#[test]
fn given_models_go_first_and_replace_those_with_their_id() {
    let provider = Preset::named("deepseek").unwrap().provider();
    let [first, second] = provider.catalog().to_vec().try_into().unwrap();
    let given = [ModelInfo::new("new"), ModelInfo::new(second.id)];
    assert_eq!(provider.models(given.clone()).catalog(), [&given[..], &[first]].concat());
}

#[tokio::test]
async fn each_clone_has_its_own_key() {
    let server = HttpStub::start(|_| events([])).await;
    let base = Provider::new(Api::Responses, server.url()).unwrap().api_key("one").unwrap();
    for provider in [base.clone().api_key("two").unwrap(), base] {
        drop(provider.stream(&hello()).await.unwrap());
    }
    let requests = server.requests();
    let keys: Vec<_> = requests.iter().filter_map(|sent| sent.header("authorization")).collect();
    assert_eq!(keys, ["Bearer two", "Bearer one"]);
}

/// There is no runtime here, so a call that got as far as the network could not be made.
#[test]
fn a_missing_key_fails_at_once_and_names_its_variable() {
    for preset in Preset::all().iter().filter(|preset| !preset.key_vars.is_empty()) {
        for provider in [preset.provider(), preset.provider().api_key(" ").unwrap()] {
            let error = provider.stream(&hello()).now_or_never().unwrap().err().unwrap();
            assert_eq!(error.kind, FailureKind::Auth);
            assert!(error.message.contains(preset.key_vars[0]), "{error}");
        }
    }
}
