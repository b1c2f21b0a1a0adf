use cheliped_mcp::{McpConfig, McpServer};
use cheliped_plugin::Service;
use serde_json::{from_value, json};
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;

#[test]
fn an_error_names_the_key() {
    let url = "http://127.0.0.1/mcp";
    for (config, key) in [
        (json!({}), "command"),
        (json!({ "command": "a", "url": url }), "url"),
        (json!({ "url": "ftp://127.0.0.1" }), "url"),
        (json!({ "url": url, "transport": "sse" }), "transport"),
        (json!({ "url": url, "transport": "stdio" }), "transport"),
        (json!({ "command": "a", "transport": "streamable-http" }), "transport"),
        (json!({ "command": "a", "auth": "oauth" }), "auth"),
        (json!({ "command": "a", "requestTimeoutMs": 0 }), "requestTimeoutMs"),
        (json!({ "url": url, "headers": { "X-Key": "a\nb" } }), "headers.X-Key"),
        (json!({ "url": url, "oauth": { "redirectUrl": "https://a.test" } }), "oauth.redirectUrl"),
    ] {
        assert_eq!(McpServer::new("test", from_value(config).unwrap()).unwrap_err().key, key);
    }
}

#[test]
fn a_login_for_each_sender_is_refused_rather_than_shared() {
    assert!(from_value::<McpConfig>(json!({ "oauth": { "identity": "per-requester" } })).is_err());
}

#[test]
fn debug_shows_no_secret() {
    let config: McpConfig = from_value(json!({
        "url": "http://127.0.0.1/mcp?key=hush",
        "headers": { "Authorization": "hush" },
        "env": { "KEY": "hush", "PORT": 80, "QUIET": true },
        "oauth": { "clientSecret": "hush" },
    }))
    .unwrap();
    assert_eq!(config.env["PORT"].expose(), "80");
    let shown = format!("{config:?} {:?}", McpServer::new("test", config.clone()).unwrap());
    assert!(!shown.contains("hush"), "{shown}");
}

#[tokio::test]
async fn https_goes_through_the_proxy_unless_its_host_is_excepted() {
    for (except, is_proxied) in [("", true), ("127.0.0.1", false)] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let server = McpServer::new("test", McpConfig::http(&format!("https://{address}/mcp")));
        let server = server.unwrap();
        assert_eq!(server.clone().proxy("http://[", except).unwrap_err().key, "proxy");

        let server = server.proxy(&format!("http://{address}"), except).unwrap();
        server.start().await.unwrap();
        let mut start = [0; 7];
        listener.accept().await.unwrap().0.read_exact(&mut start).await.unwrap();
        assert_eq!(&start == b"CONNECT", is_proxied);
    }
}
