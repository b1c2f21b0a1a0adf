//! Config files.

use cheliped_config::{Config, ConfigError, Environment};
use cheliped_gateway::GatewayConfig;
use cheliped_testkit::{HttpReply, HttpStub};
use tempfile::TempDir;

use crate::assert_has;

type Loaded = (TempDir, Result<Config, ConfigError>);

fn load_all(files: &[(&str, &[u8])]) -> Loaded {
    load_all_with(files, &[("SECRET", "s3cret")])
}

fn load_all_with(files: &[(&str, &[u8])], vars: &[(&str, &str)]) -> Loaded {
    let home = tempfile::tempdir().unwrap();
    let state = home.path().join(".cheliped");
    std::fs::create_dir(&state).unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(state.join(name), bytes).unwrap());
    let config = Config::load(
        None,
        &Environment::from_iter(
            vars.iter().copied().chain([("HOME", home.path().to_str().unwrap())]),
        ),
    );
    (home, config)
}

fn load(text: &str) -> Result<Config, ConfigError> {
    load_all(&[("cheliped.json", text.as_bytes())]).1
}

#[test]
fn without_a_file_it_listens_on_loopback_with_a_token_of_its_own() {
    let (home, config) = load_all(&[]);
    let mut config = config.unwrap();
    assert_eq!((config.address.to_string(), config.warnings.len()), ("127.0.0.1:18789".into(), 0));
    assert_eq!(
        config.gateway.agents.defaults.workspace,
        Some(home.path().join(".cheliped/workspace"))
    );
    config.ensure_token().unwrap();
    let token = std::mem::replace(&mut config.server.token, cheliped_types::Token::new(""));
    config.ensure_token().unwrap();
    assert_eq!((token.expose().len(), &token), (64, &config.server.token));
    assert!(!format!("{config:?}").contains(token.expose()));

    let named = Config::load(
        Some(&home.path().join("typo.json")),
        &Environment::from_iter([("HOME", "/nowhere")]),
    );
    assert_has(named.unwrap_err().to_string(), "typo.json: the file cannot be read");
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text =
        "// mine\r\n{ gateway: { port: 9, }, agents: { defaults: { workspace: '~/größe' } } }\r\n";
    let utf16 = |bom: &str, unit: fn(u16) -> [u8; 2]| {
        format!("{bom}{text}").encode_utf16().flat_map(unit).collect()
    };
    let forms: [Vec<u8>; 5] = [
        text.into(),
        format!("\u{feff}{text}").into(),
        utf16("\u{feff}", u16::to_le_bytes),
        utf16("\u{feff}", u16::to_be_bytes),
        utf16("", u16::to_le_bytes),
    ];
    for bytes in forms {
        let (home, config) = load_all(&[("cheliped.json", &bytes)]);
        let config = config.unwrap();
        assert_eq!(
            (config.address.port(), config.gateway.agents.defaults.workspace),
            (9, Some(home.path().join("größe")))
        );
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (section, key, problem) in [
        (
            "agents: { defaults: { timeoutSeconds: 'soon' } }",
            "agents.defaults.timeoutSeconds",
            "expected a whole number, found string",
        ),
        (
            "agents: { defaults: { timeoutSecond: 5 } }",
            "agents.defaults.timeoutSecond",
            "nearest valid key is timeoutSeconds",
        ),
        (
            "agents: { entries: { a: { model: { primry: 'a/b' } } } }",
            "agents.entries.a.model.primry",
            "nearest valid key is primary",
        ),
        ("agents: { defaults: { model: 'gpt' } }", "agents.defaults.model", "provider/model"),
        (
            "agents: { defaults: { compaction: { enabled: 1 } } }",
            "agents.defaults.compaction.enabled",
            "expected a boolean",
        ),
        (
            "agents: { defaults: { retry: { maxWait: 1 } } }",
            "agents.defaults.retry.maxWait",
            "nearest valid key is maxWaitSeconds",
        ),
        (
            "agents: { defaults: { cliBackends: { x: { args: [] } } } }",
            "agents.defaults.cliBackends.x",
            "missing field `command`",
        ),
        (
            "budgets: { agents: { main: { daily: { ust: 1 } } } }",
            "budgets.agents.main.daily.ust",
            "nearest valid key is usd",
        ),
        ("Gateway: {}", "Gateway", "nearest valid key is gateway"),
        (
            "bindings: [{ agentId: 'a', match: { channel: 'x' } }, { match: { channel: 'x' } }]",
            "bindings[1]",
            "missing field `agentId`",
        ),
        ("session: { reset: { atHour: 24 } }", "session.reset.atHour", "0 to 23"),
        ("session: { dmScope: 'per-user' }", "session.dmScope", "per-peer"),
        ("gateway: { auth: 's3cret' }", "gateway.auth", "expected an object, found string"),
        ("gateway: { auth: { mode: 'none' } }", "gateway.auth.mode", "`token`, `password`"),
        ("gateway: { auth: { token: '${UNSET}' } }", "gateway.auth.token", "UNSET is not set"),
        ("gateway: { roles: { default: 'a' } }", "gateway.roles", "restriction"),
        (
            "agents: { entries: { a: { sandbox: { docker: { memory: 'much' } } } } }",
            "agents.entries.a.sandbox.docker.memory",
            "512m",
        ),
        ("tools: { toolsBySender: { 'username:a': {} } }", "tools.toolsBySender", "id:<id>"),
        ("broadcast: { 'slack:C1': ['a'] }", "broadcast.slack:C1", "restriction"),
        (
            "tools: { exec: { sandbox: { netwrok: false } } }",
            "tools.exec.sandbox.netwrok",
            "nearest valid key is network",
        ),
        (
            "mcp: { servers: { a: { url: 'http://127.0.0.1:1', transport: 'sse' } } }",
            "mcp.servers.a.transport",
            "streamable",
        ),
        ("tools: { denny: ['read'] }", "tools.denny", "nearest valid key is deny"),
        (
            "models: { providers: { p: { baseUrl: 'localhost:80' } } }",
            "models.providers.p.baseUrl",
            "http://",
        ),
        (
            "models: { providers: { p: { baseUrl: 'http://h', apiKey: 's3cret\\nx' } } }",
            "models.providers.p.apiKey",
            "HTTP header",
        ),
        ("gateway: { port: 80 80 }", "", "not valid JSON5"),
    ] {
        let error = load(&format!("{{\n  // a comment\n  {section},\n}}")).unwrap_err();
        assert_eq!((&*error.key, error.line), (key, Some(3)), "{error}");
        assert_has(&error.problem, problem);
        assert!(!error.to_string().contains("s3cret"));
    }
}

#[test]
fn what_only_openclaw_has_gives_one_warning_each() {
    let config = load("{ $schema: 'x', browser: { a: '${UNSET}', b: 1 }, gateway: { tls: { enabled: false } }, tools: { fs: {} } }").unwrap();
    assert_eq!(
        config.warnings,
        ["browser", "tools.fs"].map(|key| format!("{key} is not supported, and is ignored"))
    );
}

#[test]
fn references_are_resolved() {
    let secrets = "secrets: { providers: { vault: { source: 'file', path: 'vault.json' }, one: { source: 'file', path: 'one', mode: 'singleValue' } } }";
    for (token, resolved) in [
        ("'a-${SECRET}-${OWN}-$${SECRET}-${lower}-${'", "a-s3cret-mine-${SECRET}-${lower}-${"),
        ("{ source: 'env', provider: 'default', id: 'SECRET' }", "s3cret"),
        ("{ source: 'file', provider: 'vault', id: '/gateway/token' }", "from json"),
        ("{ source: 'file', provider: 'one', id: 'value' }", "from a line"),
    ] {
        let text = format!(
            "{{ env: {{ vars: {{ OWN: 'mine', SECRET: 'loses' }} }}, {secrets}, gateway: {{ auth: {{ token: {token} }} }} }}"
        );
        let (_home, config) = load_all(&[
            ("cheliped.json", text.as_bytes()),
            ("vault.json", br#"{"gateway":{"token":"from json"}}"#),
            ("one", b"from a line\n"),
        ]);
        assert_eq!(config.unwrap().server.token.expose(), resolved);
    }
}

#[test]
fn includes_merge_in_order_and_keep_their_own_lines() {
    let with = |b: &str| {
        let root = b"{ gateway: { $include: ['a', './b'], bind: 'lan' } }";
        load_all(&[
            ("cheliped.json", root),
            ("a", b"{ port: 1, bind: 'custom', auth: { token: 't' } }"),
            ("b", b.as_bytes()),
            ("../outside", b"{}"),
        ])
        .1
    };
    let config = with("{ port: 2 }").unwrap();
    assert_eq!((&*config.address.to_string(), config.server.token.expose()), ("0.0.0.0:2", "t"));
    for (b, message) in [
        ("{\n\nport: true }", "/b:3: gateway.port: expected a whole number"),
        ("{ $include: 'b' }", "/b:1: gateway.$include: b includes itself"),
        ("{ $include: '../outside' }", "is outside"),
        ("{ $include: 'missing' }", "cannot read missing"),
    ] {
        assert_has(with(b).unwrap_err().to_string(), message);
    }
}

#[test]
fn a_load_lists_the_files_that_it_tried_whether_or_not_it_fails() {
    let secret =
        "{ secrets: { providers: { p: { path: '${HOME}/.cheliped/key', mode: 'singleValue' } } },
        gateway: { auth: { token: { source: 'file', provider: 'p', id: 'value' } } } }";
    let cases: [(&str, &[&str], bool); 6] = [
        ("{", &[], false),
        ("{ $include: 'missing' }", &["missing"], false),
        ("{ $include: ['fine', 'outer'] }", &["fine", "outer", "broken"], false),
        ("{ channels: { telegram: { tokenFile: 'missing' } } }", &["missing"], false),
        (&secret.replace("/key", "/missing"), &["missing"], false),
        (secret, &["key"], true),
    ];
    for (text, others, is_good) in cases {
        let (_home, config) = load_all(&[
            ("cheliped.json", text.as_bytes()),
            ("fine", b"{}"),
            ("outer", b"{ $include: 'broken' }"),
            ("broken", b"{"),
            ("key", b"a token that is long enough"),
        ]);
        assert_eq!(config.is_ok(), is_good, "{text}");
        let tried = config.map_or_else(|error| error.tried, |config| config.outline.files);
        assert!(tried.iter().all(|file| file.parent().unwrap().exists()), "{tried:?}");
        let names = Vec::from_iter(
            tried.iter().map(|file| file.file_name().unwrap()).filter(|name| *name != ".env"),
        );
        assert_eq!(names, [&["cheliped.json"], others].concat(), "{text}");
    }
}

#[test]
fn the_workers_keys_share_a_section_with_the_agents() {
    let config = load("{ agents: { defaults: { timeoutSeconds: 5, maxToolRounds: 7, pdfMaxMb: 1, compaction: { mode: 'default', reserveTokens: 9 }, cliBackends: {} } } }").unwrap();
    let GatewayConfig { agents, worker, .. } = config.gateway;
    assert_eq!(
        (agents.defaults.timeout_seconds, worker.max_tool_rounds, worker.compaction.reserve_tokens),
        (Some(5), 7, 9)
    );
    assert_eq!(
        config.warnings,
        ["pdfMaxMb", "compaction.mode"]
            .map(|key| format!("agents.defaults.{key} is not supported, and is ignored"))
    );
}

#[test]
fn a_key_in_the_environment_is_enough_for_a_preset_and_a_listed_model_outranks_it() {
    let listed = "providers: { z: { baseUrl: 'http://h', models: [{ id: 'm' }] } }";
    for (models, provider) in [("", Some("groq")), ("mode: 'replace'", None), (listed, Some("z"))] {
        let (_home, config) = load_all_with(
            &[("cheliped.json", format!("{{ models: {{ {models} }} }}").as_bytes())],
            &[("GROQ_API_KEYS", "one,two")],
        );
        assert_eq!(
            config
                .unwrap()
                .gateway
                .agents
                .defaults
                .model
                .primary
                .map(|model| model.provider)
                .as_deref(),
            provider
        );
    }
}

#[tokio::test]
async fn keys_go_only_where_they_belong_and_a_missing_one_is_named() {
    let server = HttpStub::start(|_| HttpReply::json(401, "{}")).await;
    let text = format!(
        "{{ models: {{ providers: {{ groq: {{ baseUrl: '{0}' }}, own: {{ baseUrl: '{0}', apiKey: 'k1', apiKeys: ['k2'] }} }} }},
           agents: {{ defaults: {{ model: {{ primary: 'groq/m', fallbacks: ['own/m', 'mistral/m'] }} }} }} }}",
        server.url()
    );
    let (_home, config) =
        load_all_with(&[("cheliped.json", text.as_bytes())], &[("GROQ_API_KEY", "for-groq-alone")]);
    let gateway = config
        .unwrap()
        .into_builder(cheliped_admission::MemoryStore::default())
        .start()
        .await
        .unwrap();
    assert_has(
        gateway.send("main", "hi").await.unwrap().reply().await.unwrap_err().to_string(),
        "mistral/m failed: it has no API key: set MISTRAL_API_KEY",
    );
    let mut sent: Vec<_> = server
        .requests()
        .iter()
        .map(|request| request.header("authorization").unwrap_or_default().to_owned())
        .collect();
    sent.sort();
    sent.dedup();
    assert_eq!(sent, ["", "Bearer k1", "Bearer k2"]);
}

#[tokio::test]
async fn accounts_take_their_channels_settings_but_not_its_token() {
    let text = "{ channels: { slack: { enabled: false, botToken: '${UNSET}' }, webhook: {
        secret: 'whsec_c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0', url: 'http://127.0.0.1:1/', joinIntro: true, defaultAccount: 'work',
        accounts: { work: { tokenFile: 'work.key', path: '/work' }, off: { enabled: false } } } } }";
    let (_home, config) = load_all(&[
        ("cheliped.json", text.as_bytes()),
        ("work.key", b"whsec_b3RoZXJvdGhlcm90aGVyb3RoZXJvdGhlcm90aGVy\n"),
    ]);
    let config = config.unwrap();
    assert_eq!(config.warnings, ["channels.webhook.joinIntro is not supported, and is ignored"]);
    let gateway =
        config.into_builder(cheliped_admission::MemoryStore::default()).start().await.unwrap();
    let status = gateway.call(cheliped_protocol::wire::ChannelsStatusParams::new()).await.unwrap();
    assert_eq!(
        status.channel_accounts["webhook"]
            .iter()
            .map(|it| it.account_id.as_str())
            .collect::<Vec<_>>(),
        ["work", "default"]
    );

    for (settings, key, problem) in [
        ("bottoken: '1:a'", "bottoken", "nearest valid key is botToken"),
        ("botToken: '1:a', dmPolicy: 'open'", "dmPolicy", "allowFrom"),
        ("botToken: '${UNSET}'", "botToken", "UNSET"),
        ("botToken: '1:a', accounts: { b: {} }", "accounts.b.botToken", "expected"),
        (
            "accounts: { b: { botToken: '1:a', groups: { g: { requireMenton: false } } } }",
            "accounts.b.groups.g.requireMenton",
            "requireMention",
        ),
        (
            "botToken: '1:a', groups: { g: { botLoopProtection: { windowSeconds: 5 } } }",
            "groups.g.botLoopProtection",
            "restriction",
        ),
    ] {
        let error = load(&format!("{{ channels: {{ telegram: {{ {settings} }} }} }}")).unwrap_err();
        assert_eq!(error.key, format!("channels.telegram.{key}"));
        assert_has(error.to_string(), problem);
    }
}

#[tokio::test]
async fn a_cli_backend_gets_what_leads_to_its_login_and_no_key() {
    let text = "{ agents: { defaults: { model: 'cli/m', cliBackends: { cli: {
        command: '/bin/sh', args: ['-c', 'echo $CODEX_HOME,$ANTHROPIC_API_KEY,$CLAUDE_CODE_OAUTH_TOKEN'],
    } } } } }";
    let variables =
        [("CODEX_HOME", "/c"), ("ANTHROPIC_API_KEY", "k"), ("CLAUDE_CODE_OAUTH_TOKEN", "t")];
    let (_home, config) = load_all_with(&[("cheliped.json", text.as_bytes())], &variables);
    let builder = config.unwrap().into_builder(cheliped_admission::MemoryStore::default());
    let run = builder.start().await.unwrap().send("main", "hi").await.unwrap();
    assert_eq!(run.reply().await.unwrap(), "/c,,");
}
