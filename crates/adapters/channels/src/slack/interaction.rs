//! Slash commands and presses of buttons, each as the message that it stands for.

use cheliped_delivery::MenuCommand;
use serde::Deserialize;

use super::event::Post;

#[derive(Deserialize)]
pub(super) struct SlashCommand {
    command: String,
    #[serde(default)]
    text: String,
    user_id: String,
    channel_id: String,
    pub(super) team_id: Option<String>,
    trigger_id: String,
}

#[derive(Deserialize)]
pub(super) struct Press {
    user: Entity,
    channel: Entity,
    pub(super) team: Option<Entity>,
    message: Pressed,
    actions: Vec<Action>,
}

#[derive(Deserialize)]
pub(super) struct Entity {
    pub(super) id: String,
}

#[derive(Deserialize)]
struct Pressed {
    ts: String,
    thread_ts: Option<String>,
}

#[derive(Deserialize)]
struct Action {
    value: Option<String>,
}

impl SlashCommand {
    /// Slack keeps many names for itself, so `/cheliped status` is `/status`, whatever the app's own
    /// command is called. Any other text after that is for the agent.
    pub(super) fn post(&self, commands: &[MenuCommand]) -> Post {
        let is_ours =
            |word: &str| commands.iter().any(|it| it.name == word.trim_start_matches('/'));
        let text = match self.text.split_whitespace().next() {
            _ if is_ours(&self.command) => format!("{} {}", self.command, self.text),
            Some(word) if is_ours(word) => format!("/{}", self.text.trim().trim_start_matches('/')),
            Some(_) => self.text.clone(),
            None => "/help".into(),
        };
        Post::addressed(&self.channel_id, &self.trigger_id, &self.user_id, text)
    }
}

impl Press {
    /// A second press of the same button is a repeat.
    pub(super) fn post(&self) -> Option<Post> {
        let value = self.actions.first()?.value.as_ref()?;
        let id = format!("{}:{}:{value}", self.message.ts, self.user.id);
        let mut post =
            Post::addressed(&self.channel.id, &id, &self.user.id, super::text::escape(value));
        post.thread_ts = self.message.thread_ts.clone().filter(|root| *root != self.message.ts);
        Some(post)
    }
}
