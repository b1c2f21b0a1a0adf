//! Against servers that misbehave.

use cheliped_mcp::McpConfig;
use cheliped_plugin::ToolSource;
use cheliped_types::Token;
use serde_json::json;

use crate::support::{call, connected, context, names, problem, server, text, until, with_path};

pub(crate) fn faulty(listing: &str) -> McpConfig {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp/faulty.cjs");
    with_path(McpConfig::stdio("node", [script, listing]))
}

#[tokio::test]
async fn a_failed_start_is_reported_without_secrets() {
    problem(&server(McpConfig::stdio("/no/such/program", [""])), "cannot start /no/such").await;

    let script = r#"yes noise | head -n 99999 >&2; echo "bad address $DATABASE" >&2; exit 7"#;
    let mut config = with_path(McpConfig::stdio("sh", ["-c", script]));
    config.env.insert("DATABASE".into(), Token::new("db://me:hush@host"));
    let server = server(config);
    let problem = problem(&server, "exit status: 7").await;
    assert!(problem.ends_with("bad address [hidden]") && problem.len() < 500, "{problem}");
    assert!(text(&server, "any").await.unwrap_err().starts_with("the call was not sent"));
}

#[tokio::test]
async fn a_silent_server_and_an_endless_list_are_given_up_on() {
    let silent = with_path(McpConfig::stdio("sleep", ["600"])).connection_timeout_ms(50);
    problem(&server(silent), "did not answer").await;
    problem(&server(faulty("endless")), "100 pages").await;
}

#[tokio::test]
async fn a_dead_server_is_restarted_and_its_call_is_not_repeated() {
    let folder = tempfile::tempdir().unwrap();
    let server = connected(faulty("").cwd(folder.path().to_owned())).await;
    let (result, problem) = tokio::join!(text(&server, "die"), problem(&server, "out of cheese"));
    assert!(result.unwrap_err().contains("not repeated"));
    assert!(problem.contains("exit status: 3"), "{problem}");
    until(async || text(&server, "seen").await.is_ok()).await;
    assert_eq!(std::fs::read_to_string(folder.path().join("deaths")).unwrap(), "x");
}

#[tokio::test]
async fn a_frozen_server_is_replaced() {
    let server = connected(faulty("").request_timeout_ms(500).connection_timeout_ms(3000)).await;
    assert!(text(&server, "freeze").await.unwrap_err().contains("did not answer"));
    until(async || text(&server, "seen").await.is_ok()).await;
}

#[tokio::test]
async fn a_dropped_call_is_cancelled() {
    let server = connected(faulty("")).await;
    let has_seen = async |word| text(&server, "seen").await.unwrap().contains(word);
    tokio::select! {
        result = text(&server, "hang") => panic!("{result:?}"),
        () = until(async || has_seen("hang").await) => {}
    }
    until(async || has_seen("notifications/cancelled").await).await;
}

#[tokio::test]
async fn a_change_refreshes_the_tools_and_a_failed_refresh_keeps_them() {
    let server = connected(faulty("")).await;
    text(&server, "grow").await.unwrap();
    until(async || names(&server).await.contains(&"grown".into())).await;
    let before = server.toolset(&context()).await;
    text(&server, "break").await.unwrap();
    // The ping follows the failure.
    until(async || text(&server, "seen").await.unwrap().contains("ping")).await;
    assert_eq!(server.toolset(&context()).await, before);
}

#[tokio::test]
async fn a_flood_is_cut_off() {
    let server = connected(faulty("")).await;
    assert!(text(&server, "huge").await.unwrap_err().contains("too large"));
    let (result, _) = tokio::join!(text(&server, "pester"), problem(&server, "too many requests"));
    assert!(result.is_err());
}

#[tokio::test]
async fn schemas_and_images_are_made_fit_for_providers() {
    let server = connected(faulty("")).await;
    let kind = json!({ "anyOf": [{ "const": "a" }, { "const": "b" }] });
    let properties = json!({ "id": { "type": "string" }, "kind": kind });
    assert_eq!(
        json!(server.toolset(&context()).await.tools[0].parameters),
        json!({ "type": "object", "properties": properties, "required": ["id"] })
    );
    let output = call(&server, "mislabel", json!({})).await.unwrap();
    assert_eq!(Vec::from_iter(output.images.iter().map(|image| &image.mime_type)), ["image/gif"]);
    assert!(output.text.contains("left out") && output.text.ends_with(r#"{"n":1}"#));
}
