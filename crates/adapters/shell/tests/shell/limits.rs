//! On a remote worker, the gateway's settings hold besides the worker's own.

use std::net::TcpListener;
use std::sync::Arc;

use cheliped_plugin::Clearance;
use cheliped_shell::{Shell, ShellConfig};
use serde_json::{Value, json};

use crate::bench::Bench;

/// A worker with the settings `own`, which gets the `gateway`'s as a config file would send them.
fn worker(own: &Value, gateway: &Value) -> Bench {
    let mut bench = Bench::new(own.clone());
    let gateway: ShellConfig = serde_json::from_value(gateway.clone()).unwrap();
    bench.context.plugin_limits = Arc::new([(Shell::NAME.into(), json!(gateway))].into());
    bench
}

/// Without a sandbox, a verdict does not depend on the kernel.
fn unconfined(mut config: Value) -> Value {
    config["sandbox"] = json!({ "enabled": false });
    config
}

#[tokio::test]
async fn the_stricter_policy_holds_whichever_side_has_it() {
    let listing = |mode, entries| json!({ "mode": mode, "allowlist": entries });
    let git = listing("allowlist", json!(["git"]));
    let status = listing("allowlist", json!(["git status", "ls"]));
    for (one, other, command, expected) in [
        (json!({}), json!({}), "ls", "run"),
        (json!({ "mode": "deny" }), json!({ "mode": "full" }), "ls", "refuse"),
        (json!({ "security": "deny" }), json!({ "ask": "always" }), "ls", "refuse"),
        (json!({ "ask": "always" }), json!({}), "ls", "ask"),
        (git.clone(), status.clone(), "git status", "run"),
        (git.clone(), status.clone(), "git push", "refuse"),
        (git.clone(), status, "ls", "refuse"),
        (git.clone(), listing("ask", json!(["ls"])), "git log", "ask"),
        (git, listing("ask", json!(["ls"])), "ls", "refuse"),
        (json!({ "allowInstallers": true }), json!({}), "apt install x", "refuse"),
    ] {
        let one = unconfined(one);
        let other = unconfined(other);
        for bench in [worker(&one, &other), worker(&other, &one)] {
            let verdict = match bench.review(json!({ "command": command })).await {
                Ok(Clearance::Ask(_)) => "ask",
                Ok(_) => "run",
                Err(_) => "refuse",
            };
            assert_eq!(verdict, expected, "{command} under {one} and {other}");
        }
    }
}

#[tokio::test]
async fn the_shorter_timeout_holds() {
    let short = unconfined(json!({ "timeoutSeconds": 1 }));
    let endless = unconfined(json!({ "timeoutSeconds": 0 }));
    for bench in [worker(&short, &endless), worker(&endless, &short)] {
        assert_eq!(bench.sh("sleep 90").await, "(Command timed out after 1s)");
    }
}

#[tokio::test]
async fn settings_that_cannot_be_read_refuse_every_command() {
    let mut bench = Bench::new(json!({}));
    bench.context.plugin_limits = Arc::new([(Shell::NAME.into(), json!({ "mode": 1 }))].into());
    let error = bench.exec(json!({ "command": "true" })).await.unwrap_err();
    assert!(error.contains("cannot be read"), "{error}");
}

#[tokio::test]
async fn the_stricter_sandbox_holds_and_the_gateway_grants_nothing() {
    if !Bench::new(json!({})).has_sandbox().await {
        return;
    }
    let outside = tempfile::NamedTempFile::new().unwrap();
    let read = format!("cat {}", outside.path().display());
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let connect = format!(": > /dev/tcp/127.0.0.1/{}", address.port());
    let tunnel = format!(
        r"exec 3<>/dev/tcp/127.0.0.1/${{http_proxy##*:}}
        printf 'CONNECT {address} HTTP/1.0\r\n\r\n' >&3; head -n 1 <&3"
    );
    let off = json!({ "enabled": false });
    let open = json!({ "network": true });
    let allowed = json!({ "ssrfPolicy": { "allowedHostnames": ["127.0.0.1"] } });
    let blocked = json!({ "ssrfPolicy": { "blockedHostnames": ["127.0.0.1"] } });
    for (own, gateway, command, expected) in [
        (&off, &off, &read, "(no output)"),
        (&off, &json!({}), &read, "Permission denied"),
        (&json!({}), &off, &read, "Permission denied"),
        (&json!({}), &json!({ "readable": [outside.path()] }), &read, "Permission denied"),
        (&open, &open, &connect, "(no output)"),
        (&open, &json!({}), &connect, "Connection refused"),
        (&json!({}), &open, &connect, "Connection refused"),
        (&open, &json!({ "network": false }), &connect, "Permission denied"),
        (&allowed, &json!({}), &tunnel, "200"),
        (&allowed, &blocked, &tunnel, "403"),
        (&json!({}), &allowed, &tunnel, "403"),
    ] {
        let bench = worker(&json!({ "sandbox": own }), &json!({ "sandbox": gateway }));
        let output = bench.sh(command).await;
        assert!(output.contains(expected), "{own} and {gateway}: {output}");
    }
}
