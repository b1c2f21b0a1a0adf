//! A tool with typed arguments. Its schema, and the errors for bad arguments, come from the type.

use cheliped::{Gateway, Tool, ToolContext, ToolError, ToolOutput};
use cheliped_testkit::{Reply, ScriptedModel};

struct Weather;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Place {
    /// A city, in English.
    city: String,
}

impl Tool for Weather {
    const NAME: &str = "weather";
    const DESCRIPTION: &str = "Tells today's weather.";
    type Args = Place;

    async fn call(&self, place: Place, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        match place.city.as_str() {
            "Bergen" => Ok("Rain".into()),
            other => Err(ToolError::new(format!("there is no station in {other}"))),
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // In place of a real model, as in a test of your own.
    let model = ScriptedModel::new(|request| match request.messages.as_slice() {
        [_, .., result] => Reply::text(format!("{}, so take a coat.", result.text())),
        _ => Reply::default().call("weather", r#"{"city": "Bergen"}"#),
    });
    let gateway = Gateway::builder().model("demo", model).tool(Weather).start().await?;
    let reply = gateway.send("main", "What should I wear?").await?.reply().await?;
    println!("{reply}");
    assert_eq!(reply, "Rain, so take a coat.");
    Ok(())
}
