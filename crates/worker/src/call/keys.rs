//! Asking one model: with one key after another, and with each again while that may help.

use cheliped_types::{AssistantMessage, Block, FailureKind, ModelRef, TurnEvent};
use tokio::time::{Instant, sleep};

use super::{Chain, DEFAULT_MAX_TOKENS, Miss, PROBE_TOKENS, Shown, hash};
use crate::halt::Halt;
use crate::retry::{Retries, RetryLimit, is_transient};
use crate::{Model, ModelError, ModelRequest, PromptMessage};

impl Chain<'_> {
    /// Asks one model, with one key after another.
    pub(super) async fn ask_model(
        &mut self,
        name: &ModelRef,
        request: &mut ModelRequest,
        shown: Shown,
    ) -> Result<AssistantMessage, Miss> {
        let worker = self.worker;
        let mut error = ModelError::new(FailureKind::ModelNotFound, "there is no such provider");
        let all = worker.keys(&name.provider);
        // A session starts at the same key each time, since providers cache by account.
        let first =
            usize::try_from(hash(&self.turn.session) % all.len().max(1) as u64).unwrap_or(0);
        let keys = all.iter().enumerate().cycle().skip(first).take(all.len());
        let key_states = self.cooldowns.key_states(name).await;
        let (mut ready, cooling): (Vec<_>, Vec<_>) =
            keys.partition(|(number, _)| key_states.cooling(*number).is_none());

        let later = self.models.get(self.index + 1..).unwrap_or_default();
        let has_fallback = !later.is_empty();
        let mut is_probe = false;
        let soonest = cooling
            .into_iter()
            .filter_map(|key| Some((key_states.cooling(key.0)?, key)))
            .min_by_key(|((_, left), _)| *left);
        if let Some(((cause, left), key)) = soonest.filter(|_| ready.is_empty()) {
            // The last model is always tried. Another is, once, if its provider has nothing else to offer.
            let is_alone = later.iter().all(|other| other.provider != name.provider);
            is_probe = has_fallback
                && is_transient(cause)
                && is_alone
                && self.probed.insert(name.provider.clone());
            ready.extend((is_probe || !has_fallback).then_some(key));
            error = ModelError::new(
                cause,
                format!("it is skipped for {} s more, after {cause} errors", left.as_secs().max(1)),
            );
        }

        let count = ready.len();
        let mut rotations = 0;
        for (tried, (number, key)) in ready.into_iter().enumerate() {
            let limit = if is_probe {
                RetryLimit::None
            } else if has_fallback || (tried + 1 < count && rotations == 0) {
                RetryLimit::BeforeFallback
            } else {
                RetryLimit::ByError
            };
            error = match self.ask_key(key.as_ref(), name, request, shown, limit).await {
                Err(Miss::Error(error)) => error,
                Ok(response) => {
                    self.cooldowns.recover(name, number, &key_states).await;
                    return Ok(response);
                }
                other => return other,
            };
            let is_busy = matches!(error.kind, FailureKind::RateLimit | FailureKind::Overloaded);
            if !(is_busy && self.turn.spec.unattended) {
                self.cooldowns.cool(name, number, &error).await;
            }
            match error.kind {
                FailureKind::Auth | FailureKind::AuthPermanent | FailureKind::Billing => {}
                _ if is_busy && rotations == 0 => rotations += 1,
                _ => break,
            }
        }
        Err(Miss::Error(error))
    }

    /// Asks one model with one key, again and again while that may help.
    async fn ask_key(
        &mut self,
        key: &dyn Model,
        name: &ModelRef,
        request: &mut ModelRequest,
        shown: Shown,
        limit: RetryLimit,
    ) -> Result<AssistantMessage, Miss> {
        let (worker, since, seed) = (self.worker, Instant::now(), hash(&self.turn.run));
        let (mut retries, mut has_dropped_reasoning) = (None, false);
        loop {
            let error = match self.call(key, name, request, shown).await {
                Err(Miss::Error(error)) => error,
                Ok(response) => {
                    self.has_dropped_reasoning = has_dropped_reasoning;
                    worker.proven.add(&name.provider, key).await;
                    return Ok(response);
                }
                other => return other,
            };
            // A provider rejects its own signatures after a change of key, model or history.
            if error.kind == FailureKind::Format && drop_thinking(request) {
                has_dropped_reasoning = true;
                continue;
            }
            if error.kind == FailureKind::ContextOverflow && lower_limit(request) {
                continue;
            }
            let is_outage = self.patience.is_some()
                && worker.proven.is_outage(&name.provider, key, &error).await;
            let limit = match limit {
                RetryLimit::ByError if is_outage => RetryLimit::BeforePostponing,
                other => other,
            };
            let retries = retries
                .get_or_insert_with(|| Retries::new(worker.config.retry, limit, since, seed));
            let Some(pause) = retries.pause(&error, Instant::now()) else {
                let is_last = matches!(limit, RetryLimit::BeforePostponing);
                if is_last && error.kind == FailureKind::ServerError {
                    match self.ask_between_probes(key, name, request, shown).await {
                        Err(Miss::Error(error)) if is_transient(error.kind) => {}
                        other => return other,
                    }
                }
                if is_outage {
                    let asked = error.retry_after.unwrap_or_default();
                    self.outage = Some(self.outage.map_or(asked, |other| other.min(asked)));
                }
                return Err(Miss::Error(error));
            };
            self.host.emit(TurnEvent::Notice(format!(
                "{name} failed ({}); trying again in {:.1} s.",
                error.kind,
                pause.as_secs_f32()
            )));
            self.cancellation
                .run_until_cancelled(sleep(pause))
                .await
                .ok_or(Halt::Cancelled(None))?;
            if self.follow_switch().await? {
                return Err(Miss::Switched);
            }
        }
    }

    /// Tells an outage from a request that makes its server fail: that server answers anything else.
    /// Such a request counts as refused, so that it is repaired and not waited for.
    async fn ask_between_probes(
        &mut self,
        key: &dyn Model,
        name: &ModelRef,
        request: &mut ModelRequest,
        shown: Shown,
    ) -> Result<AssistantMessage, Miss> {
        let model = request.model.clone().max_tokens(PROBE_TOKENS);
        let mut probe = ModelRequest::new(model, vec![PromptMessage::user("Hello.")]);
        let mut why = String::new();
        // Twice, so that a server which fails at random is seldom mistaken for such a one.
        for _ in 0..2 {
            self.call(key, name, &mut probe, Shown::Probe).await?;
            match self.call(key, name, request, shown).await {
                Err(Miss::Error(error)) if error.kind == FailureKind::ServerError => {
                    why = error.message
                }
                other => return other,
            }
        }
        Err(Miss::Error(ModelError::new(FailureKind::Format, why)))
    }
}

/// Says whether the request had any reasoning to drop.
fn drop_thinking(request: &mut ModelRequest) -> bool {
    let mut dropped = false;
    for message in &mut request.messages {
        if let PromptMessage::Assistant(response) = message {
            dropped |= response
                .content
                .extract_if(.., |block| matches!(block, Block::Thinking(_)))
                .count()
                > 0;
        }
    }
    if dropped {
        request.thinking = Default::default();
    }
    dropped
}

/// Says whether the limit on the response was high enough to be what did not fit.
fn lower_limit(request: &mut ModelRequest) -> bool {
    let modest = DEFAULT_MAX_TOKENS.min(request.model.window() / 4);
    let is_high = request.max_tokens().is_some_and(|limit| limit > request.model.window() / 4);
    if is_high {
        request.model.max_tokens = Some(modest);
    }
    is_high
}
