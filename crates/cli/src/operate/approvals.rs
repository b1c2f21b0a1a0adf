//! `cheliped approvals`.

use cheliped::store::{Clock, SystemClock};
use cheliped::wire::{ApprovalListParams, ApprovalResolveParams, Decision, PendingApproval};
use clap::{Args, Subcommand};

use crate::client::Client;
use crate::output::{Output, duration};

#[derive(Args)]
pub(crate) struct Approvals {
    #[command(flatten)]
    output: Output,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Show the calls that wait for a decision, which is the default
    #[command(alias = "pending")]
    List,
    /// Let a call run
    #[command(alias = "approve")]
    Allow {
        id: String,
        /// Also whenever the same is asked again
        #[arg(long)]
        always: bool,
    },
    /// Refuse a call
    Deny { id: String },
}

impl Approvals {
    pub(super) async fn run(self, mut client: Client) -> anyhow::Result<()> {
        let (id, decision, done) = match self.action.unwrap_or(Action::List) {
            Action::Allow { id, always: true } => {
                (id, Decision::AllowAlways, "Allowed, now and later.")
            }
            Action::Allow { id, .. } => (id, Decision::AllowOnce, "Allowed."),
            Action::Deny { id } => (id, Decision::Deny, "Denied."),
            Action::List => {
                let pending = client.call(ApprovalListParams::new()).await?;
                let text = Vec::from_iter(pending.iter().map(describe)).join("\n\n");
                let text = if text.is_empty() { "Nothing waits for a decision." } else { &text };
                return self.output.print(&pending, text);
            }
        };
        self.output.print(&client.call(ApprovalResolveParams::new(id, decision)).await?, done)
    }
}

/// No table, since whoever decides has to see all of the command.
pub(crate) fn describe(approval: &PendingApproval) -> String {
    let request = &approval.request;
    let left = duration(approval.expires_at_ms.millis_since(SystemClock.now()) / 1000 * 1000);
    let session = request.session_key.as_deref().unwrap_or("a client");
    let reason = request.warning_text.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
    let command = request.command.replace('\n', "\n    ");
    format!("Approval {} for {session}, open for {left}{reason}:\n    {command}", approval.id)
}
