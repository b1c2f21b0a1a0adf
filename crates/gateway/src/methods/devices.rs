//! `device.*`. Nobody can grant or take away more than they hold themselves.

use cheliped_protocol::wire::{
    DeviceApproved, DeviceInfo, DeviceList, DevicePairApproveParams, DevicePairListParams,
    DevicePairRejectParams, DevicePairRemoveParams, DeviceRevoked, DeviceTokenRevokeParams, Error,
    Event, PairingRequest, PairingResolved,
};

use super::{Handler, store_failed};
use crate::caller::Caller;
use crate::core::Core;
use crate::devices::{Device, MAX_PAIRED, MAX_PENDING};

impl Handler for DevicePairListParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<DeviceList, Error> {
        let pending = core.devices.pending.list("", MAX_PENDING).await.map_err(store_failed)?;
        let paired = core.devices.paired.list("", MAX_PAIRED).await.map_err(store_failed)?;
        Ok(DeviceList::new(
            pending,
            paired.into_iter().map(|device| device.approval).collect::<Vec<_>>(),
        ))
    }
}

impl Handler for DevicePairApproveParams {
    async fn handle(self, core: &Core, caller: &Caller) -> Result<DeviceApproved, Error> {
        let request = pending(core, &self.request_id).await?;
        check_outranks(caller, &request.device)?;
        resolve(core, &request, "approved").await?;
        let device = core.devices.approve(&request.device, core.clock.now()).await?;
        announce(core, &request, "approved");
        Ok(DeviceApproved::new(self.request_id, device))
    }
}

impl Handler for DevicePairRejectParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<PairingResolved, Error> {
        let request = pending(core, &self.request_id).await?;
        resolve(core, &request, "rejected").await?;
        Ok(announce(core, &request, "rejected"))
    }
}

impl Handler for DevicePairRemoveParams {
    async fn handle(self, core: &Core, caller: &Caller) -> Result<DeviceRevoked, Error> {
        revoke(core, caller, self.device_id, |_| None).await
    }
}

impl Handler for DeviceTokenRevokeParams {
    async fn handle(self, core: &Core, caller: &Caller) -> Result<DeviceRevoked, Error> {
        if self.role != "operator" {
            return Err(Error::invalid("the only role is \"operator\""));
        }
        revoke(core, caller, self.device_id, |device| {
            Some(Device { token_hashes: Vec::new(), ..device })
        })
        .await
    }
}

fn check_outranks(caller: &Caller, device: &DeviceInfo) -> Result<(), Error> {
    device.scopes.iter().try_for_each(|scope| caller.require(scope.clone()))
}

async fn pending(core: &Core, request_id: &str) -> Result<PairingRequest, Error> {
    let requests = core.devices.pending.list("", MAX_PENDING).await.map_err(store_failed)?;
    let found = requests.into_iter().find(|request| request.request_id == request_id);
    found.ok_or_else(|| Error::invalid("unknown or expired requestId"))
}

/// Takes the request off the list. Of two operators who decide at once, only one does.
async fn resolve(core: &Core, request: &PairingRequest, decision: &str) -> Result<(), Error> {
    let take = |stored: &mut Option<PairingRequest>| {
        stored.take_if(|stored| stored.request_id == request.request_id)
    };
    let taken =
        core.devices.pending.update(&request.device.device_id, take).await.map_err(store_failed)?;
    taken
        .map(drop)
        .ok_or_else(|| Error::invalid(format!("the request is gone, and was not {decision}")))
}

fn announce(core: &Core, request: &PairingRequest, decision: &str) -> PairingResolved {
    let resolved = PairingResolved::new(
        &request.request_id,
        &request.device.device_id,
        decision,
        core.clock.now(),
    );
    core.hub.publish(Event::PairingResolved(resolved.clone()), &[]);
    resolved
}

async fn revoke(
    core: &Core,
    caller: &Caller,
    id: String,
    what_is_left: fn(Device) -> Option<Device>,
) -> Result<DeviceRevoked, Error> {
    let change = |stored: &mut Option<Device>| {
        let device = stored.as_ref().ok_or_else(|| Error::invalid("unknown deviceId"))?;
        check_outranks(caller, &device.approval.device)?;
        *stored = stored.take().and_then(what_is_left);
        Ok::<_, Error>(())
    };
    core.devices.paired.update(&id, change).await.map_err(store_failed)??;
    core.hub.revoke(&id);
    Ok(DeviceRevoked::new(id, "operator", core.clock.now()))
}
