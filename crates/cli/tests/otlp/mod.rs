//! The export of spans, to a collector on loopback.

use tokio::net::{TcpListener, TcpStream};

use super::*;

/// Its bytes are the letters `a` to `p`, so that it can be found in protobuf.
const TRACE: &str = "6162636465666768696a6b6c6d6e6f70";

/// The bytes that a gateway has exported by its exit, after one request within [`TRACE`].
async fn exported(trace_content: bool) -> String {
    let machine = Machine::new().await;
    let config = format!(
        "{{ gateway: {{ auth: {{ token: 'secret-token' }}, http: {{ endpoints: {{ chatCompletions: {{ enabled: true }} }} }} }},
            agents: {{ defaults: {{ traceContent: {trace_content} }} }},
            models: {{ providers: {{ stub: {{ baseUrl: '{}', models: [{{ id: 'm' }}] }} }} }} }}",
        machine.model.url()
    );
    std::fs::write(machine.home.path().join("cheliped.json"), config).unwrap();
    let collector = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut gateway = Command::new(env!("CARGO_BIN_EXE_cheliped"));
    gateway
        .args(["gateway", "--port", "0"])
        .env_clear()
        .env("CHELIPED_STATE_DIR", machine.home.path());
    gateway
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", collector.local_addr().unwrap()));
    // Only the exit sends the batch.
    gateway.env("OTEL_BSP_SCHEDULE_DELAY", "3600000").stderr(Stdio::piped()).kill_on_drop(true);
    let mut gateway = gateway.spawn().unwrap();
    let mut line = String::new();
    BufReader::new(gateway.stderr.as_mut().unwrap()).read_line(&mut line).await.unwrap();

    let body = r#"{"model":"openclaw","messages":[{"role":"user","content":"confidential"}]}"#;
    let request = format!(
        "POST /v1/chat/completions HTTP/1.1\r\nhost: 127.0.0.1\r\nauthorization: Bearer secret-token\r\nconnection: close\r\n\
         traceparent: 00-{TRACE}-0102030405060708-01\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut socket = TcpStream::connect(line.trim().rsplit_once("ws://").unwrap().1).await.unwrap();
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).await.unwrap();
    assert!(response.starts_with("HTTP/1.1 200"), "{response}");

    signal(&gateway, "TERM").await;
    let mut socket = BufReader::new(collector.accept().await.unwrap().0);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(socket.read_line(&mut head).await.unwrap(), 0);
    }
    assert!(head.starts_with("POST /v1/traces "), "{head}");
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut spans = vec![0; length.parse().unwrap()];
    socket.read_exact(&mut spans).await.unwrap();
    socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").await.unwrap();
    assert!(gateway.wait().await.unwrap().success());
    String::from_utf8_lossy(&spans).into()
}

#[tokio::test]
async fn spans_join_the_callers_trace_and_hold_no_content_unless_asked() {
    let spans = exported(false).await;
    for part in
        ["invoke_agent main", "chat m", "gen_ai.usage.output_tokens", "gen_ai.provider.name"]
    {
        assert!(spans.contains(part), "{part} in {spans}");
    }
    assert_eq!(spans.matches("abcdefghijklmnop").count(), 2, "the run and the model call");
    assert!(!spans.contains("confidential"));
    assert!(exported(true).await.contains(r#"{"type":"text","content":"confidential"}"#));
}
