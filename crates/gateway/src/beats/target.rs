//! Where a beat's alert goes.

use cheliped_delivery::{Account, Address, HeartbeatVisibility, RouteError};
use cheliped_heartbeat::{Beat, DirectPolicy, HeartbeatConfig};
use cheliped_protocol::wire::Error;
use cheliped_sessions::SessionEntry;
use cheliped_types::Route;

use crate::access;
use crate::core::Core;
use crate::methods::input::given;
use crate::methods::store_failed;

/// The reason for no route that is no reason to skip a beat.
pub(super) const BY_CHOICE: &str = "target-none";
const NO_ROUTE: &str = "no-route";

pub(super) fn account<'a>(core: &'a Core, route: Option<&Route>) -> Option<&'a Account> {
    let route = route?;
    core.courier.accounts().find(&route.channel, route.account_id.as_deref()).map(AsRef::as_ref)
}

pub(super) fn visibility(core: &Core, beat: &Beat) -> HeartbeatVisibility {
    account(core, beat.route.as_ref())
        .map(|account| account.config().heartbeat_visibility)
        .unwrap_or_default()
}

/// `beat` with its route, or the reason why it has none. Its session has `entry`.
pub(super) async fn aim(
    core: &Core,
    config: &HeartbeatConfig,
    beat: Beat,
    entry: Option<&SessionEntry>,
) -> Result<Beat, Error> {
    let asked_in = beat.events.iter().find_map(|event| event.route.clone());
    let last = entry.and_then(|entry| entry.route.as_ref());
    let target = given(&config.target).map(str::to_lowercase);
    let is_default = target.is_none() && asked_in.is_none();
    let route = match (asked_in, target.as_deref()) {
        // Whoever has asked for a reminder gets it, whatever holds for alerts.
        (Some(route), _) if beat.has_reminder() => return Ok(beat.route(route)),
        (_, Some("none")) => Err(BY_CHOICE),
        (Some(route), _) => Ok(route),
        (None, None | Some("owner")) => {
            let owner = access::owner_route(core, given(&config.account_id)).await;
            owner.map_err(store_failed)?.ok_or(NO_ROUTE)
        }
        (None, Some("last")) if last.is_none() => Err(NO_ROUTE),
        (None, Some(channel)) => {
            let address = Address::new()
                .channel(channel.to_owned())
                .to(config.to.clone())
                .account_id(config.account_id.clone());
            core.courier.accounts().resolve(&address, last).map_err(|error| match error {
                RouteError::UnknownChannel(_) if config.account_id.is_some() => "unknown-account",
                _ => NO_ROUTE,
            })
        }
    };
    let is_direct = |route: &Route| {
        let to = route.to.as_deref().unwrap_or_default();
        account(core, Some(route)).is_some_and(|account| account.channel().is_direct(to))
            || (last == Some(route) && beat.wake.session.group_id().is_none())
            || matches!(target.as_deref(), None | Some("owner"))
                && beat.events.iter().all(|event| event.route.is_none())
    };
    Ok(match route {
        Ok(route) if config.direct_policy == Some(DirectPolicy::Block) && is_direct(&route) => {
            beat.no_route("dm-blocked".to_owned())
        }
        Ok(route) => beat.route(route).is_default_route(is_default),
        Err(reason) => beat.no_route(reason.to_owned()),
    })
}
