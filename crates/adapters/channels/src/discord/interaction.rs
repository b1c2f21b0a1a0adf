//! Slash commands and presses of buttons, each as the message that it stands for.

use std::time::Duration;

use cheliped_delivery::{Inbox, MenuCommand, SendError};
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::timeout;

use super::Discord;
use super::api::Entity;
use super::event::{Member, Post, User};

/// Discord takes no later answer to an interaction.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
const MENU_TIMEOUT: Duration = Duration::from_secs(10);
const STRING_OPTION: u8 = 3;
const MESSAGE: u8 = 4;
const NO_CHANGE: u8 = 6;
const EPHEMERAL: u32 = 1 << 6;

#[derive(Deserialize)]
pub(super) struct Interaction {
    id: String,
    token: String,
    pub(super) channel_id: String,
    guild_id: Option<String>,
    /// On a server.
    member: Option<Member>,
    /// In a direct chat.
    user: Option<User>,
    /// The message whose button was pressed.
    message: Option<Entity>,
    data: Data,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Data {
    Press {
        custom_id: String,
    },
    Command {
        name: String,
        #[serde(default)]
        options: Vec<Argument>,
    },
}

#[derive(Deserialize)]
struct Argument {
    value: String,
}

impl Interaction {
    fn text(&self) -> String {
        match &self.data {
            Data::Press { custom_id } => custom_id.clone(),
            Data::Command { name, options } => options
                .iter()
                .fold(format!("/{name}"), |text, option| format!("{text} {}", option.value)),
        }
    }

    /// A second press of the same button is a repeat.
    pub(super) fn post(self) -> Option<Post> {
        let text = self.text();
        let mut member = self.member.unwrap_or_default();
        let author = member.user.take().or(self.user)?;
        let id =
            self.message.map_or(self.id, |message| format!("{}:{}:{text}", message.id, author.id));
        Some(Post::addressed(id, self.channel_id, self.guild_id, author, member, text))
    }
}

impl Discord {
    /// Tells Discord that `interaction` has arrived. The real answer is a message like any other.
    pub(super) async fn acknowledge(&self, interaction: &Interaction) {
        let answer = match interaction.data {
            Data::Press { .. } => json!({ "type": NO_CHANGE }),
            Data::Command { .. } => {
                json!({ "type": MESSAGE, "data": { "content": "Received.", "flags": EPHEMERAL } })
            }
        };
        let route = format!("interactions/{}/{}/callback", interaction.id, interaction.token);
        let _ = timeout(
            ANSWER_TIMEOUT,
            self.api.call::<IgnoredAny>(Method::POST, &route, Some(answer)),
        )
        .await;
    }

    /// The commands work without the menu, so a failure is only logged.
    pub(super) async fn publish_commands(&self, inbox: &dyn Inbox) {
        let command = |MenuCommand { name, description, arguments, .. }| {
            let option =
                json!({ "type": STRING_OPTION, "name": "input", "description": arguments });
            let options = Vec::from_iter((!arguments.is_empty()).then_some(option));
            json!({ "name": name, "description": description, "options": options })
        };
        let commands = Vec::from_iter(inbox.commands().into_iter().map(command));
        let publish = async {
            let Entity { id } = self.api.call(Method::GET, "applications/@me", None).await?;
            let route = format!("applications/{id}/commands");
            self.api.call::<IgnoredAny>(Method::PUT, &route, Some(json!(commands))).await
        };
        if !commands.is_empty()
            && let Ok(Err(failure)) = timeout(MENU_TIMEOUT, publish).await
        {
            tracing::warn!(error = %SendError::from(failure), "cannot list the commands in Discord's menu");
        }
    }
}
