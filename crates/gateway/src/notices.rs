//! What background work tells a session after the turn that started it.

use cheliped_admission::{Draft, Run};
use cheliped_heartbeat::{Cause, EXEC};
use cheliped_protocol::wire::Error;
use cheliped_sessions::SystemEvent;
use cheliped_types::{Principal, RunKey, UserMessage};
use cheliped_worker::Notifier;

use crate::beats::{self, HEARTBEAT};
use crate::core::{Core, Shared};
use crate::methods::store_failed;
use crate::once::once;
use crate::tasks::{self, ANNOUNCE, MAX_HOPS};

pub(crate) fn notifier(shared: &Shared, run: &Run, principal: &Principal) -> Notifier {
    let process = shared.process.clone();
    let runtime = tokio::runtime::Handle::current();
    let run = run.clone();
    let principal = principal.clone();
    Notifier::new(move |text| {
        let Some(core) = process.upgrade().and_then(|process| process.cores().pop()) else {
            return;
        };
        let run = run.clone();
        let principal = principal.clone();
        runtime.spawn(async move {
            let event = SystemEvent::new(text, core.clock.now());
            let told = match principal.is_owner() {
                true => tell_owner(&core, &run, event).await,
                false => tell_guest(&core, &run, principal, &event).await,
            };
            if let Err(error) = told {
                tracing::warn!(session = %run.home(), %error, "cannot leave a notice");
            }
        });
    })
}

/// Leaves the notice as an event, and wakes the heartbeat to pass it on.
async fn tell_owner(core: &Core, run: &Run, event: SystemEvent) -> Result<(), Error> {
    let session = run.home();
    let is_beat = run.key().source() == HEARTBEAT;
    let state = core.store.session(session).await.map_err(store_failed)?;
    if !is_beat && state.is_none_or(|state| state.value.entry.is_none()) {
        return Ok(());
    }
    let event = event.context_key(EXEC.to_owned()).route(run.request.deliver_to.clone());
    beats::leave(core, session, event.private(true)).await?;
    // A beat that a notice caused does not cause another, so that the chain ends.
    if !(session.is_disposable() || (is_beat && run.request.hops > 0)) {
        beats::wake(core, session, Cause::Exec).await?;
    }
    Ok(())
}

/// A heartbeat has the owner's authority, so a guest's notice gets a turn of the guest's own.
async fn tell_guest(
    core: &Core,
    run: &Run,
    guest: Principal,
    event: &SystemEvent,
) -> Result<(), Error> {
    let session = run.home();
    if session.is_disposable() || run.request.hops >= MAX_HOPS {
        return Ok(());
    }
    let key = RunKey::new(ANNOUNCE, &format!("notice:{}", uuid::Uuid::new_v4()));
    let input = core.screened(session, UserMessage::new(event.render())).await;
    let mut request = tasks::continuation(&run.request, key, input).hops(run.request.hops + 1);
    if request.home.take().is_some() {
        request = tasks::at_home(request);
    }
    request.requester.principal = Some(guest);
    let admit = |draft: &mut Draft| match draft.session().entry() {
        Some(_) => draft.follow_up(request.clone()).map(drop),
        None => Ok(()),
    };
    once(core, session, admit).await
}
