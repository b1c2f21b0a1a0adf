//! `cheliped pairing` and `cheliped outbox`, which ask the running gateway.

use anyhow::{Context, bail};
use cheliped::protocol::text::preview;
use cheliped::wire::{
    OutboxListParams, OutboxRetryParams, PairingApproveParams, PairingListParams,
    PairingRevokeParams,
};
use clap::Subcommand;

use crate::client::Client;

#[derive(Subcommand)]
pub(crate) enum Pairing {
    /// Show the strangers who wait to be let in
    List {
        /// Only on this channel
        channel: Option<String>,
    },
    /// Let in the sender who was given a code
    Approve {
        /// The code, after its channel if you like
        #[arg(value_name = "[CHANNEL] CODE", num_args = 1..=2, required = true)]
        words: Vec<String>,
        /// Tell the sender
        #[arg(long)]
        notify: bool,
    },
    /// Take a sender's approval back
    Revoke {
        channel: String,
        sender: String,
        /// The account [default: the channel's first]
        #[arg(long)]
        account: Option<String>,
    },
}

#[derive(Subcommand)]
pub(crate) enum Outbox {
    /// Show the messages that have not arrived, or may not have
    List {
        /// Show those that are pending, sending, sent, suppressed, failed or unknown instead
        #[arg(long)]
        state: Option<String>,
    },
    /// Send a failed or unknown message again
    Retry { key: String },
}

impl Pairing {
    pub(crate) async fn run(self, mut client: Client) -> anyhow::Result<()> {
        match self {
            Self::List { channel } => {
                let requests =
                    client.call(PairingListParams::new().channel(channel)).await?.requests;
                let lines = requests.iter().map(|it| {
                    format!(
                        "{}  {}/{}  {}  {:?}  until {}",
                        it.request_id,
                        it.account.channel,
                        it.account.account_id,
                        preview(&it.sender_id, 80),
                        it.sender_label,
                        it.expires_at
                    )
                });
                print_all(lines, "Nobody waits to be let in.");
            }
            Self::Approve { mut words, notify } => {
                let code = words.pop().context("give a code")?;
                let requests =
                    client.call(PairingListParams::new().channel(words.pop())).await?.requests;
                let Some(found) =
                    requests.into_iter().find(|it| it.request_id.eq_ignore_ascii_case(code.trim()))
                else {
                    bail!(
                        "no request has the code {code:?}; codes last an hour, and `cheliped pairing list` shows them"
                    );
                };
                let (channel, account) = (found.account.channel, found.account.account_id);
                let approved = client
                    .call(
                        PairingApproveParams::new(&channel, account, found.request_id)
                            .notify(notify),
                    )
                    .await?;
                println!("{} may now write on {channel}.", preview(&approved.sender_id, 80));
            }
            Self::Revoke { channel, sender, account } => {
                client
                    .call(PairingRevokeParams::new(&channel, &sender).account_id(account))
                    .await?;
                println!("{sender} is no longer paired on {channel}.");
            }
        }
        Ok(())
    }
}

impl Outbox {
    pub(crate) async fn run(self, mut client: Client) -> anyhow::Result<()> {
        match self {
            Self::List { state } => {
                let rows = client.call(OutboxListParams::new().state(state)).await?;
                let lines = rows.into_iter().map(|row| {
                    let (to, error) = (
                        row.route.to.unwrap_or_default(),
                        row.error.map(|error| format!("\n    {}", preview(&error, 300))),
                    );
                    format!(
                        "{}  {}  {}:{to}  {}/{} sent  {:?}{}",
                        row.key,
                        row.state,
                        row.route.channel,
                        row.parts_sent,
                        row.parts,
                        preview(&row.preview, 60),
                        error.unwrap_or_default()
                    )
                });
                print_all(lines, "There are no such messages.");
            }
            Self::Retry { key } => {
                client.call(OutboxRetryParams::new(key)).await?;
                println!("It will be sent again.");
            }
        }
        Ok(())
    }
}

pub(crate) fn print_all(lines: impl Iterator<Item = String>, otherwise: &str) {
    if lines.inspect(|line| println!("{line}")).count() == 0 {
        println!("{otherwise}");
    }
}
