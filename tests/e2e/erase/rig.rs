//! A gateway whose main session has a secret in every place that can hold one.

use std::path::Path;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cheliped::delivery::{Account, DeliveryState, SendError};
use cheliped::wire::*;
use cheliped::worker::{Image, ModelRequest, OutputFile, PromptMessage};
use cheliped::{Tool, ToolContext, ToolError, ToolOutput};
use cheliped_testkit::{Fate, RecordingChannel, Reply};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::automation::input;
use crate::tools::{Probe, calls, follow};
use crate::world::*;

pub(super) const SECRETS: [&str; 13] = [
    "secret-old",
    "secret-chat",
    "secret-upload",
    "secret-image",
    "secret-file",
    "secret-message",
    "secret-command",
    "secret-task",
    "secret-result",
    "secret-job",
    "secret-alert",
    "secret-cwd",
    "secret-event",
];

pub(super) fn found_in(text: &str) -> Vec<&'static str> {
    SECRETS.into_iter().filter(|secret| text.contains(secret)).collect()
}

pub(super) async fn erase(world: &World, session: &str) -> Result<SessionDeleted, Error> {
    world.gateway.call(SessionsDeleteParams::new(session).delete_transcript(true)).await
}

/// Takes one whole turn, and returns its reply.
pub(super) async fn say(world: &World, session: &str, text: &str) -> String {
    world.gateway.send(session, text).await.unwrap().reply().await.unwrap()
}

pub(super) fn attachment(text: &str) -> Value {
    json!({ "fileName": "note.txt", "content": BASE64_STANDARD.encode(text) })
}

/// A message that has the model make a call which needs approval.
pub(super) fn risky() -> String {
    calls(json!([["exec", { "do": "risky secret-command" }]]))
}

/// The addresses of the files that the history of `session` shows.
pub(super) async fn files(world: &World, session: &str) -> Vec<String> {
    let metas = world.history(session).await.messages.into_iter().filter_map(|it| it.meta);
    let files: Vec<_> = metas.flat_map(|meta| meta.media).map(|file| file.url).collect();
    assert!(!files.is_empty());
    files
}

/// Polls, since time cannot be paused while a real database is at work.
pub(super) async fn until<T>(mut found: impl AsyncFnMut() -> Option<T>) -> T {
    for _ in 0..3000 {
        if let Some(found) = found().await {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("waited in vain")
}

/// All the bytes in `path`, as text.
pub(crate) fn contents(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| contents(&entry.unwrap().path())).collect(),
        Err(_) => String::from_utf8_lossy(&std::fs::read(path).unwrap()).into(),
    }
}

/// Returns an image for the model and a file for the user.
struct Chart;

impl Tool for Chart {
    const NAME: &str = "chart";
    const DESCRIPTION: &str = "Draws.";
    type Args = NoArgs;

    async fn call(&self, _: NoArgs, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        let mut output = ToolOutput::from("drawn");
        output.images.push(Image::new("image/png", &b"secret-image"[..]));
        output.files.push(OutputFile::new("chart.csv", "text/csv", &b"secret-file"[..]));
        Ok(output)
    }
}

fn script(request: &ModelRequest) -> Reply {
    const ANSWERS: [(&str, &str); 4] = [
        ("A background task has ended", "The task is done."),
        ("secret-task", "secret-result"),
        ("write the digest", "The digest is secret-job."),
        ("check the disk", "The disk is secret-alert."),
    ];
    let said = input(request);
    let is_fresh = matches!(request.messages.last(), Some(PromptMessage::User(_)));
    let answer = ANSWERS.iter().find(|(part, _)| said.contains(part));
    match answer {
        _ if said.contains("secret-stall")
            || (said.contains("endless") && !said.contains("[[")) =>
        {
            (0..5000).fold(Reply::text("So far"), |reply, _| reply.pause(secs(100)).say("."))
        }
        Some((_, answer)) if is_fresh && !said.contains("[[") => Reply::text(*answer),
        _ => follow(request),
    }
}

pub(super) struct Rig {
    pub(super) parts: Parts,
    pub(super) chat: RecordingChannel,
    /// Holds the workspace, and a folder `elsewhere`.
    home: TempDir,
}

impl Rig {
    pub(super) fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let heartbeat = json!({ "every": "0", "target": "chat", "to": "ada" });
        let defaults = json!({ "workspace": home.path().join("work"), "heartbeat": heartbeat });
        let parts = Parts::new(json!({
            "agents": { "defaults": defaults },
            "commands": { "ownerAllowFrom": ["chat:ada"] },
        }));
        Self { parts: parts.script(script), chat: RecordingChannel::new("chat"), home }
    }

    pub(super) async fn start(&self) -> World {
        let settings = json!({ "allowFrom": ["ada"], "streaming": { "mode": "off" } });
        let account = Account::new(self.chat.clone(), "default", from(settings));
        (self.parts.clone())
            .start_with(|builder| {
                builder.channel(account).tool(Probe::new("exec")).tool(Chart).gateway_tools()
            })
            .await
    }

    /// All that is in the workspaces.
    pub(super) fn folders(&self) -> String {
        contents(self.home.path())
    }

    /// Puts the [`SECRETS`] into `main`, and other words into the session `other`.
    pub(super) async fn fill(&self, world: &World) {
        let turn = async |world: &World, session, id: &str, text: &str, more| {
            world.send_with(session, text, merged(json!({ "idempotencyKey": id }), more)).await;
            assert_eq!(world.wait(id).await.status, RunStatus::Ok, "{id}");
        };
        let file = |text| json!({ "attachments": [attachment(text)] });
        turn(world, "other", "other", "public words", file("a public file")).await;

        say(world, "main", "secret-old").await;
        world.call::<SessionsResetParams>(json!({ "key": "main" })).await.unwrap();
        self.chat.plan([Fate::Refused(SendError::Permanent("blocked".into()))]);
        self.chat.post(self.chat.message("ada", "secret-chat"));
        let store = world.parts.store.clone();
        until(async || store.list_deliveries(DeliveryState::Failed, 1).await.unwrap().pop()).await;

        turn(world, "main", "upload", "look", file("secret-upload")).await;
        let message = json!({ "channel": "chat", "to": "ben", "message": "secret-message" });
        say(world, "main", &calls(json!([["chart", {}], ["message", message]]))).await;

        world.send_with("main", &risky(), json!({ "idempotencyKey": "risky" })).await;
        let pending = async || world.gateway.call(ApprovalListParams::new()).await.unwrap().pop();
        let approval = ApprovalResolveParams::new(until(pending).await.id, Decision::AllowAlways);
        world.gateway.call(approval).await.unwrap();
        world.wait("risky").await;

        say(world, "main", &calls(json!([["sessions_spawn", { "task": "secret-task" }]]))).await;
        self.said(world, "The task is done.").await;
        let job = json!({
            "name": "digest", "schedule": { "kind": "at", "at": "2030-01-01T00:00:00Z" },
            "sessionKey": "main", "sessionTarget": "isolated",
            "payload": { "kind": "agentTurn", "message": "write the digest" },
            "delivery": { "mode": "announce", "channel": "chat", "to": "ada" },
        });
        run_job(&world.gateway, job).await;
        world.call::<WakeParams>(json!({ "mode": "now", "text": "check the disk" })).await.unwrap();
        self.said(world, "The disk is secret-alert.").await;
        until(async || world.gateway.call(LastHeartbeatParams::new()).await.unwrap()).await;

        let elsewhere = self.home.path().join("elsewhere");
        std::fs::create_dir(&elsewhere).unwrap();
        let mut png = BASE64_STANDARD.decode(PNG).unwrap();
        png.extend(b"secret-cwd");
        let image = json!({ "content": BASE64_STANDARD.encode(png) });
        world
            .agent("work there", json!({ "cwd": elsewhere, "attachments": [image] }))
            .await
            .unwrap();
        assert_has(contents(&elsewhere), "secret-cwd");
        world.call::<SystemEventParams>(json!({ "text": "secret-event" })).await.unwrap();
    }

    async fn said(&self, world: &World, text: &str) {
        until(async || world.transcript("main").await.into_iter().find(|it| it == text)).await;
    }

    /// Checks that the erase of `main` has left all else as it was, and that `main` works.
    pub(super) async fn check_others(&self, world: &World) {
        let run = world.gateway.call(RunsGetParams::new("other")).await.unwrap();
        assert_eq!(run.run.input, "public words");
        let file = files(world, "other").await.remove(0);
        assert_eq!(world.gateway.file(&file).await.unwrap().unwrap(), "a public file");
        assert_has(self.folders(), "a public file");
        let sessions =
            world.call::<SessionsListParams>(json!({ "archived": "all" })).await.unwrap();
        assert!(sessions.sessions.iter().map(|row| &row.key).eq(["agent:main:other"]));
        say(world, "main", "again").await;
        assert_eq!(world.transcript("main").await, ["again", "re again"]);
    }
}
