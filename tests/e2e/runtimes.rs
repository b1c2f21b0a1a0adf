//! CLI backends, with shell scripts for programs.
#![cfg(unix)]

use std::time::Duration;

use cheliped::runtimes::CliBackend;
use cheliped::types::Usage;
use cheliped::wire::*;
use cheliped_testkit::Reply;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use crate::formats::until;
use crate::tools::{Probe, calls, follow};
use crate::world::*;

struct Rig {
    home: TempDir,
    parts: Parts,
    backend: Value,
}

impl Rig {
    /// The script runs in the workspace, and logs its arguments there first.
    fn new(script: &str, backend: Value) -> Self {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(
            home.path().join("agent.sh"),
            format!("printf '%s|' \"$@\" >> log; printf '\\0' >> log\n{script}"),
        )
        .unwrap();
        let defaults = json!({ "workspace": home.path(), "model": { "primary": "cli/big", "fallbacks": ["mock/main"] } });
        let base = json!({ "command": "/bin/sh", "args": ["agent.sh"], "systemPromptArg": "--system", "env": { "PATH": "/usr/bin:/bin", "API_KEY": "hush-hush" } });
        Self {
            parts: Parts::new(json!({ "agents": { "defaults": defaults } })),
            backend: merged(base, backend),
            home,
        }
    }

    async fn start(&self) -> World {
        self.parts
            .clone()
            .start_with(|builder| {
                builder.runtime("cli", CliBackend::new(from(self.backend.clone())))
            })
            .await
    }

    fn calls(&self) -> Vec<String> {
        std::fs::read_to_string(self.home.path().join("log"))
            .unwrap_or_default()
            .split_terminator('\0')
            .map(Into::into)
            .collect()
    }
}

#[tokio::test]
async fn a_session_is_resumed_until_a_reset_a_new_login_or_its_expiry() {
    let script = r#"if [ "$1" = --resume ] && [ -e expired ]; then echo "No conversation found" >&2; exit 1; fi
        echo banner; echo '{"thread_id":"s-1"}'; echo '{"item":{"type":"agent_message","text":"done"}}'; echo '{"usage":{"input_tokens":7,"output_tokens":2}}'"#;
    let mut rig = Rig::new(
        script,
        json!({ "output": "jsonl", "modelArg": "-m", "resumeArgs": ["agent.sh", "--resume", "{sessionId}"] }),
    );
    let mut world = rig.start().await;
    assert_eq!(world.chat("a", "one").await, "done");
    assert_eq!(world.entry("a").await.unwrap().total_tokens, 9);
    world.chat("a", "--yolo; $(touch pwned)").await;
    assert!(
        rig.calls()[0].starts_with("-m|big|--system|You are") && rig.calls()[0].ends_with("|one|")
    );
    assert_eq!(rig.calls()[1], "--resume|s-1|-m|big| --yolo; $(touch pwned)|");

    world.chat("a", "/new two").await;
    rig.backend["env"]["API_KEY"] = "another".into();
    let mut world = rig.start().await;
    world.chat("a", "three").await;
    std::fs::write(rig.home.path().join("expired"), "").unwrap();
    assert_eq!(world.chat("a", "four").await, "done");
    let resumed: Vec<_> = rig.calls().iter().map(|call| call.starts_with("--resume")).collect();
    assert_eq!(resumed, [false, true, false, false, true, false]);
    assert!(rig.calls()[5].ends_with(
        "User: two\n\nAssistant: done\n\nUser: three\n\nAssistant: done\n\nNow:\n\nfour|"
    ));
}

#[tokio::test]
async fn a_long_prompt_goes_to_standard_input_and_an_image_to_a_file() {
    let rig = Rig::new(
        r#"for last; do :; done; echo "$(cat) $(wc -c < "$last") ${HOME:-no home}""#,
        json!({ "maxPromptArgChars": 3, "imageArg": "-i" }),
    );
    let mut world = rig.start().await;
    world.send_with("a", "look", json!({ "attachments": [{ "content": PNG }] })).await;
    assert_eq!(world.ending("look").await.message.unwrap().content.text(), "look 70 no home");
}

#[tokio::test]
async fn only_a_program_that_never_started_is_followed_by_a_fallback() {
    let rig = Rig::new("echo \"bad key $API_KEY\" >&2; exit 3", json!({}));
    assert_has(rig.start().await.chat("a", "hi").await, "(exit status: 3): bad key [redacted]");
    assert!(rig.parts.model.requests().is_empty());
    assert_eq!(
        Rig::new("", json!({ "command": "/no/such/program" })).start().await.chat("a", "hi").await,
        "re hi"
    );
}

#[tokio::test]
async fn a_failure_shows_the_programs_last_words_and_is_not_taken_for_an_expired_session() {
    let script = r#"[ "$1" = --resume ] || { echo '{"session_id":"s","result":"done"} warning'; exit; }
        seq 5000 >&2; echo "disk full" >&2
        echo '{"result":"I mended the session expired page.","usage":{"output_tokens":9}}'; exit 1"#;
    let resume = ["agent.sh", "--resume", "{sessionId}"];
    let rig = Rig::new(script, json!({ "output": "json", "resumeArgs": resume }));
    let mut world = rig.start().await;
    assert_eq!(world.chat("a", "one").await, "done");
    assert_has(world.chat("a", "two").await, "disk full");
    assert_eq!(rig.calls().len(), 2);
}

#[tokio::test]
async fn other_accounts_cannot_see_an_image_that_a_program_gets() {
    let script = r#"for last; do :; done; ls -ld "$(dirname "$last")" | cut -c1-10"#;
    let rig = Rig::new(script, json!({ "input": "stdin", "imageArg": "-i" }));
    let mut world = rig.start().await;
    world.send_with("a", "look", json!({ "attachments": [{ "content": PNG }] })).await;
    assert_eq!(world.ending("look").await.message.unwrap().content.text(), "drwx------");
}

#[tokio::test]
async fn a_system_prompt_that_no_argument_holds_goes_to_standard_input() {
    let rig = Rig::new("grep -c 蟹蟹", json!({}));
    let world = rig.start().await;
    let more = json!({ "extraSystemPrompt": "蟹".repeat(50_000) });
    world.agent("hi", more).await.unwrap();
    world.wait("hi").await;
    assert_eq!(world.transcript("main").await.last().unwrap(), "1");
}

#[tokio::test]
async fn a_fallbacks_approved_call_runs_after_a_program_that_never_started() {
    let mut rig = Rig::new("", json!({ "command": "/no/such/program" }));
    rig.parts = rig.parts.script(follow);
    let (backend, probe) = (CliBackend::new(from(rig.backend.clone())), Probe::new("where"));
    let world = rig.parts.start_with(|it| it.runtime("cli", backend).tool(probe.clone())).await;
    let script = calls(json!([["where", { "a": "risky" }]]));
    world.send_with("a", &script, json!({ "idempotencyKey": "run" })).await;
    let pending = async || world.gateway.call(ApprovalListParams::new()).await.unwrap().pop();
    let asked = until("the approval", pending).await;
    world.gateway.call(ApprovalResolveParams::new(asked.id, Decision::AllowOnce)).await.unwrap();
    world.wait("run").await;
    assert_eq!(probe.calls().len(), 1);
}

#[tokio::test]
async fn a_runtime_is_not_asked_for_a_summary() {
    let config =
        json!({ "worker": { "compaction": { "model": "cli/big", "keepRecentTokens": 1 } } });
    let parts =
        Parts::new(config).script(|request| match words(request.messages.last().unwrap()) {
            _ if request.system.starts_with("Summarize") => Reply::text("the gist"),
            // So large that the next turn compacts.
            said if said == "long" => obey(request).usage(Usage::new(5_000_000_u64, 5_u64)),
            _ => obey(request),
        });
    let backend = CliBackend::new(from(json!({ "command": "/no/such/program" })));
    let mut world = parts.start_with(|builder| builder.runtime("cli", backend)).await;
    for text in ["first", "long", "more"] {
        assert_eq!(world.chat("a", text).await, format!("re {text}"));
    }
    assert_has(&texts(&world.last_request())[0], "the gist");
}

#[tokio::test]
async fn an_abort_and_a_restart_each_kill_the_whole_group_and_rerun_nothing() {
    for (cause, told) in [
        ("abort", None),
        ("abort after a long silence", None),
        ("restart", Some("outcome is unknown")),
    ] {
        let rig = Rig::new("(echo up; exec sleep 90) > alive & wait", json!({}));
        let fifo = rig.home.path().join("alive");
        assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
        let mut alive = pipe::OpenOptions::new().open_receiver(&fifo).unwrap();
        let keeps_it_open = pipe::OpenOptions::new().open_sender(&fifo).unwrap();
        let mut world = rig.start().await;
        world.send("a", "hi").await;
        alive.read_exact(&mut [0; 3]).await.unwrap();
        drop(keeps_it_open);

        match cause {
            "abort" => drop(world.try_send("a", "/stop", json!({})).await.unwrap()),
            "abort after a long silence" => {
                tokio::time::pause();
                pass(3600).await;
                tokio::time::resume();
                world.try_send("a", "/stop", json!({})).await.unwrap();
            }
            _ => {
                world.gateway.shutdown(Duration::ZERO).await;
                world = rig.start().await;
            }
        }
        assert_eq!(
            alive.read(&mut [0]).await.unwrap(),
            0,
            "the pipe ends when the grandchild is dead"
        );
        let ending = world.ending("hi").await;
        match told {
            Some(told) => assert_has(ending.error_message.unwrap(), told),
            None => assert_eq!(ending.state, ChatState::Aborted),
        }
        assert_eq!((rig.calls().len(), world.model_calls()), (1, 0));
    }
}

#[tokio::test]
async fn a_job_with_limited_tools_never_goes_to_an_outside_program() {
    let rig = Rig::new("echo outside", json!({}));
    let world = rig.start().await;
    for (payload, expected) in [
        (json!({ "toolsAllow": ["nap"] }), "re go"),
        (json!({ "toolsAllow": ["nap"], "fallbacks": [] }), "replace its toolsAllow"),
        (json!({ "toolsAllow": ["*"] }), "outside"),
    ] {
        let payload = merged(json!({ "kind": "agentTurn", "message": "go" }), payload);
        let job = json!({ "name": "j", "schedule": { "kind": "cron", "expr": "@yearly" }, "payload": payload });
        let run = run_job(&world.gateway, job).await;
        assert_has(run.summary.or(run.error).unwrap(), expected);
    }
    assert_eq!(rig.calls().len(), 1);
}

#[tokio::test]
async fn a_turn_is_counted_even_if_the_program_fails_or_reports_nothing() {
    let failure = r#"echo '{"is_error":true,"usage":{"input_tokens":70000},"total_cost_usd":0.5}'"#;
    for (script, output, tokens, dollars) in
        [("echo done", "text", 20..5000, 0.0), (failure, "json", 70_000..70_001, 0.5)]
    {
        let rig = Rig::new(script, json!({ "output": output }));
        let mut world = rig.start().await;
        world.chat("a", "hi").await;
        let spent = world.gateway.spending(&cheliped::gateway::Spender::Everyone).await.unwrap();
        assert!(tokens.contains(&spent.total.total()), "{spent:?}");
        assert_eq!(spent.total.dollars(), dollars);
    }
}

#[tokio::test]
async fn a_turn_with_sampling_settings_never_goes_to_an_outside_program() {
    let mut rig = Rig::new("echo outside", json!({}));
    rig.parts.config.worker.params.temperature = Some(0.0);
    assert_eq!(rig.start().await.chat("a", "hi").await, "re hi");
    assert_eq!(rig.calls().len(), 0);
}

#[tokio::test]
async fn a_resumed_turn_costs_only_what_it_adds_to_its_sessions_total() {
    let script = r#"echo x >> turns; n=$(wc -l < turns); [ $n = 3 ] && bad=true
        echo "{\"result\":\"ok\",\"is_error\":${bad:-false},\"errors\":[\"out of turns\"],\"session_id\":\"s\",\"usage\":{},\"total_cost_usd\":$n}""#;
    let rig = Rig::new(script, json!({ "output": "jsonl" }));
    let mut world = rig.start().await;
    for (text, expected) in [("1", "ok"), ("2", "ok"), ("3", "out of turns"), ("4", "ok")] {
        assert_has(world.chat("a", text).await, expected);
    }
    let spent = world.gateway.spending(&cheliped::gateway::Spender::Everyone).await.unwrap();
    assert_eq!(spent.total.dollars(), 4.0);
}

#[tokio::test]
async fn an_answer_is_shown_while_the_program_is_still_at_work() {
    let script = r#"echo '{"type":"stream_event","event":{"delta":{"text":"So far"}}}'; read -r go < gate
        echo '{"item":{"type":"agent_message","text":"Done."}}'
        echo '{"usage":{"input_tokens":100,"cached_input_tokens":90,"output_tokens":5}}'"#;
    let rig = Rig::new(script, json!({ "output": "jsonl" }));
    let gate = rig.home.path().join("gate");
    assert!(std::process::Command::new("mkfifo").arg(&gate).status().unwrap().success());
    let world = rig.start().await;
    let run = world.gateway.send("a", "hi").await.unwrap();
    let mut events = run.events();
    let shown = cheliped::RunEvent::Text("So far".into());
    while events.recv().await.unwrap().unwrap().event != shown {}
    tokio::fs::write(gate, "\n").await.unwrap();
    assert_eq!(run.reply().await.unwrap(), "Done.");
    let usage = run.ending().await.unwrap().usage;
    assert_eq!((usage.input, usage.cache_read), (10, 90));
}
