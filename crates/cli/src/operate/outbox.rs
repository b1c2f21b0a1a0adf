//! `cheliped outbox`.

use cheliped::delivery::DeliveryState;
use cheliped::protocol::text::preview;
use cheliped::store::{Clock, SystemClock};
use cheliped::wire::{OutboxListParams, OutboxRetryParams, OutboxRow};
use clap::Subcommand;

use crate::client::Client;
use crate::output::{Output, Table, ago, excerpt};

#[derive(Subcommand)]
pub(crate) enum Action {
    /// Show the messages that have not arrived, or may not have
    List {
        /// Show those that are pending, sending, sent, suppressed, failed or unknown instead
        #[arg(long)]
        state: Option<DeliveryState>,
        /// The most to show of each state
        #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=1000))]
        limit: u16,
    },
    /// Send a failed or unknown message again
    Retry { key: String },
}

impl Action {
    pub(super) async fn run(self, mut client: Client, output: Output) -> anyhow::Result<()> {
        match self {
            Self::List { state, limit } => {
                let params = OutboxListParams::new().state(state.map(|state| state.to_string()));
                let rows = client.call(params.limit(usize::from(limit))).await?;
                let heading = ["KEY", "STATE", "QUEUED", "TO", "SENT", "TEXT", "ERROR"];
                let table = Table::new(heading, rows.iter().map(row));
                output.print(&rows, table.or("There are no such messages."))
            }
            Self::Retry { key } => {
                let done = client.call(OutboxRetryParams::new(key)).await?;
                output.print(&done, "It will be sent again.")
            }
        }
    }
}

fn row(row: &OutboxRow) -> [String; 7] {
    [
        row.key.clone(),
        row.state.clone(),
        ago(row.created_at, SystemClock.now()),
        format!("{}:{}", row.route.channel, row.route.to.as_deref().unwrap_or_default()),
        format!("{}/{}", row.parts_sent, row.parts),
        excerpt(&row.preview),
        preview(row.error.as_deref().unwrap_or_default(), 300),
    ]
}
