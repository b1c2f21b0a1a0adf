//! From what the agents report to the wire's events, and to the metrics.

use std::sync::Arc;

use cheliped_agents::{Event, Observer, SessionChange};
use cheliped_app::Feeds;
use cheliped_protocol::wire::{self, ApprovalResolved, ChangeReason, SessionChanged};
use cheliped_store::Clock;

use super::Hub;
use super::live::Live;
use crate::metrics::Metrics;
use crate::present;

pub(crate) struct Publisher {
    hub: Arc<Hub>,
    clock: Arc<dyn Clock>,
    live: Arc<Live>,
    pub(crate) feeds: Arc<Feeds>,
    metrics: Metrics,
}

impl Publisher {
    pub(crate) fn new(hub: Arc<Hub>, feeds: Arc<Feeds>, clock: Arc<dyn Clock>) -> Self {
        Self {
            live: Live::new(hub.clone(), clock.clone()).into(),
            metrics: Metrics::new(),
            hub,
            feeds,
            clock,
        }
    }

    /// The metrics as text, for a node with this number of open `connections`.
    pub(crate) fn metrics(&self, connections: usize) -> String {
        self.metrics.encode(self.live.running(), connections)
    }

    fn publish(&self, event: wire::Event) {
        self.hub.publish(event, &[]);
    }
}

impl Observer for Publisher {
    fn notify(&self, event: Event<'_>) {
        self.metrics.count(&event);
        self.feeds.observe(&event);
        match event {
            Event::RunStarted(run) => self.live.started(run),
            Event::Progress(run, event) => self.live.progress(run, event),
            Event::Released(run) => self.live.released(run),
            Event::RunEnded(run) => self.live.ended(run),
            Event::Watched(run, connection) => self.live.watch(run, connection),
            Event::SessionChanged(key, change) => {
                let changed = SessionChanged::new(
                    key.wire_name(),
                    key.agent(),
                    reason(change),
                    self.clock.now(),
                );
                self.publish(wire::Event::SessionChanged(changed));
            }
            Event::ApprovalRequested(approval) => {
                self.publish(wire::Event::ApprovalRequested(present::approval(approval)));
            }
            Event::ApprovalResolved(approval, decision) => {
                let wire::PendingApproval { id, request, .. } = present::approval(approval);
                let resolved = ApprovalResolved::new(
                    id,
                    present::decision(decision),
                    self.clock.now(),
                    request,
                );
                self.publish(wire::Event::ApprovalResolved(resolved));
            }
            Event::Heartbeat(event) => {
                self.publish(wire::Event::Heartbeat(present::heartbeat(event)))
            }
            #[cfg(feature = "cron")]
            Event::Job(event) => self.publish(wire::Event::Cron(*event)),
            _ => {}
        }
    }
}

fn reason(change: SessionChange) -> ChangeReason {
    match change {
        SessionChange::Create => ChangeReason::Create,
        SessionChange::Send => ChangeReason::Send,
        SessionChange::RunStarted => ChangeReason::RunStarted,
        SessionChange::RunEnded => ChangeReason::RunEnded,
        SessionChange::Patch => ChangeReason::Patch,
        SessionChange::New => ChangeReason::New,
        SessionChange::Reset => ChangeReason::Reset,
        SessionChange::Delete => ChangeReason::Delete,
    }
}
