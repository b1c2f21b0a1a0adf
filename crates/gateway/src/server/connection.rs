//! A connection after its handshake. Reading, answering and writing never wait for one another.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use cheliped_protocol::wire::{Event, Shutdown, Tick};
use futures::stream::{FuturesUnordered, SplitSink, SplitStream};
use futures::{SinkExt, StreamExt};
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};
use tokio_tungstenite::tungstenite::{self, Message};

use super::dispatch::{self, Request};
use super::mailbox::{Mailbox, OutboundFrame};
use super::order::Order;
use super::pending::ConnectionLimits;
use super::socket::{self, Close, Socket};
use super::{Server, fragments};
use crate::caller::Caller;
use crate::events::Hub;

pub(super) const TICK: Duration = Duration::from_secs(30);
/// How long a closing connection gets to finish its requests, and then to take their answers.
const CLOSE_GRACE: Duration = Duration::from_secs(2);

pub(super) struct Client {
    pub(super) caller: Arc<Caller>,
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) order: Order,
    pub(super) following: super::following::Following,
    pub(super) presence: cheliped_protocol::wire::Presence,
    pub(super) limits: ConnectionLimits,
}

pub(super) async fn serve(server: &Server, socket: Socket, client: Client) {
    let hub = &server.gateway.process.hub;
    let mailbox = &client.mailbox;
    hub.subscribe(mailbox.clone());
    let (present, id) = (&server.gateway.process.devices.present, &client.presence.instance_id);
    present.lock().insert(id.clone(), client.presence.clone());
    let (mut sink, mut stream) = socket.split();
    let close = {
        let mut reading = pin!(read(server, &client, &mut stream));
        let mut writing = pin!(write(hub, mailbox, &mut sink));
        tokio::select! {
            biased;
            close = &mut reading => {
                mailbox.post(OutboundFrame::Last);
                let _ = timeout(CLOSE_GRACE, writing).await;
                close
            }
            _ = &mut writing => {
                let _ = mailbox.evicted.set(Close::GONE);
                reading.await
            }
        }
    };
    hub.unsubscribe(mailbox);
    present.lock().remove(id);
    if let Ok(socket) = stream.reunite(sink) {
        socket::close(socket, close).await;
    }
}

async fn read(server: &Server, client: &Client, stream: &mut SplitStream<Socket>) -> Close {
    let mailbox = &client.mailbox;
    let announce = |event| mailbox.post(OutboundFrame::event(&event));
    // Not spawned: requests then start in the order in which they came, and so do their runs.
    let mut requests = FuturesUnordered::new();
    let mut ticks = interval_at(Instant::now() + TICK, TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let close = loop {
        let text = tokio::select! {
            biased;
            close = mailbox.evicted.wait() => break *close,
            () = mailbox.share.evicted.cancelled() => {
                mailbox.overflow();
                continue;
            }
            () = client.caller.closing.cancelled() => break Close::RESTART,
            Some(()) = requests.next() => continue,
            _ = ticks.tick() => {
                announce(Event::Tick(Tick::new(server.clock.now())));
                continue;
            }
            received = socket::receive(stream) => match received {
                Ok(text) => text,
                Err(close) => break close,
            },
        };
        match Request::parse(&text) {
            Ok(request) => match client.limits.acquire(&request.method, text.len()) {
                Ok(permit) => requests.push(async move {
                    dispatch::dispatch(&server.gateway, client, request).await;
                    drop(permit);
                }),
                Err(refusal) => mailbox.respond::<()>(&request.id, Err(refusal)),
            },
            Err(bad) => mailbox.respond::<()>(&bad.id, Err(bad.error)),
        }
    };

    // Waits end at once. What is being stored is given time to be.
    client.caller.gone.cancel();
    let _ = timeout(CLOSE_GRACE, requests.count()).await;
    if client.caller.closing.is_cancelled() {
        announce(Event::Shutdown(Shutdown::new("gateway restarting")));
    }
    close
}

async fn write(
    hub: &Hub,
    mailbox: &Mailbox,
    sink: &mut SplitSink<Socket, Message>,
) -> Result<(), tungstenite::Error> {
    let mut seq = 0;
    loop {
        // Flushing only when the mailbox is empty sends a burst of frames in one write.
        let Some(frame) = mailbox.take() else {
            sink.flush().await?;
            mailbox.arrival(|| hub.listeners()).await;
            continue;
        };
        let mut weight = frame.own_weight();
        let text = match frame {
            OutboundFrame::Response(text) => text,
            OutboundFrame::Event(event) => {
                seq += 1;
                let text = event.numbered(seq);
                mailbox.share.take(text.len());
                weight += text.len();
                text
            }
            OutboundFrame::Last => return sink.flush().await,
        };
        for fragment in fragments::outgoing(text) {
            sink.feed(fragment).await?;
        }
        mailbox.share.give_back(weight);
    }
}
