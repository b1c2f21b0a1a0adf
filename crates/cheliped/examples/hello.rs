//! One durable turn with a model on this machine, such as llama.cpp's server.
//!
//! `cargo run -p cheliped --features providers,sqlite --example hello -- http://127.0.0.1:8080/v1`

use std::error::Error;
use std::path::Path;

use cheliped::providers::{Api, Provider};
use cheliped::{Gateway, sqlite::Sqlite, worker::ModelInfo};
use cheliped_testkit::{HttpReply, HttpStub};

async fn hello(url: &str, folder: &Path) -> Result<String, Box<dyn Error>> {
    let model = Provider::new(Api::ChatCompletions, url)?.models([ModelInfo::new("any")]);
    let store = Sqlite::open(folder.join("state.db")).await?;
    let gateway = Gateway::builder().store(store).model("local", model).start().await?;
    Ok(gateway.send("main", "Hello!").await?.reply().await?)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    // Without an address, a stand-in answers.
    let event = r#"data: {"choices":[{"delta":{"content":"Hi."},"finish_reason":"stop"}]}"#;
    let stand_in =
        HttpStub::start(move |_| HttpReply::events([event, "\n\ndata: [DONE]\n\n"])).await;
    let url = std::env::args().nth(1).unwrap_or(stand_in.url().into());
    println!("{}", hello(&url, tempfile::tempdir()?.path()).await?);
    Ok(())
}
