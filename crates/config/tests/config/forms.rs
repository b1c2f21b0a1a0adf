//! Configs as people write them, and as they come from OpenClaw.

use cheliped_config::{Config, ConfigError, Environment};

use crate::assert_has;

fn load(text: &str) -> Result<Config, ConfigError> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("config.json");
    std::fs::write(&file, text).unwrap();
    Config::load(Some(&file), &Environment::from_iter([("HOME", "/nowhere")]))
}

#[test]
fn an_id_reads_the_same_as_a_number_and_as_a_string() {
    let text = "{
        accessGroups: { crew: { members: { discord: [ID] } } },
        agents: { defaults: { heartbeat: { to: ID } }, entries: { a: { heartbeat: { to: ID } } } },
        bindings: [{ agentId: 'a', match: { channel: 'discord', guildId: ID, roles: [ID], peer: { kind: 'group', id: ID } } }],
        commands: { ownerAllowFrom: [ID] },
        cron: { failureAlert: { to: ID } },
        session: { identityLinks: { ann: [ID] } },
    }";
    let read = |id: &str| format!("{:?}", load(&text.replace("ID", id)).unwrap().gateway);
    for (number, id) in
        [("1234567890123456789", "1234567890123456789"), ("-100777", "-100777"), ("777.0", "777")]
    {
        let quoted = read(&format!("'{id}'"));
        assert_eq!((quoted.matches(&format!("\"{id}\"")).count(), &quoted), (9, &read(number)));
    }
    let rounded = load("{ commands: { ownerAllowFrom: [1.2345678901234568e18] } }");
    assert_eq!(rounded.unwrap_err().key, "commands.ownerAllowFrom[0]");
}

#[test]
fn a_whole_number_may_have_a_point_and_a_file_may_be_all_comments() {
    assert_eq!(load("{ gateway: { port: 9.0 } }").unwrap().address.port(), 9);
    assert_eq!(load("{ gateway: { port: 9.5 } }").unwrap_err().key, "gateway.port");
    assert_eq!(load("/* for now */\n// { gateway: { port: 9 } }").unwrap().address.port(), 18789);
    assert_has(load("{ gateway: {").unwrap_err().to_string(), "not valid JSON5");
}

#[test]
fn what_openclaw_has_beyond_us_loads_with_a_warning() {
    for (section, warning) in [
        ("channels: { reef: { handle: 'a' } }", "channels.reef is not supported"),
        ("models: { providers: { acme: { params: {} } } }", "models.providers.acme is left out"),
        (
            "agents: { defaults: { models: { 'a/b': { agentRuntime: { id: 'codex' } } } } }",
            "cliBackends has no codex",
        ),
        ("env: { shellEnv: { enabled: true } }", "env.shellEnv is not supported"),
        (
            "agents: { defaults: { sandbox: { backend: 'docker' } } }",
            "sandbox.backend is not supported",
        ),
        ("broadcast: { '1@g.us': ['a'] }", "broadcast.1@g.us is not supported"),
    ] {
        let config = load(&format!("{{ gateway: {{ mode: 'local' }}, {section} }}")).unwrap();
        assert_has(config.warnings.join("\n"), warning);
        assert!(config.warnings.iter().all(|it| !it.contains("gateway.mode")));
    }
}

#[test]
fn what_must_stop_names_its_key_and_its_cause() {
    for (section, key, cause) in [
        (
            "agents: { defaults: { sandbox: { backend: 'ssh' } } }",
            "agents.defaults.sandbox.backend",
            "restriction",
        ),
        (
            "models: { providers: { a: { apiKey: { source: 'exec', id: 'k' } } } }",
            "models.providers.a.apiKey",
            "source exec",
        ),
        ("channels: { slack: { botToken: 'b' } }", "channels.slack.appToken", "SLACK_APP_TOKEN"),
    ] {
        let error = load(&format!("{{ {section} }}")).unwrap_err();
        assert_eq!(error.key, key);
        assert_has(error.problem, cause);
    }
}
