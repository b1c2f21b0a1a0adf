//! The commands by which an operator looks into a gateway and steps in.

pub(crate) mod approvals;
mod backup;
mod console;
mod devices;
mod message;
mod outbox;
mod pairing;
mod runs;
mod sessions;
mod skills;
mod status;
mod usage;

use cheliped::config::Config;
use clap::{Args, Subcommand};

pub(crate) use self::backup::Restore;
use crate::client::Client;
use crate::output::{self, Output};

#[derive(Subcommand)]
pub(crate) enum Operate {
    /// Show how the running gateway is doing
    Status(Output),
    /// Print a link that logs a browser in to the console, once and within five minutes
    Console(Output),
    /// List, read, reset and delete conversations
    Sessions(Group<sessions::Action>),
    /// List, inspect and abort runs
    Runs(Group<runs::Action>),
    /// See and retry the messages that are owed to chats
    Outbox(Group<outbox::Action>),
    /// See and decide on the calls that wait for approval
    Approvals(approvals::Approvals),
    /// Write to a chat
    Message(Group<message::Action>),
    /// Show an agent's skills, and why each is offered or not
    Skills(skills::Skills),
    /// Show the tokens and the money that have been used
    Usage(Output),
    /// Let strangers on a chat channel in
    Pairing(Group<pairing::Action>),
    /// Approve and remove the devices that log in with a key
    Devices(Group<devices::Action>),
    /// Write the store, the workspaces and the config to one file, whether or not a gateway runs
    Backup(backup::Backup),
}

#[derive(Args)]
pub(crate) struct Group<A: Subcommand> {
    #[command(flatten)]
    output: Output,
    #[command(subcommand)]
    action: A,
}

impl Operate {
    pub(crate) async fn run(self, config: &Config) -> anyhow::Result<()> {
        let client = || Client::to_running(config);
        match self {
            Self::Status(output) => status::run(client().await?, output).await,
            Self::Console(output) => console::run(config, output).await,
            Self::Sessions(it) => it.action.run(client().await?, it.output).await,
            Self::Runs(it) => it.action.run(client().await?, it.output).await,
            Self::Outbox(it) => it.action.run(client().await?, it.output).await,
            Self::Approvals(it) => it.run(client().await?).await,
            Self::Message(it) => it.action.run(client().await?, it.output).await,
            Self::Skills(it) => it.run(config).await,
            Self::Usage(output) => usage::run(client().await?, output).await,
            Self::Pairing(it) => it.action.run(client().await?, it.output).await,
            Self::Devices(it) => it.action.run(client().await?, it.output).await,
            Self::Backup(backup) => backup.run(config).await,
        }
    }
}

/// `cheliped completions`.
pub(crate) fn completions(
    shell: clap_complete::Shell,
    mut command: clap::Command,
) -> std::io::Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    let name = command.get_name().to_owned();
    clap_complete::generate(shell, &mut command, name, &mut script);
    output::print(String::from_utf8_lossy(&script))
}
