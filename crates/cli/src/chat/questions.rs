//! Asking the user about the calls that wait for approval.

use std::io;

use cheliped::wire::{ApprovalResolveParams, Decision, PendingApproval};

use super::Chat;
use crate::operate::approvals::describe;
use crate::output::is_unsafe;

impl Chat<'_> {
    /// Asks about `approval` if it holds up the run `run_id`.
    pub(super) fn consider(&mut self, approval: PendingApproval, run_id: &str) {
        let request = &approval.request;
        let session = request.session_key.as_deref().unwrap_or_default();
        let is_ours = request.run_id.as_deref() == Some(run_id)
            || [Some(session), session.splitn(3, ':').nth(2)].contains(&Some(self.session));
        if is_ours && self.questions.iter().all(|known| known.id != approval.id) {
            self.questions.push_back(approval);
            if self.questions.len() == 1 {
                self.put_question();
            }
        }
    }

    fn put_question(&mut self) {
        let Some(approval) = self.questions.front() else { return };
        eprint!("\n{}\nAllow it? [y]es, [a]lways, [N]o: ", harmless(approval));
        let read = || io::stdin().lines().next().transpose();
        self.answer.get_or_insert_with(|| tokio::task::spawn_blocking(read));
    }

    /// Takes `line` as the answer to the first question. `None` means that nobody can type one.
    pub(super) async fn decide(&mut self, line: Option<String>) -> anyhow::Result<()> {
        let Some(id) = self.questions.front().map(|approval| approval.id.clone()) else {
            return Ok(());
        };
        let Some(line) = line else {
            eprintln!("\nWaiting for `cheliped approvals allow {id}`, or `deny`.");
            return Ok(());
        };
        let decision = match line.trim().to_lowercase().as_str() {
            "y" | "yes" => Decision::AllowOnce,
            "a" | "always" => Decision::AllowAlways,
            "" | "n" | "no" => Decision::Deny,
            _ => {
                self.put_question();
                return Ok(());
            }
        };
        // It may have expired, or somebody else may have been quicker.
        if let Err(error) = self.client.call(ApprovalResolveParams::new(&id, decision)).await {
            eprintln!("{error}");
        }
        self.forget(&id);
        Ok(())
    }

    pub(super) fn forget(&mut self, id: &str) {
        let was_asked = self.questions.front().is_some_and(|approval| approval.id == id);
        self.questions.retain(|approval| approval.id != id);
        if was_asked {
            self.put_question();
        }
    }
}

pub(super) fn harmless(approval: &PendingApproval) -> String {
    describe(approval).replace(is_unsafe, "\u{fffd}")
}
