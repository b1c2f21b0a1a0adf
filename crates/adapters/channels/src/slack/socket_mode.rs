//! Events over a WebSocket that we open.

use std::convert::Infallible;
use std::time::Duration;

use cheliped_delivery::{InboundError, Inbox};
use futures::future::{BoxFuture, try_join};
use futures::stream::{FuturesUnordered, StreamExt};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep_until, timeout};

use super::Slack;
use crate::credential::Credential;
use crate::socket::{Frame, Socket};
use crate::turns::MAX_PENDING;

/// After this much silence we ping, and after as much again the connection is dead.
const QUIET: Duration = Duration::from_secs(15);
/// Slack warns about ten seconds before it closes a connection.
const HANDOVER: Duration = Duration::from_secs(15);

#[derive(Deserialize)]
struct Envelope<'a> {
    r#type: String,
    envelope_id: Option<String>,
    reason: Option<String>,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
}

/// Receives until a connection fails. One that Slack retires is served beside its successor, since
/// events may come on either.
pub(super) async fn run(
    slack: &Slack,
    app: &Credential,
    inbox: &dyn Inbox,
) -> Result<Infallible, InboundError> {
    let mut retiring: Option<Connection<'_>> = None;
    loop {
        let current = async {
            let mut connection = Connection::open(slack, app, inbox).await?;
            connection.serve().await.map(|()| connection)
        };
        let previous = async {
            if let Some(mut old) = retiring {
                let _ = timeout(HANDOVER, async { while old.serve().await.is_ok() {} }).await;
            }
            Ok(())
        };
        retiring = Some(try_join(current, previous).await?.0);
    }
}

struct Connection<'a> {
    slack: &'a Slack,
    inbox: &'a dyn Inbox,
    socket: Socket,
    /// Each yields its envelope's id once that may be acknowledged.
    pending: FuturesUnordered<BoxFuture<'a, Result<String, InboundError>>>,
}

impl<'a> Connection<'a> {
    async fn open(
        slack: &'a Slack,
        app: &Credential,
        inbox: &'a dyn Inbox,
    ) -> Result<Self, InboundError> {
        let url = slack.api.socket_url(app).await?;
        let socket = Socket::open(&slack.api.http, &url).await?;
        Ok(Self { slack, inbox, socket, pending: FuturesUnordered::new() })
    }

    /// Returns `Ok` when Slack asks for a fresh connection.
    async fn serve(&mut self) -> Result<(), InboundError> {
        let (mut deadline, mut has_pinged) = (Instant::now() + QUIET, false);
        loop {
            tokio::select! {
                Some(taken) = self.pending.next() => match taken {
                    Ok(id) => self.socket.send(json!({ "envelope_id": id })).await?,
                    Err(error) => tracing::warn!(%error, "leaving an event for Slack to send again"),
                },
                frame = self.socket.next(), if self.pending.len() < MAX_PENDING => {
                    (deadline, has_pinged) = (Instant::now() + QUIET, false);
                    match frame? {
                        Frame::Text(text) => if let Some(reason) = self.read(&text) {
                            return disconnected(&reason);
                        },
                        Frame::Other => {}
                        Frame::Closed(None) => return Err(failed("closed the connection")),
                        Frame::Closed(Some(code)) => {
                            return Err(failed(&format!("closed the connection with code {code}")));
                        }
                    }
                }
                () = sleep_until(deadline) => {
                    if has_pinged {
                        return Err(failed("has stopped answering"));
                    }
                    self.socket.ping().await?;
                    (deadline, has_pinged) = (Instant::now() + QUIET, true);
                }
            }
        }
    }

    /// Acts on one frame. If it announces the connection's end, returns the reason.
    fn read(&mut self, frame: &str) -> Option<String> {
        let envelope: Envelope<'_> = serde_json::from_str(frame)
            .inspect_err(|error| tracing::warn!(%error, "passing over a frame from Slack"))
            .ok()?;
        match (envelope.r#type.as_str(), envelope.envelope_id, envelope.payload) {
            ("hello", ..) => self.inbox.connected(),
            ("disconnect", ..) => return Some(envelope.reason.unwrap_or_default()),
            ("events_api" | "interactive" | "slash_commands", Some(id), Some(payload)) => {
                let taken = self.slack.take(payload.get().as_bytes(), self.inbox);
                self.pending.push(Box::pin(async { taken.await.map(|()| id) }));
            }
            (_, Some(id), _) => self.pending.push(Box::pin(async { Ok(id) })),
            (_, None, _) => {}
        }
        None
    }
}

fn disconnected(reason: &str) -> Result<(), InboundError> {
    match reason {
        "warning" | "refresh_requested" => Ok(()),
        "link_disabled" => Err(InboundError::misconfigured(
            "mode",
            "Socket Mode is turned off in the Slack app's settings",
        )),
        _ => Err(failed(&format!("ended the connection: {reason}"))),
    }
}

fn failed(what: &str) -> InboundError {
    InboundError::Failed(format!("Slack {what}"))
}
