//! What background work tells a session after the turn that started it.

use cheliped_admission::Run;
use cheliped_heartbeat::{Cause, EXEC};
use cheliped_protocol::wire::Error;
use cheliped_sessions::SystemEvent;
use cheliped_worker::Notifier;

use crate::beats::{self, HEARTBEAT};
use crate::core::Shared;
use crate::methods::store_failed;

/// Leaves each notice as an event, and wakes the heartbeat to pass it on.
pub(crate) fn notifier(shared: &Shared, run: &Run) -> Notifier {
    let (core, runtime) = (shared.core.clone(), tokio::runtime::Handle::current());
    let (session, route) = (run.home().clone(), run.request.deliver_to.clone());
    let is_beat = run.key().source() == HEARTBEAT;
    // A beat that a notice caused does not cause another, so that the chain ends.
    let wakes = !(session.is_disposable() || (is_beat && run.request.hops > 0));
    Notifier::new(move |text| {
        let Some(core) = core.get().and_then(std::sync::Weak::upgrade) else { return };
        let event = SystemEvent::new(text, core.clock.now())
            .context_key(EXEC.to_owned())
            .route(route.clone());
        let session = session.clone();
        runtime.spawn(async move {
            let leave = async {
                let state = core.store.session(&session).await.map_err(store_failed)?;
                if is_beat || state.is_some_and(|state| state.value.entry.is_some()) {
                    beats::leave(&core, &session, event).await?;
                    if wakes {
                        beats::wake(&core, &session, Cause::Exec).await?;
                    }
                }
                Ok::<_, Error>(())
            };
            if let Err(error) = leave.await {
                tracing::warn!(%session, %error, "cannot leave a notice");
            }
        });
    })
}
