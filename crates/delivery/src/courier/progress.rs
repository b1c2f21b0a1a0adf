//! The typing indicator and the preview of a reply that is being written. Both may be lost.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use cheliped_types::Route;
use futures::FutureExt;
use futures::future::OptionFuture;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, timeout};

use super::Inner;
use super::send::call;
use crate::{Account, Content, Outgoing, ReplyToMode, SendError, reply};

const TICK: Duration = Duration::from_secs(1);
const TYPING_EVERY: Duration = Duration::from_secs(4);
/// The pause between edits grows to this, since platforms count edits towards a chat's limit.
const SLOWEST_EDITS: Duration = Duration::from_secs(4);
/// A call that is given up may still arrive, and then after the reply.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Shows a chat that a reply is being written. It ends when it is dropped.
#[derive(Debug)]
pub struct Progress {
    text: watch::Sender<String>,
    over: oneshot::Receiver<()>,
    max_bytes: usize,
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
        let previews = account.previews() && account.channel().editor().is_some();
        courier.spawn(async move {
            tokio::join!(biased; typing, OptionFuture::from(previews.then(|| showing.preview(watching))));
            drop::<oneshot::Sender<()>>(ending);
        });
        Self { text, over, max_bytes: account.format().max_units.saturating_mul(4) }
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
        drop(self.text);
        let _ = timeout(CALL_TIMEOUT, self.over).await;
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
                let is_refused = matches!(
                    shown,
                    Ok(Ok(Err(SendError::Permanent(_) | SendError::RateLimited(_))))
                );
                if is_refused || !goes_on(&mut text, TYPING_EVERY).await {
                    return;
                }
            }
        }
    }

    async fn preview(mut self, mut text: watch::Receiver<String>) {
        let started = Instant::now();
        while goes_on(&mut text, (started.elapsed() / 4).clamp(TICK, SLOWEST_EDITS)).await {
            let account = self.courier.account(&self.route);
            let Some(account) =
                account.filter(|it| it.previews() && it.channel().editor().is_some())
            else {
                return;
            };
            let so_far = reply::presentable(&text.borrow());
            let Some(chunk) = account.format().chunks(&so_far).into_iter().next() else {
                continue;
            };
            match self.show(&account, chunk.text).await {
                Ok(())
                | Err(
                    SendError::RateLimited(_) | SendError::Retryable(_) | SendError::BadMarkup(_),
                ) => {}
                Err(error) => return tracing::debug!(%error, "giving up on a preview"),
            }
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
            || account.take_call().is_err()
        {
            return Ok(());
        }
        let mut message = Outgoing::new(
            format!("{}/preview", self.key),
            self.route.clone(),
            Content::Text(text.clone(), account.info().format.markup),
        );
        if matches!(account.config().reply_to_mode, ReplyToMode::First | ReplyToMode::All) {
            message.reply_to_id.clone_from(&self.reply_to_id);
        }
        if let Some(((id, shown), editor)) = self.shown.as_mut().zip(account.channel().editor()) {
            return call(account, CALL_TIMEOUT, editor.edit(id, &message))
                .await
                .map(|()| *shown = text);
        }
        let id = call(account, CALL_TIMEOUT, account.channel().send(&message)).await?;
        self.shown = Some((id.clone(), text));
        let stored = courier.previews.update(&self.key, |stored| *stored = Some(id.clone())).await;
        self.is_stored = stored.is_ok();
        stored.map_err(later)
    }
}
