//! Images and speech, against a stub on loopback.

use base64::prelude::{BASE64_STANDARD, Engine};
use cheliped_plugin::MediaKind::{Image, Speech};
use cheliped_plugin::{MediaModel, MediaRequest, OutputFile, Transcriber};
use cheliped_providers::{Api, Provider, Transcription};
use cheliped_testkit::{HttpReply, HttpStub};
use cheliped_types::FailureKind;
use serde_json::{Value, json};

const KEY: &str = "sk-test-0123456789";
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";

async fn serve(api: Api, reply: HttpReply) -> (HttpStub, Provider) {
    let stub = HttpStub::start(move |_| reply.clone()).await;
    let provider = Provider::new(api, &format!("{}/v1", stub.url())).unwrap();
    (stub, provider.api_key(KEY).unwrap())
}

fn bodies(stub: &HttpStub, target: &str) -> Vec<Value> {
    let body = |request: cheliped_testkit::HttpRequest| {
        assert_eq!(request.target, target);
        assert_eq!(request.header("authorization"), Some(&*format!("Bearer {KEY}")));
        serde_json::from_str(&request.body).unwrap()
    };
    stub.requests().into_iter().map(body).collect()
}

#[tokio::test]
async fn an_image_is_asked_for_inline_in_the_way_that_its_model_accepts() {
    let reply = json!({ "created": 1, "data": [{ "b64_json": BASE64_STANDARD.encode(PNG) }] });
    let (stub, provider) = serve(Api::Responses, HttpReply::json(200, reply.to_string())).await;
    for model in ["gpt-image-2", "dall-e-3"] {
        let file = provider.generate(&MediaRequest::new(Image, model, "a crab")).await.unwrap();
        assert_eq!((&*file.name, &*file.mime_type, &*file.bytes), ("image.png", "image/png", PNG));
    }
    assert_eq!(
        bodies(&stub, "/v1/images/generations"),
        [
            json!({ "model": "gpt-image-2", "prompt": "a crab" }),
            json!({ "model": "dall-e-3", "prompt": "a crab", "response_format": "b64_json" })
        ]
    );
}

#[tokio::test]
async fn an_audio_model_is_asked_to_read_aloud_in_a_chat() {
    let audio = json!({ "data": BASE64_STANDARD.encode(b"\xff\xf3\xe4") });
    let reply = json!({ "choices": [{ "message": { "audio": audio } }] });
    let (stub, provider) = serve(Api::Responses, HttpReply::json(200, reply.to_string())).await;
    let file =
        provider.generate(&MediaRequest::new(Speech, "gpt-audio-1.5", "Hello")).await.unwrap();
    assert_eq!((&*file.name, &*file.bytes), ("speech.mp3", &b"\xff\xf3\xe4"[..]));
    let body = bodies(&stub, "/v1/chat/completions").remove(0);
    assert_eq!([&body["audio"]["format"], &body["messages"][1]["content"]], ["mp3", "Hello"]);
}

#[tokio::test]
async fn speech_is_named_for_what_the_server_sent() {
    for (audio, name) in
        [(&b"\xff\xf3\xe4\xc4\0"[..], "speech.mp3"), (b"RIFF\0\0\0\0WAVEfmt ", "speech.wav")]
    {
        let (stub, provider) =
            serve(Api::ChatCompletions, HttpReply::events(audio.chunks(3))).await;
        let request = MediaRequest::new(Speech, "tts-1", "Hello");
        let file = provider.voice("cedar").generate(&request).await.unwrap();
        assert_eq!((&*file.name, &*file.bytes), (name, audio));
        assert_eq!(
            bodies(&stub, "/v1/audio/speech"),
            [
                json!({ "model": "tts-1", "input": "Hello", "voice": "cedar", "response_format": "mp3" })
            ]
        );
    }
}

#[tokio::test]
async fn failures_have_a_class_and_never_the_key() {
    use FailureKind::{Auth, Billing, Refusal, ServerError};
    let error = |status, code| {
        let error = json!({ "error": { "code": code, "message": format!("not with {KEY}") } });
        HttpReply::json(status, error.to_string())
    };
    let link = r#"{"data":[{"url":"/image.png"}]}"#;
    for (kind, reply, class, words) in [
        (Image, error(400, "moderation_blocked"), Refusal, "[redacted]"),
        (Image, error(200, "insufficient_quota"), Billing, "[redacted]"),
        (Image, HttpReply::json(200, link), ServerError, "no image"),
        (Image, HttpReply::json(200, r#"{"data":[{"b64_json":"aGk="}]}"#), ServerError, "format"),
        (Speech, error(401, "invalid_api_key"), Auth, "[redacted]"),
        (Speech, error(200, "insufficient_quota"), Billing, "[redacted]"),
        (Speech, HttpReply::json(200, ""), ServerError, "no audio"),
        (Speech, HttpReply::events([b"ID3\xff"]).cut(), ServerError, "connection failed"),
        (Speech, HttpReply::events([vec![0xff; 33 << 20]]), ServerError, "32 MiB"),
    ] {
        let (_stub, provider) = serve(Api::Responses, reply).await;
        let error = provider.generate(&MediaRequest::new(kind, "m", "x")).await.unwrap_err();
        assert_eq!(error.kind, class, "{error}");
        assert!(error.message.contains(words) && !error.message.contains(KEY), "{error}");
    }
}

#[tokio::test]
async fn a_server_of_anthropics_format_is_not_asked() {
    let (stub, provider) = serve(Api::AnthropicMessages, HttpReply::json(200, "")).await;
    provider.generate(&MediaRequest::new(Image, "m", "x")).await.unwrap_err();
    assert!(stub.requests().is_empty());
}

#[tokio::test]
async fn a_refused_transcription_does_not_show_the_key() {
    let refusal = json!({ "error": { "message": format!("{KEY} is not valid") } }).to_string();
    let (_stub, provider) = serve(Api::ChatCompletions, HttpReply::json(401, &refusal)).await;
    let recording = OutputFile::new("voice.ogg", "audio/ogg", "OggS");
    let error = Transcription::new(provider, "ear").transcribe(&recording).await.unwrap_err();
    let said = error.to_string();
    assert!(said.contains("is not valid") && !said.contains(KEY), "{said}");
}
