//! A state folder as OpenClaw leaves it, and a machine to move it to.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use cheliped::wire::ChatHistoryParams;
use cheliped_testkit::{HttpReply, HttpStub};
use rusqlite::Connection;
use rusqlite::config::DbConfig;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::Machine;

pub(super) const AGENT: &str = "agents/main/agent/openclaw-agent.sqlite";
pub(super) const SHARED: &str = "state/openclaw.sqlite";

pub(super) struct Move {
    pub(super) machine: Machine,
    pub(super) source: TempDir,
    /// The chat and the text of each message that the bot sends.
    pub(super) sent: UnboundedReceiver<(String, String)>,
    telegram: HttpStub,
}

impl Move {
    /// From a folder with a config and a workspace. The users 101 and 102 have written to its bot.
    pub(super) async fn bare() -> Self {
        let machine = Machine::new().await;
        std::fs::remove_file(machine.home.path().join("cheliped.json")).unwrap();
        let ((sender, sent), is_polled) = (unbounded_channel(), AtomicBool::new(false));
        let update = |id: u32| {
            let (from, chat) = (
                json!({ "id": id, "first_name": "U", "is_bot": false }),
                json!({ "id": id, "type": "private" }),
            );
            json!({ "update_id": id, "message": { "message_id": id, "date": 1, "from": from, "chat": chat, "text": "hello" } })
        };
        let telegram = HttpStub::start(move |request| {
            let result = match request.target.rsplit('/').next().unwrap() {
                "getMe" => json!({ "id": 7, "username": "a_bot" }),
                "getUpdates" if is_polled.swap(true, Ordering::SeqCst) => {
                    return HttpReply::events([" "]).stalled();
                }
                "getUpdates" => json!([update(101), update(102)]),
                "sendMessage" => {
                    let body: Value = serde_json::from_str(&request.body).unwrap();
                    let _ = sender.send((
                        body["chat_id"].to_string().replace('"', ""),
                        body["text"].to_string(),
                    ));
                    json!({ "message_id": 1 })
                }
                _ => json!(true),
            };
            HttpReply::json(200, json!({ "ok": true, "result": result }).to_string())
        })
        .await;
        let this = Self { machine, source: tempfile::tempdir().unwrap(), sent, telegram };
        this.configure(json!({ "defaults": { "workspace": "/elsewhere/.openclaw/workspace" } }));
        this.write("token", "7:bot-secret");
        this.write("secrets.json", r#"{ "key": "model-secret" }"#);
        this.write("workspace/AGENTS.md", "Give distances in furlongs.");
        this.write("workspace/MEMORY.md", "The boat is called Petrel.");
        this.write(
            "workspace/skills/tides/SKILL.md",
            "---\nname: tides\ndescription: Tide tables\n---\n",
        );
        this.write("skills/knots/SKILL.md", "---\nname: knots\ndescription: Which knot\n---\n");
        this
    }

    /// The same with the databases.
    pub(super) async fn new() -> Self {
        let this = Self::bare().await;
        this.sql(AGENT, include_str!("agent.sql"));
        this.sql(SHARED, include_str!("shared.sql"));
        this.write("media/inbound/6022583e-b959-4498-956b-23d1da1e53b4.png", "pixels");
        this
    }

    pub(super) fn configure(&self, agents: Value) {
        let key = json!({ "source": "file", "provider": "vault", "id": "/key" });
        let config = json!({
            "agents": agents,
            "env": { "vars": { "MODELS": self.machine.model.url() } },
            "secrets": { "providers": { "vault": { "source": "file", "path": "secrets.json" } } },
            "models": { "providers": { "mock": { "baseUrl": "${MODELS}", "apiKey": key, "models": [{ "id": "main" }, { "id": "spare" }] } } },
            "channels": { "telegram": { "tokenFile": "token", "apiRoot": self.telegram.url(), "streaming": { "mode": "off" } } },
            "gateway": { "port": 0 },
            "session": { "$include": "session.json5" },
        });
        self.write("openclaw.json", &config.to_string());
        self.write("session.json5", "{ dmScope: 'per-channel-peer' }");
    }

    pub(super) fn write(&self, name: &str, text: &str) {
        std::fs::write(self.make_room(name), text).unwrap();
    }

    /// Leaves the change in the `-wal` file, as a process that was killed does.
    pub(super) fn sql(&self, name: &str, sql: &str) {
        let database = Connection::open(self.make_room(name)).unwrap();
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
        database.execute_batch(&format!("PRAGMA journal_mode = WAL; {sql}")).unwrap();
    }

    fn make_room(&self, name: &str) -> PathBuf {
        let path = self.source.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub(super) fn here(&self, name: &str) -> PathBuf {
        self.machine.home.path().join(name)
    }

    pub(super) async fn run(&self, flags: &[&str]) -> (Option<i32>, String) {
        let command = ["import", "openclaw", self.source.path().to_str().unwrap()];
        self.machine.run(&[&command, flags].concat()).await
    }

    /// The report of an import that succeeds.
    pub(super) async fn import(&self, flags: &[&str]) -> String {
        let (code, output) = self.run(flags).await;
        assert_eq!(code, Some(0), "{output}");
        output
    }

    /// The messages of `chat.history`, as JSON.
    pub(super) async fn history(&self, key: &str) -> Vec<String> {
        let store = cheliped::sqlite::Sqlite::open(self.here("state.db")).await.unwrap();
        let gateway = cheliped::Gateway::builder().store(store.clone()).start().await.unwrap();
        let history = gateway.call(ChatHistoryParams::new(key)).await.unwrap();
        gateway.shutdown(std::time::Duration::ZERO).await;
        store.close().await;
        history.messages.iter().map(|message| serde_json::to_string(message).unwrap()).collect()
    }

    /// What the model is sent for a further turn in the session `key`.
    pub(super) async fn prompt(&self, key: &str) -> String {
        let question = format!("More of {key}");
        let (code, output) = self.machine.run(&["chat", "--session", key, &question]).await;
        assert_eq!(code, Some(0), "{output}");
        self.machine
            .model
            .requests()
            .into_iter()
            .rfind(|it| it.body.contains(&question))
            .unwrap()
            .body
    }
}

/// Every file below `folder`, with its content.
pub(super) fn snapshot(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = |path: PathBuf| match path.is_dir() {
        true => snapshot(&path),
        false => [(path.clone(), std::fs::read(path).unwrap())].into(),
    };
    paths.flat_map(files).collect()
}
