use std::collections::BTreeMap;
use std::time::Duration;

use cheliped_mcp::{McpConfig, McpServer};
use cheliped_plugin::{LoginStep, ToolContext, ToolOutput, ToolSource};
use cheliped_types::RunKey;
use cheliped_types::Token;
use serde_json::Value;

pub(crate) fn context() -> ToolContext {
    ToolContext::new(RunKey::new("test", "1"), "agent:main:main".parse().unwrap())
}

pub(crate) fn with_path(config: McpConfig) -> McpConfig {
    config.env(BTreeMap::from([("PATH".into(), Token::new(std::env::var("PATH").unwrap()))]))
}

pub(crate) fn server(config: McpConfig) -> McpServer {
    McpServer::new("test", config).unwrap()
}

pub(crate) async fn call(
    server: &McpServer,
    tool: &str,
    args: Value,
) -> Result<ToolOutput, String> {
    server.call(tool, &args.to_string(), &context()).await.map_err(|error| error.message)
}

pub(crate) async fn text(server: &McpServer, tool: &str) -> Result<String, String> {
    Ok(call(server, tool, serde_json::json!({})).await?.text)
}

pub(crate) async fn step(server: &McpServer, step: LoginStep) -> Result<String, String> {
    server.login(step, &context()).await.map(|output| output.text).map_err(|error| error.message)
}

pub(crate) async fn names(server: &McpServer) -> Vec<String> {
    server.toolset(&context()).await.tools.iter().map(|tool| tool.name.to_string()).collect()
}

pub(crate) async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.expect("the condition never held");
}

pub(crate) async fn connected(config: McpConfig) -> McpServer {
    let server = server(config);
    until(async || server.toolset(&context()).await.problem.is_none()).await;
    server
}

/// Waits for a problem that mentions `words`, and returns it.
pub(crate) async fn problem(server: &McpServer, words: &str) -> String {
    let mut problem = String::new();
    until(async || {
        problem = server.toolset(&context()).await.problem.clone().unwrap_or_default();
        problem.contains(words)
    })
    .await;
    problem
}
