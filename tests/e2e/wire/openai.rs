//! OpenAI's Chat Completions API.

use cheliped::protocol::FailureKind;
use cheliped::wire::{RunStanding, RunsListParams, SessionsListParams};
use cheliped::worker::{ModelError, PromptMessage};
use cheliped_testkit::Reply;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::Server;
use super::http::{Answer, BEARER};
use crate::formats::until;
use crate::world::{PNG, Parts, assert_has, merged, secs, texts};

const POST: &str = "POST /v1/chat/completions";

fn asking(text: &str, more: Value) -> String {
    merged(json!({ "model": "openclaw", "messages": [{ "role": "user", "content": text }] }), more)
        .to_string()
}

impl Server {
    async fn ask(&self, text: &str, more: Value) -> Answer {
        self.http(POST, &[BEARER], &asking(text, more)).await
    }

    /// The text of a streamed answer, and all of its chunks.
    async fn stream(&self, text: &str) -> (String, Vec<Value>) {
        let answer = self
            .ask(text, json!({ "stream": true, "stream_options": { "include_usage": true } }))
            .await;
        assert_has(&answer.head, "content-type: text/event-stream");
        let events =
            answer.text().strip_suffix("data: [DONE]\n\n").unwrap().split_terminator("\n\n");
        let chunks: Vec<Value> = events
            .filter_map(|it| it.strip_prefix("data: "))
            .map(|it| it.parse().unwrap())
            .collect();
        (
            chunks.iter().filter_map(|it| it["choices"][0]["delta"]["content"].as_str()).collect(),
            chunks,
        )
    }

    async fn sessions(&self) -> Vec<String> {
        let list = self.world.gateway.call(SessionsListParams::new()).await.unwrap();
        let mut keys: Vec<_> = list.sessions.into_iter().map(|row| row.key).collect();
        keys.sort();
        keys
    }
}

async fn with_two_agents() -> Server {
    Server::with(Parts::new(
        json!({ "agents": { "entries": { "main": { "default": true }, "ops": {} } } }),
    ))
    .await
}

#[tokio::test]
async fn the_models_are_the_agents() {
    let server = with_two_agents().await;
    let list = server.http("GET /v1/models", &[BEARER], "").await.json();
    let ids: Vec<_> = list["data"].as_array().unwrap().iter().map(|model| &model["id"]).collect();
    assert_eq!(ids, ["openclaw", "openclaw/default", "openclaw/main", "openclaw/ops"]);
    for path in ["openclaw%2Fops", "openclaw/ops"] {
        assert_eq!(
            server.http(&format!("GET /v1/models/{path}"), &[BEARER], "").await.json(),
            list["data"][3]
        );
    }
    for missing in [
        server.http("GET /v1/models/openclaw%2Fnobody", &[BEARER], "").await,
        server.ask("hi", json!({ "model": "gpt-4o" })).await,
    ] {
        assert_eq!(
            (missing.status, &missing.json()["error"]["code"]),
            (404, &json!("model_not_found"))
        );
    }
}

#[tokio::test]
async fn a_request_brings_its_own_conversation_and_leaves_no_session() {
    let server = Server::start().await;
    let image = json!({ "type": "image_url", "image_url": { "url": format!("data:image/png;base64,{PNG}") } });
    let messages = json!([
        { "role": "developer", "content": "Be brief." },
        { "role": "user", "content": "I am Ada." },
        { "role": "assistant", "content": "Hello." },
        { "role": "user", "content": [{ "type": "text", "text": "who?" }, image] },
    ]);
    let answer =
        server.ask("", json!({ "messages": messages, "temperature": 0, "tools": [] })).await.json();
    assert_eq!(
        (&answer["object"], &answer["model"]),
        (&json!("chat.completion"), &json!("openclaw"))
    );
    assert_has(answer["choices"][0]["message"]["content"].as_str().unwrap(), "re ");
    assert_eq!([&answer["usage"]["prompt_tokens"], &answer["usage"]["total_tokens"]], [10, 15]);

    let request = server.world.last_request();
    assert_has(&request.system, "Be brief.");
    let [PromptMessage::User(input)] = &request.messages[..] else { panic!("{request:?}") };
    assert_has(&input.text, r#"{"role":"assistant","text":"Hello."}"#);
    assert_has(&input.text, "who?");
    assert_eq!((input.images.len(), server.sessions().await.len()), (1, 0));
}

#[tokio::test]
async fn a_user_or_a_header_names_a_session_that_lasts() {
    let server = with_two_agents().await;
    for text in ["one", "two"] {
        server.ask(text, json!({ "user": "ada" })).await;
    }
    assert_eq!(texts(&server.world.last_request()).len(), 3);
    server.ask("x", json!({ "user": "ada", "model": "agent:ops" })).await;
    let headers = [
        BEARER,
        ("x-openclaw-session-key", "desk"),
        ("x-openclaw-agent-id", "ops"),
        ("x-openclaw-model", "mock/wise"),
    ];
    server.http(POST, &headers, &asking("x", json!({ "user": "ben" }))).await;
    assert_eq!(server.world.last_request().model.id, "wise");
    assert_eq!(
        server.sessions().await,
        ["agent:main:openai-user:ada", "agent:ops:desk", "agent:ops:openai-user:ada"]
    );
}

#[tokio::test]
async fn sampling_settings_reach_the_model_and_neutral_values_pass() {
    let server = Server::start().await;
    let settings = json!({
        "max_tokens": 99, "max_completion_tokens": 16, "temperature": 0, "top_p": 0.5, "stop": " two",
        "n": 1, "frequency_penalty": 0.0, "seed": null, "logprobs": false, "store": true,
    });
    let answer = server.ask("one two", settings).await.json();
    assert_eq!(answer["choices"][0]["message"]["content"], "re one");
    let request = server.world.last_request();
    assert_eq!(
        json!(request.sampling),
        json!({ "maxTokens": 16, "temperature": 0.0, "topP": 0.5, "stop": [" two"] })
    );
    assert_eq!(request.model.max_tokens, Some(16));
}

#[tokio::test]
async fn earlier_images_are_shown_while_there_is_room_and_the_rest_are_counted() {
    let server = Server::start().await;
    let image = json!({ "type": "image_url", "image_url": { "url": format!("data:image/png;base64,{PNG}") } });
    let with = |count| json!({ "role": "user", "content": vec![&image; count] });
    server.ask("", json!({ "messages": [with(3), with(6)] })).await;
    let request = server.world.last_request();
    let [PromptMessage::User(input)] = &request.messages[..] else { panic!("{request:?}") };
    assert_eq!(input.images.len(), 8);
    assert_has(&input.text, r#""attachedFiles":[7,8],"filesLeftOut":1"#);
}

#[tokio::test]
async fn a_bad_request_is_told_its_fault_and_starts_no_run() {
    let server = Server::start().await;
    let only = |role, content: Value| {
        asking("", json!({ "messages": [{ "role": role, "content": content }] }))
    };
    let image = |url| only("user", json!([{ "type": "image_url", "image_url": { "url": url } }]));
    for (body, header, cause) in [
        ("{".into(), None, "invalid request body"),
        ("{}".into(), None, "missing field `messages`"),
        (asking(" ", json!({})), None, "is empty"),
        (asking("x", json!({ "stream": "yes" })), None, "stream: invalid type"),
        (asking("x", json!({ "n": 2 })), None, "n: "),
        (asking("x", json!({ "tools": [{ "type": "function" }] })), None, "tools: "),
        (asking("x", json!({ "response_format": { "type": "xml" } })), None, "response_format: "),
        (asking("x", json!({ "temperature": 2.5 })), None, "temperature: "),
        (asking("x", json!({ "top_p": -0.1 })), None, "top_p: "),
        (asking("x", json!({ "max_tokens": 0 })), None, "max_tokens: "),
        (asking("x", json!({ "stop": [""] })), None, "stop: "),
        (asking("x", json!({ "stop": ["a", "b", "c", "d", "e"] })), None, "stop: "),
        (asking("x", json!({ "seed": "one" })), None, "seed: "),
        (asking("x", json!({ "presence_penalty": 2.5 })), None, "presence_penalty: "),
        (asking("x", json!({ "tool_choice": "some" })), None, "tool_choice: "),
        (
            asking("x", json!({ "tools": [{ "function": { "name": "a b" } }] })),
            None,
            "needs a name",
        ),
        (asking("x", json!({ "top_k": 40 })), None, "top_k: "),
        (only("robot", json!("x")), None, "messages[0].role"),
        (only("assistant", json!("x")), None, "must be the user's"),
        (image("https://example.invalid/a.png"), None, "data: URL"),
        (image("data:image/png;base64,!"), None, "not valid base64"),
        (asking("x", json!({})), Some(("x-openclaw-session-key", "agent:main:Cron:1")), "reserved"),
        (
            asking("x", json!({})),
            Some(("x-openclaw-model", "no/such")),
            "no provider has the model",
        ),
        (asking("x", json!({})), Some(("x-openclaw-agent-id", "nobody")), "unknown agent"),
    ] {
        let answer =
            server.http(POST, &Vec::from_iter([BEARER].into_iter().chain(header)), &body).await;
        let error = &answer.json()["error"];
        assert_eq!(
            (answer.status, &error["type"]),
            (400, &json!("invalid_request_error")),
            "{body}"
        );
        assert_has(error["message"].as_str().unwrap(), cause);
    }
    assert_eq!(server.http(POST, &[BEARER], &" ".repeat((20 << 20) + 1)).await.status, 413);
    assert_eq!(server.world.model_calls(), 0);
}

#[tokio::test]
async fn a_stream_holds_every_response_of_the_run_as_it_was_written() {
    let server =
        Server::with(Parts::new(json!({})).script(|request| match request.messages.len() {
            1 => Reply::text("Looking").say(" it up.").call("missing", "{}"),
            _ => Reply::text("[").say("[reply_to_current]] Looking").say(" good.\n"),
        }))
        .await;
    let (text, chunks) = server.stream("hi").await;
    assert_eq!(text, "Looking it up.\n\n[[reply_to_current]] Looking good.\n");
    let [first, .., last, usage] = &chunks[..] else { panic!("{chunks:?}") };
    assert_eq!(first["choices"][0]["delta"]["role"], "assistant");
    assert_eq!(last["choices"][0]["finish_reason"], "stop");
    assert_eq!((&usage["choices"], &usage["usage"]["total_tokens"]), (&json!([]), &json!(30)));
    assert!(
        chunks.iter().all(|it| it["id"] == first["id"] && it["object"] == "chat.completion.chunk")
    );
}

#[tokio::test]
async fn a_failed_run_is_an_error_that_clients_do_not_repeat() {
    let script = |_: &_| Reply::text("Half").fail(ModelError::new(FailureKind::Format, "no"));
    let server = Server::with(Parts::new(json!({})).script(script)).await;
    let answer = server.ask("hi", json!({})).await;
    assert_eq!((answer.status, &answer.json()["error"]["code"]), (502, &json!("format")));
    assert_has(&answer.head, "x-should-retry: false");
    assert_eq!(server.stream("hi").await.1.pop(), Some(answer.json()));
}

#[tokio::test]
async fn a_stream_fails_rather_than_join_two_different_answers() {
    let config = json!({ "agents": { "defaults": { "model": { "primary": "mock/main", "fallbacks": ["mock/wise"] } } } });
    let server =
        Server::with(Parts::new(config).script(|request| match request.model.id.as_str() {
            "main" => {
                Reply::text("Yes").pause(secs(4)).fail(ModelError::new(FailureKind::Format, "no"))
            }
            _ => Reply::text("No."),
        }))
        .await;
    let request = server.begin(POST, &[BEARER], &asking("hi", json!({ "stream": true }))).await;
    let mut lines = BufReader::new(request).lines();
    while !lines.next_line().await.unwrap().unwrap().contains("Yes") {}
    tokio::time::pause();
    tokio::time::advance(secs(4)).await;
    tokio::time::resume();
    let mut rest = String::new();
    while let Some(line) = lines.next_line().await.unwrap() {
        rest += &line;
    }
    assert!(rest.contains("The answer changed") && !rest.contains("No."), "{rest}");
}

#[tokio::test]
async fn a_run_is_aborted_when_its_client_goes() {
    let server = Server::start().await;
    let latest_is = async |state| {
        let runs = server.world.gateway.call(RunsListParams::new()).await.unwrap().runs;
        runs.first().filter(|run| run.state == state).map(drop)
    };
    for stream in [false, true] {
        let client =
            server.begin(POST, &[BEARER], &asking("endless", json!({ "stream": stream }))).await;
        until("the run to start", async || latest_is(RunStanding::Running).await).await;
        drop(client);
        until("the run to be aborted", async || latest_is(RunStanding::Aborted).await).await;
    }
}
