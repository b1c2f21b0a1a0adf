//! Getting one response out of a chain of models: retry, then another key, then the next model.
//!
//! A call changes nothing but the provider's bill, so trying again never repeats a tool.

mod arguments;
mod explain;
mod keys;
mod response;
mod stop;

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use cheliped_types::{
    AssistantMessage, FailedCall, FailureKind, ModelRef, Sampling, StopReason, TurnEvent, Usage,
};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::response::Response;
use crate::cooldowns::Cooldowns;
use crate::halt::Halt;
use crate::outage::Patience;
use crate::spans::CallEnd;
use crate::{
    Allowance, Estimate, Host, MissingPrice, Model, ModelError, ModelInfo, ModelRequest, Prices,
    Turn, Worker, levels, size, spans,
};

/// The output that a budget sets aside for a model whose limit is not known.
pub(crate) const DEFAULT_MAX_TOKENS: u64 = 16_384;

const PROBE_TOKENS: u64 = 16;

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
    /// The call has a reply's settings, and only tells whether the provider takes its request.
    Probe,
}

pub(crate) struct Chain<'a> {
    worker: &'a Worker,
    turn: &'a Turn,
    host: &'a dyn Host,
    cancellation: &'a CancellationToken,
    started: Instant,
    cooldowns: Arc<Cooldowns>,
    models: Vec<ModelRef>,
    /// Comes before the turn's own models, for the length of one silent call.
    helper: Option<ModelRef>,
    /// The model in use. Whichever answers serves the rest of the turn, and no longer.
    index: usize,
    /// The models that have failed since the last answer.
    failures: Vec<(ModelRef, ModelError)>,
    /// Every call that has failed since the last answer.
    failed_calls: Vec<FailedCall>,
    /// The providers that have been tried in spite of a cooldown.
    probed: HashSet<String>,
    patience: Option<Patience>,
    /// Present if a model has had an outage since the last answer: the shortest wait asked for.
    outage: Option<Duration>,
    /// The first model that has refused the last request for what it holds, and how.
    pub(crate) refusal: Option<(ModelRef, FailureKind)>,
    /// Present if one model has refused and another is unavailable: the wait, should no repair help.
    pub(crate) owed_pause: Option<Duration>,
    /// True if the last answer came only once the request's reasoning was dropped.
    pub(crate) has_dropped_reasoning: bool,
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
            helper: None,
            index: 0,
            failures: Vec::new(),
            failed_calls: Vec::new(),
            probed: HashSet::new(),
            patience: Patience::of(turn, worker.config.retry),
            outage: None,
            refusal: None,
            owed_pause: None,
            has_dropped_reasoning: false,
            last_asked: None,
            calls: 0,
            usage: Usage::default(),
        }
    }

    pub(crate) fn models(&self) -> &[ModelRef] {
        &self.models
    }

    /// Learns about the first model, before the turn chooses its tools.
    pub(crate) async fn discover(&self) {
        if let Some(model) = self.models.get(self.index) {
            self.cancellation.run_until_cancelled(self.worker.discover(model)).await;
        }
    }

    /// The model to ask next.
    pub(crate) async fn current(&mut self) -> Result<Candidate, Halt> {
        if self.cancellation.is_cancelled() {
            return Err(Halt::Cancelled(None));
        }
        self.follow_switch().await?;
        self.discover().await;
        let name = self.models.get(self.index).ok_or_else(|| Halt::Failed(explain::no_model()))?;
        let config = &self.worker.config;
        let mut info = self.worker.model_info(name).unwrap_or_else(|| ModelInfo::new(&name.model));
        info.cost = config.prices(name, &info);
        let sampling = levels::sampling(config, name, &info, &self.turn.spec.sampling);
        Ok(Candidate { name: ModelRef::new(&name.provider, &info.id), info, sampling })
    }

    async fn follow_switch(&mut self) -> Result<bool, Halt> {
        let wanted =
            Vec::from_iter(self.helper.clone().into_iter().chain(self.host.models().await?));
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
        if is_final || (error.kind == FailureKind::Format && self.refusal.is_none()) {
            self.refusal = Some((model.clone(), error.kind));
        }
        let Some(next) = self.models.get(self.index + 1).filter(|_| !is_final) else {
            self.index = if is_final { self.index } else { 0 };
            let earlier = std::mem::take(&mut self.failures);
            let outage = self.outage.take().filter(|_| !is_final).zip(self.patience);
            return Err(match outage.map(|(asked, it)| (it.pause(asked), it.waited)) {
                // A repair may yet get an answer from the model that has refused.
                Some((Some(pause), _)) if self.refusal.is_some() => {
                    self.owed_pause = Some(pause);
                    Halt::Failed(explain::failure(&earlier, &model, &error))
                }
                Some((Some(pause), _)) => {
                    tracing::warn!(%model, %error, ?pause, "waiting for a provider");
                    let notice = format!("{model} is unavailable; the run waits for it.");
                    self.host.emit(TurnEvent::Notice(notice));
                    Halt::Postponed(pause)
                }
                Some((None, waited)) if !waited.is_zero() => {
                    Halt::Failed(explain::outage(&model, &error, waited))
                }
                _ => Halt::Failed(explain::failure(&earlier, &model, &error)),
            });
        };
        tracing::warn!(%model, %error, %next, "falling back");
        self.host
            .emit(TurnEvent::Notice(format!("{model} failed ({}); asking {next}.", error.kind)));
        self.failures.push((model, error));
        self.index += 1;
        Ok(())
    }

    /// [Asks](Self::ask) silently, and `helper` first, unless that is a runtime or the turn has to
    /// keep to its own keys.
    pub(crate) async fn ask_aside(
        &mut self,
        helper: Option<&ModelRef>,
        build: &(dyn Fn(&Candidate) -> ModelRequest + Sync),
    ) -> Result<AssistantMessage, Halt> {
        let is_usable =
            |it: &&ModelRef| !self.turn.spec.has_own_keys && self.worker.runtime(it).is_none();
        self.helper = helper.filter(is_usable).cloned();
        let response = self.ask(Shown::Silent, build).await;
        // The chain has reached a runtime, and must stay there for it to take the turn.
        if let Some(helper) = self.helper.take()
            && matches!(response, Err(Halt::Handover))
            && self.models.first() == Some(&helper)
        {
            self.models.remove(0);
            self.index = self.index.saturating_sub(1);
        }
        response
    }

    /// Asks one model after another, each with the request that `build` makes for it.
    pub(crate) async fn ask(
        &mut self,
        shown: Shown,
        build: &(dyn Fn(&Candidate) -> ModelRequest + Sync),
    ) -> Result<AssistantMessage, Halt> {
        self.refusal = None;
        loop {
            let model = self.current().await?;
            if self.worker.runtime(&model.name).is_some() {
                return Err(Halt::Handover);
            }
            let config = &self.worker.config;
            let spec = &self.turn.spec;
            let mut request = build(&model);
            request.thinking = levels::thinking(config, &model.name, &model.info, spec.thinking);
            levels::extend_body(config, &model.name, &mut request.extra_body);
            // A reply's limit or stop text would ruin a summary or a saved memory.
            if shown != Shown::Silent {
                request.sampling = model.sampling;
            }
            let most = if shown == Shown::Probe { Some(PROBE_TOKENS) } else { None };
            request.model.max_tokens = most.or(size::fitted_limit(&request));
            let of_session = || format!("cheliped-{:016x}", hash(&self.turn.session));
            request.cache_key = Some(spec.cache_key.clone().unwrap_or_else(of_session));
            match Box::pin(self.ask_model(&model.name, &mut request, shown)).await {
                Ok(response) => {
                    self.failures.clear();
                    (self.outage, self.owed_pause) = (None, None);
                    self.patience.iter_mut().for_each(|it| it.waited = Duration::ZERO);
                    return Ok(response.retries(std::mem::take(&mut self.failed_calls)));
                }
                Err(Miss::Error(error)) => self.move_on(model.name, error)?,
                Err(Miss::Switched) => {}
                Err(Miss::Halt(halt)) => return Err(halt),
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
        let modest = DEFAULT_MAX_TOKENS.min(size::room(request));
        let max_tokens = request.model.max_tokens.unwrap_or(modest);
        let factor = request.model.fast_cost_factor.filter(|_| request.fast == Some(true));
        let surcharged = |usage: Usage| {
            usage.cost_micros((usage.cost_micros as f64 * factor.unwrap_or(1.0)).ceil() as u64)
        };
        let most = surcharged(prices.most(size::most_tokens(request), max_tokens));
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
        let used = response.usage(|| size::request_tokens(request));
        let usage = surcharged(Prices::settle(request.model.cost.as_ref(), used));
        let end = match &read {
            Some(Ok(_)) => CallEnd::Answered,
            Some(Err(error)) => CallEnd::Failed(error.kind),
            None => CallEnd::Cancelled,
        };
        span.end(end, usage, response.content());
        self.settle(usage).await?;
        let may_be_empty = self.turn.spec.unattended && shown == Shown::Streamed;
        match read {
            Some(Ok(reason)) if shown == Shown::Probe && reason != StopReason::Refusal => {
                Ok(AssistantMessage::new([], StopReason::Stop))
            }
            Some(read) => read
                .and_then(|reason| Ok(response.finish(reason, may_be_empty)?.usage(usage)))
                .inspect_err(|error| {
                    self.failed_calls.push(FailedCall::new(name.clone(), error.kind))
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

/// The same in every process of one build, which is all that spreading and caching need.
fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
