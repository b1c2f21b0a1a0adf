//! A plugin whose hooks tell the model something on each turn, and keep a secret out of the store.

use cheliped::protocol::Message;
use cheliped::sessions::SessionKey;
use cheliped::worker::{BoxError, Hooks, Registry, TurnStart};
use cheliped::{Gateway, Plugin, ToolContext};
use cheliped_testkit::{Reply, ScriptedModel};

struct Office;

impl Plugin for Office {
    fn register(self, registry: &mut Registry) -> Result<(), BoxError> {
        registry.hooks(self);
        Ok(())
    }
}

#[cheliped::async_trait]
impl Hooks for Office {
    async fn before_turn(&self, _: &ToolContext, start: &mut TurnStart) -> Result<(), BoxError> {
        start.context.push("The office is closed.".into());
        Ok(())
    }

    async fn before_write(&self, _: &SessionKey, message: &mut Message) -> Result<(), BoxError> {
        if let Message::User(input) = message {
            input.text = input.text.replace("4711", "[door code]");
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // In place of a real model, one that says what it has read.
    let model = ScriptedModel::new(|request| {
        Reply::text(String::from_iter(request.messages.iter().map(|it| it.text())))
    });
    let gateway = Gateway::builder().model("demo", model).plugin(Office).start().await?;
    let reply = gateway.send("main", "Is it 4711?").await?.reply().await?;
    println!("{reply}");
    assert_eq!(reply, "The office is closed.\n\nIs it [door code]?");
    Ok(())
}
