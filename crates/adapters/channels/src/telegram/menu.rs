//! The commands that Telegram's apps offer after a slash.

use std::time::Duration;

use cheliped_delivery::Inbox;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::timeout;

use super::api::Api;

const TIMEOUT: Duration = Duration::from_secs(5);

/// The commands work without the menu, so a failure is only logged.
pub(super) async fn publish(api: &Api, inbox: &dyn Inbox) {
    let commands = inbox.commands().into_iter();
    let commands = Vec::from_iter(
        commands.map(|it| json!({ "command": it.name, "description": it.description })),
    );
    let params = json!({ "commands": commands });
    if !commands.is_empty()
        && let Ok(Err(error)) =
            timeout(TIMEOUT, api.call::<IgnoredAny>("setMyCommands", &params)).await
    {
        tracing::warn!(%error, "cannot list the commands in Telegram's menu");
    }
}
