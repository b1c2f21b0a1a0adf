//! A gateway binary of one's own: every command of `cheliped`, with a plugin, a channel, a provider
//! and an RPC method more. Its config file can then say:
//!
//! ```json5
//! {
//!   channels: { console: { prefix: "> ", defaultTo: "me" } },
//!   models: { providers: { canned: { reply: "${GREETING}" } } },
//!   agents: { defaults: { model: "canned/any" } },
//! }
//! ```

use cheliped::config::{AdapterRegistry, ChannelType, ProviderType};
use cheliped::delivery::{Channel, ChannelInfo, Content, Format, Markup, Outgoing, SendError};
use cheliped::types::StopReason;
use cheliped::wire::{Method, Scope};
use cheliped::worker::{
    BoxError, Hooks, ModelError, ModelEvent, ModelRequest, ModelStream, Registry, Verdict,
};
use cheliped::{Error, Gateway, Model, Plugin, ToolContext};
use serde::{Deserialize, Serialize};

/// Asks a person before any tool call that forces something.
struct NoForce;

impl Plugin for NoForce {
    fn register(self, registry: &mut Registry) -> Result<(), BoxError> {
        registry.hooks(self);
        Ok(())
    }
}

#[cheliped::async_trait]
impl Hooks for NoForce {
    async fn before_tool(
        &self,
        _: &ToolContext,
        _: &str,
        args: &mut String,
    ) -> Result<Verdict, BoxError> {
        Ok(if args.contains("--force") {
            Verdict::Ask("It forces.".into())
        } else {
            Verdict::Allow
        })
    }
}

/// A channel that prints each message. The fields are the keys of `channels.console`.
#[derive(Deserialize)]
struct Console {
    prefix: String,
}

#[cheliped::async_trait]
impl Channel for Console {
    fn info(&self) -> ChannelInfo {
        ChannelInfo::new("console", Format::new(Markup::Plain, 4000_usize))
    }

    async fn send(&self, message: &Outgoing) -> Result<String, SendError> {
        let Content::Text(text, _) = &message.content else {
            return Err(SendError::Permanent("the console takes only text".into()));
        };
        println!("{}{text}", self.prefix);
        Ok(uuid::Uuid::new_v4().to_string())
    }
}

/// A provider with one answer. The fields are the keys of `models.providers.canned`.
#[derive(Deserialize)]
struct Canned {
    reply: String,
}

#[cheliped::async_trait]
impl Model for Canned {
    async fn stream(&self, _: &ModelRequest) -> Result<ModelStream, ModelError> {
        let events = [ModelEvent::Text(self.reply.clone()), ModelEvent::Finished(StopReason::Stop)];
        Ok(Box::pin(futures::stream::iter(events.map(Ok))))
    }
}

/// The parameters of an RPC method that has the agent greet somebody, and returns the run's id.
#[derive(Serialize, Deserialize)]
struct Greet {
    name: String,
}

impl Method for Greet {
    const NAME: &str = "acme.greet";
    const SCOPE: Option<Scope> = Some(Scope::WRITE);
    type Output = String;
}

async fn greet(params: Greet, gateway: Gateway) -> Result<String, Error> {
    let run = gateway.send("greetings", &format!("Greet {:?}.", params.name)).await?;
    Ok(run.id().to_owned())
}

fn main() -> std::process::ExitCode {
    let adapters = AdapterRegistry::new()
        .channel(ChannelType::new("console", |console: Console| Ok(console)))
        .provider(ProviderType::named("canned", |canned: Canned| Ok(canned)));
    cheliped_cli::Program::new()
        .adapters(adapters)
        .extend(|gateway| gateway.plugin(NoForce).method(greet))
        .run()
}
