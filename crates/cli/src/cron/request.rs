//! From flags to the parameters of `cron.add` and `cron.update`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use cheliped::GatewayConfig;
use cheliped::cron::schedule;
use cheliped::protocol::Timestamp;
use cheliped::wire::{
    CronAddParams, CronAgentTurnPatch, CronAlertSetting, CronCommandPatch, CronDeliveryMode,
    CronDeliveryPatch, CronExpression, CronFailureAlertPatch, CronJob, CronPatch, CronPayload,
    CronPayloadPatch, CronSchedule, CronSessionTarget, CronSystemEventPatch, CronThreadId,
    CronUpdateParams, Patch,
};

use super::flags::{Add, Alerts, Clear, Delivery, Edit, Job, What, When};

impl Add {
    pub(super) fn params(self, now: Timestamp) -> anyhow::Result<CronAddParams> {
        let Self { mut first, second, disabled, mut job } = self;
        let when = &job.when;
        if when.at.is_some() || when.every.is_some() || when.cron.is_some() {
            ensure!(first.is_none() || job.name.is_none(), "give one name and one schedule");
            job.name = job.name.or(first.take());
        }
        job.what.message = job.what.message.or(second);
        let typed = first.map(|text| schedule::parse_schedule(&text, job.when.zone(), now));
        let schedule = job.when.schedule(typed.transpose()?, None, now)?;
        ensure!(schedule.is_some(), "say when it runs, with --at, --every or --cron");
        ensure!(job.name.is_some(), "give it a name, with --name");

        let mut patch = job.patch(&Clear::default(), None)?.schedule(schedule).enabled(!disabled);
        if let Some(delivery) = &mut patch.delivery {
            delivery.mode.get_or_insert(CronDeliveryMode::Announce);
        }
        // A patch that clears nothing and names all that is required is a whole job.
        Ok(serde_json::from_value(serde_json::to_value(patch)?)?)
    }
}

impl Edit {
    pub(super) fn params(self, old: &CronJob, now: Timestamp) -> anyhow::Result<CronUpdateParams> {
        let schedule = self.job.when.schedule(None, Some(&old.schedule), now)?;
        let patch = self.job.patch(&self.clear, Some(old))?;
        let patch = patch.schedule(schedule).enabled(switch(self.enable, self.disable));
        ensure!(patch != CronPatch::new(), "no flag says what to change");
        let revision = old.config_revision.clone();
        Ok(CronUpdateParams::new(self.id, patch).expected_config_revision(revision))
    }
}

impl Job {
    /// All but the schedule and the switch.
    fn patch(self, clear: &Clear, old: Option<&CronJob>) -> anyhow::Result<CronPatch> {
        let payload = self.what.patch(clear, old.map(|job| &job.payload))?;
        let was_main = old.map(|job| job.session_target == CronSessionTarget::Main);
        let implied = match payload {
            Some(CronPayloadPatch::SystemEvent(_)) if was_main != Some(true) => {
                Some(CronSessionTarget::Main)
            }
            Some(CronPayloadPatch::SystemEvent(_)) | None => None,
            Some(_) => (was_main != Some(false)).then_some(CronSessionTarget::Isolated),
        };
        Ok(CronPatch::new()
            .name(self.name)
            .display_name(set(self.display_name, clear.clear_display_name))
            .description(self.description.map(Some))
            .agent_id(set(self.agent, clear.clear_agent))
            .session_key(set(self.session_key, clear.clear_session_key))
            .session_target(self.session.or(implied))
            .wake_mode(self.wake)
            .max_lateness_ms(set(self.when.max_lateness.map(millis), clear.clear_max_lateness))
            .delete_after_run(switch(self.when.delete_after_run, self.when.keep_after_run))
            .payload(payload)
            .delivery(self.delivery.patch(clear))
            .failure_alert(self.alerts.patch()?.map(Some)))
    }
}

impl When {
    /// The zone in which typed times are read.
    pub(super) fn zone(&self) -> Option<&str> {
        self.tz.as_deref().or(self.usual_zone.as_deref())
    }

    pub(super) fn take_zones(&mut self, config: &GatewayConfig) {
        self.usual_zone = config.user_zone().iana_name().map(Into::into);
        self.user_zone = config.agents.defaults.user_timezone.as_ref().and(self.usual_zone.clone());
    }

    /// The new schedule, if there is one. An expression keeps the zone and stagger of the `old`.
    fn schedule(
        &self,
        typed: Option<CronSchedule>,
        old: Option<&CronSchedule>,
        now: Timestamp,
    ) -> anyhow::Result<Option<CronSchedule>> {
        let old = match old {
            Some(CronSchedule::Cron(old)) => Some(old),
            _ => None,
        };
        let stagger_ms = self.stagger.map(millis).or(self.exact.then_some(0));
        let is_tuned = self.tz.is_some() || stagger_ms.is_some();
        let schedule = match (&self.at, self.every, &self.cron) {
            (Some(at), ..) => schedule::at(schedule::parse_time(at, self.zone(), now)?),
            (_, Some(interval), _) => schedule::every(interval),
            (.., Some(expr)) => CronExpression::new(expr).into(),
            _ => match (typed, old) {
                (Some(typed), _) => typed,
                (None, Some(old)) if is_tuned => old.clone().into(),
                _ if is_tuned => bail!("--tz, --stagger and --exact need a cron expression"),
                _ => return Ok(None),
            },
        };
        let CronSchedule::Cron(cron) = schedule else {
            ensure!(stagger_ms.is_none(), "--stagger and --exact need a cron expression");
            ensure!(self.tz.is_none() || schedule.is_once(), "an interval has no time zone");
            return Ok(Some(schedule));
        };
        let zone = self.tz.clone().or(old.map_or(self.user_zone.clone(), |old| old.tz.clone()));
        Ok(Some(cron.tz(zone).stagger_ms(stagger_ms.or_else(|| old?.stagger_ms)).into()))
    }
}

impl What {
    fn patch(
        self,
        clear: &Clear,
        old: Option<&CronPayload>,
    ) -> anyhow::Result<Option<CronPayloadPatch>> {
        let argv = match (self.command, self.command_argv) {
            (Some(shell), _) => Some(vec!["sh".into(), "-lc".into(), shell]),
            (_, Some(json)) => Some(
                serde_json::from_str(&json)
                    .context("--command-argv takes a JSON array of strings")?,
            ),
            _ => None,
        };
        let env = self.command_env.iter().map(|pair| {
            let (key, value) = pair.split_once('=').context("--command-env takes KEY=VALUE")?;
            anyhow::Ok((key.to_owned(), value.to_owned()))
        });
        let env: Option<BTreeMap<_, _>> =
            (!self.command_env.is_empty()).then(|| env.collect()).transpose()?;
        let event = CronSystemEventPatch::new().text(self.system_event);
        let turn = CronAgentTurnPatch::new()
            .message(self.message)
            .model(set(self.model, clear.clear_model))
            .fallbacks(set(self.fallbacks.as_deref().map(list), clear.clear_fallbacks))
            .thinking(set(self.thinking, clear.clear_thinking))
            .light_context(switch(self.light_context, self.no_light_context).map(Some));
        let command = CronCommandPatch::new()
            .argv(argv)
            .env(env)
            .cwd(self.command_cwd.map(Some))
            .input(self.command_input.map(Some))
            .no_output_timeout_seconds(self.no_output_timeout_seconds.map(|it| Some(it.into())))
            .output_max_bytes(self.output_max_bytes.map(Some));
        let tools = set(self.tools.as_deref().map(list), clear.clear_tools);
        let timeout = self.timeout_seconds.map(|seconds| Some(f64::from(seconds)));

        let is_whole = event.text.is_some() || turn.message.is_some() || command.argv.is_some();
        ensure!(
            is_whole || old.is_some(),
            "say what it does, with --message, --system-event or --command"
        );
        let named = (changed(event), changed(turn), changed(command));
        if named == (None, None, None) && tools.is_none() && timeout.is_none() {
            return Ok(None);
        }
        let kept = old.filter(|_| !is_whole);
        Ok(Some(match (named, kept) {
            ((event @ Some(_), None, None), None)
            | ((event @ None, None, None), Some(CronPayload::SystemEvent(_))) => {
                ensure!(timeout.is_none(), "a system event has no timeout");
                CronPayloadPatch::SystemEvent(event.unwrap_or_default().tools_allow(tools))
            }
            ((None, turn @ Some(_), None), None)
            | ((None, turn, None), Some(CronPayload::AgentTurn(_))) => CronPayloadPatch::AgentTurn(
                turn.unwrap_or_default().tools_allow(tools).timeout_seconds(timeout),
            ),
            ((None, None, command @ Some(_)), None)
            | ((None, None, command), Some(CronPayload::Command(_))) => CronPayloadPatch::Command(
                command.unwrap_or_default().tools_allow(tools).timeout_seconds(timeout),
            ),
            _ => bail!(
                "the flags do not fit the job: those for a model need --message, and those for a command need --command"
            ),
        }))
    }
}

impl Delivery {
    fn patch(self, clear: &Clear) -> Option<CronDeliveryPatch> {
        let mode = (self.announce.then_some(CronDeliveryMode::Announce))
            .or(self.no_deliver.then_some(CronDeliveryMode::None))
            .or(self.webhook.as_ref().map(|_| CronDeliveryMode::Webhook));
        let best_effort = switch(self.best_effort_deliver, self.no_best_effort_deliver);
        changed(
            CronDeliveryPatch::new()
                .mode(mode)
                .channel(set(self.channel, clear.clear_channel))
                .to(set(self.webhook.or(self.to), clear.clear_to))
                .thread_id(set(self.thread_id.map(CronThreadId::Text), clear.clear_thread_id))
                .account_id(set(self.account, clear.clear_account))
                .best_effort(best_effort.map(Some)),
        )
    }
}

impl Alerts {
    fn patch(self) -> anyhow::Result<Option<CronAlertSetting<CronFailureAlertPatch>>> {
        let settings = CronFailureAlertPatch::new()
            .after(self.after.map(Some))
            .cooldown_ms(self.cooldown.map(|time| Some(millis(time))))
            .include_skipped(switch(self.include_skipped, self.exclude_skipped).map(Some))
            .mode(self.alert_mode.map(Some))
            .channel(self.alert_channel.map(Some))
            .to(self.alert_to.map(Some))
            .account_id(self.alert_account.map(Some));
        let settings = changed(settings).or(self.on.then(CronFailureAlertPatch::new));
        ensure!(!self.off || settings.is_none(), "--no-failure-alert takes no other alert flag");
        Ok(settings
            .map(CronAlertSetting::Custom)
            .or(self.off.then_some(CronAlertSetting::Switch(false))))
    }
}

fn set<T>(value: Option<T>, is_cleared: bool) -> Patch<T> {
    (is_cleared || value.is_some()).then_some(value)
}

fn switch(on: bool, off: bool) -> Option<bool> {
    (on || off).then_some(on)
}

fn changed<T: Default + PartialEq>(patch: T) -> Option<T> {
    (patch != T::default()).then_some(patch)
}

fn list(text: &str) -> Vec<String> {
    text.split([',', ' ']).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}
