//! What a turn's settings take from its session and its day.

use cheliped_admission::Run;
use cheliped_types::{PromptMode, RunSource, Task, Timestamp, TurnSpec};

use super::Settings;
use crate::roster::Agent;

impl Settings {
    pub(crate) fn fit_to_run(&self, agent: &Agent, run: &Run, spec: &mut TurnSpec, now: Timestamp) {
        let source = run.key().kind();
        // A call that a turn has sent to the background has that turn's limits already.
        if run.request.parent.is_none() || !matches!(spec.task, Task::Call(_)) {
            let session =
                if source == Some(RunSource::Heartbeat) { run.home() } else { &run.session };
            agent.config().confine(spec, &self.config.tools.rules, self.roster.is_main(session));
        }
        // A chat's message, a job and a beat each carry their own time. What follows up on a chat's
        // turn keeps that turn's prompt.
        let is_told = match source {
            Some(RunSource::Channel | RunSource::Cron | RunSource::Heartbeat) => true,
            Some(RunSource::Announce) => run.request.deliver_to.is_some(),
            _ => false,
        };
        if !is_told && spec.prompt_mode == PromptMode::Full {
            // Only the day, so that providers can cache the prompt.
            let today = cheliped_sessions::local_date(now, &self.config.user_zone());
            let extra = spec.extra_system_prompt.iter().flat_map(|extra| ["\n\n", extra]);
            spec.extra_system_prompt =
                Some(format!("Today is {today}.{}", String::from_iter(extra)));
        }
    }
}
