//! Where a beat's alert goes.

use cheliped_delivery::{Account, Address, HeartbeatVisibility, RouteError};
use cheliped_heartbeat::{Beat, DirectPolicy, HeartbeatConfig, NoRoute};
use cheliped_sessions::SessionEntry;
use cheliped_types::Route;

use super::Beats;
use crate::error::Error;
use crate::input::given;

impl Beats {
    pub(super) fn account<'a>(&'a self, route: Option<&Route>) -> Option<&'a Account> {
        let route = route?;
        self.settings.accounts.find(&route.channel, route.account_id.as_deref()).map(AsRef::as_ref)
    }

    pub(super) fn visibility(&self, beat: &Beat) -> HeartbeatVisibility {
        self.account(beat.route.as_ref())
            .map(|account| account.config().heartbeat_visibility)
            .unwrap_or_default()
    }

    /// `beat` with its route, or the reason why it has none. Its session has `entry`.
    pub(super) async fn routed(
        &self,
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
            (_, Some("none")) => Err(NoRoute::TargetNone),
            (Some(route), _) => Ok(route),
            (None, None | Some("owner")) => {
                let owner = self.access.owner_route(given(&config.account_id)).await;
                owner?.ok_or(NoRoute::NotFound)
            }
            (None, Some("last")) if last.is_none() => Err(NoRoute::NotFound),
            (None, Some(channel)) => {
                let address = Address::new()
                    .channel(channel)
                    .to(config.to.clone())
                    .account_id(config.account_id.clone());
                self.settings.accounts.resolve(&address, last).map_err(|error| match error {
                    RouteError::UnknownChannel(_) if config.account_id.is_some() => {
                        NoRoute::UnknownAccount
                    }
                    _ => NoRoute::NotFound,
                })
            }
        };
        let is_direct = |route: &Route| {
            let to = route.to.as_deref().unwrap_or_default();
            self.account(Some(route)).is_some_and(|account| account.channel().is_direct(to))
                || (last == Some(route) && beat.wake.session.group_id().is_none())
                || matches!(target.as_deref(), None | Some("owner"))
                    && beat.events.iter().all(|event| event.route.is_none())
        };
        Ok(match route {
            Ok(route) if config.direct_policy == Some(DirectPolicy::Block) && is_direct(&route) => {
                beat.no_route(NoRoute::DmBlocked)
            }
            Ok(route) => beat.route(route).is_default_route(is_default),
            Err(reason) => beat.no_route(reason),
        })
    }
}
