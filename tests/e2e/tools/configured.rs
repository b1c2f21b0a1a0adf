//! The built-in tools as a config file sets them up, with real files and processes.
#![cfg(target_os = "linux")]

use std::fs;
use std::path::Path;
use std::time::Duration;

use cheliped::Gateway;
use cheliped::config::{Config, Environment};
use cheliped::sqlite::Sqlite;
use cheliped::wire::*;
use cheliped_testkit::ScriptedModel;
use tempfile::TempDir;

use super::*;

struct Home {
    folder: TempDir,
    gateway: Gateway,
    model: ScriptedModel,
}

async fn start(defaults: &str, more: &str) -> Home {
    let folder = tempfile::tempdir().unwrap();
    let (home, state) = (folder.path(), folder.path().join(".cheliped"));
    fs::create_dir(&state).unwrap();
    let text = format!(
        "{{ gateway: {{ auth: {{ token: 'config-SECRET' }} }}, agents: {{ defaults: {{ model: 'mock/any', {defaults} }} }}, {more} }}"
    );
    fs::write(state.join("cheliped.json"), text).unwrap();
    fs::write(home.join("diary.txt"), "diary-SECRET").unwrap();
    let path = std::env::var("PATH").unwrap();
    let environment = Environment::from_iter([
        ("HOME", home.to_str().unwrap()),
        ("PATH", &path),
        ("ACME_KEY", "env-SECRET"),
    ]);
    let (config, model) = (Config::load(None, &environment).unwrap(), ScriptedModel::new(follow));
    let store = Sqlite::open(config.store_path()).await.unwrap();
    Home {
        gateway: config.into_builder(store).model("mock", model.clone()).start().await.unwrap(),
        folder,
        model,
    }
}

impl Home {
    /// On a kernel without Landlock a command waits for approval, which is denied.
    async fn call(&self, tool: &str, args: Value) -> String {
        let mut events = self.gateway.events();
        let run = self.gateway.send("main", &calls(json!([[tool, args]]))).await.unwrap();
        let deny = async {
            loop {
                if let Event::ApprovalRequested(asked) = &*events.recv().await.unwrap() {
                    eprintln!(
                        "SKIPPED: there is no sandbox here, so a command was refused instead"
                    );
                    self.gateway
                        .call(ApprovalResolveParams::new(&asked.id, Decision::Deny))
                        .await
                        .unwrap();
                }
            }
        };
        tokio::select! {
            reply = run.reply() => reply.unwrap(),
            never = deny => never,
        }
    }
}

async fn until(holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(secs(60), wait).await.unwrap();
}

#[tokio::test]
async fn neither_a_file_tool_nor_a_command_reads_the_store_a_secret_or_a_users_file() {
    let home = start("", "").await;
    let workspace = home.folder.path().join(".cheliped/workspace");
    home.gateway.send("private", "store-SECRET").await.unwrap().reply().await.unwrap();
    for (index, outside) in
        ["../state.db-wal", "../cheliped.json", "../../diary.txt"].into_iter().enumerate()
    {
        assert_has(String::from_utf8_lossy(&fs::read(workspace.join(outside)).unwrap()), "SECRET");
        let (link, absolute) =
            (format!("link{index}"), workspace.join(outside).canonicalize().unwrap());
        std::os::unix::fs::symlink(outside, workspace.join(&link)).unwrap();
        for path in [outside, &link, absolute.to_str().unwrap()] {
            let attempts = [
                ("read", json!({ "path": path })),
                ("grep", json!({ "pattern": "SEC.ET", "path": path })),
                ("UploadUserFile", json!({ "file_path": path })),
                ("exec", json!({ "command": format!("grep -a SEC.ET {path} || echo error; env") })),
            ];
            for (tool, args) in attempts {
                let result = home.call(tool, args).await;
                assert!(
                    result.contains("error") && !result.contains("SECRET"),
                    "{tool} {path}: {result}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_workspace_that_holds_the_store_is_refused() {
    let home = start("workspace: '~'", "").await;
    for (tool, args) in [
        ("read", json!({ "path": ".cheliped/cheliped.json" })),
        ("exec", json!({ "command": "cat .cheliped/cheliped.json" })),
    ] {
        let result = home.call(tool, args).await;
        assert!(result.contains("error") && !result.contains("SECRET"), "{tool}: {result}");
    }
}

#[tokio::test]
async fn an_erase_kills_and_forgets_the_sessions_background_commands() {
    let home = start("", "tools: { exec: { sandbox: { enabled: false } } }").await;
    let pid = home.folder.path().join(".cheliped/workspace/pid");
    let command = "echo $$ > new; mv new pid; exec sleep 90";
    home.call("exec", json!({ "command": command, "background": true })).await;
    until(|| pid.exists()).await;
    let process = Path::new("/proc").join(fs::read_to_string(pid).unwrap().trim());
    assert!(process.exists());

    let erase = from::<SessionsDeleteParams>(json!({ "key": "main", "deleteTranscript": true }));
    home.gateway.call(erase).await.unwrap();
    assert!(!process.exists());
    assert_has(&home.call("process", json!({ "action": "list" })).await, "no background commands");
}

#[tokio::test]
async fn an_abort_inside_a_sleep_kills_its_processes_and_nothing_follows() {
    let home = start("", "tools: { exec: { sandbox: { enabled: false } } }").await;
    let pids = home.folder.path().join(".cheliped/workspace/pids");
    let turn = calls(
        json!([["exec", { "command": "(sleep 90 & echo $! > first; wait) & sleep 90 & until [ -s first ]; do :; done; echo $(cat first) $! $$ > all; mv all pids; wait", "yieldMs": 100_000 }]]),
    );
    for (round, by_chat) in [false, true].into_iter().enumerate() {
        let (mut events, id) = (home.gateway.events(), format!("run-{round}"));
        if by_chat {
            home.gateway.call(ChatSendParams::new("main", &turn, &id)).await.unwrap();
        } else {
            home.gateway
                .run(AgentParams::new(&turn, &id).session_key("main".to_owned()))
                .await
                .unwrap();
        }
        until(|| pids.exists()).await;
        let running = fs::read_to_string(&pids).unwrap();
        let is_alive = |pid: &str| {
            fs::read_to_string(Path::new("/proc").join(pid).join("stat"))
                .is_ok_and(|stat| !stat.contains(") Z "))
        };
        assert_eq!(running.split_whitespace().filter(|pid| is_alive(pid)).count(), 3);

        assert!(home.gateway.call(ChatAbortParams::new("main")).await.unwrap().aborted);
        until(|| !running.split_whitespace().any(is_alive)).await;
        let ending = loop {
            match &*events.recv().await.unwrap() {
                Event::Chat(event) if event.state != ChatState::Delta => break event.state,
                _ => {}
            }
        };
        assert_eq!((ending, home.model.requests().len()), (ChatState::Aborted, round + 1));
        [pids.clone(), pids.with_file_name("first")]
            .iter()
            .for_each(|file| fs::remove_file(file).unwrap());
    }
}

#[tokio::test]
async fn command_rules_reach_every_part_of_a_command() {
    let home =
        start("", "tools: { deny: ['Bash(touch:*)'], exec: { sandbox: { enabled: false } } }")
            .await;
    assert_has(
        home.call("exec", json!({ "command": "echo $(true && touch made)" })).await,
        "error",
    );
    assert!(!home.folder.path().join(".cheliped/workspace/made").exists());
}

#[tokio::test]
async fn an_mcp_server_that_cannot_start_is_reported_to_the_model() {
    let home = start("", "mcp: { servers: { gone: { command: '/nonexistent/server' } } }").await;
    home.gateway.send("main", "hi").await.unwrap().reply().await.unwrap();
    assert_has(&texts(&home.model.requests()[0])[0], "The tools of gone are unavailable");
}

#[tokio::test]
async fn the_default_tools_and_prompt_stay_small() {
    let home = start("", "").await;
    home.gateway.send("main", "hi").await.unwrap().reply().await.unwrap();
    let request = home.model.requests().remove(0);
    let tools = request.tools.iter().map(|tool| json!({ "type": "function", "function": { "name": tool.name, "description": tool.description, "parameters": tool.parameters } }));
    let bytes = request.system.len() + tools.collect::<Value>().to_string().len();
    assert!(
        request.tools.len() >= 20 && bytes < 11_000,
        "{} tools, {bytes} bytes",
        request.tools.len()
    );
}

#[tokio::test]
async fn tools_take_the_names_and_the_arguments_that_models_really_write() {
    let home = start("", "").await;
    home.call("Write", json!({ "path": "a.txt", "content": "one\nit’s “two”  \nthree" })).await;
    let edits = json!([{ "oldText": "it's \"two\"\nthree", "newText": "2" }]).to_string();
    assert_has(home.call("edit", json!({ "path": "a.txt", "edits": edits })).await, "Edited");
    assert_eq!(
        home.call("READ", json!({ "path": "a.txt", "offset": "2", "limit": "5" })).await,
        "2"
    );
    assert_has(home.call("read", json!({ "path": "a.txt", "offset": "two" })).await, "offset");
}

#[tokio::test]
async fn a_job_may_be_a_command_whose_words_stay_words() {
    let home = start("", "").await;
    let cases = [
        (json!({ "argv": ["echo", "it's $HOME; id"] }), "ok", Some("it's $HOME; id")),
        (
            json!({ "argv": ["cat"], "input": "a'b %s", "outputMaxBytes": 5 }),
            "ok",
            Some("a'b % [cut]"),
        ),
        (json!({ "argv": ["true"] }), "ok", None),
        (
            json!({ "argv": ["echo", "(Command exited with code 3)"] }),
            "ok",
            Some("(Command exited with code 3)"),
        ),
        (
            json!({ "argv": ["sh", "-c", "echo Saved to /workspace/a.csv; exit 1"], "outputMaxBytes": 25 }),
            "error",
            Some("Saved to /workspace/a.csv [cut]"),
        ),
        (
            json!({ "argv": ["printf", "MEDIA: a\\n(Command post)"] }),
            "ok",
            Some("MEDIA: a\n(Command post)"),
        ),
        (
            json!({ "argv": ["sh", "-c", "exit $CODE"], "env": { "CODE": "3" } }),
            "error",
            Some("(Command exited with code 3)"),
        ),
    ];
    for (payload, status, summary) in cases {
        let payload = merged(json!({ "kind": "command" }), payload);
        let job = json!({ "name": "c", "schedule": { "kind": "cron", "expr": "@yearly" }, "payload": payload, "delivery": { "mode": "none" } });
        let run = run_job(&home.gateway, job).await;
        assert_eq!((run.status.unwrap().as_str(), run.summary.as_deref()), (status, summary));
    }
    assert!(home.model.requests().is_empty());
}
