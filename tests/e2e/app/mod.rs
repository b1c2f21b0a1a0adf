//! The API for applications.

mod agents;
mod approvals;
mod calls;
mod conversations;
mod erase;
mod events;
mod fairness;
#[cfg(unix)]
pub(crate) mod fixture;
mod isolation;
mod output;
#[cfg(unix)]
mod sql;
mod stores;

use std::sync::Arc;
use std::time::Duration;

use cheliped::app::{Event, Message, Role, RunEvents};
use cheliped::plugin::FnTool;
use cheliped::worker::{ModelRequest, PromptMessage};
use cheliped::*;
use cheliped_testkit::Reply;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::tools::calls;
use crate::world::*;

const DAY: Duration = Duration::from_hours(24);

/// Makes all calls of a [`calls`] message in one response, and then answers with their results.
fn at_once(request: &ModelRequest) -> Reply {
    let asked_at = request.messages.iter().rposition(|it| matches!(it, PromptMessage::User(_)));
    let (input, since) = request.messages[asked_at.unwrap()..].split_first().unwrap();
    let Some(listed) = words(input).strip_prefix("do ").map(str::to_owned) else {
        return obey(request);
    };
    if since.is_empty() {
        let calls = serde_json::from_str::<Vec<(String, Value)>>(&listed).unwrap().into_iter();
        return calls
            .fold(Reply::default(), |reply, (name, args)| reply.call(&name, args.to_string()));
    }
    Reply::text(Vec::from_iter(since[1..].iter().map(PromptMessage::text)).join("\n"))
}

fn parts(config: Value) -> Parts {
    Parts::new(config).script(at_once)
}

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Work {
    #[serde(default)]
    seconds: u64,
}

/// Keeps the key of each call that its tools start.
#[derive(Clone, Default)]
struct Desk(Arc<Mutex<Vec<String>>>);

impl Desk {
    fn keys(&self) -> Vec<String> {
        self.0.lock().clone()
    }

    /// A tool that takes the given seconds, and then returns `output` of them.
    fn tool(&self, name: &str, output: fn(u64) -> ToolOutput) -> FnTool<Work> {
        let desk = self.clone();
        tool_fn(name, "Works.", move |Work { seconds }, cx: ToolContext| {
            desk.0.lock().push(cx.call_key().to_string());
            async move {
                pass(seconds).await;
                Ok(output(seconds))
            }
        })
    }

    fn add_tools(&self, builder: GatewayBuilder) -> GatewayBuilder {
        let done = |seconds| format!("took {seconds}").into();
        let later = |_| ToolOutput::deferred(7 * DAY);
        let context = async |_: NoArgs, cx: ToolContext| {
            Ok(format!("{} has {}", cx.user().unwrap().id, cx.context::<Vec<String>>()?.join("+")))
        };
        (builder.tool(self.tool("once", done)))
            .tool(self.tool("again", done).idempotent())
            .tool(self.tool("beside", done).parallel())
            .tool(self.tool("look", done).idempotent().parallel())
            .tool(self.tool("wait", later).parallel())
            .tool(self.tool("refund", done).needs_approval("It moves money.", 3 * DAY))
            .tool(self.tool("wire", later).needs_approval("It moves money.", 3 * DAY))
            .tool(client_tool::<Work>("locate", "Asks the browser.", secs(600)))
            .tool(tool_fn("context", "Shows the context.", context))
    }
}

/// A gateway with the tools of a [`Desk`].
struct App {
    gateway: Gateway,
    parts: Parts,
    desk: Desk,
}

impl App {
    async fn new() -> Self {
        Self::start(parts(json!({})), |builder| builder).await
    }

    async fn start(parts: Parts, more: impl FnOnce(GatewayBuilder) -> GatewayBuilder) -> Self {
        let desk = Desk::default();
        Self { gateway: more(desk.add_tools(parts.builder())).start().await.unwrap(), parts, desk }
    }

    /// No handle may be alive, since each keeps its gateway running.
    async fn crash(self) -> Self {
        let Self { gateway, parts, desk } = self;
        drop(gateway);
        Self { gateway: desk.add_tools(parts.builder()).start().await.unwrap(), parts, desk }
    }

    fn ann(&self) -> User {
        self.gateway.user("acme", "ann")
    }

    fn chat(&self) -> Conversation {
        self.ann().conversation("one")
    }

    /// Has the model make `listed`, lets a second pass, and returns the run's id.
    async fn begin(&self, listed: Value) -> String {
        let id = self.chat().send(calls(listed)).await.unwrap().id().to_owned();
        pass(1).await;
        id
    }

    async fn reply(&self, run: &str) -> String {
        self.ann().run(run).await.unwrap().reply().await.unwrap()
    }

    fn last_request(&self) -> ModelRequest {
        self.parts.model.requests().pop().unwrap()
    }
}

async fn say(chat: &Conversation, input: impl Into<Input>) -> String {
    chat.send(input).await.unwrap().reply().await.unwrap()
}

async fn messages(chat: &Conversation) -> Vec<Message> {
    chat.history(None, 200).await.unwrap().items
}

async fn said(chat: &Conversation) -> Vec<String> {
    messages(chat).await.into_iter().map(|message| message.text).collect()
}

/// Reads `events` up to the first that `is_last` picks.
async fn read_until(events: &mut RunEvents, is_last: fn(&RunEvent) -> bool) -> Vec<Event> {
    let mut read = Vec::<Event>::new();
    while !read.last().is_some_and(|last| is_last(&last.event)) {
        read.push(events.recv().await.unwrap().unwrap());
    }
    read
}

fn is_end(event: &RunEvent) -> bool {
    matches!(event, RunEvent::End(_))
}

#[track_caller]
fn assert_missing<T: std::fmt::Debug>(result: Result<T, Error>, what: Missing) {
    assert!(matches!(&result, Err(Error::NotFound(missing)) if *missing == what), "{result:?}");
}
