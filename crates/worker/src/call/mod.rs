//! Getting one response out of a chain of models: retry, then another key, then the next model.
//!
//! A call changes nothing but the provider's bill, so trying again never repeats a tool.

mod explain;
mod response;
mod stop;

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use cheliped_types::{AssistantMessage, Block, FailureKind, ModelRef, Sampling, TurnEvent, Usage};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::response::Response;
use crate::cooldowns::Cooldowns;
use crate::halt::Halt;
use crate::retry::{Retries, RetryLimit, is_transient};
use crate::spans::CallEnd;
use crate::{
    Allowance, Estimate, Host, MissingPrice, Model, ModelError, ModelInfo, ModelRequest,
    PromptMessage, Turn, Worker, levels, size, spans,
};

/// The output that a budget sets aside for a model whose limit is not known.
pub(crate) const DEFAULT_MAX_TOKENS: u64 = 16_384;

/// A model, with what is known about it.
pub(crate) struct Candidate {
    pub(crate) name: ModelRef,
    pub(crate) info: ModelInfo,
    /// The settings for a reply of this model.
    pub(crate) sampling: Sampling,
}

/// Whether clients see a response's text.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shown {
    Streamed,
    Silent,
}

pub(crate) struct Chain<'a> {
    worker: &'a Worker,
    turn: &'a Turn,
    host: &'a dyn Host,
    cancellation: &'a CancellationToken,
    started: Instant,
    cooldowns: Arc<Cooldowns>,
    models: Vec<ModelRef>,
    /// The model in use. Whichever answers serves the rest of the turn, and no longer.
    index: usize,
    /// The models that have failed since the last answer.
    failures: Vec<(ModelRef, ModelError)>,
    /// The providers that have been tried in spite of a cooldown.
    probed: HashSet<String>,
    pub(crate) last_asked: Option<ModelRef>,
    /// The number of the call that was reserved last.
    calls: u32,
    /// The usage of all calls, the failed and the silent ones too.
    pub(crate) usage: Usage,
}

/// Why a model gave no response.
enum Miss {
    Error(ModelError),
    /// The session has chosen another.
    Switched,
    Halt(Halt),
}

impl<E: Into<Halt>> From<E> for Miss {
    fn from(halt: E) -> Self {
        Self::Halt(halt.into())
    }
}

impl<'a> Chain<'a> {
    pub(crate) fn new(
        worker: &'a Worker,
        turn: &'a Turn,
        host: &'a dyn Host,
        cancellation: &'a CancellationToken,
    ) -> Self {
        let models =
            turn.spec.model.iter().chain(turn.spec.fallbacks.iter().flatten()).cloned().collect();
        Self {
            worker,
            turn,
            host,
            cancellation,
            started: Instant::now(),
            cooldowns: if turn.spec.has_own_keys {
                Arc::default()
            } else {
                worker.cooldowns.clone()
            },
            models,
            index: 0,
            failures: Vec::new(),
            probed: HashSet::new(),
            last_asked: None,
            calls: 0,
            usage: Usage::default(),
        }
    }

    pub(crate) fn models(&self) -> &[ModelRef] {
        &self.models
    }

    /// The model to ask next.
    pub(crate) async fn current(&mut self) -> Result<Candidate, Halt> {
        if self.cancellation.is_cancelled() {
            return Err(Halt::Cancelled(None));
        }
        self.follow_switch().await?;
        let name = self.models.get(self.index).ok_or_else(|| Halt::Failed(explain::no_model()))?;
        let config = &self.worker.config;
        let mut info = self.worker.model_info(name).unwrap_or_else(|| ModelInfo::new(&name.model));
        info.cost = config.prices(name, &info);
        let sampling = levels::sampling(config, name, &info, &self.turn.spec.sampling);
        Ok(Candidate { name: ModelRef::new(&name.provider, &info.id), info, sampling })
    }

    async fn follow_switch(&mut self) -> Result<bool, Halt> {
        let wanted = self.host.models().await?;
        let switched = wanted != self.models;
        if switched {
            self.models = wanted;
            self.index = 0;
            self.failures.clear();
        }
        Ok(switched)
    }

    /// Gives up on the current model. If it was the last, the next call starts from the first.
    pub(crate) fn move_on(&mut self, model: ModelRef, error: ModelError) -> Result<(), Halt> {
        // Another model would meet the same conversation, or be a way around a refusal.
        let is_final = matches!(error.kind, FailureKind::ContextOverflow | FailureKind::Refusal);
        let Some(next) = self.models.get(self.index + 1).filter(|_| !is_final) else {
            self.index = if is_final { self.index } else { 0 };
            return Err(Halt::Failed(explain::failure(
                &std::mem::take(&mut self.failures),
                &model,
                &error,
            )));
        };
        tracing::warn!(%model, %error, %next, "falling back");
        self.host
            .emit(TurnEvent::Notice(format!("{model} failed ({}); asking {next}.", error.kind)));
        self.failures.push((model, error));
        self.index += 1;
        Ok(())
    }

    /// Asks one model after another, each with the request that `build` makes for it.
    pub(crate) async fn ask(
        &mut self,
        shown: Shown,
        build: &(dyn Fn(&Candidate) -> ModelRequest + Sync),
    ) -> Result<AssistantMessage, Halt> {
        loop {
            let model = self.current().await?;
            if self.worker.runtime(&model.name).is_some() {
                return Err(Halt::Handover);
            }
            let config = &self.worker.config;
            let spec = &self.turn.spec;
            let mut request = build(&model);
            request.thinking = levels::thinking(config, &model.name, &model.info, spec.thinking);
            // A reply's limit or stop text would ruin a summary or a saved memory.
            if shown == Shown::Streamed {
                request.sampling = model.sampling;
                request.model.max_tokens = request.max_tokens();
            }
            let of_session = || format!("cheliped-{:016x}", hash(&self.turn.session));
            request.cache_key = Some(spec.cache_key.clone().unwrap_or_else(of_session));
            match Box::pin(self.ask_model(&model.name, &mut request, shown)).await {
                Ok(response) => {
                    self.failures.clear();
                    return Ok(response);
                }
                Err(Miss::Error(error)) => self.move_on(model.name, error)?,
                Err(Miss::Switched) => {}
                Err(Miss::Halt(halt)) => return Err(halt),
            }
        }
    }

    /// Asks one model, with one key after another.
    async fn ask_model(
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
            let retries = Retries::new(worker.config.retry, limit, hash(&self.turn.run));
            error = match self.ask_key(key.as_ref(), name, request, shown, retries).await {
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
        mut retries: Retries,
    ) -> Result<AssistantMessage, Miss> {
        loop {
            let error = match self.call(key, name, request, shown).await {
                Err(Miss::Error(error)) => error,
                other => return other,
            };
            // A provider rejects its own signatures after a change of key, model or history.
            if error.kind == FailureKind::Format && drop_thinking(request) {
                continue;
            }
            let Some(pause) = retries.pause(&error, Instant::now()) else {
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

    /// One call, between its reservation and its settlement.
    async fn call(
        &mut self,
        key: &dyn Model,
        name: &ModelRef,
        request: &mut ModelRequest,
        shown: Shown,
    ) -> Result<AssistantMessage, Miss> {
        let config = &self.worker.config;
        let prices = request.model.cost.clone().unwrap_or_default();
        request.fast = levels::fast(config, name, self.turn.spec.fast, self.started.elapsed());
        let max_tokens = request.model.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS);
        let most = prices.most(size::most_tokens(request), max_tokens);
        let missing_price = request.model.cost.is_none().then(|| MissingPrice::of(name));
        if self.reserve(most, missing_price).await? {
            request.model.max_tokens = Some(max_tokens);
        }

        self.last_asked = Some(name.clone());
        let audience = (shown == Shown::Streamed).then_some(self.host);
        let mut response = Response::new(name, &request.sampling.stop, audience);
        let span = spans::ModelSpan::open(config, name, &self.turn.session);
        span.asks(request);
        let read = self
            .cancellation
            .run_until_cancelled(response.read(key, request, config.model_idle_timeout()))
            .instrument(span.inner())
            .await;
        let usage = prices.charge(response.usage(|| size::request_tokens(request)));
        let end = match &read {
            Some(Ok(_)) => CallEnd::Answered,
            Some(Err(error)) => CallEnd::Failed(error.kind),
            None => CallEnd::Cancelled,
        };
        span.end(end, usage, response.content());
        self.settle(usage).await?;
        match read {
            Some(read) => read
                .and_then(|reason| {
                    Ok(response
                        .finish(reason, self.turn.spec.unattended && shown == Shown::Streamed)?
                        .usage(usage))
                })
                .map_err(Miss::Error),
            None => {
                let partial = response.partial().filter(|_| shown == Shown::Streamed);
                Err(Halt::Cancelled(partial.map(|partial| Box::new(partial.usage(usage)))).into())
            }
        }
    }

    /// Says whether a budget holds the call to `most`.
    pub(crate) async fn reserve(
        &mut self,
        most: Usage,
        missing_price: Option<MissingPrice>,
    ) -> Result<bool, Halt> {
        self.calls += 1;
        match self.host.reserve(&Estimate { call: self.calls, most, missing_price }).await? {
            Allowance::Denied(failure) => Err(Halt::Failed(failure)),
            allowance => Ok(allowance == Allowance::Reserved),
        }
    }

    pub(crate) async fn settle(&mut self, used: Usage) -> Result<(), Halt> {
        self.usage += used;
        Ok(self.host.settle(self.calls, used).await?)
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

/// The same in every process of one build, which is all that spreading and caching need.
fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
