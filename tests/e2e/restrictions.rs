//! A setting in a config file holds in a running gateway.

use std::fs;

use cheliped::admission::MemoryStore;
use cheliped::config::{Config, ConfigError, Environment};
use cheliped::protocol::Sampling;
use cheliped::worker::ModelRequest;
use cheliped::{Gateway, GatewayBuilder};
use cheliped_testkit::{HttpReply, HttpStub, Reply, ScriptedModel};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::world::from;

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
    let general = HttpStub::start(|_| HttpReply::json(404, "{}")).await;
    let own = HttpStub::start(|_| HttpReply::json(404, "{}")).await;
    let home = Home::new(&format!(
        "models: {{ providers: {{
            p: {{ baseUrl: '{0}', apiKey: 'k', authHeader: true, headers: {{ a: '1' }}, maxTokens: 50, models: [
                {{ id: 'far', baseUrl: '{1}', api: 'anthropic-messages', headers: {{ b: '2' }} }},
                {{ id: 'near', contextWindow: 99000, compat: {{ maxTokensField: 'max_completion_tokens' }}, params: {{ topP: 0.5 }} }},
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
