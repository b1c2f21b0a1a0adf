use cheliped::protocol::ToolPolicy;
use cheliped::worker::Policy;
use serde_json::{Value, json};

use super::*;

const NAMES: [&str; 6] = ["exec", "memory_get", "message", "read", "weather", "web_fetch"];

async fn check(config: Value, expected: &str) {
    let add =
        |builder| NAMES.into_iter().map(Probe::new).fold(builder, cheliped::GatewayBuilder::tool);
    let mut world = Parts::new(config.clone()).start_with(add).await;
    world.chat("main", "hi").await;
    let mut names = offered(&world);
    names.retain(|name| name != "nap");
    assert_eq!(names.join(" "), expected, "{config}");
}

#[tokio::test(start_paused = true)]
async fn both_spellings_choose_the_tools_and_deny_wins() {
    for (policy, expected) in [
        (json!({}), "exec memory_get message read weather web_fetch"),
        (json!({ "deny": ["BASH", "we*"] }), "memory_get message read"),
        (json!({ "allow": ["group:fs", "*e*_*"], "deny": ["group:web"] }), "memory_get read"),
        (json!({ "allow": ["read"], "alsoAllow": ["weather"] }), "read weather"),
        (json!({ "profile": "coding" }), "exec memory_get read web_fetch"),
        (json!({ "profile": "messaging", "alsoAllow": ["weather"] }), "message weather"),
        (json!({ "profile": "minimal", "allow": ["read"] }), ""),
        (json!({ "deny": ["group:plugins", "group:openclaw"] }), "exec read"),
        (
            json!({ "allowedTools": "read", "disallowedTools": "exec, weather\nmessage" }),
            "memory_get read web_fetch",
        ),
        (json!({ "strictMode": true, "allowedTools": ["Read", "Bash(git:*)"] }), "exec read"),
        (json!({ "deny": ["Bash(rm:*)", "m*"] }), "exec read weather web_fetch"),
        (json!({ "deny": ["Bash(*)", "m*"] }), "read weather web_fetch"),
    ] {
        check(json!({ "tools": { "policy": policy } }), expected).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_agent_replaces_the_profile_and_only_narrows_the_lists() {
    let config = |general, own| json!({ "tools": { "policy": general }, "agents": { "entries": { "main": { "tools": own } } } });
    check(config(json!({ "profile": "minimal" }), json!({ "profile": "messaging" })), "message")
        .await;
    check(config(json!({ "profile": "minimal" }), json!({ "alsoAllow": ["read"] })), "read").await;
    check(
        config(
            json!({ "allow": ["read", "exec"] }),
            json!({ "alsoAllow": ["weather"], "deny": ["exec"] }),
        ),
        "read",
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_denied_tool_does_not_run_when_it_is_called_anyway() {
    let probe = Probe::new("exec");
    let parts = Parts::new(json!({ "tools": { "policy": { "deny": ["exec"] } } })).script(follow);
    let mut world = parts.start_with(|builder| builder.tool(probe.clone())).await;
    assert_has(world.chat("main", &calls(json!([["exec", {}]]))).await, "may not use it");
    assert!(probe.calls().is_empty());
}

#[test]
fn command_rules_count_doubt_against_the_command() {
    let deny = json!({ "deny": ["Bash(git push:*)"] });
    let allow = json!({ "allowedTools": ["Bash(git status:*)", "Bash(ls:*)"] });
    for (policy, line, expected) in [
        (&deny, "git status", true),
        (&deny, "git push origin", false),
        (&deny, "/usr/bin/GIT -C repo push", false),
        (&deny, "git ?", false),
        (&deny, "? status", false),
        (&deny, "gitk push", true),
        (&allow, "git status -s", true),
        (&allow, "ls ?", true),
        (&allow, "git ?", false),
        (&allow, "./ls", false),
        (&allow, "lsblk", false),
        (&json!({ "allowedTools": ["Bash(ls:*)", "bash"] }), "rm x", true),
    ] {
        let words: Vec<_> =
            line.split(' ').map(|word| Some(word).filter(|word| *word != "?")).collect();
        assert_eq!(
            Policy::new(&[from::<ToolPolicy>(policy.clone())]).allows_command(&words),
            expected,
            "{policy} {line}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_builder_offers_only_the_tools_that_it_was_given() {
    let agents = json!({ "entries": { "main": { "default": true }, "ops": {} } });
    let mut world = World::new(json!({ "agents": agents })).await;
    world.chat("main", "hello").await;
    assert_eq!(offered(&world), ["nap"]);
}
