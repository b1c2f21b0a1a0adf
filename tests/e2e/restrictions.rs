//! A setting in a config file holds, or the start is refused.

use std::fs;

use cheliped::admission::MemoryStore;
use cheliped::config::{Config, ConfigError, Environment};
use cheliped::protocol::Sampling;
use cheliped::worker::ModelRequest;
use cheliped::{Gateway, GatewayBuilder};
use cheliped_testkit::{HttpReply, HttpStub, Reply, ScriptedModel};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::world::{assert_has, from};

const WEBHOOK: &str =
    "secret: 'whsec_c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0', url: 'http://127.0.0.1:1/'";

/// A state folder whose config has these sections.
struct Home(TempDir);

impl Home {
    fn new(sections: &str) -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        home.write("cheliped.json", &format!("{{ {sections} }}"));
        home
    }

    fn write(&self, name: &str, text: &str) {
        let file = self.0.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }

    fn load_with(&self, variables: &[(&str, &str)]) -> Result<Config, ConfigError> {
        let folder = self.0.path().to_str().unwrap();
        let own = [("HOME", folder), ("CHELIPED_STATE_DIR", folder)];
        Config::load(None, &Environment::from_iter(variables.iter().copied().chain(own)))
    }

    fn load(&self) -> Result<Config, ConfigError> {
        self.load_with(&[])
    }

    fn builder(&self) -> GatewayBuilder {
        self.load().unwrap().into_builder(MemoryStore::default())
    }

    /// What the model `mock/scripted` is sent when each of `agents` is greeted.
    async fn requests<const N: usize>(&self, agents: [&str; N]) -> [ModelRequest; N] {
        let model = ScriptedModel::new(|_| Reply::text("ok"));
        let gateway = self.builder().model("mock", model.clone()).start().await.unwrap();
        for agent in agents {
            greet(&gateway, agent).await.unwrap();
        }
        model.requests().try_into().unwrap()
    }
}

async fn greet(gateway: &Gateway, agent: &str) -> Result<String, String> {
    let run = gateway.send(&format!("agent:{agent}:main"), "hi").await.unwrap();
    run.reply().await.map_err(|error| error.to_string())
}

fn offers(request: &ModelRequest, tool: &str) -> bool {
    request.tools.iter().any(|spec| &*spec.name == tool)
}

/// The sections of a config that has only `value` at the dotted `key`.
fn only(key: &str, value: &str) -> String {
    let keys: Vec<_> = key.split('.').map(|part| format!("'{part}': ")).collect();
    format!("{}{value}{}", keys.join("{ "), " }".repeat(keys.len() - 1))
}

#[test]
fn an_unread_key_is_refused_unless_its_value_is_what_happens_anyway() {
    for (key, refused, accepted) in [
        ("commands.text", "false", "true"),
        ("gateway.tls", "{ enabled: true }", "{ enabled: false, certPath: 'a' }"),
        ("gateway.reload.mode", "'off'", "'hybrid'"),
        ("secrets.egressProxy", "{ enabled: true }", "{ enabled: false }"),
        ("logging.redactPatterns", "['key-.*']", "[]"),
        ("attachments.ttlHours", "1", "null"),
        ("plugins.entries.someones-guard", "{}", "{ enabled: false }"),
        ("plugins.slots.contextEngine", "'other'", "'legacy'"),
        ("hooks.internal.entries.mine", "{ enabled: true }", "{ enabled: false }"),
        ("tools.media.image.enabled", "false", "true"),
        ("channels.modelByChannel", "{ telegram: { '1': 'a/b' } }", "null"),
        ("channels.defaults.implicitMentions.replyToBot", "false", "true"),
        ("session.maintenance.preserveRecent", "'7d'", "false"),
        ("messages.groupChat.unmentionedInbound", "'room_event'", "'user_request'"),
        ("agents.defaults.subagents.requireAgentId", "true", "false"),
        ("agents.defaults.params.provider", "{ only: ['one'] }", "null"),
        ("agents.defaults.models.a/b.params.extra_body", "{ a: 1 }", "null"),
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
        "gateway: { port: 'high', tls: { enabled: true } },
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
        (1, "gateway.tls"),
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
    assert_has(
        config.warnings.join("\n"),
        "hooks.internal.entries.session-memory is not supported",
    );
    config.check().await.unwrap();
}

#[tokio::test]
async fn an_agent_is_offered_only_the_skills_that_it_may_use() {
    let home = Home::new(
        "agents: {
            defaults: { skills: ['tides', 'payroll', 'keyed', 'manual', 'extra'] },
            entries: { main: { default: true }, none: { skills: [] }, own: { skills: ['other'] } },
        },
        skills: { load: { extraDirs: ['more'] }, entries: { payroll: { enabled: false }, 'the-key': { enabled: false } } }",
    );
    let skills = [
        ("skills/tides", ""),
        ("skills/payroll", ""),
        ("skills/other", ""),
        ("skills/keyed", "metadata:\n  { \"openclaw\": { \"skillKey\": \"the-key\" } }\n"),
        ("skills/manual", "disable-model-invocation: true\n"),
        ("more/extra", ""),
    ];
    for (folder, more) in skills {
        home.write(
            &format!("{folder}/SKILL.md"),
            &format!("---\ndescription: <{folder}>\n{more}---"),
        );
    }
    let listed = home.requests(["main", "none", "own"]).await.map(|request| {
        let folders = skills.iter().map(|(folder, _)| *folder);
        Vec::from_iter(folders.filter(|folder| request.system.contains(&format!("<{folder}>"))))
    });
    assert_eq!(listed, [vec!["skills/tides", "more/extra"], vec![], vec!["skills/other"]]);
}

#[tokio::test]
async fn context_injection_keeps_the_workspaces_files_out_of_the_prompt() {
    let home = Home::new(
        "agents: { defaults: { contextInjection: 'never' }, entries: {
            main: { default: true }, told: { workspace: 'workspace', contextInjection: 'always' } } }",
    );
    home.write("workspace/MEMORY.md", "The code is 7391.");
    let requests = home.requests(["main", "told"]).await;
    assert_eq!(requests.map(|request| request.system.contains("7391")), [false, true]);
}

#[tokio::test]
async fn a_switch_for_memory_or_messages_takes_the_tool_away() {
    let memory_on = "memory: { search: { enabled: true } }";
    let memory_off = "memory: { search: { enabled: false } }";
    let only_reads = "tools: { message: { actions: { allow: ['read'] } } }";
    let sends = "tools: { message: { actions: { allow: ['send'] } } }";
    for (tool, general, own, channel, expected) in [
        ("memory_search", "", "", "", [true, true]),
        ("memory_search", memory_off, "", "", [false, false]),
        ("memory_get", memory_off, memory_on, "", [false, true]),
        ("memory_search", "", memory_off, "", [true, false]),
        ("memory_search", "plugins: { slots: { memory: 'none' } }", memory_on, "", [false, false]),
        ("message", "", "", "actions: { reactions: false }", [true, true]),
        ("message", "", "", "actions: { sendMessage: false }", [false, false]),
        ("message", only_reads, sends, "", [false, true]),
    ] {
        let home = Home::new(&format!(
            "agents: {{ entries: {{ main: {{ default: true }}, other: {{ {own} }} }} }},
            channels: {{ webhook: {{ {WEBHOOK}, {channel} }} }}, {general}"
        ));
        let offered = home.requests(["main", "other"]).await.map(|request| offers(&request, tool));
        assert_eq!(offered, expected, "{general} {own} {channel}");
    }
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
async fn params_are_layered_key_by_key() {
    let home = Home::new(
        "agents: {
            defaults: {
                model: 'mock/auto',
                params: { maxTokens: 100, temperature: 1, topP: 1 },
                models: { 'mock/scripted': { params: { temperature: 0.25 } }, 'mock/auto': { params: { topP: 0.5 } } },
            },
            entries: { main: { default: true }, terse: { params: { maxTokens: 7 } } },
        }",
    );
    let expected = [100, 7].map(|limit| {
        from::<Sampling>(json!({ "maxTokens": limit, "temperature": 0.25, "topP": 0.5 }))
    });
    assert_eq!(home.requests(["main", "terse"]).await.map(|it| it.sampling), expected);
}

#[tokio::test]
async fn a_model_is_called_at_its_own_server_in_its_own_way() {
    let general = HttpStub::start(|_| HttpReply::json(400, "{}")).await;
    let own = HttpStub::start(|_| HttpReply::json(400, "{}")).await;
    let home = Home::new(&format!(
        "models: {{ providers: {{
            p: {{ baseUrl: '{0}', apiKey: 'k', authHeader: true, headers: {{ a: '1' }}, maxTokens: 50, models: [
                {{ id: 'far', baseUrl: '{1}', api: 'anthropic-messages', headers: {{ b: '2' }} }},
                {{ id: 'near', compat: {{ maxTokensField: 'max_completion_tokens' }}, params: {{ topP: 0.5 }} }},
            ] }},
            groq: {{ models: [{{ id: 'moved', baseUrl: '{1}' }}] }},
        }} }},
        agents: {{ defaults: {{ model: {{ primary: 'p/far', fallbacks: ['p/near', 'groq/moved'] }} }} }}",
        general.url(),
        own.url(),
    ));
    let config = home.load_with(&[("GROQ_API_KEY", "for-groq-alone")]).unwrap();
    let gateway = config.into_builder(MemoryStore::default()).start().await.unwrap();
    greet(&gateway, "main").await.unwrap_err();

    let [far, moved] = own.requests().try_into().unwrap();
    assert_eq!(far.target, "/v1/messages");
    let headers = ["a", "b", "authorization"].map(|name| far.header(name));
    assert_eq!(headers, [Some("1"), Some("2"), Some("Bearer k")]);
    assert_eq!(moved.header("authorization"), None);

    let [near] = general.requests().try_into().unwrap();
    let body: Value = near.body.parse().unwrap();
    let sent = ["model", "max_completion_tokens", "max_tokens", "top_p"].map(|key| &body[key]);
    assert_eq!(json!(sent), json!(["near", 50, null, 0.5]));
    assert_eq!(near.header("b"), None);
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
