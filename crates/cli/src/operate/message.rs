//! `cheliped message`.

use std::path::PathBuf;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use cheliped::wire::SendParams;
use clap::Subcommand;

use crate::client::Client;
use crate::output::Output;

#[derive(Subcommand)]
pub(crate) enum Action {
    /// Send a text or a file to a chat, without asking a model
    Send {
        /// The chat, such as a Telegram id
        #[arg(long, short, alias = "to", value_name = "CHAT", allow_negative_numbers = true)]
        target: String,
        /// The text, in Markdown
        #[arg(
            long,
            short,
            value_name = "TEXT",
            required_unless_present = "media",
            allow_hyphen_values = true
        )]
        message: Option<String>,
        /// A file to send
        #[arg(long, value_name = "FILE")]
        media: Option<PathBuf>,
        /// The channel [default: the only one]
        #[arg(long)]
        channel: Option<String>,
        /// The channel's account
        #[arg(long, value_name = "ID")]
        account: Option<String>,
        /// The thread or topic
        #[arg(long, value_name = "ID")]
        thread_id: Option<String>,
        /// Without a notification
        #[arg(long)]
        silent: bool,
    },
}

impl Action {
    pub(super) async fn run(self, mut client: Client, output: Output) -> anyhow::Result<()> {
        let Self::Send { target, message, media, channel, account, thread_id, silent } = self;
        let mut send = SendParams::new(target, uuid::Uuid::new_v4().to_string())
            .message(message)
            .channel(channel)
            .account_id(account)
            .thread_id(thread_id)
            .silent(silent);
        if let Some(file) = media {
            let bytes = tokio::fs::read(&file)
                .await
                .with_context(|| format!("cannot read {}", file.display()))?;
            send.buffer = Some(BASE64_STANDARD.encode(bytes));
            send.filename = file.file_name().map(|name| name.to_string_lossy().into());
        }
        output.print(&client.call(send).await?, "Sent.")
    }
}
