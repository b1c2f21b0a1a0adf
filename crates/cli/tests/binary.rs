//! The `cheliped` binary as a process, with a stand-in for the model's server.
#![cfg(unix)]
#![cfg(test)]

mod moving;
mod operate;
#[cfg(feature = "otlp")]
mod otlp;
mod setup;

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cheliped_testkit::{HttpReply, HttpStub};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

struct Machine {
    home: TempDir,
    model: HttpStub,
    /// Makes the model stall in mid-reply.
    stalls: Arc<AtomicBool>,
}

impl Machine {
    /// Its model answers with the number of questions that it is shown.
    async fn new() -> Self {
        let (home, stalls) = (tempfile::tempdir().unwrap(), Arc::new(AtomicBool::new(false)));
        let stalling = stalls.clone();
        let model = HttpStub::start(move |request| {
            let count = |role| request.body.matches(&format!("\"role\":\"{role}\"")).count();
            let text = format!(
                r#"data: {{"choices":[{{"delta":{{"content":"{}q {}a\u001b"}}}}]}}"#,
                count("user"),
                count("assistant")
            );
            match stalling.load(Ordering::SeqCst) {
                true => HttpReply::events([text + "\n\n"]).stalled(),
                false => HttpReply::events([text + "\n\ndata: [DONE]\n\n"]),
            }
        })
        .await;
        // With their windows, so that the server is not asked for them.
        let listed = "{ id: 'm', contextWindow: 128000 }, { id: 'next', contextWindow: 128000 }";
        let config = format!(
            "{{ models: {{ providers: {{ stub: {{ baseUrl: '{}', models: [{listed}] }} }} }} }}",
            model.url()
        );
        std::fs::write(home.path().join("cheliped.json"), config).unwrap();
        Self { home, model, stalls }
    }

    fn spawn(&self, args: &[&str]) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cheliped"));
        command
            .args(args)
            .env_clear()
            .env("CHELIPED_STATE_DIR", self.home.path())
            .kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    async fn run(&self, args: &[&str]) -> (Option<i32>, String) {
        finish(self.spawn(args)).await
    }

    async fn gateway(&self) -> Child {
        let mut child = self.spawn(&["gateway", "--port", "0"]);
        let mut line = String::new();
        BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut line).await.unwrap();
        assert!(line.contains("listening on ws://127.0.0.1:"), "{line}");
        child
    }

    /// A chat whose reply has begun and will not go on.
    async fn stalled_chat(&self) -> Child {
        self.stalls.store(true, Ordering::SeqCst);
        let mut chat = self.spawn(&["chat", "stall"]);
        chat.stdout.as_mut().unwrap().read_exact(&mut [0; 5]).await.unwrap();
        self.stalls.store(false, Ordering::SeqCst);
        chat
    }
}

async fn finish(child: Child) -> (Option<i32>, String) {
    let output = child.wait_with_output().await.unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

async fn signal(child: &Child, name: &str) {
    let line = format!("kill -{name} {}", child.id().unwrap());
    assert!(Command::new("sh").args(["-c", &line]).status().await.unwrap().success());
}

#[tokio::test]
async fn chat_keeps_one_conversation_with_and_without_a_gateway() {
    let machine = Machine::new().await;
    assert_eq!(machine.run(&["chat", "two", "words"]).await, (Some(0), "1q 0a\n".into()));
    assert!(machine.model.requests()[0].body.contains("two words"));

    let gateway = machine.gateway().await;
    let mut prompt = machine.spawn(&["chat"]);
    prompt.stdin.take().unwrap().write_all(b"second\n\n/model\n").await.unwrap();
    let (code, output) = finish(prompt).await;
    assert!(
        code == Some(0) && output.contains("2q 1a\n") && output.contains("Model: stub/m\n"),
        "{output}"
    );

    let (code, output) = machine.run(&["gateway", "--port", "0"]).await;
    assert!(code == Some(1) && output.contains("in use by another gateway"), "{output}");
    signal(&gateway, "TERM").await;
    assert_eq!(finish(gateway).await.0, Some(0));
}

#[tokio::test]
async fn a_turn_that_kill_9_cut_off_is_answered_after_the_restart() {
    let machine = Machine::new().await;
    let mut gateway = machine.gateway().await;
    let chat = machine.stalled_chat().await;
    gateway.kill().await.unwrap();
    assert_eq!(finish(chat).await.0, Some(1));

    let _gateway = machine.gateway().await;
    assert_eq!(machine.run(&["chat", "next"]).await, (Some(0), "2q 1a\n".into()));
}

#[tokio::test]
async fn a_conversation_moves_to_postgresql_and_goes_on_at_any_node() {
    let Ok(url) = std::env::var("CHELIPED_TEST_DATABASE_URL") else {
        let skipped = b"SKIPPED, NOT PASSED: there is no PostgreSQL; use `cargo xtask test`\n";
        return std::io::Write::write_all(&mut std::io::stderr(), skipped).unwrap();
    };
    let (first, second) = (Machine::new().await, Machine::new().await);
    let refuses = async |machine: &Machine, cause| {
        let (code, output) = machine.run(&["store", "copy"]).await;
        assert!(code == Some(1) && output.contains(cause), "{output}");
    };
    first.run(&["chat", "on SQLite"]).await;
    refuses(&first, "set store.url").await;

    let mut on_sqlite = first.gateway().await;
    let schema = uuid::Uuid::new_v4();
    let store = format!(
        "{{ env: {{ DB: '{url}' }}, store: {{ url: {{ source: 'env', id: 'DB' }}, schema: '{schema}' }},"
    );
    for machine in [&first, &second] {
        let file = machine.home.path().join("cheliped.json");
        let config = std::fs::read_to_string(&file).unwrap();
        std::fs::write(file, config.replacen('{', &store, 1)).unwrap();
    }
    refuses(&first, "in use by another gateway").await;
    refuses(&second, "cannot open").await;
    on_sqlite.kill().await.unwrap();
    let (code, output) = first.run(&["store", "copy"]).await;
    assert!(code == Some(0) && output.contains(" 2 transcript entries\n"), "{output}");
    refuses(&first, "the target is not empty").await;

    let _node = first.gateway().await;
    assert_eq!(second.run(&["chat", "elsewhere"]).await, (Some(0), "2q 1a\n".into()));
    assert_eq!(first.run(&["chat", "back"]).await, (Some(0), "3q 2a\n".into()));
    assert!(!second.home.path().join("state.db").exists());
}

#[tokio::test]
async fn ctrl_c_aborts_the_reply() {
    let machine = Machine::new().await;
    let chat = machine.stalled_chat().await;
    signal(&chat, "INT").await;
    assert_eq!(finish(chat).await.0, Some(130));
    machine.run(&["chat", "next"]).await;
    assert_eq!(machine.model.requests().len(), 2);
}

#[tokio::test]
async fn a_bad_config_exits_with_78() {
    let machine = Machine::new().await;
    for (config, cause) in [
        ("{\nsesion: {} }", "cheliped.json:2: sesion: unknown key"),
        ("{ bindings: [{ agentId: 'x', match: { channel: 'y' } }] }", "bindings[0].agentId"),
        ("{ store: { url: 'localhost' } }", "store.url: the database URL must start with"),
        ("{ store: { poolsize: 1 } }", "the nearest valid key is poolSize"),
        ("{ store: { schema: 'a' } }", "store.schema: this is for PostgreSQL, and needs store.url"),
        ("{ store: { url: 'postgres://localhost', schema: '' } }", "store.schema: a schema's name"),
        (
            "{ store: { url: 'postgres://localhost' }, env: { CHELIPED_DATABASE_URL: 'x' } }",
            "CHELIPED_DATABASE_URL: the database URL must start with",
        ),
    ] {
        std::fs::write(machine.home.path().join("cheliped.json"), config).unwrap();
        let (code, output) = machine.run(&["gateway", "--port", "0"]).await;
        assert!(code == Some(78) && output.contains(cause), "{output}");
    }
}

#[tokio::test]
async fn a_model_that_takes_no_tools_hears_of_none() {
    let machine = Machine::new().await;
    let file = machine.home.path().join("cheliped.json");
    let config = std::fs::read_to_string(&file).unwrap();
    for (setting, is_told) in [("id: 'm'", true), ("id: 'm', noTools: true", false)] {
        std::fs::write(&file, config.replace("id: 'm'", setting)).unwrap();
        assert_eq!(machine.run(&["chat", "hello"]).await.0, Some(0));
        let body = machine.model.requests().pop().unwrap().body;
        assert_eq!([body.contains("\"tools\""), body.contains("output/")], [is_told; 2]);
    }
}

#[cfg(feature = "local-model")]
#[tokio::test]
async fn a_chat_tries_the_small_local_model_only_if_no_other_is_set_up() {
    let (machine, hub) =
        (Machine::new().await, HttpStub::start(|_| HttpReply::json(404, "{}")).await);
    let env = format!("env: {{ vars: {{ HF_ENDPOINT: '{}' }} }}", hub.url());
    let named = |model| format!("agents: {{ defaults: {{ model: 'local/{model}' }} }}");
    let url = machine.model.url();
    let served = format!("models: {{ providers: {{ local: {{ baseUrl: '{url}' }} }} }}");
    let in_folder = machine.home.path().join("mine/config.json").display().to_string();
    for (config, expected, is_trial) in [
        (String::new(), "the hub has no model HuggingFaceTB/SmolLM2-135M-Instruct", true),
        (named("us/other"), "the hub has no model us/other", false),
        (named("./mine"), &in_folder, false),
        (format!("{}, {served}", named("m")), "q 0a", false),
    ] {
        let file = machine.home.path().join("cheliped.json");
        std::fs::write(file, format!("{{ {env}, {config} }}")).unwrap();
        let (_, output) = machine.run(&["chat", "hello"]).await;
        assert!(output.contains(expected), "{output}");
        assert_eq!(output.contains("only for trying things out"), is_trial, "{output}");
    }
    assert_eq!(hub.requests().len(), 2);
}

#[tokio::test]
async fn a_good_edit_takes_effect_and_a_bad_one_changes_nothing() {
    let machine = Machine::new().await;
    let mut gateway = machine.gateway().await;
    let mut stalled = machine.stalled_chat().await;
    let (file, mut log) = (
        machine.home.path().join("cheliped.json"),
        BufReader::new(gateway.stderr.take().unwrap()).lines(),
    );
    let original = std::fs::read_to_string(&file).unwrap();
    let edits = [
        (
            "agents: { defaults: { model: 'stub/next' } }",
            "The configuration has changed: agents.defaults.model.",
        ),
        ("agents: { defaults: { modle: 'stub/bad' } }", "agents.defaults.modle"),
        ("workers: { token: 'short' }", "workers.token"),
        ("session: { $include: './more.json' }", "more.json"),
    ];
    for (more, logged) in edits {
        std::fs::write(&file, original.replacen('{', &format!("{{ {more},"), 1)).unwrap();
        while !log.next_line().await.unwrap().unwrap().contains(logged) {}
    }

    std::fs::write(machine.home.path().join("more.json"), "{ dmScopo: 1 }").unwrap();
    while !log.next_line().await.unwrap().unwrap().contains("dmScopo") {}

    let good = machine.home.path().join("good.json");
    std::fs::write(&good, original).unwrap();
    let (code, _) = machine
        .run(&["--config", good.to_str().unwrap(), "chat", "--session", "other", "hello"])
        .await;
    assert!(code == Some(0) && machine.model.requests()[1].body.contains(r#""model":"next""#));
    // The turn that was under way still is, and its client is still connected.
    assert!(stalled.try_wait().unwrap().is_none());
    signal(&stalled, "INT").await;
    assert_eq!(finish(stalled).await.0, Some(130));
    machine.run(&["--config", good.to_str().unwrap(), "chat", "again"]).await;
    assert!(machine.model.requests()[2].body.contains("The configuration has changed"));
}

#[tokio::test]
async fn a_cli_backend_does_not_outlive_a_killed_process() {
    use tokio::net::unix::pipe;

    let machine = Machine::new().await;
    let fifo = machine.home.path().join("alive");
    assert!(Command::new("mkfifo").arg(&fifo).status().await.unwrap().success());
    let script = format!("/bin/cat; exec > {}; echo up; exec /bin/sleep 600", fifo.display());
    let backend = format!("{{ command: '/bin/sh', args: ['-c', '{script}'], input: 'stdin' }}");
    let defaults = format!("{{ model: 'cli/any', cliBackends: {{ cli: {backend} }} }}");
    let config = format!("{{ agents: {{ defaults: {defaults} }} }}");
    std::fs::write(machine.home.path().join("cheliped.json"), config).unwrap();

    let mut alive = pipe::OpenOptions::new().open_receiver(&fifo).unwrap();
    let keeps_it_open = pipe::OpenOptions::new().open_sender(&fifo).unwrap();
    let mut chat = machine.spawn(&["chat", "hi"]);
    alive.read_exact(&mut [0; 3]).await.unwrap();
    drop(keeps_it_open);
    chat.kill().await.unwrap();
    assert_eq!(alive.read(&mut [0]).await.unwrap(), 0, "the pipe ends when the program is dead");
}
