//! `cheliped init`, `config check` and `doctor`.

use cheliped_testkit::{HttpReply, HttpStub};
use serde_json::{Value, json};

use crate::Machine;

#[track_caller]
pub(crate) fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in {text}"));
}

#[track_caller]
pub(crate) fn assert_lacks(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(!text.contains(part), "{part:?} in {text}"));
}

fn configure(machine: &Machine, config: impl ToString) {
    std::fs::write(machine.home.path().join("cheliped.json"), config.to_string()).unwrap();
}

/// The exit code, and each finding as `status subject: fix`. The sandbox depends on the machine.
async fn doctor(machine: &Machine) -> (Option<i32>, String) {
    let (code, output) = machine.run(&["doctor", "--json"]).await;
    assert_lacks(&output, &["s3cret"]);
    let verdict: Value = serde_json::from_str(&output).unwrap();
    assert_eq!(verdict["ok"], code == Some(0));
    let line = |it: &Value| {
        format!("{} {}: {}\n", it["status"], it["subject"], it["fix"]).replace('"', "")
    };
    (code, verdict["findings"].as_array().unwrap().iter().map(line).collect())
}

/// Every chat platform and a model's server, which accept only secrets with `good` in them.
async fn platforms() -> HttpStub {
    HttpStub::start(|request| {
        let credentials = [&request.target, request.header("authorization").unwrap_or_default()];
        let me = json!({ "ok": true, "result": { "id": 7, "username": "a_bot" }, "id": "7", "user_id": "U7", "url": "ws://127.0.0.1:1" });
        match credentials.concat().contains("good") {
            true => HttpReply::json(200, me.to_string()),
            false if request.target.starts_with("/slack") => HttpReply::json(200, r#"{"ok":false,"error":"invalid_auth"}"#),
            false => HttpReply::json(401, "{}"),
        }
    })
    .await
}

fn channels(platforms: &HttpStub, bot: &str, app: &str) -> Value {
    json!({
        "telegram": { "apiRoot": platforms.url(), "botToken": format!("7:{app}") },
        "discord": { "apiRoot": platforms.url(), "token": app },
        "slack": { "apiRoot": format!("{}/slack", platforms.url()), "botToken": bot, "appToken": app },
    })
}

#[tokio::test]
async fn init_writes_a_config_whose_examples_are_valid_and_never_overwrites() {
    let machine = Machine::new().await;
    let file = machine.home.path().join("new/mine.json");
    let run = async |command: &[&str]| {
        machine.run(&[command, &["--config", file.to_str().unwrap()]].concat()).await
    };
    assert_eq!(run(&["init"]).await.0, Some(0));
    assert_eq!(
        run(&["config", "check"]).await,
        (Some(0), format!("{} is valid.\n", file.display()))
    );

    let uncomment = |line: &str| {
        let example = line.trim().strip_prefix("// ").filter(|it| it.ends_with(','));
        example
            .unwrap_or(line)
            .replace("${DATABASE_URL}", "postgres://127.0.0.1:1/a")
            .replace("${", "{")
            + "\n"
    };
    let edited: String = std::fs::read_to_string(&file).unwrap().lines().map(uncomment).collect();
    assert_has(&edited, &["\ntelegram: {", "\nstore: {"]);
    std::fs::write(&file, &edited).unwrap();
    assert_eq!(
        run(&["config", "check"]).await,
        (Some(0), format!("{} is valid.\n", file.display()))
    );

    let (code, output) = run(&["init"]).await;
    assert!(code == Some(1) && output.contains("exists already"), "{output}");
    assert_eq!(std::fs::read_to_string(&file).unwrap(), edited);
}

#[tokio::test]
async fn config_check_finds_what_a_start_would_refuse_and_leaves_the_disk_as_it_was() {
    let machine = Machine::new().await;
    for (config, expected, text) in [
        ("{ logging: {} }", 0, "warning: logging is not supported"),
        (
            "{ session: {\nreset: { atHuor: 4 } } }",
            78,
            "cheliped.json:2: session.reset.atHuor: unknown key",
        ),
        ("{ bindings: [{ agentId: 'x', match: { channel: 'y' } }] }", 78, "bindings[0].agentId"),
        (
            "{ agents: { defaults: { userTimezone: 'Mars/Base' } } }",
            78,
            "agents.defaults.userTimezone",
        ),
        ("{ agents: { defaults: { heartbeat: { every: 'often' } } } }", 78, "heartbeat.every"),
        (
            "{ agents: { defaults: { workspace: 'cheliped.json' } } }",
            78,
            "cannot create the workspace",
        ),
    ] {
        configure(&machine, config);
        let (code, output) = machine.run(&["config", "check"]).await;
        assert!(code == Some(expected) && output.contains(text), "{output}");
        let files = std::fs::read_dir(machine.home.path()).unwrap();
        let files = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
        assert_eq!(Vec::from_iter(files), [config]);
    }
}

#[tokio::test]
async fn doctor_passes_with_and_without_a_gateway_and_takes_no_update() {
    let (machine, platforms) = (Machine::new().await, platforms().await);
    let mut config = json!({
        "gateway": { "port": 0 },
        "tools": { "exec": { "sandbox": { "enabled": false } } },
        "models": { "providers": { "stub": { "baseUrl": machine.model.url(), "models": [{ "id": "m" }] } } },
    });
    configure(&machine, &config);
    assert_eq!(doctor(&machine).await.0, Some(0));

    // It starts without the channels, so that each request to them is the doctor's.
    let _gateway = machine.gateway().await;
    config["channels"] = channels(&platforms, "good-s3cret", "good-s3cret");
    configure(&machine, &config);
    let (code, findings) = doctor(&machine).await;
    assert_eq!(code, Some(0), "{findings}");
    assert_has(&findings, &["ok gateway", "ok store", "ok model stub/m", "note sandbox"]);
    assert_has(&findings, &["ok channel telegram/", "ok channel slack/", "ok channel discord/"]);
    let mut calls = Vec::from_iter(
        platforms.requests().into_iter().map(|it| it.target.rsplit('/').next().unwrap().to_owned()),
    );
    calls.sort();
    assert_eq!(calls, ["@me", "apps.connections.open", "auth.test", "getMe"]);
}

#[tokio::test]
async fn doctor_names_the_fix_for_each_failure() {
    let (machine, platforms) = (Machine::new().await, platforms().await);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let model = json!({ "primary": "stub/m", "fallbacks": ["absent/m", "coder/m"] });
    let config = json!({
        "gateway": { "port": taken.local_addr().unwrap().port() },
        "agents": { "defaults": { "model": model, "cliBackends": { "coder": { "command": "no-such-program" } } } },
        "models": { "providers": { "stub": { "baseUrl": platforms.url(), "apiKey": "s3cret" } } },
        "channels": channels(&platforms, "good-s3cret", "s3cret"),
    });
    configure(&machine, config);
    std::fs::write(machine.home.path().join("state.db"), "not a database").unwrap();
    let (code, findings) = doctor(&machine).await;
    assert_eq!(code, Some(1));
    assert_has(
        &findings,
        &[
            "failed gateway: stop what listens there",
            "failed store: see that the disk has room",
            "failed model stub/m: put a valid key in models.providers.stub.apiKey",
            "failed model absent/m: give models.providers.absent a baseUrl",
            "failed model coder/m: install it",
            "failed channel telegram/default: correct channels.telegram.botToken",
            "failed channel discord/default: correct channels.discord.token",
            "failed channel slack/default: correct channels.slack.appToken",
        ],
    );

    configure(&machine, "{ sesion: {} }");
    let (code, output) = machine.run(&["doctor"]).await;
    assert!(
        code == Some(1) && output.starts_with("FAILED config: ") && output.contains("fix: "),
        "{output}"
    );
}

#[tokio::test]
async fn a_channel_without_a_group_policy_takes_the_general_one() {
    let (machine, (sender, mut sent)) =
        (Machine::new().await, tokio::sync::mpsc::unbounded_channel());
    let telegram = HttpStub::start(move |request| {
        let (from, chat) = (
            json!({ "id": 1, "first_name": "U", "is_bot": false }),
            json!({ "id": -5, "type": "group" }),
        );
        let message =
            json!({ "message_id": 1, "date": 1, "from": from, "chat": chat, "text": "hello" });
        let result = match request.target.rsplit('/').next().unwrap() {
            "getUpdates" if request.body.contains("offset") => {
                return HttpReply::events([" "]).stalled();
            }
            "getUpdates" => json!([{ "update_id": 1, "message": message }]),
            "sendMessage" => {
                json!({ "message_id": sender.send(request.body.clone()).map_or(0, |()| 2) })
            }
            _ => json!({ "id": 7, "username": "a_bot" }),
        };
        HttpReply::json(200, json!({ "ok": true, "result": result }).to_string())
    })
    .await;
    let bot = json!({ "apiRoot": telegram.url(), "botToken": "7:a", "requireMention": false });
    let config = json!({
        "models": { "providers": { "stub": { "baseUrl": machine.model.url(), "models": [{ "id": "m" }] } } },
        "channels": { "defaults": { "groupPolicy": "open" }, "telegram": bot },
    });
    configure(&machine, config);
    let _gateway = machine.gateway().await;
    assert_has(&sent.recv().await.unwrap(), &["-5", "1q 0a"]);
}

#[tokio::test]
async fn doctor_says_who_is_an_owner_with_and_without_a_gateway() {
    let machine = Machine::new().await;
    let hook = json!({ "secret": "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "url": "http://127.0.0.1:1/", "allowFrom": ["ada", "ben"] });
    configure(&machine, json!({ "gateway": { "port": 0 }, "channels": { "webhook": hook } }));
    assert_has(&machine.run(&["doctor"]).await.1, &["owners on webhook/default: ada; anyone else"]);
    let _gateway = machine.gateway().await;
    assert_has(&machine.run(&["doctor"]).await.1, &["owners on webhook/default: ada; anyone else"]);
}
