//! `cheliped pairing`.

use anyhow::{Context, bail};
use cheliped::wire::{PairingApproveParams, PairingListParams, PairingRevokeParams, SenderRequest};
use clap::Subcommand;

use crate::client::Client;
use crate::output::{Output, Table, excerpt};

#[derive(Subcommand)]
pub(crate) enum Action {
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

impl Action {
    pub(super) async fn run(self, mut client: Client, output: Output) -> anyhow::Result<()> {
        match self {
            Self::List { channel } => {
                let list = client.call(PairingListParams::new().channel(channel)).await?;
                let heading = ["CODE", "ACCOUNT", "UNTIL", "SENDER", "NAME"];
                let table = Table::new(heading, list.requests.iter().map(row));
                output.print(&list, table.or("Nobody waits to be let in."))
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
                let channel = found.account.channel;
                let account = found.account.account_id;
                let approved = client
                    .call(
                        PairingApproveParams::new(&channel, account, found.request_id)
                            .notify(notify),
                    )
                    .await?;
                let sender = excerpt(&approved.sender_id);
                let standing = match approved.command_owner_bootstrap.as_deref() {
                    Some("configured") => "an owner",
                    _ => "a guest",
                };
                output.print(
                    &approved,
                    format!("{sender} may now write on {channel}, as {standing}."),
                )
            }
            Self::Revoke { channel, sender, account } => {
                let params = PairingRevokeParams::new(&channel, &sender).account_id(account);
                let done = client.call(params).await?;
                output.print(&done, format!("{sender} is no longer paired on {channel}."))
            }
        }
    }
}

fn row(request: &SenderRequest) -> [String; 5] {
    [
        request.request_id.clone(),
        format!("{}/{}", request.account.channel, request.account.account_id),
        request.expires_at.clone(),
        excerpt(&request.sender_id),
        excerpt(&request.sender_label),
    ]
}
