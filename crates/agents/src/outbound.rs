//! What the gateway adds to a message on its way out.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_delivery::{Account, Courier, Delivery, DeliveryState, SendHooks, reply};
use cheliped_types::{Attachment, Media, ReplyPayload, RunKey, text};
use cheliped_worker::{OutputFile, ToolContext};

use crate::error::Error;
use crate::events::{Event, Observer};
use crate::sessions::Sessions;
use crate::settings::Settings;
use crate::uploads;

const MAX_FILES: usize = 10;
/// How long a caller waits to hear that its message has arrived. It goes out in any case.
const ARRIVAL_TIMEOUT: Duration = Duration::from_secs(20);

/// Sends messages, with their files, to chats.
#[derive(Debug)]
pub struct Outbound {
    /// The outbox's sender.
    pub courier: Courier,
    pub(crate) settings: Arc<Settings>,
    pub(crate) sessions: Arc<Sessions>,
}

/// Adds the response prefix to each delivery, and runs the plugins' hooks around it.
pub(crate) struct Sending {
    pub(crate) settings: Arc<Settings>,
    pub(crate) observer: Arc<dyn Observer>,
}

#[async_trait]
impl SendHooks for Sending {
    async fn before(
        &self,
        account: &Account,
        Delivery { route, payload, agent, .. }: &mut Delivery,
    ) {
        let general = self.settings.config.messages.response_prefix.as_ref();
        let configured = account.config().response_prefix.as_ref().or(general);
        let prefix = match configured.zip(agent.as_ref()) {
            Some((prefix, agent)) if prefix == "auto" => {
                let entries = &self.settings.config.agents.entries;
                let entry =
                    entries.iter().find(|(id, _)| id.as_str() == agent).map(|(_, entry)| entry);
                let name =
                    entry.and_then(|entry| entry.identity.name.as_ref().or(entry.name.as_ref()));
                name.map(|name| format!("[{name}]"))
            }
            other => other.map(|(prefix, _)| prefix.clone()),
        };
        if let Some(prefix) =
            prefix.filter(|prefix| !payload.text.is_empty() && !payload.text.starts_with(prefix))
        {
            // A block such as a code fence has to start its line.
            let gap =
                if payload.text.starts_with(['`', '#', '|', '>', '-']) { "\n\n" } else { " " };
            payload.text = format!("{prefix}{gap}{}", payload.text);
        }
        self.settings.worker.hooks().before_send(route, payload).await;
    }

    async fn after(&self, delivery: &Delivery) {
        self.observer.notify(Event::Delivered(delivery.state));
        if delivery.state != DeliveryState::Suppressed {
            let Delivery { route, payload, error, .. } = delivery;
            self.settings.worker.hooks().after_send(route, payload, error.as_deref()).await;
        }
    }
}

impl Outbound {
    /// Adds to `payload` the files at `addresses`, as far as the turn with `context` may read them.
    /// Returns why the others are missing.
    pub async fn attach_files(
        &self,
        context: &ToolContext,
        payload: &mut ReplyPayload,
        addresses: Vec<String>,
    ) -> Vec<String> {
        let mut problems = Vec::new();
        for (index, address) in addresses.into_iter().enumerate() {
            let attached = async {
                if index >= MAX_FILES {
                    return Err(format!("a message has at most {MAX_FILES} files"));
                } else if reply::is_public_url(&address) {
                    return Ok(Media::Url(address.clone()));
                } else if address.contains("://") && !address.starts_with("file://") {
                    return Err("only public https: addresses are sent".into());
                }
                let path = address.trim_start_matches("file://");
                let file = self.settings.worker.upload(path, context).await;
                let file = file.map_err(|error| error.message)?;
                let stored = self.put_file(&context.run, &file).await;
                stored.map(Media::File).map_err(|error| error.to_string())
            };
            match attached.await {
                Ok(media) if payload.media.contains(&media) => {}
                Ok(media) => payload.media.push(media),
                Err(why) => problems.push(format!(
                    "{} could not be attached: {why}",
                    text::preview(address.rsplit('/').next().unwrap_or_default(), 80)
                )),
            }
        }
        problems
    }

    /// Stores `file`, which is to go out with a message of `run`.
    pub async fn put_file(&self, run: &RunKey, file: &OutputFile) -> Result<Attachment, Error> {
        Ok(uploads::put_output(&self.sessions, run, file).await?)
    }

    /// The delivery `key` once it is closed, or as it stands after 20 seconds.
    pub async fn await_delivery(&self, key: &str) -> Result<Option<Delivery>, Error> {
        Ok(self.courier.wait_for(key, ARRIVAL_TIMEOUT).await?)
    }
}
