//! A setting in a config file holds, or the load is refused.

use crate::{Home, assert_has};

const WEBHOOK: &str =
    "secret: 'whsec_c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0', url: 'http://127.0.0.1:1/'";

/// The sections of a config that has only `value` at the dotted `key`.
fn only(key: &str, value: &str) -> String {
    let keys: Vec<_> = key.split('.').map(|part| format!("'{part}': ")).collect();
    format!("{}{value}{}", keys.join("{ "), " }".repeat(keys.len() - 1))
}

#[test]
fn an_unread_key_is_refused_unless_its_value_is_what_happens_anyway() {
    for (key, refused, accepted) in [
        ("commands.text", "false", "true"),
        ("gateway.tls.caPath", "'ca.pem'", "null"),
        ("gateway.reload.mode", "'off'", "'hybrid'"),
        ("secrets.egressProxy", "{ enabled: true }", "{ enabled: false }"),
        ("logging.redactPatterns", "['key-.*']", "[]"),
        ("attachments.ttlHours", "1", "null"),
        ("plugins.entries.someones-guard", "{}", "{ enabled: false }"),
        ("plugins.slots.contextEngine", "'other'", "'legacy'"),
        ("hooks.internal.entries.mine", "{ enabled: true }", "{ enabled: false }"),
        ("tools.media.image.enabled", "false", "true"),
        ("channels.defaults.implicitMentions.replyToBot", "false", "true"),
        ("session.maintenance.preserveRecent", "'7d'", "false"),
        ("agents.defaults.subagents.requireAgentId", "true", "false"),
        ("agents.defaults.models.a/b.params.cachedContent", "'a'", "null"),
        ("agents.defaults.models.a/b.cost", "{ input: 1 }", "{ input: 1, output: 0 }"),
        ("agents.entries.a.subagents.model", "'a/b'", "null"),
        ("agents.entries.a.models.a/b.params.temperature", "0", "null"),
        ("agents.entries.a.tools.message", "{ allowCrossContextSend: false }", "{}"),
    ] {
        let error = Home::new(&only(key, refused)).load().unwrap_err();
        assert_eq!((&*error.key, error.all().count()), (key, 1), "{error}");
        assert_eq!(Home::new(&only(key, accepted)).load().unwrap().warnings, [""; 0], "{key}");
    }
}

#[test]
fn all_mistakes_are_named_at_once_each_with_its_line() {
    let home = Home::new(
        "gateway: { port: 'high', roles: { default: 'a' } },
        agents: { defaults: { timeoutSecond: 5, maxToolRounds: 'many', cwd: '/srv' } },
        bindings: [{ agentId: 'a', match: { channel: 7 } }],
        channels: { telegram: { botToken: '${UNSET}', dmHistoryLimit: 3 } },
        models: { providers: { p: { baseUrl: 'nowhere' } } }",
    );
    let error = home.load().unwrap_err();
    let mut found: Vec<_> = error.all().map(|it| (it.line.unwrap(), it.key.as_str())).collect();
    found.sort();
    let expected = [
        (1, "gateway.port"),
        (1, "gateway.roles"),
        (2, "agents.defaults.cwd"),
        (2, "agents.defaults.maxToolRounds"),
        (2, "agents.defaults.timeoutSecond"),
        (3, "bindings[0].match.channel"),
        (4, "channels.telegram.botToken"),
        (4, "channels.telegram.dmHistoryLimit"),
        (5, "models.providers.p.baseUrl"),
    ];
    assert_eq!(found, expected);
    assert_eq!(error.to_string().lines().count(), expected.len());
    assert_has(error.to_string(), "UNSET is not set");
}

#[tokio::test]
async fn what_openclaws_onboarding_writes_starts() {
    let home = Home::new(
        "agents: {
            defaults: { model: { primary: 'acme/m' }, models: { 'acme/m': { alias: 'Acme' } } },
            entries: { main: { name: 'main', agentDir: '/a', identity: { name: 'main' } } },
        },
        models: { mode: 'merge', providers: {
            acme: { baseUrl: 'http://127.0.0.1:1', api: 'anthropic-messages', authHeader: true,
                models: [{ id: 'm', cost: { input: 0, output: 0 }, compat: { codeMode: 'preferred' } }] },
            ollama: { api: 'ollama', models: [{ id: 'm', params: { num_ctx: 8192 } }] },
        } },
        plugins: { entries: { anthropic: { enabled: true }, codex: { config: { sessionCatalog: {} } } } },
        gateway: { mode: 'local', tailscale: { mode: 'off' } },
        tools: { profile: 'full' },
        skills: { install: { nodeManager: 'npm' } },
        auth: { profiles: { 'acme:default': { provider: 'acme', mode: 'api_key' } } },
        hooks: { internal: { entries: { 'session-memory': { enabled: true } } } },
        meta: { lastTouchedVersion: '2026.9.6' },
        wizard: { lastRunCommand: 'onboard' }",
    );
    let config = home.load().unwrap();
    assert!(config.gateway.worker.compaction.memory_flush.on_reset);
    config.check().await.unwrap();
}

#[test]
fn a_switch_that_cannot_hold_for_a_channel_is_refused() {
    let telegram = "telegram: { botToken: '1:a', actions: { sendMessage: false } }";
    for (sections, key) in [
        (
            format!("channels: {{ {telegram}, webhook: {{ {WEBHOOK} }} }}"),
            "channels.telegram.actions.sendMessage",
        ),
        (format!("channels: {{ {telegram} }}, plugins: {{ deny: ['telegram'] }}"), "plugins.deny"),
    ] {
        assert_eq!(Home::new(&sections).load().unwrap_err().key, key);
    }
}

#[test]
fn the_short_switch_for_other_chats_sets_both_keys() {
    let config = Home::new("tools: { message: { allowCrossContextSend: false } }").load().unwrap();
    let reach = config.gateway.tools.message.cross_context;
    assert_eq!((reach.allow_within_provider, reach.allow_across_providers), (Some(false), false));
}

#[test]
fn a_key_in_the_environment_adds_no_preset_whose_plugin_is_off() {
    for (plugins, has_model) in [
        ("", true),
        ("entries: { groq: { enabled: false } }", false),
        ("allow: ['telegram']", false),
    ] {
        let home = Home::new(&format!("plugins: {{ {plugins} }}"));
        let config = home.load_with(&[("GROQ_API_KEY", "k")]).unwrap();
        assert_eq!(config.gateway.agents.defaults.model.primary.is_some(), has_model, "{plugins}");
    }
}

#[tokio::test]
async fn a_cap_in_dollars_stops_the_start_until_every_model_has_a_price() {
    let check = async |defaults: &str| {
        let home = Home::new(&format!(
            "budgets: {{ monthly: {{ usd: 5 }} }},
            models: {{ providers: {{ p: {{ baseUrl: 'http://127.0.0.1:1', models: [
                {{ id: 'priced', cost: {{ input: 1, output: 2 }} }}, {{ id: 'half', cost: {{ input: 1 }} }}] }} }} }},
            agents: {{ defaults: {{ {defaults} }} }}"
        ));
        home.load().unwrap().check().await.map_err(|error| error.to_string())
    };
    check("").await.unwrap();
    let models = "model: { primary: 'ollama/any', fallbacks: ['p/half'] }";
    let refusal = check(&format!("{models}, mediaModels: {{ image: 'p/art' }}")).await.unwrap_err();
    for part in [
        "budgets.monthly.usd",
        r#"set agents.defaults.models["ollama/any"].cost"#,
        "p/half has no price",
        "set agents.defaults.mediaModels.image.cost",
    ] {
        assert_has(&refusal, part);
    }
    let free = "{ cost: { input: 0, output: 0 } }";
    let image = "image: { primary: 'p/art', cost: { perCall: 0.04 } }";
    let priced = format!("models: {{ 'ollama/any': {free}, 'p/half': {free} }}");
    check(&format!("{models}, {priced}, mediaModels: {{ {image} }}")).await.unwrap();
}
