//! Real providers against stand-ins that refuse what the real services refuse.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use cheliped::providers::{Api, Provider};
use cheliped_testkit::{HttpReply, HttpStub};
use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::mpsc;

use super::*;

const APIS: [Api; 4] = [Api::ChatCompletions, Api::Responses, Api::AnthropicMessages, Api::Ollama];

/// What a request holds, in its order and in no format.
#[derive(Debug, PartialEq)]
enum Piece {
    /// A message of the user's begins.
    User,
    Assistant,
    Text(String),
    Image(Vec<u8>),
    Call(String),
    Result(String),
    /// With the name of the format that has signed it.
    Reasoning(String),
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string")).into()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn image(base64: &Value) -> Piece {
    Piece::Image(BASE64_STANDARD.decode(string(base64).rsplit(',').next().unwrap()).unwrap())
}

fn pieces(item: &Value) -> Vec<Piece> {
    let mut all = match (item["role"].as_str(), item["type"].as_str()) {
        (Some("system"), _) => return Vec::new(),
        (Some("tool"), _) => return vec![Piece::Result(string(&item["tool_call_id"]))],
        (_, Some("tool_result")) => return vec![Piece::Result(string(&item["tool_use_id"]))],
        (Some("user"), _) if item["content"][0]["type"] == "tool_result" => Vec::new(),
        (Some("user"), _) => vec![Piece::User],
        (Some("assistant"), _) => vec![Piece::Assistant],
        (_, Some("text" | "input_text")) => vec![Piece::Text(string(&item["text"]))],
        (_, Some("image_url")) => vec![image(&item["image_url"]["url"])],
        (_, Some("input_image")) => vec![image(&item["image_url"])],
        (_, Some("image")) => vec![image(&item["source"]["data"])],
        (_, Some("tool_use")) => vec![Piece::Call(string(&item["id"]))],
        (_, Some("function_call")) => vec![Piece::Call(string(&item["call_id"]))],
        (_, Some("function_call_output")) => vec![Piece::Result(string(&item["call_id"]))],
        (_, Some("thinking")) => vec![Piece::Reasoning(string(&item["signature"]))],
        (_, Some("reasoning")) => vec![Piece::Reasoning(string(&item["encrypted_content"]))],
        _ => panic!("{item} is of no known kind"),
    };
    all.extend(
        item["content"].as_str().filter(|it| !it.is_empty()).map(|it| Piece::Text(it.into())),
    );
    all.extend(list(&item["content"]).iter().flat_map(pieces));
    all.extend(list(&item["images"]).iter().map(image));
    all.extend(list(&item["tool_calls"]).iter().map(|call| Piece::Call(string(&call["id"]))));
    all
}

/// The rule that `pieces` break, of those that can be kept without asking the service.
fn broken_rule(api: Api, pieces: &[Piece]) -> Option<&'static str> {
    let (mut open, mut ids, mut speaker) = (BTreeSet::new(), BTreeSet::new(), None);
    for piece in pieces {
        match piece {
            Piece::User | Piece::Assistant if !open.is_empty() => {
                return Some("a call has no result");
            }
            Piece::User | Piece::Assistant if speaker == Some(piece) => {
                return Some("roles must alternate");
            }
            Piece::User | Piece::Assistant => speaker = Some(piece),
            Piece::Text(text) if text.trim().is_empty() => return Some("a text is empty"),
            Piece::Call(id) if !ids.insert(id) => return Some("an id is used twice"),
            Piece::Call(id) => _ = open.insert(id),
            Piece::Result(id) if !open.remove(id) => return Some("a result has no call"),
            Piece::Result(_) => speaker = None,
            Piece::Reasoning(by) if by != api.as_str() => return Some("the signature is foreign"),
            Piece::Image(bytes) if bytes.starts_with(b"GIF") => return Some("a GIF"),
            Piece::Image(bytes)
                if image::load_from_memory(bytes).is_ok_and(|it| it.width() > 2000) =>
            {
                return Some("an image is too large");
            }
            _ => {}
        }
    }
    let is_framed =
        pieces[0] == Piece::User && open.is_empty() && speaker != Some(&Piece::Assistant);
    (!is_framed).then_some("the conversation must begin with the user, and end with input")
}

/// A response with signed reasoning, and with text or a call of `look` under an id that repeats.
fn respond(api: Api, calls: bool) -> HttpReply {
    let by = api.as_str();
    let events = match api {
        Api::Responses => {
            let reasoning = json!({ "type": "reasoning", "encrypted_content": by });
            let last = match calls {
                true => {
                    json!({ "type": "function_call", "call_id": "c", "name": "look", "arguments": "{}" })
                }
                false => json!({ "type": "message", "content": [{ "text": "ok" }] }),
            };
            vec![
                json!({ "type": "response.completed", "response": { "output": [reasoning, last] } }),
            ]
        }
        Api::AnthropicMessages => {
            let last = match calls {
                true => json!({ "type": "tool_use", "id": "c", "name": "look", "input": {} }),
                false => json!({ "type": "text", "text": "ok" }),
            };
            let blocks = [json!({ "type": "thinking", "thinking": "hm", "signature": by }), last];
            let starts =
                blocks.map(|it| json!({ "type": "content_block_start", "content_block": it }));
            starts.into_iter().chain([json!({ "type": "message_stop" })]).collect()
        }
        _ => {
            let message = match calls {
                true => {
                    json!({ "tool_calls": [{ "id": "c", "function": { "name": "look", "arguments": {} } }] })
                }
                false => json!({ "content": "ok" }),
            };
            if api == Api::Ollama {
                return HttpReply::events(
                    [json!({ "message": message, "done": true }).to_string()],
                );
            }
            vec![json!({ "choices": [{ "delta": message, "finish_reason": "stop" }] })]
        }
    };
    HttpReply::events(events.iter().map(|data| format!("data: {data}\n\n")))
}

/// What the test has in store for the next request.
#[derive(Clone, Copy, Debug)]
enum Fate {
    Refuse,
    Filter,
    Call,
    Stall,
}

struct Bench {
    fate: Mutex<Option<Fate>>,
    breaches: Mutex<Vec<String>>,
    /// Says that a turn has come to where it stays until it is aborted.
    stuck: mpsc::UnboundedSender<()>,
}

impl Bench {
    fn serve(&self, api: Api, most_images: usize, body: &str) -> HttpReply {
        let refusal = |code: &str| {
            HttpReply::json(400, json!({ "error": { "code": code, "message": "No." } }).to_string())
        };
        let body: Value = serde_json::from_str(body).unwrap_or_default();
        let Some(items) = body.get("messages").or(body.get("input")) else { return refusal("") };
        let pieces = Vec::from_iter(list(items).iter().flat_map(pieces));
        if let Some(rule) = broken_rule(api, &pieces) {
            self.breaches.lock().push(format!("{api}: {rule}: {items}"));
            return refusal("");
        }
        let says =
            |word| pieces.iter().any(|it| matches!(it, Piece::Text(text) if text.contains(word)));
        let is_damaged = pieces
            .iter()
            .any(|it| matches!(it, Piece::Image(bytes) if bytes.ends_with(b"rubbish")));
        let images = pieces.iter().filter(|piece| matches!(piece, Piece::Image(_))).count();
        let bytes: usize =
            pieces.iter().map(|it| if let Piece::Text(text) = it { text.len() } else { 0 }).sum();
        match self.fate.lock().take() {
            _ if says("poison") && api != Api::Ollama => refusal("content_filter"),
            _ if is_damaged || images > most_images || bytes > 20_000 => refusal(""),
            Some(Fate::Refuse) => refusal(""),
            Some(Fate::Filter) => refusal("content_filter"),
            Some(Fate::Stall) => {
                self.stuck.send(()).unwrap();
                HttpReply::events([": wait\n\n"; 0]).stalled()
            }
            fate => respond(api, fate.is_some()),
        }
    }
}

#[tokio::test]
async fn after_any_mix_of_mishaps_every_request_is_valid_and_a_plain_message_is_answered() {
    let (stuck, mut is_stuck) = mpsc::unbounded_channel();
    let bench = Arc::new(Bench { fate: Mutex::default(), breaches: Mutex::default(), stuck });
    let (mut builder, mut servers) = (Gateway::builder(), Vec::new());
    for (api, most_images) in APIS.into_iter().zip([2, 8, 20, 0]) {
        let bench = bench.clone();
        let server =
            HttpStub::start(move |request| bench.serve(api, most_images, &request.body)).await;
        let model = cheliped::worker::ModelInfo::new("m").reasoning(true);
        builder =
            builder.model(api.as_str(), Provider::new(api, server.url()).unwrap().models([model]));
        servers.push(server);
    }
    let in_tool = bench.clone();
    let look = tool_fn("look", "Looks.", move |_: NoArgs, cx: ToolContext| {
        let bench = in_tool.clone();
        async move {
            if cx.context::<(Api, bool)>()?.1 {
                bench.stuck.send(())?;
                std::future::pending::<()>().await;
            }
            let mut output = ToolOutput::from("seen");
            output.images.push(Image::new("image/png", BASE64_STANDARD.decode(PNG)?));
            Ok(output)
        }
    });
    let agents = async |request: AgentRequest| {
        let (api, _): (Api, bool) = request.context()?;
        Ok(Some(AgentDefinition::new().model(api.as_str(), "m")))
    };
    let user = builder.tool(look).agents(agents).start().await.unwrap().user("acme", "ann");

    for seed in 0..60 {
        let (mut rng, chat) = (Rng::with_seed(seed), user.conversation(&seed.to_string()));
        for _ in 0..rng.u8(1..8) {
            let fates = [
                None,
                None,
                Some(Fate::Refuse),
                Some(Fate::Filter),
                Some(Fate::Call),
                Some(Fate::Stall),
            ];
            *bench.fate.lock() = rng.choice(fates).unwrap();
            let text = rng.choice([
                "hi".into(),
                "hi".into(),
                "poison".into(),
                "word ".repeat(1500),
                "word ".repeat(5000),
            ]);
            let input = Input::text(text.unwrap()).context(&(rng.choice(APIS), rng.bool()));
            let input = (0..rng.u8(..4)).fold(input, |input, _| {
                input.file(match rng.u8(..4) {
                    0 => picture(9000, ImageFormat::Png),
                    1 => picture(4, ImageFormat::Gif),
                    2 => File::new("damaged.png", &b"\x89PNG\r\n\x1a\nrubbish"[..]),
                    _ => picture(4, ImageFormat::Png),
                })
            });
            let run = chat.send(input).await.unwrap();
            tokio::select! {
                _ = run.ending() => {}
                _ = is_stuck.recv() => assert!(run.abort().await.unwrap()),
            }
            run.ending().await.unwrap();
        }
        *bench.fate.lock() = None;
        let mut apis = APIS;
        rng.shuffle(&mut apis);
        for api in apis {
            let reply = say(&chat, Input::text("Still there?").context(&(api, false))).await;
            assert_eq!(*bench.breaches.lock(), [""; 0], "seed {seed}");
            assert_eq!(
                reply.map_err(|error| error.to_string()).as_deref(),
                Ok("ok"),
                "seed {seed}, {api}"
            );
        }
    }
}
