//! What a chat sees while a reply is being written: the typing indicator, a preview and tool calls.
//! All of it may be lost.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use cheliped_store::Version;
use cheliped_types::{ReplyPayload, Route, TurnEvent};
use futures::FutureExt;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::send::call;
use super::{Inner, Verbosity};
use crate::{Account, Content, Delivery, Outgoing, ReplyToMode, SendError, reply};

const TICK: Duration = Duration::from_secs(1);
const TYPING_EVERY: Duration = Duration::from_secs(4);
/// The pause between edits grows to this, since platforms count edits towards a chat's limit.
const SLOWEST_EDITS: Duration = Duration::from_secs(4);
/// A call that is given up may still arrive, and then after the reply.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// A preview that has not grown for so long says that the work goes on.
const QUIET: Duration = Duration::from_secs(30);
/// Beyond this many that wait, tool calls are not shown.
const MAX_NOTES: usize = 64;

/// Shows a chat that a reply is being written. It ends when it is dropped.
#[derive(Debug)]
pub struct Progress {
    text: watch::Sender<String>,
    over: oneshot::Receiver<()>,
    max_bytes: usize,
    /// The messages about tool calls, each with the sessions that it comes from.
    notes: mpsc::Sender<(String, Vec<String>)>,
    tools: (Verbosity, Vec<String>),
    shows_text: bool,
}

struct Showing {
    courier: Arc<Inner>,
    key: String,
    route: Route,
    reply_to_id: Option<String>,
    /// The preview's id and text.
    shown: Option<(String, String)>,
    /// False if storing its id has failed.
    is_stored: bool,
}

impl Progress {
    pub(super) fn start(
        courier: &Arc<Inner>,
        account: &Account,
        key: &str,
        route: &Route,
        reply_to_id: Option<String>,
    ) -> Self {
        let (text, watching) = watch::channel(String::new());
        let (ending, over) = oneshot::channel();
        let showing = Showing {
            courier: courier.clone(),
            key: key.into(),
            route: route.clone(),
            reply_to_id,
            shown: None,
            is_stored: true,
        };
        let typing = showing.typing(watching.clone());
        let (notes, noted) = mpsc::channel(MAX_NOTES);
        courier.spawn(async move {
            tokio::join!(biased; typing, showing.run(watching, noted));
            drop::<oneshot::Sender<()>>(ending);
        });
        let max_bytes = account.format().max_units.saturating_mul(4);
        Self { text, over, max_bytes, notes, tools: Default::default(), shows_text: true }
    }

    /// Sets whether [`follow`](Self::follow) previews the turn's text. By default it does.
    #[must_use]
    pub fn text(self, shows_text: bool) -> Self {
        Self { shows_text, ..self }
    }

    /// Sets how much of the turn's tool calls [`follow`](Self::follow) sends to the chat, in messages
    /// that belong to [`sessions`](Delivery#structfield.sessions). By default it sends nothing.
    #[must_use]
    pub fn tools(self, verbosity: Verbosity, sessions: Vec<String>) -> Self {
        Self { tools: (verbosity, sessions), ..self }
    }

    /// Shows what a turn reports.
    pub fn follow(&self, event: &TurnEvent) {
        match event {
            TurnEvent::ResponseStarted => self.restart(),
            TurnEvent::ToolStarted(call) if call.name == "message" => self.restart(),
            TurnEvent::Text(text) if self.shows_text => self.push(text),
            _ => {}
        }
        if let Some(note) = self.tools.0.describe(event) {
            let _ = self.notes.try_send((note, self.tools.1.clone()));
        }
    }

    /// Starts the preview's text anew.
    pub fn restart(&self) {
        self.text.send_modify(String::clear);
    }

    /// Adds to the preview's text. Only the first message's worth is shown.
    pub fn push(&self, more: &str) {
        self.text.send_modify(|text| text.extend((text.len() < self.max_bytes).then_some(more)));
    }

    /// Ends the typing and the preview, and waits for a call that is under way. Do so before the
    /// reply is enqueued, so that the reply finds the preview to replace.
    pub async fn finish(self) {
        drop((self.text, self.notes));
        let _ = timeout(CALL_TIMEOUT, self.over).await;
    }
}

/// The last paragraph of a preview whose turn has `lasted` so long.
fn status(lasted: Duration) -> String {
    match lasted.as_secs() / 60 {
        0 => "\n\n*Still working…*".into(),
        minutes => format!("\n\n*Still working, for {minutes} min now…*"),
    }
}

/// Waits for `pause`, and says whether the reply is still being written.
async fn goes_on(text: &mut watch::Receiver<String>, pause: Duration) -> bool {
    tokio::select! {
        biased;
        _ = async { while text.changed().await.is_ok() {} } => false,
        () = sleep(pause) => true,
    }
}

impl Showing {
    fn typing(&self, mut text: watch::Receiver<String>) -> impl Future<Output = ()> + Send + use<> {
        let courier = self.courier.clone();
        let route = self.route.clone();
        async move {
            while let Some(account) = courier.account(&route)
                && let Some(typing) = account.channel().typing()
            {
                // Platforms limit this apart from messages, so a refusal holds up no reply.
                let shown =
                    timeout(TICK, AssertUnwindSafe(typing.show(&route)).catch_unwind()).await;
                let pause = match shown {
                    Ok(Ok(Err(SendError::Permanent(_)))) => return,
                    Ok(Ok(Err(SendError::RateLimited(wait) | SendError::AccountLimited(wait)))) => {
                        wait
                    }
                    _ => Duration::ZERO,
                };
                if !goes_on(&mut text, pause.max(TYPING_EVERY)).await {
                    return;
                }
            }
        }
    }

    async fn run(
        mut self,
        mut text: watch::Receiver<String>,
        mut notes: mpsc::Receiver<(String, Vec<String>)>,
    ) {
        let started = Instant::now();
        let (mut grown_at, mut tick_at) = (started, self.previewer().map(|_| started + TICK));
        let mut has_status = false;
        loop {
            tokio::select! {
                biased;
                note = notes.recv() => match note {
                    Some((note, sessions)) => self.note(note, sessions).await,
                    None => break,
                },
                () = sleep_until(tick_at.unwrap_or(started)), if tick_at.is_some() => {
                    let (mut so_far, has_grown) = {
                        let text = text.borrow_and_update();
                        (reply::presentable(&text), text.has_changed() && !text.is_empty())
                    };
                    grown_at = if has_grown { Instant::now() } else { grown_at };
                    if grown_at.elapsed() >= QUIET {
                        has_status = true;
                        so_far += &status(started.elapsed());
                    }
                    let pause = (started.elapsed() / 4).clamp(TICK, SLOWEST_EDITS);
                    tick_at = self.preview(&so_far).await.then(|| Instant::now() + pause);
                }
            }
        }
        // There may be no reply to take its place, and one that took so long should notify.
        if has_status {
            self.courier.withdraw_preview(&self.key, &self.route).await;
        }
    }

    /// The account, if it shows previews.
    fn previewer(&self) -> Option<Arc<Account>> {
        self.courier
            .account(&self.route)
            .filter(|it| it.previews() && it.channel().editor().is_some())
    }

    /// Sends `text` through the outbox, so that it passes the hooks and stays ahead of the reply.
    async fn note(&self, text: String, sessions: Vec<String>) {
        let Self { courier, key, route, .. } = self;
        courier.withdraw_preview(key, route).await;
        let key = format!("{key}/tool/{}", i64::from(Version::fresh()));
        let note =
            Delivery::pending(key, route.clone(), ReplyPayload::new(text), courier.clock.now());
        let note = note.sessions(sessions).silent(true).keeps_tokens(true);
        if let Err(error) = courier.outbox.enqueue(vec![note]).await {
            tracing::debug!(%error, "a tool call is not shown");
        }
        courier.wake.notify_one();
    }

    /// Shows the start of `text`, and says whether to go on previewing.
    async fn preview(&mut self, text: &str) -> bool {
        let Some(account) = self.previewer() else { return false };
        let Some(chunk) = account.format().chunks(text).into_iter().next() else { return true };
        match self.show(&account, chunk.text).await {
            Err(error @ (SendError::Permanent(_) | SendError::Unknown(_))) => {
                tracing::debug!(%error, "giving up on a preview");
                false
            }
            _ => true,
        }
    }

    async fn show(&mut self, account: &Account, text: String) -> Result<(), SendError> {
        let courier = &self.courier;
        let later = |error: cheliped_store::StoreError| SendError::Retryable(error.to_string());
        // An earlier attempt may have left one, or it may have been withdrawn.
        let stored = courier.previews.get(&self.key).await.map_err(later)?;
        if self.is_stored || self.shown.is_none() {
            self.shown = stored.map(|id| {
                self.shown.take().filter(|(own, _)| *own == id).unwrap_or((id, String::new()))
            });
        }
        // A new one must overtake nothing.
        if self.shown.is_none()
            && courier.outbox.has_open_delivery(&self.route).await.map_err(later)?
        {
            return Ok(());
        }
        courier.ensure_current(account)?;
        if self.shown.as_ref().is_some_and(|(_, shown)| *shown == text)
            || !account.channel().is_ready()
            || account.take_call(&self.route).is_err()
        {
            return Ok(());
        }
        let mut message = Outgoing::new(
            // A platform that drops repeats would take a second preview for the withdrawn first.
            format!("{}/preview/{}", self.key, i64::from(Version::fresh())),
            self.route.clone(),
            Content::Text(text.clone(), account.info().format.markup),
        );
        if matches!(account.config().reply_to_mode, ReplyToMode::First | ReplyToMode::All) {
            message.reply_to_id.clone_from(&self.reply_to_id);
        }
        if let Some(((id, shown), editor)) = self.shown.as_mut().zip(account.channel().editor()) {
            return call(account, &self.route, CALL_TIMEOUT, editor.edit(id, &message))
                .await
                .map(|()| *shown = text);
        }
        let id = call(account, &self.route, CALL_TIMEOUT, account.channel().send(&message)).await?;
        self.shown = Some((id.clone(), text));
        let stored = courier.previews.update(&self.key, |stored| *stored = Some(id.clone())).await;
        self.is_stored = stored.is_ok();
        stored.map_err(later)
    }
}
