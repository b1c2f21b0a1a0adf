//! The agent loop alone: a model, a tool and a conversation in memory, with no gateway.
//!
//! Run it with `cargo run -p cheliped-worker --example agent_loop`.

use cheliped_testkit::{Reply, ScriptedModel};
use cheliped_types::{ModelRef, TurnSpec};
use cheliped_worker::{
    BoxError, MemoryHost, PromptMessage, Tool, ToolContext, ToolError, ToolOutput, Worker,
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Numbers {
    /// The numbers to add.
    terms: Vec<f64>,
}

struct Sum;

impl Tool for Sum {
    const NAME: &str = "sum";
    const DESCRIPTION: &str = "Adds numbers.";
    type Args = Numbers;

    async fn call(&self, args: Numbers, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        Ok(args.terms.iter().sum::<f64>().to_string().into())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    // For a real model, use a `Provider` of `cheliped-providers`.
    let model = ScriptedModel::new(|request| match request.messages.last() {
        Some(PromptMessage::ToolResult(sum)) => Reply::text(format!("That makes {}.", sum.text)),
        _ => Reply::default().call("sum", r#"{ "terms": [19, 23] }"#),
    });
    let mut worker = Worker::default();
    worker.add_model("demo", model);
    worker.add_tool(Sum);

    let spec = TurnSpec::new().model(ModelRef::new("demo", "scripted"));
    let host = MemoryHost::new("agent:main:main".parse()?, spec);
    let outcome = host.send(&worker, "What is 19 plus 23?").await?;

    let reply = outcome.reply.last().ok_or("there is no reply")?;
    assert_eq!(reply.text, "That makes 42.");
    println!("{}", reply.text);
    Ok(())
}
