//! The ways in which runs end.

use cheliped_delivery::Delivery;
use cheliped_sessions::{Audience, LastRun, SessionStatus};
use cheliped_types::{Message, Notice, NoticeKind, ReplyPayload, RunKey, Usage};

use super::Draft;
use crate::{AbortReason, Disclosure, Ending, Outcome, Run, RunRequest, RunState, Visibility};

impl Draft {
    /// Aborts the open runs that `chosen` picks, and returns them, queued ones first.
    ///
    /// A queued run ends here. A running one is marked, and its executor ends it with the text
    /// that it has so far. To abort a merged run is to abort the run that took its input.
    pub fn abort(&mut self, reason: AbortReason, chosen: impl Fn(&Run) -> bool) -> Vec<RunKey> {
        let picked = self.open_runs().filter(|run| chosen(run));
        let (pending, started): (Vec<_>, Vec<_>) = picked.partition(|run| run.is_pending());
        let keys =
            |runs: Vec<&Run>| runs.into_iter().map(|run| run.key().clone()).collect::<Vec<_>>();
        let mut aborted = keys(pending);
        let started = keys(started);
        let ending = Ending::new(Outcome::Aborted(reason), self.now());
        for key in &aborted {
            self.end(key, ending.clone());
        }
        if let Some(head) =
            self.head_mut().filter(|head| head.stopping.is_none() && !started.is_empty())
        {
            head.stopping = Some(reason);
            if !matches!(head.state, RunState::Running { .. }) {
                let key = head.key().clone();
                self.end(&key, ending);
            }
            aborted.extend(started);
        }
        aborted
    }

    /// Ends every open run and starts the conversation anew. A running executor is fenced.
    pub fn reset(&mut self) {
        self.end_all(AbortReason::Reset);
        self.session.reset();
    }

    /// Ends every open run and removes the session's entry, but keeps its transcript in the store.
    pub fn remove_entry(&mut self) {
        self.end_all(AbortReason::Delete);
        self.session.remove_entry();
    }

    /// Ends every open run and removes the session with its transcript.
    pub fn erase(&mut self) {
        self.end_all(AbortReason::Delete);
        self.session.erase();
    }

    fn end_all(&mut self, reason: AbortReason) {
        while let Some(head) = self.head() {
            let key = head.key().clone();
            let reason = head.stopping.unwrap_or(reason);
            self.end(&key, Ending::new(Outcome::Aborted(reason), self.now()));
        }
    }

    /// Ends the run under `key`, and the runs that were merged into it. Every run ends here.
    pub(super) fn end(&mut self, key: &RunKey, ending: Ending) {
        let Some(run) = self.open_runs().find(|run| run.key() == key).cloned() else { return };
        self.answer_unstarted_calls(&run);
        if let Some(started_at) =
            run.started_at.filter(|_| run.request.visibility != Visibility::Internal)
        {
            let status = match ending.outcome {
                Outcome::Ok => SessionStatus::Done,
                Outcome::Error(_) | Outcome::Dropped => SessionStatus::Failed,
                Outcome::Aborted(_) => SessionStatus::Killed,
                Outcome::Timeout => SessionStatus::Timeout,
            };
            let last = LastRun::new(status, started_at).ended_at(ending.at).usage(ending.usage);
            let entry = self.session.entry_mut();
            entry.last_run = Some(last.model(ending.model.clone()));
            entry.usage += ending.usage;
            if let Some(problem) = unasked_for_problem(&ending) {
                let notice = Message::Notice(Notice::new(NoticeKind::Failure, problem));
                self.session.append(Some(key), Audience::People, notice);
            }
        }
        self.deliver(&run.request, &ending);
        for run in &mut self.runs {
            let ending = match &run.state {
                _ if run.key() == key => ending.clone(),
                RunState::Merged { into } if into == key => {
                    ending.clone().merged_into(key.clone()).usage(Usage::default())
                }
                _ => continue,
            };
            run.state = RunState::Ended(ending);
            run.responded_in = 0;
            run.unsettled = run.request.needs_settling;
        }
    }

    /// Owes the request's chat the reply, or the reason why there is none.
    pub(super) fn deliver(&mut self, request: &RunRequest, ending: &Ending) {
        let route =
            request.deliver_to.as_ref().filter(|_| request.discloses != Disclosure::Nothing);
        let Some(route) = route else { return };
        let is_told = request.discloses.has_answer();
        let problem =
            unasked_for_problem(ending).filter(|_| request.discloses != Disclosure::Answer);
        if problem.is_none() && !(ending.outcome == Outcome::Ok && is_told) {
            return;
        }
        // Before a problem, whole answers and ready files are still of use; half a sentence is not.
        let parts = ending.reply.iter().cloned().map(|mut part| {
            if part.is_repeat || !is_told || (problem.is_some() && part.cut_by.is_some()) {
                part.text.clear();
            }
            part.is_repeat(false)
        });
        let last = problem.as_ref().map(|problem| ReplyPayload::new(problem).is_error(true));
        let Some(payload) = parts.chain(last).reduce(ReplyPayload::followed_by) else { return };
        let is_answered =
            |run: &&Run| matches!(&run.state, RunState::Merged { into } if *into == request.key);
        let merged = self.runs.iter().filter(is_answered).map(|run| run.request.as_ref());
        let answers: Vec<_> = [request]
            .into_iter()
            .chain(merged)
            .filter_map(|request| request.message_id.clone())
            .collect();
        let delivery =
            Delivery::pending(request.delivery_key(0), route.clone(), payload, ending.at);
        let agent = self.session.key().agent().to_owned();
        let sessions = request.session_names(self.session.key());
        self.deliveries.push(delivery.agent(agent).answers(answers).sessions(sessions));
    }
}

/// Whoever aborts a run knows why it has no answer. Any other cause has to be told.
fn unasked_for_problem(ending: &Ending) -> Option<String> {
    use cheliped_types::FailureKind::{Auth, AuthPermanent, Billing};
    match &ending.outcome {
        Outcome::Aborted(_) => None,
        // The provider's own words name keys and accounts, and anyone may be in the chat.
        Outcome::Error(failure) if matches!(failure.kind, Auth | AuthPermanent | Billing) => {
            Some(format!(
                "I cannot answer, since the model's provider refuses my account ({}). My owner can see why with `cheliped doctor`.",
                failure.kind
            ))
        }
        other => other.problem(),
    }
}
