//! One turn with a small model that runs in this process, so it needs no key and no server.
//!
//! `cargo run -p cheliped --features local-model --example ask -- "What is the capital of France?"`

use std::env;
use std::error::Error;

use cheliped::Gateway;
use cheliped::local_model::{Hub, LocalModel};

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let question = env::args().skip(1).collect::<Vec<_>>().join(" ");
    if question.trim().is_empty() {
        return Err("give a question as the argument".into());
    }

    // The model is kept beside this program, so `cargo clean` removes it.
    let mut hub = Hub::new(env::current_exe()?.with_file_name("models"));
    if let Ok(proxy) = env::var("HTTPS_PROXY") {
        hub = hub.proxy(&proxy, &env::var("NO_PROXY").unwrap_or_default());
    }
    let model = LocalModel::new(hub).pretrained(MODEL);
    eprintln!("Loading {MODEL}. The first run downloads 270 MB.");
    model.load(MODEL).await?;

    let gateway = Gateway::builder().model("local", model).start().await?;
    println!("{}", gateway.send("main", &question).await?.reply().await?);
    Ok(())
}
