use cheliped_plugin::{
    Model, ModelError, ModelEvent, ModelInfo, ModelRequest, ModelStream, PromptMessage,
};
use cheliped_types::{FailureKind, StopReason, ToolCall, Usage};
use futures::{FutureExt, StreamExt};

use crate::{HttpReply, HttpStub};

/// How a format of server-sent events says things. Each string is the JSON data of one event.
pub trait StreamFormat {
    /// The model under test, which calls the server at `url`.
    fn model(&self, url: &str) -> impl Model;

    /// A piece of text.
    fn text(&self, text: &str) -> String;

    /// Reasoning that begins with `pieces`, one event for each, and is not whole yet.
    fn thinking(&self, pieces: &[&str]) -> Vec<String>;

    /// A tool call whose arguments come as `pieces`, one event for each.
    fn call(&self, id: &str, name: &str, pieces: &[&str]) -> Vec<String>;

    /// The end of a response. Nothing before its first event says why it ended.
    fn finish(&self, reason: StopReason, usage: Usage) -> Vec<String>;

    /// Events that say nothing: pings, empty deltas and kinds that are not known.
    fn keep_alives(&self) -> Vec<String>;

    /// Each way to report a rate limit after status 200.
    fn rate_limits(&self) -> Vec<String>;
}

/// Checks how a [`Model`] reads the bytes of a streamed response.
pub async fn streams(format: impl StreamFormat) {
    reads_the_same_wherever_it_is_split(&format).await;
    reads_a_sloppy_stream(&format).await;
    tells_why_it_ended(&format).await;
    never_finishes_a_cut_stream(&format).await;
    keep_alives_are_not_progress(&format).await;
    unfinished_blocks_are_progress(&format).await;
    fails_on_errors_and_unreadable_events(&format).await;
    bounds_an_event(&format).await;
}

fn frame(events: impl IntoIterator<Item = String>) -> String {
    events.into_iter().map(|data| format!("data: {data}\n\n")).collect()
}

fn usage() -> Usage {
    Usage::new(5_u64, 2_u64).cache_read(4_u64).cache_write(3_u64)
}

/// A whole response, and what it means.
fn sample(format: &impl StreamFormat) -> (Vec<String>, Outcome) {
    let mut events = vec![format.text("蟹🦀")];
    events.extend(format.call("a", "f", &["{\"x\":\"", "é\"}"]));
    events.extend(format.finish(StopReason::ToolUse, usage()));
    let outcome = Outcome {
        text: "蟹🦀".into(),
        calls: vec![ToolCall::new("a", "f", r#"{"x":"é"}"#)],
        usage: usage(),
        end: Some(Ok(StopReason::ToolUse)),
    };
    (events, outcome)
}

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    text: String,
    calls: Vec<ToolCall>,
    usage: Usage,
    end: Option<Result<StopReason, FailureKind>>,
}

async fn open(format: &impl StreamFormat, reply: HttpReply) -> (HttpStub, ModelStream) {
    let server = HttpStub::start(move |_| reply.clone()).await;
    let request = ModelRequest::new(ModelInfo::new("m"), vec![PromptMessage::user("hello")]);
    let stream = format.model(server.url()).stream(&request).await.unwrap();
    (server, stream)
}

async fn read(format: &impl StreamFormat, reply: HttpReply) -> Outcome {
    let (_server, mut stream) = open(format, reply).await;
    let mut outcome = Outcome::default();
    while let Some(event) = stream.next().await {
        assert_eq!(outcome.end, None, "{event:?} came after the end");
        match event {
            Ok(ModelEvent::Text(text)) => outcome.text.push_str(&text),
            Ok(ModelEvent::ToolCall(call)) => outcome.calls.push(call),
            Ok(ModelEvent::Usage(usage)) => outcome.usage = usage,
            Ok(ModelEvent::Finished(reason)) => outcome.end = Some(Ok(reason)),
            Ok(_) => {}
            Err(ModelError { kind, .. }) => outcome.end = Some(Err(kind)),
        }
    }
    outcome
}

async fn reads_the_same_wherever_it_is_split(format: &impl StreamFormat) {
    let (events, expected) = sample(format);
    for newline in ["\n", "\r\n", "\r"] {
        // Two lines to an event, since a CRLF that is read as two line ends would part them.
        let lines = events.iter().map(|data| data.replacen('{', "{\ndata: ", 1));
        let body = frame(lines).replace('\n', newline);
        // Pieces of one byte are a split at every place.
        for size in [1, 2, 3, 7, body.len()] {
            let reply = HttpReply::events(body.as_bytes().chunks(size));
            assert_eq!(read(format, reply).await, expected, "{newline:?} in pieces of {size}");
        }
    }
}

async fn reads_a_sloppy_stream(format: &impl StreamFormat) {
    let (events, expected) = sample(format);
    let body = frame(events);
    let noise = format!("\n\n\n: ping\n\ndata:\n\n{}", frame(format.keep_alives()));
    for body in [
        format!("\u{feff}{body}"),
        body.replace("data: ", "data:"),
        body.replace("data: ", "event: any\nid: 1\nretry: 5\ndata: "),
        body.replace("data: {", "data: {\"new_field\":[null],"),
        body.replace("\n\n", &noise),
        body.trim_end().to_owned(),
    ] {
        assert_eq!(read(format, HttpReply::events([body.as_str()])).await, expected, "{body}");
    }
    let left_open = HttpReply::events([body, frame(["[DONE]".into()])]).stalled();
    assert_eq!(read(format, left_open).await, expected);
}

async fn tells_why_it_ended(format: &impl StreamFormat) {
    for reason in [StopReason::Stop, StopReason::Length, StopReason::Refusal] {
        let reply = HttpReply::events([frame(format.finish(reason, usage()))]);
        assert_eq!(read(format, reply).await.end, Some(Ok(reason)));
    }
}

async fn never_finishes_a_cut_stream(format: &impl StreamFormat) {
    let mut events = vec![format.text("蟹")];
    events.extend(format.finish(StopReason::Stop, usage()).into_iter().take(1));
    let body = frame(events);
    let body = body.trim_end().as_bytes();
    for length in 0..body.len() {
        let reply = HttpReply::events([&body[..length]]);
        let end = read(format, reply.clone()).await.end;
        assert!(matches!(end, None | Some(Err(FailureKind::ServerError))), "{end:?} at {length}");
        assert_eq!(read(format, reply.cut()).await.end, Some(Err(FailureKind::ServerError)));
    }
}

async fn keep_alives_are_not_progress(format: &impl StreamFormat) {
    let idle = format!(": ping\n\n{}", frame(format.keep_alives()));
    let (_server, stream) = open(format, HttpReply::events([idle.as_str(); 3])).await;
    assert_eq!(stream.collect::<Vec<_>>().await, []);

    let stalled = HttpReply::events([format!("{idle}{}{idle}", frame([format.text("x")]))]);
    let (_server, mut stream) = open(format, stalled.stalled()).await;
    assert_eq!(stream.next().await, Some(Ok(ModelEvent::Text("x".into()))));
    assert_eq!(stream.next().now_or_never(), None);
}

async fn unfinished_blocks_are_progress(format: &impl StreamFormat) {
    let progress = async |events| {
        let (_server, stream) = open(format, HttpReply::events([frame(events)])).await;
        let events: Vec<_> = stream.collect().await;
        events.iter().filter(|event| **event == Ok(ModelEvent::Progress)).count()
    };
    let one = ["{}"];
    let more = ["{", "", " ", "}"];
    assert_eq!(progress(format.thinking(&more)).await, progress(format.thinking(&one)).await + 2);
    let call = |pieces| format.call("a", "f", pieces);
    assert_eq!(progress(call(&more)).await, progress(call(&one)).await + 2);
}

async fn fails_on_errors_and_unreadable_events(format: &impl StreamFormat) {
    let limits = format.rate_limits().into_iter().map(|data| (data, FailureKind::RateLimit));
    let mistyped = format.text("?").replace("\"?\"", "7");
    let unreadable = ["oops".into(), "{\"a\":".into(), mistyped];
    for (data, kind) in limits.chain(unreadable.map(|data| (data, FailureKind::ServerError))) {
        let mut events = vec![format.text("so far"), data.clone()];
        events.extend(format.finish(StopReason::Stop, usage()));
        let outcome = read(format, HttpReply::events([frame(events)])).await;
        assert_eq!((outcome.text.as_str(), outcome.end), ("so far", Some(Err(kind))), "{data}");
    }
    let plain = HttpReply::json(200, format.rate_limits().remove(0));
    assert_eq!(read(format, plain).await.end, Some(Err(FailureKind::RateLimit)));
}

async fn bounds_an_event(format: &impl StreamFormat) {
    let endless = HttpReply::events([format!("data: {}", "x".repeat(9 << 20))]).stalled();
    assert_eq!(read(format, endless).await.end, Some(Err(FailureKind::Limit)));

    // Whether it fails at the pieces or at the whole, such a call never arrives.
    let piece = "x".repeat(1 << 20);
    let huge = HttpReply::events([frame(format.call("a", "f", &[piece.as_str(); 9]))]);
    let outcome = read(format, huge).await;
    assert_eq!((outcome.calls.len(), outcome.end), (0, Some(Err(FailureKind::Limit))));
}
