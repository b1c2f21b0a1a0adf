//! A model of one's own. This one streams the user's words back in reverse.

use cheliped::protocol::StopReason;
use cheliped::worker::{ModelError, ModelEvent, ModelInfo, ModelRequest, ModelStream};
use cheliped::{Gateway, Model};

struct Mirror([ModelInfo; 1]);

#[cheliped::async_trait]
impl Model for Mirror {
    async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, ModelError> {
        let heard = request.messages.last().map(|message| message.text()).unwrap_or_default();
        let words = heard.split(' ').rev().map(|word| ModelEvent::Text(format!("{word} ")));
        let events = Vec::from_iter(words.chain([ModelEvent::Finished(StopReason::Stop)]).map(Ok));
        Ok(Box::pin(futures::stream::iter(events)))
    }

    /// The first model that any provider lists is the default one.
    fn catalog(&self) -> &[ModelInfo] {
        &self.0
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let gateway =
        Gateway::builder().model("mirror", Mirror([ModelInfo::new("flat")])).start().await?;
    let reply = gateway.send("main", "crabs walk sideways").await?.reply().await?;
    println!("{reply}");
    assert_eq!(reply.trim(), "sideways walk crabs");
    Ok(())
}
