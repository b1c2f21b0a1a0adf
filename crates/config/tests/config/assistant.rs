//! `.env`, the keys of skills, search, transcription, starter files and older configs.

use cheliped_config::Environment;
use cheliped_config::openclaw::MigratedConfig;
use serde_json::{Value, json};

use crate::{Home, assert_has};

#[test]
fn dotenv_is_read_as_people_write_it() {
    let home = Home::new("env: { vars: { A: 'config', G: 'config' } }");
    let lines = "\u{feff}# keys\r\nexport A=plain # note\r\n\r\nB = \"two\\nlines # kept\"\r\nC='a$b\\n'\r\nD=x#y\r\nE=\"one\r\ntwo\"\r\nF=file";
    home.write(".env", lines);
    let machine = home.load_with(&[("F", "process")]).unwrap().gateway.worker.skills.machine;
    let values = Vec::from_iter(machine.variables.values().map(|it| it.expose()));
    assert_eq!(
        values,
        ["plain", "two\nlines # kept", "a$b\\n", "x#y", "one\ntwo", "process", "config"]
    );

    for (text, problem) in
        [("A=1\nsk-4417", "expected NAME=value"), ("A=1\nB='sk-4417", "never closed")]
    {
        home.write(".env", text);
        let error = home.load().unwrap_err();
        assert_has(error.to_string(), problem);
        assert!(error.line == Some(2) && !error.to_string().contains("4417"), "{error}");
    }
}

#[test]
fn commands_get_no_variable_that_the_gateway_uses_itself() {
    let home = Home::new("gateway: { auth: { token: '${LOGIN}' } }");
    home.write(".env", "LOGIN=a\nOPENAI_API_KEY=b\nCHELIPED_SECRETS_KEY=0123456789abcdef0123456789abcdef\nNOTION_KEY=c\n");
    let machine = home.load_with(&[("GH_TOKEN", "d")]).unwrap().gateway.worker.skills.machine;
    assert_eq!(Vec::from_iter(machine.variables.keys()), ["NOTION_KEY"]);
    assert_eq!(
        Vec::from_iter(machine.on_request.keys()),
        ["GH_TOKEN", "HOME", "LOGIN", "OPENAI_API_KEY"]
    );
}

#[test]
fn an_edit_of_dotenv_is_a_change_of_the_config() {
    let home = Home::new("");
    let before = home.load().unwrap().outline;
    home.write(".env", "NOTION_KEY=a");
    assert_eq!(before.differences(&home.load().unwrap().outline), ["env.NOTION_KEY"]);
}

#[test]
fn a_feature_that_lacks_something_is_off_and_says_so() {
    for (sections, warning) in [
        (
            "skills: { entries: { a: { apiKey: '${ABSENT}' } } }",
            "skills.entries.a.apiKey is left out",
        ),
        ("tools: { web: { search: { provider: 'brave' } } }", "BRAVE_API_KEY"),
        ("tools: { web: { search: { provider: 'searxng' } } }", "SEARXNG_BASE_URL"),
        ("tools: { web: { search: { provider: 'other' } } }", "brave or searxng"),
        ("tools: { media: { models: [{ provider: 'other' }] } }", "only with capabilities"),
        ("tools: { media: { audio: { models: [{ provider: 'other' }] } } }", "no provider other"),
        (
            "tools: { media: { audio: { scope: { default: 'deny' } }, models: [{ command: 'a' }] } }",
            "scope",
        ),
    ] {
        assert_has(Home::new(sections).load().unwrap().warnings.concat(), warning);
    }
    let complete = "skills: { entries: { a: { config: { b: 1 } } } }, tools: { media: { models: [{ type: 'cli', command: 'a' }] } },
        plugins: { entries: { searxng: { enabled: true, config: { webSearch: { baseUrl: 'http://127.0.0.1:1' } } } } }";
    assert_eq!(Home::new(complete).load().unwrap().warnings, [""; 0]);
}

#[test]
fn only_an_empty_workspace_gets_starter_files() {
    let agents = "agents: { entries: { a: { workspace: 'new' }, b: { workspace: 'used' } } }";
    let home = Home::new(agents);
    std::fs::create_dir(home.folder.path().join("used")).unwrap();
    home.write("used/notes.txt", "");
    home.load().unwrap().seed_workspaces().unwrap();
    let count = |name| home.folder.path().join(name).read_dir().unwrap().count();
    assert_eq!([count("new"), count("used")], [3, 1]);
}

#[test]
fn the_keys_of_earlier_releases_are_brought_up_to_date() {
    let home = Home::new(
        "agent: { model: 'openai/gpt-5', memorySearch: { enabled: false }, llm: {} },
        identity: { name: 'Crab' },
        telegram: { botToken: '${BOT}', streamMode: 'off', heartbeat: { showOk: true } },
        routing: { groupChat: { requireMention: false, historyLimit: 5 } },
        session: { idleMinutes: 30, maintenance: { pruneDays: 7 } },
        tools: { exec: { timeoutSec: 9 } },
        mcp: { servers: { a: { type: 'http', url: 'http://127.0.0.1:1', disabled: true, timeout: 2 } } }",
    );
    home.write(".env", "BOT=1:a");
    let (source, state) = (home.folder.path(), tempfile::tempdir().unwrap());
    let environment =
        Environment::from_iter([("CHELIPED_STATE_DIR", state.path().to_str().unwrap())]);
    let moved =
        MigratedConfig::read(Some(&source.join("cheliped.json")), source, &environment).unwrap();
    let telegram = json!({ "botToken": "${BOT}", "streaming": { "mode": "off" }, "heartbeatVisibility": { "showOk": true }, "requireMention": false });
    let server = json!({ "transport": "streamable-http", "url": "http://127.0.0.1:1", "enabled": false, "requestTimeoutMs": 2000 });
    assert_eq!(
        moved.text().parse::<Value>().unwrap(),
        json!({
            "agents": { "defaults": { "model": "openai/gpt-5" }, "entries": { "main": { "identity": { "name": "Crab" } } } },
            "memory": { "search": { "enabled": false } },
            "channels": { "telegram": telegram },
            "messages": { "groupChat": { "historyLimit": 5 } },
            "session": { "reset": { "idleMinutes": 30 }, "maintenance": { "pruneAfter": "7d" } },
            "tools": { "exec": { "timeoutSeconds": 9 } },
            "mcp": { "servers": { "a": server } },
        })
    );
    assert_has(moved.upgraded.join("\n"), "agents.defaults.llm is retired");
    moved.preview(&state.path().join("cheliped.json"), &environment).unwrap();
}

#[test]
fn a_channel_takes_its_part_of_the_settings_for_all_channels() {
    let shared = "modelByChannel: { telegram: { '1': 'MODEL' }, irc: { '2': 'c/d' } }, defaults: { botLoopProtection: {} }";
    let load = |model| {
        let shared = shared.replace("MODEL", model);
        Home::new(&format!("channels: {{ {shared}, telegram: {{ botToken: '1:a' }} }}")).load()
    };
    assert_eq!(load("a/b").unwrap().warnings, [""; 0]);
    assert_eq!(load("bare").unwrap_err().key, "channels.telegram.modelByChat.1");
}

#[test]
fn what_would_silently_do_nothing_is_refused() {
    for (sections, problem) in [
        (
            "tools: { exec: { mode: 'deny' } }, a: [1, null, 1.5], tools: {}",
            "the key tools stands twice",
        ),
        (
            "tools: { web: { fetch: { ssrfPolicy: { blockedHostnames: ['a.example:80'] } } } }",
            "more than a host",
        ),
        ("gateway: { auth: { token: '$ABSENT' } }", "ABSENT is not set"),
    ] {
        assert_has(Home::new(sections).load().unwrap_err().to_string(), problem);
    }
}

#[test]
fn an_empty_section_is_a_change_of_the_config() {
    let [without, with] = ["", "channels: { telegram: {} }"].map(|sections| {
        Home::new(sections).load_with(&[("TELEGRAM_BOT_TOKEN", "1:a")]).unwrap().outline
    });
    assert_eq!(with.differences(&without), ["channels.telegram"]);
}

#[cfg(feature = "local-model")]
#[test]
fn commands_do_not_get_the_local_models_token() {
    let home = Home::new("");
    home.write(".env", "HF_TOKEN=a\nNOTION_KEY=b\n");
    let machine = home.load().unwrap().gateway.worker.skills.machine;
    assert_eq!(Vec::from_iter(machine.variables.keys()), ["NOTION_KEY"]);
}
