//! Against the protocol's reference server.

use std::path::Path;
use std::process::Stdio;
use std::sync::LazyLock;

use cheliped_mcp::{McpConfig, McpServer, ToolFilter};
use cheliped_plugin::{Commands, Exposure, Service, ToolSource};
use cheliped_types::Token;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::support::{call, connected, context, names, text, until, with_path};

const PACKAGE: &str = "@modelcontextprotocol/server-everything";
const VERSION: &str = "2026.8.31";

static SCRIPT: LazyLock<String> = LazyLock::new(|| {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let folder = root.join(format!("server-everything-{VERSION}"));
    if !folder.exists() {
        // Moved into place when whole, so that an interrupted install is not taken for one.
        let staging = tempfile::tempdir_in(root).unwrap();
        let npm = std::process::Command::new("npm")
            .args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"])
            .arg(staging.path())
            .arg(format!("{PACKAGE}@{VERSION}"))
            .output()
            .expect("these tests need Node.js and npm");
        let errors = String::from_utf8_lossy(&npm.stderr);
        assert!(npm.status.success(), "npm cannot install {PACKAGE}@{VERSION}: {errors}");
        let _ = std::fs::rename(staging.path(), &folder);
    }
    format!("{}/node_modules/{PACKAGE}/dist/index.js", folder.display())
});

fn stdio() -> McpConfig {
    with_path(McpConfig::stdio("node", [&*SCRIPT, "stdio"]))
}

async fn listen(port: &str) -> (Child, String) {
    let preload = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp/loopback.cjs");
    let mut child = Command::new("node")
        .args(["--require", preload, &SCRIPT, "streamableHttp"])
        .env("LOOPBACK_PORT", port)
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    loop {
        let line = lines.next_line().await.unwrap().expect("the server exited");
        if let Some(port) = line.strip_prefix("port ") {
            tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
            return (child, port.into());
        }
    }
}

async fn check(config: McpConfig) {
    let server = connected(config.exposure(Exposure::Commands).description("All.")).await;
    let set = server.toolset(&context()).await;
    assert_eq!((set.exposure, &*set.about, set.has_login), (Exposure::Commands, "All.", false));
    for tool in &set.tools {
        assert_eq!(json!(tool.parameters)["type"], "object");
        assert!(json!(tool.parameters).get("$schema").is_none());
    }
    check_tools(&server).await;

    let commands = Commands::of("all", server.clone());
    let context = context();
    let run = async |args: &[&str], input| commands.run("all", args, input, &context).await;
    assert!(run(&["--help"], "").await.unwrap().contains("get-sum: "));
    assert!(run(&["echo", "--schema"], "").await.unwrap().contains("message"));
    assert_eq!(run(&["echo"], r#"{"message":"hi"}"#).await.unwrap(), "Echo: hi");
    assert!(run(&["echo"], "[1]").await.unwrap_err().message.contains("invalid arguments"));

    server.stop().await.unwrap();
    assert!(text(&server, "echo").await.unwrap_err().contains("stopped"));
}

async fn check_tools(server: &McpServer) {
    assert!(call(server, "get-sum", json!({ "a": 2, "b": 3 })).await.unwrap().text.contains('5'));
    assert!(call(server, "get-sum", json!({ "a": "two" })).await.is_err());
    let image = call(server, "get-tiny-image", json!({})).await.unwrap();
    assert_eq!(image.images[0].mime_type, "image/png");
    let weather = call(server, "get-structured-content", json!({ "location": "Chicago" })).await;
    assert!(serde_json::from_str::<Value>(&weather.unwrap().text).unwrap()["humidity"].is_number());
    assert!(text(server, "get-resource-links").await.unwrap().contains("[link to demo://"));
    assert!(text(server, "get-resource-reference").await.unwrap().contains("[demo://"));
}

#[tokio::test]
async fn works_over_stdio() {
    check(stdio()).await;
}

#[tokio::test]
async fn works_over_http() {
    let (_child, port) = listen("0").await;
    check(McpConfig::http(&format!("http://127.0.0.1:{port}/mcp"))).await;
}

#[tokio::test]
async fn a_restarted_http_server_gets_a_new_session() {
    let (mut child, port) = listen("0").await;
    let server = connected(McpConfig::http(&format!("http://127.0.0.1:{port}/mcp"))).await;
    child.kill().await.unwrap();
    let _child = listen(&port).await;
    until(async || text(&server, "get-tiny-image").await.is_ok()).await;
}

#[tokio::test]
async fn a_child_has_only_its_configured_environment() {
    let mut config = stdio();
    config.env.insert("API_KEY".into(), Token::new("hush-hush"));
    config.env.insert("REGION".into(), Token::new("antarctica"));
    let env = text(&connected(config).await, "get-env").await.unwrap();
    let env: Value = serde_json::from_str(&env).unwrap();
    assert_eq!((&env["API_KEY"], &env["REGION"]), (&json!("[hidden]"), &json!("antarctica")));
    assert!(env.get("CARGO_MANIFEST_DIR").is_none() && env.get("HOME").is_none());
}

#[tokio::test]
async fn a_filtered_tool_is_neither_listed_nor_called() {
    let filter = ToolFilter::new()
        .include(vec!["echo".into(), "get-*e*".into(), "*-sum".into()])
        .exclude(vec!["get-env".into(), "*-*-*".into()]);
    let server = connected(stdio().tool_filter(filter)).await;
    assert_eq!(names(&server).await, ["echo", "get-sum"]);
    assert_eq!(text(&server, "get-env").await.unwrap_err(), "there is no tool get-env");
}

#[cfg(target_os = "linux")]
mod processes {
    use cheliped_worker::Worker;

    use super::*;
    use crate::support::server;

    /// The live processes that work in `folder`.
    fn working_in(folder: &Path) -> Vec<std::ffi::OsString> {
        let folder = folder.canonicalize().unwrap();
        let all = std::fs::read_dir("/proc").unwrap().flatten();
        all.filter(|it| it.path().join("cwd").read_link().is_ok_and(|cwd| cwd == folder))
            .map(|it| it.file_name())
            .collect()
    }

    fn with_grandchild(folder: &Path) -> McpConfig {
        let script = r#"sleep 600 & exec node "$0" stdio"#;
        with_path(McpConfig::stdio("sh", ["-c", script, &SCRIPT])).cwd(folder.to_owned())
    }

    #[tokio::test]
    async fn stay_the_same_over_100_runs_and_end_with_the_worker() {
        let folder = tempfile::tempdir().unwrap();
        let server = server(with_grandchild(folder.path()));
        let mut worker = Worker::default();
        worker.add_plugin(server.clone());
        worker.start().await;
        until(async || server.toolset(&context()).await.problem.is_none()).await;
        let before = working_in(folder.path());
        assert_eq!(before.len(), 2);

        let runs = (0..100).map(async |run| {
            server.toolset(&context()).await;
            let echo = call(&server, "echo", json!({ "message": run.to_string() })).await;
            assert_eq!(echo.unwrap().text, format!("Echo: {run}"));
        });
        futures::future::join_all(runs).await;
        assert_eq!(working_in(folder.path()), before);

        worker.stop().await;
        server.toolset(&context()).await;
        assert_eq!(working_in(folder.path()).len(), 0);
    }

    #[tokio::test]
    async fn end_when_the_plugin_is_dropped() {
        let folder = tempfile::tempdir().unwrap();
        drop(connected(with_grandchild(folder.path())).await);
        until(async || working_in(folder.path()).is_empty()).await;
    }
}
