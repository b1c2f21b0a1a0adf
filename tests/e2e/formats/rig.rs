//! The gateway that writes a fixture, and later reads it: its settings, models, tools and channels.

use std::sync::Arc;

use cheliped::delivery::{
    Account, Channel, ChannelInfo, Content, Editor, Format, Inbound, InboundError, Inbox, Incoming,
    IncomingFile, Markup, Mention, Outgoing, SendError, Sender, Target,
};
use cheliped::gateway::Store;
use cheliped::protocol::{ChatType, FailureKind, Route, Thinking, Usage};
use cheliped::store::MemoryBus;
use cheliped::worker::{
    ModelError, ModelEvent, ModelRequest, OutputFile, PromptMessage, Runtime, RuntimeError,
    RuntimeReply, RuntimeRequest,
};
use cheliped::{Tool, ToolContext, ToolError, ToolOutput};
use cheliped_testkit::{RecordingChannel, Reply, ScriptedModel, TestClock};
use parking_lot::Mutex;
use serde_json::json;

use super::until;
use crate::automation::input;
use crate::tools::{Probe, follow};
use crate::world::*;

/// Where the story leaves the token that the laptop was issued.
pub(super) const DEVICE_TOKEN: &str = "test/device-token";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// Its model never finishes an input with `hang` in it, so that the run is caught at work.
    Writer,
    Reader,
}

pub(super) struct Rig {
    pub(super) parts: Parts,
    pub(super) chat: RecordingChannel,
    pub(super) feed: Feed,
    pub(super) exec: Probe,
    /// The first choice of the agent `ops`. It wants to be paid.
    pub(super) unpaid: ScriptedModel,
}

impl Rig {
    pub(super) fn new(role: Role, store: Arc<dyn Store>, clock: Arc<TestClock>) -> Self {
        let config = json!({
            "agents": {
                "defaults": { "model": "mock/main", "heartbeat": { "every": "12h", "target": "chat", "to": "ada", "agentId": "main" } },
                "entries": {
                    "main": { "default": true },
                    "ops": { "model": { "primary": "unpaid/scripted", "fallbacks": ["mock/main"] } },
                    "coder": { "model": "outside/big" },
                },
            },
            "session": { "dmScope": "per-channel-peer" },
            "worker": { "compaction": { "keepRecentTokens": 1, "memoryFlush": { "prompt": "[flush]" } } },
            "budgets": { "daily": { "tokens": 1_000_000_000 } },
        });
        let parts = Parts::new(config).script(move |request| script(role, request));
        let mut unpaid = ModelError::new(FailureKind::Billing, "pay up");
        unpaid.retry_after = Some(secs(3600));
        Self {
            parts: Parts { store, clock, ..parts },
            chat: RecordingChannel::new("chat"),
            feed: Feed::default(),
            exec: Probe::new("exec"),
            unpaid: ScriptedModel::new(move |_| Reply::default().fail(unpaid.clone())),
        }
    }

    /// A gateway without the channels.
    pub(super) async fn start_alone(&self, parts: Parts) -> World {
        parts.start_with(|builder| self.equip(builder)).await
    }

    pub(super) async fn start(&self) -> World {
        let chat = json!({ "allowFrom": ["ada", "ben", "eve", "fay"], "groupPolicy": "open", "streaming": { "mode": "off" } });
        let feed = json!({ "allowFrom": ["gus"], "streaming": { "mode": "partial" } });
        let chat = Account::new(self.chat.clone(), "default", from(chat));
        let feed = Account::new(self.feed.clone(), "default", from(feed));
        self.parts.clone().start_with(|it| self.equip(it).channel(chat).channel(feed)).await
    }

    fn equip(&self, builder: cheliped::GatewayBuilder) -> cheliped::GatewayBuilder {
        // With a bus it is a node of a cluster, which stores who receives for an account.
        let builder = builder.bus(Arc::new(MemoryBus::default()));
        let builder = builder.model("unpaid", self.unpaid.clone()).runtime("outside", Outside);
        builder.tool(self.exec.clone()).tool(Probe::new("write")).tool(Draw).gateway_tools()
    }

    /// Has `sender` write `text` under the id `text`, in their own chat or in the room `team`.
    pub(super) async fn post(&self, sender: &str, text: &str, in_room: Option<Mention>) {
        let mut message = self.chat.message(sender, text);
        if let Some(mention) = in_room {
            message = message.in_room(ChatType::Group, "team");
            (message.reply_to, message.mention) = (Target::new("team"), mention);
        }
        message.id = text.into();
        self.chat.post(message);
        until(text, async || (self.chat.unacknowledged() == 0).then_some(())).await;
    }

    /// Waits until the chat `to` shows a message with `part` in it.
    pub(super) async fn shown(&self, to: &str, part: &str) {
        until(part, async || self.chat.texts(to).into_iter().find(|it| it.contains(part))).await;
    }
}

fn script(role: Role, request: &ModelRequest) -> Reply {
    const ANSWERS: [(&str, &str); 7] = [
        ("A background task has ended", "The task is done."),
        ("check the disk", "The disk is full."),
        ("write the digest", "All is well."),
        ("hang in a job", "The job is done."),
        ("what is this?", "A dot."),
        ("[flush]", "Saved."),
        ("[[\"sessions_spawn", "Started."),
    ];
    let said = input(request);
    let is_fresh = matches!(request.messages.last(), Some(PromptMessage::User(_)));
    if request.system.starts_with("Summarize") {
        Reply::text("the gist")
    } else if is_fresh && said.starts_with("do ") {
        follow(request)
    } else if is_fresh && said.contains("[flush]") {
        Reply::default().call("write", "{}")
    } else if is_fresh && role == Role::Writer && said.contains("hang ") {
        Reply::text("So far").pause(secs(3600))
    } else if said.ends_with("ponder") {
        // So large that the next turn flushes and compacts.
        let reply = Reply::default().usage(Usage::new(5_000_000_u64, 5_u64));
        let thinking = Thinking::new("hm").signature("signed".to_owned());
        reply.event(ModelEvent::Thinking(thinking)).say("Pondered 🦀\0.")
    } else {
        let answer = ANSWERS.iter().find(|(part, _)| said.contains(part));
        answer.map_or_else(|| follow(request), |(_, answer)| Reply::text(*answer))
    }
}

struct Draw;

impl Tool for Draw {
    const NAME: &str = "draw";
    const DESCRIPTION: &str = "Makes a file.";
    type Args = NoArgs;

    async fn call(&self, _: NoArgs, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        let mut output = ToolOutput::from("drawn");
        output.files.push(OutputFile::new("plan.bin", "application/octet-stream", vec![0, 255]));
        Ok(output)
    }
}

/// A runtime that says which session of its own it was asked to resume.
struct Outside;

#[cheliped::async_trait]
impl Runtime for Outside {
    async fn run(&self, request: &RuntimeRequest) -> Result<RuntimeReply, RuntimeError> {
        let mut reply = RuntimeReply::default();
        reply.text = format!("resumed {}", request.resume.as_deref().unwrap_or("nothing"));
        reply.session = Some("s-1".into());
        Ok(reply)
    }
}

/// A platform that keeps a cursor, has one message before it, and logs what happens to it.
#[derive(Clone, Default)]
pub(super) struct Feed(Arc<Mutex<Vec<String>>>);

impl Feed {
    pub(super) async fn logged(&self, line: &str) {
        until(line, async || self.0.lock().iter().any(|it| it == line).then_some(())).await;
    }

    fn log(&self, what: &str, message: &Outgoing) {
        let Content::Text(text, _) = &message.content else { panic!("{message:?}") };
        self.0.lock().push(format!("{what}: {text}"));
    }
}

#[cheliped::async_trait]
impl Channel for Feed {
    fn info(&self) -> ChannelInfo {
        ChannelInfo::new("feed", Format::new(Markup::Plain, 4000_usize))
    }

    async fn send(&self, message: &Outgoing) -> Result<String, SendError> {
        self.log("send", message);
        Ok("p1".into())
    }

    fn inbound(&self) -> Option<&dyn Inbound> {
        Some(self)
    }

    fn editor(&self) -> Option<&dyn Editor> {
        Some(self)
    }
}

#[cheliped::async_trait]
impl Editor for Feed {
    async fn edit(&self, id: &str, message: &Outgoing) -> Result<(), SendError> {
        self.log(&format!("edit {id}"), message);
        Ok(())
    }

    async fn delete(&self, _: &Route, _: &str) -> Result<(), SendError> {
        Err(SendError::Permanent("nothing is deleted here".into()))
    }
}

#[cheliped::async_trait]
impl Inbound for Feed {
    async fn receive(&self, inbox: &dyn Inbox) -> InboundError {
        inbox.connected();
        let cursor = inbox.cursor().await.unwrap();
        if cursor.is_none() {
            let message =
                Incoming::new("41", Target::new("gus"), Sender::new("gus", "Gus"), "hang on");
            inbox.accept(message).await.unwrap();
            inbox.set_cursor("42").await.unwrap();
        }
        self.0.lock().push(format!("from {}", cursor.unwrap_or_default()));
        std::future::pending().await
    }

    async fn download(&self, _: &IncomingFile, _: usize) -> Result<bytes::Bytes, InboundError> {
        Err(InboundError::Failed("there are no files here".into()))
    }
}
