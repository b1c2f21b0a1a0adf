//! A gateway inside an axum application. The application's own login guards its route, and each of
//! its users has a session. OpenClaw's clients connect under `/gateway`, with the gateway's token.

use std::net::SocketAddr;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::{Router, routing::post};
use cheliped::{Gateway, gateway::ServerConfig};
use cheliped_testkit::{Reply, ScriptedModel};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

/// Stands for whatever login the application has.
fn user(headers: &HeaderMap) -> Option<&'static str> {
    (headers.get("cookie")? == "session=7f3a").then_some("ada")
}

async fn ask(
    State(gateway): State<Gateway>,
    headers: HeaderMap,
    text: String,
) -> Result<String, StatusCode> {
    let session = format!("web:{}", user(&headers).ok_or(StatusCode::UNAUTHORIZED)?);
    let run = gateway.send(&session, &text).await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    run.reply().await.map_err(|_| StatusCode::BAD_GATEWAY)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let model = ScriptedModel::new(|_| Reply::text("Hello, Ada."));
    let gateway = Gateway::builder().model("demo", model).start().await?;
    let protocol = gateway.router(ServerConfig::new("a long random secret"));
    let app = Router::new().route("/ask", post(ask)).with_state(gateway).nest("/gateway", protocol);

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (address, app) =
        (listener.local_addr()?, app.into_make_service_with_connect_info::<SocketAddr>());
    tokio::spawn(async { axum::serve(listener, app).await });

    for (request, cookie, expected) in [
        ("POST /ask", "7f3a", "Hello, Ada."),
        ("POST /ask", "0000", "401 Unauthorized"),
        ("GET /gateway/healthz", "", "live"),
    ] {
        let (mut socket, mut response) = (TcpStream::connect(address).await?, String::new());
        let head = format!("{request} HTTP/1.0\r\ncookie: session={cookie}\r\ncontent-length: 2");
        socket.write_all(format!("{head}\r\n\r\nHi").as_bytes()).await?;
        socket.read_to_string(&mut response).await?;
        println!("{response}\n");
        assert!(response.contains(expected));
    }
    Ok(())
}
