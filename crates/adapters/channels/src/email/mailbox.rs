//! Reading the mailbox, mail by mail. The stored place never passes one that is not in the inbox.

use std::convert::Infallible;
use std::time::Duration;

use async_imap::error::Error;
use async_imap::types::{Fetch, Flag, Mailbox, UnsolicitedResponse};
use async_imap::{Client, Session};
use cheliped_delivery::{InboundError, Inbox};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use super::Email;
use super::letter::{self, Letter};
use super::server::{Security, Stream};

/// Of a larger mail, only the headers are read.
const MAX_MAIL_BYTES: u32 = 40 << 20;
const TIMEOUT: Duration = Duration::from_mins(2);
/// How long one wait for new mail lasts, which is also how soon a dead connection shows.
const IDLE: Duration = Duration::from_mins(1);
/// The pause between two looks at a server that cannot tell of new mail.
const POLL: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cursor {
    /// Whose folder it is, and which.
    mailbox: String,
    validity: u32,
    /// The UID of the first mail that has not been dealt with.
    next: u32,
    /// The mails below this UID were there when the server numbered them anew.
    renumbered_below: u32,
    /// No mail that arrived before this second is still to be read.
    arrived_from: i64,
}

/// What the server says of a mail before it is fetched.
struct Entry {
    uid: u32,
    arrived_at: i64,
    is_seen: bool,
    bytes: u32,
}

impl Cursor {
    /// A renumbered mail has been dealt with if it is marked as read, or is older than one that has.
    fn has_passed(&self, entry: &Entry) -> bool {
        entry.uid < self.renumbered_below && (entry.is_seen || entry.arrived_at < self.arrived_from)
    }
}

impl Entry {
    fn of(fetch: &Fetch) -> Option<Self> {
        Some(Self {
            uid: fetch.uid?,
            arrived_at: fetch.internal_date()?.timestamp(),
            is_seen: fetch.flags().any(|flag| flag == Flag::Seen),
            bytes: fetch.size?,
        })
    }
}

impl Email {
    pub(super) async fn listen(&self, inbox: &dyn Inbox) -> Result<Infallible, InboundError> {
        let (mut session, mailbox) = self.open_mailbox().await?;
        let can_idle = within(session.capabilities()).await?.has_str("IDLE");
        let mut cursor = self.cursor(&mut session, &mailbox, inbox).await?;
        store(&cursor, inbox).await?;
        inbox.connected();
        loop {
            within(session.noop()).await?;
            while session.unsolicited_responses.try_recv().is_ok() {}
            let mut entries = list(&mut session, &format!("{}:*", cursor.next)).await?;
            // A range that ends in `*` holds the last mail, whatever its start.
            entries.retain(|entry| entry.uid >= cursor.next);
            for entry in &entries {
                if !cursor.has_passed(entry) {
                    self.hand_in(&mut session, entry, inbox).await?;
                }
                // Renumbered mails may be in any order.
                if entry.uid >= cursor.renumbered_below {
                    cursor.arrived_from = cursor.arrived_from.max(entry.arrived_at);
                }
                cursor.next = entry.uid.saturating_add(1);
                store(&cursor, inbox).await?;
            }
            let mut news = std::iter::from_fn(|| session.unsolicited_responses.try_recv().ok());
            if entries.is_empty() && !news.any(|it| matches!(it, UnsolicitedResponse::Exists(_))) {
                session = wait(session, can_idle).await?;
            }
        }
    }

    pub(super) async fn open_mailbox(&self) -> Result<(Session<Stream>, Mailbox), InboundError> {
        let greet = async {
            let mut client = Client::new(self.imap.connect().await?);
            client.read_response().await?.ok_or(Error::ConnectionLost)?;
            if self.imap.security == Security::StartTls {
                client.run_command_and_check_ok("STARTTLS", None).await?;
                client = Client::new(self.imap.secure(client.into_inner()).await?);
            }
            Ok(client)
        };
        let login = within(greet).await?.login(&self.username, self.password.expose());
        let mut session = match timeout(TIMEOUT, login).await.map_err(failed)? {
            Ok(session) => session,
            Err((Error::No(why), _)) if !why.contains("UNAVAILABLE") => {
                return Err(InboundError::misconfigured(
                    "password",
                    "the IMAP server refuses the login",
                ));
            }
            Err((error, _)) => return Err(failed(error)),
        };
        match timeout(TIMEOUT, session.select(&self.mailbox)).await.map_err(failed)? {
            Ok(mailbox) => Ok((session, mailbox)),
            Err(Error::No(why)) => {
                Err(failed(format_args!("cannot open the folder {}: {why}", self.mailbox)))
            }
            Err(error) => Err(failed(error)),
        }
    }

    /// Where to go on. The first connection starts after the mail that is already there.
    async fn cursor(
        &self,
        session: &mut Session<Stream>,
        mailbox: &Mailbox,
        inbox: &dyn Inbox,
    ) -> Result<Cursor, InboundError> {
        let name = format!("{}/{}", self.address, self.mailbox);
        let validity =
            mailbox.uid_validity.ok_or_else(|| failed("the folder has no UIDVALIDITY"))?;
        let stored =
            inbox.cursor().await?.and_then(|json| serde_json::from_str::<Cursor>(&json).ok());
        let stored = match stored.filter(|cursor| cursor.mailbox == name) {
            Some(cursor) if cursor.validity == validity => return Ok(cursor),
            other => other,
        };
        let last = if mailbox.exists > 0 { list(session, "*").await?.pop() } else { None };
        let end =
            mailbox.uid_next.or(last.as_ref().map(|last| last.uid.saturating_add(1))).unwrap_or(1);
        Ok(match stored {
            Some(cursor) => Cursor { validity, next: 1, renumbered_below: end, ..cursor },
            None => {
                let arrived_from = last.map_or(0, |last| last.arrived_at + 1);
                Cursor { mailbox: name, validity, next: end, renumbered_below: 0, arrived_from }
            }
        })
    }

    async fn hand_in(
        &self,
        session: &mut Session<Stream>,
        entry: &Entry,
        inbox: &dyn Inbox,
    ) -> Result<(), InboundError> {
        let (uid, is_whole) = (entry.uid.to_string(), entry.bytes <= MAX_MAIL_BYTES);
        let fetched =
            fetch(session, &uid, if is_whole { "BODY.PEEK[]" } else { "BODY.PEEK[HEADER]" })
                .await?;
        let (us, authserv_id) = (self.address.clone(), self.authserv_id.clone());
        let read = tokio::task::spawn_blocking(move || {
            let raw = fetched.iter().find_map(|fetch| fetch.body().or(fetch.header()))?;
            Some(letter::read(raw, &us, &authserv_id))
        });
        let Letter { mut message, attachments } = match read.await {
            Ok(Some(Ok(letter))) => letter,
            // If it was deleted meanwhile, the next connection will not see it.
            Ok(None) => return Err(failed("it did not send a mail that it has listed")),
            Ok(Some(Err(why))) => {
                tracing::info!(uid, "a mail is not answered: {why}");
                return Ok(());
            }
            Err(error) => {
                tracing::warn!(uid, %error, "passing over a mail that cannot be read");
                return Ok(());
            }
        };
        if !is_whole {
            message.text += &format!(
                "\n\n[This mail has over {} MiB, so its text and files were not read]",
                MAX_MAIL_BYTES >> 20
            );
        }
        *self.attachments.lock() = attachments;
        let accepted = inbox.accept(message).await;
        self.attachments.lock().clear();
        accepted?;
        within(async {
            session.uid_store(&uid, "+FLAGS.SILENT (\\Seen)").await?.try_collect::<Vec<_>>().await
        })
        .await
        .map(drop)
    }
}

/// The mails in `uids`, oldest first.
async fn list(session: &mut Session<Stream>, uids: &str) -> Result<Vec<Entry>, InboundError> {
    let fetched = fetch(session, uids, "(UID FLAGS INTERNALDATE RFC822.SIZE)").await?;
    let mut entries = Vec::from_iter(fetched.iter().filter_map(Entry::of));
    entries.sort_by_key(|entry| entry.uid);
    Ok(entries)
}

async fn fetch(
    session: &mut Session<Stream>,
    uids: &str,
    items: &str,
) -> Result<Vec<Fetch>, InboundError> {
    within(async { session.uid_fetch(uids, items).await?.try_collect().await }).await
}

/// Returns when there may be new mail.
async fn wait(session: Session<Stream>, can_idle: bool) -> Result<Session<Stream>, InboundError> {
    if !can_idle {
        sleep(POLL).await;
        return Ok(session);
    }
    let mut idle = session.idle();
    within(idle.init()).await?;
    {
        let (news, _stop) = idle.wait();
        timeout(IDLE, news).await.ok().transpose().map_err(failed)?;
    }
    within(idle.done()).await
}

async fn store(cursor: &Cursor, inbox: &dyn Inbox) -> Result<(), InboundError> {
    Ok(inbox.set_cursor(&serde_json::json!(cursor).to_string()).await?)
}

async fn within<T>(command: impl Future<Output = Result<T, Error>>) -> Result<T, InboundError> {
    timeout(TIMEOUT, command).await.map_err(failed)?.map_err(failed)
}

fn failed(cause: impl std::fmt::Display) -> InboundError {
    InboundError::Failed(format!(
        "the IMAP connection failed: {}",
        cheliped_types::text::preview(&cause.to_string(), 300)
    ))
}
