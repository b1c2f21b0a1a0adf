//! One delivery, message by message. Each is marked in the store before the platform is called.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use cheliped_store::{StoreError, Version, Versioned, WriteError, setback};
use cheliped_types::{Backoff, Media, ReplyPayload, Route};
use futures::FutureExt;
use tokio::time::{sleep, timeout};
use tracing::{Instrument, field};

use super::{Inner, POLL};
use crate::{
    Account, Chunk, Content, Delivery, DeliveryState, Markup, Outgoing, OutgoingFile, Part,
    ReplyToMode, SendError, reply,
};

const TEXT_TIMEOUT: Duration = Duration::from_secs(30);
const FILE_TIMEOUT: Duration = Duration::from_mins(5);
/// By how much a lease outlasts the call that it covers.
const LEASE_MARGIN: Duration = Duration::from_secs(30);
/// A longer wait is left to the outbox, so that it holds no place here.
const SHORT_WAIT: Duration = Duration::from_secs(2);
const SAVE_TRIES: u32 = 8;
const SAVE_BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(10));
const NO_ACCOUNT: &str = "its channel or account is not running";

/// A delivery, with the version and the state under which it is stored.
struct Row {
    version: Version,
    stored: DeliveryState,
    delivery: Delivery,
}

/// A channel that panics or hangs may have sent the message.
pub(super) async fn call<T>(
    account: &Account,
    route: &Route,
    limit: Duration,
    work: impl Future<Output = Result<T, SendError>>,
) -> Result<T, SendError> {
    let result = match timeout(limit, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(result)) => result,
        Ok(Err(_)) => Err(SendError::Unknown("the channel panicked".into())),
        Err(_) => Err(SendError::Unknown(format!("the platform did not answer within {limit:?}"))),
    };
    account.note_call(route, result.as_ref().err());
    result
}

impl Inner {
    pub(super) async fn deliver(
        &self,
        Versioned { version, value: delivery }: Versioned<Delivery>,
    ) -> Result<(), WriteError> {
        let mut row = Row { version, stored: delivery.state, delivery };
        match self.account(&row.delivery.route) {
            Some(account) => self.send_all(&account, &mut row).await?,
            None if row.delivery.state == DeliveryState::Sending => {
                row.delivery.tried(Err(interrupted()), false, self.clock.now())
            }
            None => row.delivery.fail(NO_ACCOUNT, self.clock.now()),
        }
        let now = self.clock.now();
        // Age alone fails nothing: the clock may have jumped, or nobody may have been there to send.
        if row.delivery.due_at > now && row.delivery.is_old(now) && self.has_had_its_chance() {
            let late = SendError::Permanent("it could not be sent within a day".into());
            row.delivery.tried(Err(late), false, now);
        }
        self.save(&mut row).await?;
        let delivery = &row.delivery;
        if delivery.state.is_open() {
            self.set_alarm(delivery.due_at.since(self.clock.now()));
            return Ok(());
        }
        if let Some(error) = &delivery.error {
            tracing::warn!(delivery = delivery.key, channel = delivery.route.channel, state = %delivery.state, error, "a message may not have reached its chat");
        }
        self.note_doubt(delivery).await;
        self.hooks().after(delivery).await;
        Ok(())
    }

    /// Leaves the delivery closed or put off, for the caller to store.
    async fn send_all(&self, account: &Account, row: &mut Row) -> Result<(), WriteError> {
        let is_first = row.delivery.parts.first().is_none_or(|part| *part == Part::Due);
        // There may be a preview even if previews are off, from before the settings changed.
        let mut preview = if is_first && account.channel().editor().is_some() {
            self.previews.get(&row.delivery.key).await?
        } else {
            None
        };
        let chunks = self.plan(account, &mut row.delivery, preview.is_some()).await;
        if let Some(id) = preview.take_if(|_| chunks.is_empty()) {
            self.delete_preview(&row.delivery.route, &id, TEXT_TIMEOUT).await;
        }
        match row.delivery.state {
            // Its sender died or lost its lease in the middle of a call.
            DeliveryState::Sending => {
                self.tried(account, &mut row.delivery, Err(interrupted()), preview.is_some())
            }
            _ if row.delivery.parts.is_empty() => row.delivery.proceed(self.clock.now()),
            _ => {}
        }

        while let Some(index) = row.delivery.next_part() {
            let now = self.clock.now();
            if !row.delivery.state.is_open()
                || row.delivery.due_at > now
                || self.closing.is_cancelled()
            {
                break;
            }
            let Some(account) = self.account(&row.delivery.route) else {
                let gone = SendError::Permanent(NO_ACCOUNT.into());
                row.delivery.tried(Err(gone), false, now);
                continue;
            };
            let account = account.as_ref();
            if row.delivery.doubted_at.is_some()
                && preview.is_none()
                && !self.may_repeat(account, &row.delivery)
            {
                row.delivery.tried(
                    Err(SendError::Unknown("an earlier try may have arrived".into())),
                    false,
                    now,
                );
            } else if !account.channel().is_ready() {
                row.delivery.put_off(
                    (now.since(row.delivery.created_at) / 10)
                        .clamp(Duration::from_secs(1), Duration::from_mins(1)),
                    now,
                );
            } else if let Err(wait) = account.take_call(&row.delivery.route) {
                if wait > SHORT_WAIT {
                    row.delivery.put_off(wait, now);
                } else {
                    // What has been sent must not be left marked as on its way.
                    if row.stored == DeliveryState::Sending {
                        self.save(row).await?;
                    }
                    sleep(wait).await;
                }
            } else {
                let replaced = preview.as_deref().filter(|_| index == 0);
                let result = self.send_part(account, row, index, &chunks, replaced).await?;
                if !row.delivery.drop_caption(&result, self.clock.now()) {
                    self.tried(account, &mut row.delivery, result, replaced.is_some());
                }
            }
        }
        Ok(())
    }

    /// The first try fixes the payload and the format, so that later ones cut it in the same places.
    async fn plan(
        &self,
        account: &Account,
        delivery: &mut Delivery,
        has_preview: bool,
    ) -> Vec<Chunk> {
        if let Some(format) = delivery.format {
            return format.chunks(&delivery.payload.text);
        }
        if delivery.payload.is_repeat {
            delivery.payload.text.clear();
        } else if !delivery.keeps_tokens {
            delivery.payload.text = reply::without_silence(&delivery.payload.text).into();
        }
        if !delivery.payload.is_empty() {
            self.hooks().before(account, delivery).await;
        }
        let chunks = delivery.format.insert(account.format()).chunks(&delivery.payload.text);
        let ReplyPayload { media, buttons, .. } = &delivery.payload;
        let fits = |text: &str| text.encode_utf16().count() <= account.info().max_caption_units;
        delivery.is_captioned = matches!(chunks.as_slice(), [only] if fits(&only.text) && fits(&only.plain))
            && matches!(media.first(), Some(Media::File(_)))
            && buttons.is_empty()
            && !has_preview;
        let texts = if delivery.is_captioned { 0 } else { chunks.len() };
        delivery.parts = vec![Part::Due; texts + media.len()];
        chunks
    }

    fn may_repeat(&self, account: &Account, delivery: &Delivery) -> bool {
        let now = self.clock.now();
        // After the clock has gone back, nobody knows how long ago that was.
        let at = delivery.doubted_at.or(delivery.tried_at).filter(|&at| setback(at, now).is_none());
        let since = at.map(|at| now.since(at));
        account.config().resend_unknown
            || since.is_some_and(|since| since < account.info().deduplicates_for)
    }

    fn tried(
        &self,
        account: &Account,
        delivery: &mut Delivery,
        result: Result<String, SendError>,
        is_edit: bool,
    ) {
        let may_repeat = is_edit || self.may_repeat(account, delivery);
        delivery.tried(result, may_repeat, self.clock.now());
    }

    async fn send_part(
        &self,
        account: &Account,
        row: &mut Row,
        index: usize,
        chunks: &[Chunk],
        preview: Option<&str>,
    ) -> Result<Result<String, SendError>, WriteError> {
        let delivery = &row.delivery;
        let texts = if delivery.is_captioned { 0 } else { chunks.len() };
        let chunk = chunks.get(index);
        let content = match index.checked_sub(texts) {
            None => Content::Text(String::new(), Markup::Plain),
            Some(number) => match self.file(delivery, number).await? {
                Some(content) => content,
                None => {
                    return Ok(Err(SendError::Permanent("its file is no longer stored".into())));
                }
            },
        };
        let mut message =
            Outgoing::new(format!("{}/{index}", delivery.key), delivery.route.clone(), content);
        (message.reply_to_id, message.silent) =
            (reply_to(account, delivery, index), delivery.silent);
        if let Some(chunk) = chunk {
            word(&mut message.content, &chunk.text, account.info().format.markup);
        }
        if index + 1 == texts {
            message.buttons.clone_from(&delivery.payload.buttons);
        }

        let limit = if index < texts { TEXT_TIMEOUT } else { FILE_TIMEOUT };
        let now = self.clock.now();
        (row.delivery.state, row.delivery.due_at, row.delivery.tried_at) =
            (DeliveryState::Sending, now + limit + LEASE_MARGIN, Some(now));
        self.save(row).await?;
        if self.clock.now() > now + LEASE_MARGIN {
            // Another sender could take over in the middle of the call.
            return Ok(Err(SendError::Retryable("the store was too slow".into())));
        }
        let work = async {
            match (self.put(account, &message, preview).await, chunk) {
                (Err(SendError::BadMarkup(_)), Some(chunk)) => {
                    word(&mut message.content, &chunk.plain, Markup::Plain);
                    self.put(account, &message, preview).await
                }
                (result, _) => result,
            }
        };
        let span = tracing::debug_span!(
            "send",
            delivery = row.delivery.key,
            channel = row.delivery.route.channel,
            part = index,
            outcome = field::Empty,
        );
        let result = call(account, &row.delivery.route, limit, work).instrument(span.clone()).await;
        span.record("outcome", result.as_ref().map_or_else(outcome, |_| "ok"));
        Ok(result)
    }

    /// Turns the preview into `message`. If there is none, or somebody has deleted it, sends a new one.
    async fn put(
        &self,
        account: &Account,
        message: &Outgoing,
        preview: Option<&str>,
    ) -> Result<String, SendError> {
        if let Some((editor, id)) = account.channel().editor().zip(preview) {
            self.ensure_current(account)?;
            match editor.edit(id, message).await {
                Err(SendError::Permanent(_)) => {}
                edited => return edited.map(|()| id.into()),
            }
            self.ensure_current(account)?;
            let _ = editor.delete(&message.route, id).await;
        }
        self.ensure_current(account)?;
        account.channel().send(message).await
    }

    pub(super) async fn withdraw_preview(&self, key: &str, route: &Route) {
        if self.account(route).is_some_and(|account| account.channel().editor().is_some())
            && let Ok(Some(id)) = self.previews.update(key, Option::take).await
        {
            self.delete_preview(route, &id, POLL).await;
        }
    }

    /// Tries once, for up to `limit`, to delete the preview `id`.
    async fn delete_preview(&self, route: &Route, id: &str, limit: Duration) {
        if let Some(account) = self.account(route)
            && let Some(editor) = account.channel().editor()
        {
            let _ = call(&account, route, limit, editor.delete(route, id)).await;
        }
    }

    async fn file(&self, delivery: &Delivery, index: usize) -> Result<Option<Content>, StoreError> {
        Ok(match delivery.payload.media.get(index) {
            Some(Media::Url(url)) => Some(Content::Link(url.clone())),
            Some(Media::File(file)) => self.blobs.blob(&file.blob).await?.map(|bytes| {
                Content::File(OutgoingFile {
                    as_voice: delivery.payload.audio_as_voice,
                    ..OutgoingFile::new(file, bytes)
                })
            }),
            _ => None,
        })
    }

    /// Waits out a failing store, since giving up would turn a message that is known to have
    /// arrived, or not to have been sent, into an unknown one.
    async fn save(&self, row: &mut Row) -> Result<(), WriteError> {
        row.delivery.deferred_at = row.delivery.state.is_open().then(|| self.clock.now());
        let next = Versioned::fresh(row.delivery.clone());
        for tries in 0..SAVE_TRIES {
            let has_landed = match self.outbox.update_delivery(row.version, next.clone()).await {
                Ok(()) => true,
                Err(WriteError::Conflict) if tries > 0 => {
                    match self.outbox.delivery(&next.value.key).await {
                        Ok(stored)
                            if stored
                                .as_ref()
                                .is_some_and(|stored| stored.version == next.version) =>
                        {
                            true
                        }
                        Ok(_) => return Err(WriteError::Conflict),
                        Err(_) => false,
                    }
                }
                Err(WriteError::Store(_)) if tries + 1 < SAVE_TRIES => false,
                Err(error) => return Err(error),
            };
            if has_landed {
                (row.version, row.stored) = (next.version, next.value.state);
                return Ok(());
            }
            sleep(SAVE_BACKOFF.delay(tries)).await;
        }
        Err(StoreError::Contended.into())
    }
}

/// Makes `text` the text of a message, or the caption of its file.
fn word(content: &mut Content, text: &str, markup: Markup) {
    match content {
        Content::File(file) => file.caption = Some((text.into(), markup)),
        other => *other = Content::Text(text.into(), markup),
    }
}

/// The kind alone, since a platform's words may quote the message.
fn outcome(error: &SendError) -> &'static str {
    match error {
        SendError::Retryable(_) => "retryable",
        SendError::RateLimited(_) | SendError::AccountLimited(_) => "rate_limited",
        SendError::BadMarkup(_) | SendError::Permanent(_) => "failed",
        SendError::Unknown(_) => "unknown",
    }
}

fn interrupted() -> SendError {
    SendError::Unknown("the gateway stopped in the middle of sending it".into())
}

fn reply_to(account: &Account, delivery: &Delivery, index: usize) -> Option<String> {
    let mode = account.config().reply_to_mode;
    let answered = delivery.answers.last();
    let id = match (delivery.payload.reply_to_id.as_ref(), mode) {
        (Some(id), _) if id != reply::CURRENT => Some(id),
        (Some(_), _) | (_, ReplyToMode::First | ReplyToMode::All) => answered,
        (_, ReplyToMode::Batched) if delivery.answers.len() > 1 => answered,
        _ => None,
    };
    id.filter(|_| index == 0 || mode == ReplyToMode::All).cloned()
}
