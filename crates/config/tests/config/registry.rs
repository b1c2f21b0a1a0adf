//! Channels and providers that a program registers, and how our own keys are known.

use async_trait::async_trait;
use cheliped_admission::MemoryStore;
use cheliped_config::{AdapterRegistry, ChannelType, InvalidSetting, ProviderType};
use cheliped_delivery::{Channel, ChannelInfo, Format, Markup, Outgoing, SendError};
use cheliped_protocol::wire::ChannelsStatusParams;
use cheliped_types::StopReason;
use cheliped_worker::{Model, ModelError, ModelEvent, ModelRequest, ModelStream};
use serde::Deserialize;

use crate::{Home, assert_has};

#[derive(Deserialize)]
struct Pager {
    token: String,
    #[serde(default)]
    retry: Retry,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Retry {
    limit: u32,
}

#[async_trait]
impl Channel for Pager {
    fn info(&self) -> ChannelInfo {
        ChannelInfo::new("pager", Format::new(Markup::Plain, 160_usize))
    }

    async fn send(&self, _: &Outgoing) -> Result<String, SendError> {
        Ok("1".into())
    }
}

fn check_pager(pager: Pager) -> Result<Pager, InvalidSetting> {
    if !pager.token.starts_with("pg-") {
        return Err(InvalidSetting::new("token", "a token that starts with pg-"));
    }
    if pager.retry.limit > 9 {
        return Err(InvalidSetting::new("retry.limit", "at most 9"));
    }
    Ok(pager)
}

/// The table of OpenClaw's keys warns of a provider's `region`, and refuses its `request`.
#[derive(Deserialize)]
struct Canned {
    reply: String,
    #[serde(default)]
    region: String,
    #[serde(default)]
    request: String,
}

#[async_trait]
impl Model for Canned {
    async fn stream(&self, _: &ModelRequest) -> Result<ModelStream, ModelError> {
        let text = format!("{}{}{}", self.reply, self.region, self.request);
        let events = [ModelEvent::Text(text), ModelEvent::Finished(StopReason::Stop)];
        Ok(Box::pin(futures::stream::iter(events.map(Ok))))
    }
}

fn home(sections: &str) -> Home {
    let pager = ChannelType::new("pager", check_pager).credential("token");
    let adapters = AdapterRegistry::new()
        .channel(pager.variable("token", "PAGER_TOKEN"))
        .provider(ProviderType::named("canned", |canned: Canned| Ok(canned)))
        .provider(ProviderType::api("canned-api", |canned: Canned| Ok(canned)));
    Home { adapters, ..Home::new(sections) }
}

#[tokio::test(start_paused = true)]
async fn a_registered_channel_has_accounts_secrets_and_the_common_keys() {
    let home = home(
        "channels: { pager: { dmPolicy: 'allowlist', allowFrom: [7], retry: { limit: 2 }, accounts: {
            filed: { tokenFile: 'key' }, off: { enabled: false }, work: { token: '${WORK}' } } } }",
    );
    home.write("key", "pg-filed\n");
    let config = home.load_with(&[("PAGER_TOKEN", "pg-own"), ("WORK", "pg-work")]).unwrap();
    assert_eq!(config.warnings, [""; 0]);
    let gateway = config.into_builder(MemoryStore::default()).start().await.unwrap();
    let status = gateway.call(ChannelsStatusParams::new()).await.unwrap();
    let ids = Vec::from_iter(status.channel_accounts["pager"].iter().map(|it| &*it.account_id));
    assert_eq!(ids, ["default", "filed", "work"]);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_a_type_reads_is_honoured_though_the_table_lists_it() {
    let keys = "reply: '${WORD}', region: '-eu', request: '-fast'";
    for (name, api) in [("canned", ""), ("other", "api: 'canned-api',")] {
        let home = home(&format!(
            "models: {{ providers: {{ {name}: {{ {api} {keys} }} }} }},
            agents: {{ defaults: {{ model: '{name}/any' }} }}"
        ));
        let config = home.load_with(&[("WORD", "hello")]).unwrap();
        assert_eq!(config.warnings, [""; 0]);
        let gateway = config.into_builder(MemoryStore::default()).start().await.unwrap();
        let reply = gateway.send("main", "hi").await.unwrap().reply().await.unwrap();
        assert_eq!(reply, "hello-eu-fast");
    }

    let http = |keys: &str| {
        home(&format!("models: {{ providers: {{ p: {{ baseUrl: 'http://h', {keys} }} }} }}")).load()
    };
    assert_has(http("region: 'eu'").unwrap().warnings.concat(), "p.region is not supported");
    assert_eq!(http("request: 'fast'").unwrap_err().key, "models.providers.p.request");
}

#[test]
fn a_mistake_in_a_registered_section_is_named() {
    let pager = |keys: &str| format!("channels: {{ pager: {{ {keys} }} }}");
    let provider = |keys: &str| format!("models: {{ providers: {{ canned: {{ {keys} }} }} }}");
    for (sections, expected) in [
        (pager("tokn: 'pg-1'"), "channels.pager.tokn: unknown key; the nearest valid key is token"),
        (pager(""), "channels.pager: missing field `token`"),
        (
            pager("token: 'x'"),
            "token: expected a token that starts with pg-, here or in PAGER_TOKEN",
        ),
        (pager("token: '${UNSET}'"), "channels.pager.token: the environment variable UNSET"),
        (pager("token: 'pg-1', retry: { limit: 10 }"), "pager.retry.limit: expected at most 9"),
        (pager("token: 'pg-1', alowFrom: []"), "the nearest valid key is allowFrom"),
        (
            pager("accounts: { b: { token: 'pg-1', retry: { limt: 1 } } }"),
            "channels.pager.accounts.b.retry.limt: unknown key; the nearest valid key is limit",
        ),
        ("channels: { pagr: {} }".into(), "pagr: unknown key; the nearest valid key is pager"),
        (provider("repl: 'x'"), "canned.repl: unknown key; the nearest valid key is reply"),
        (provider("reply: 'x', baseUrl: 'http://h'"), "canned.baseUrl: unknown key"),
        (
            provider("api: 'caned-api'"),
            "canned.api: unknown api; the nearest valid one is canned-api",
        ),
    ] {
        assert_has(home(&sections).load().unwrap_err().to_string(), expected);
    }
    assert_eq!(Home::new(&pager("token: 'pg-1'")).load().unwrap_err().key, "channels.pager");
}

#[test]
fn our_own_keys_are_suggested_though_no_table_lists_them() {
    let table = include_str!("../../src/openclaw_keys.txt");
    for (sections, key) in [
        ("agents: { defaults: { maxToolRound: 1 } }", "maxToolRounds"),
        ("agents: { defaults: { subagents: { model: { primar: 'a/b' } } } }", "primary"),
        ("cluster: { leaseSecond: 1 }", "leaseSeconds"),
        ("bindings: [{ agentId: 'a', match: { channel: 'x', teamid: 'y' } }]", "teamId"),
        ("channels: { telegram: { botToken: '1:a', defaultAcount: 'a' } }", "defaultAccount"),
        ("models: { providers: { groq: { models: [{ id: 'm', noTool: true }] } } }", "noTools"),
    ] {
        assert!(!table.split_whitespace().any(|word| word == key), "{key}");
        let error = Home::new(sections).load().unwrap_err();
        assert_eq!(error.problem, format!("unknown key; the nearest valid key is {key}"));
    }
}

#[test]
fn a_new_token_in_a_token_file_is_a_change() {
    let home = home("channels: { pager: { tokenFile: 'key' } }");
    let [old, same, new] = ["pg-1", "pg-1\n", "pg-2"].map(|token| {
        home.write("key", token);
        home.load().unwrap().outline
    });
    assert_eq!(old.differences(&same), [""; 0]);
    assert_eq!(old.differences(&new), ["channels.pager.tokenFile"]);
}
