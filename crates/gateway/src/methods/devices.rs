//! `device.*`. Nobody can grant or take away more than they hold themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use cheliped_agents::Error;
use cheliped_protocol::wire::{
    DeviceApproved, DeviceList, DevicePairApproveParams, DevicePairListParams,
    DevicePairRejectParams, DevicePairRemoveParams, DeviceRevoked, DeviceTokenRevokeParams, Event,
    PairedDevice, PairingResolved, Presence, PresenceParams,
};
use cheliped_store::Clock;
use parking_lot::Mutex;

use super::Handle;
use crate::caller::Caller;
use crate::devices::{Device, Devices, Identity, MAX_PAIRED, MAX_PENDING, PendingDevice};
use crate::events::Hub;

pub(crate) struct DeviceMethods {
    pub(crate) devices: Devices,
    pub(crate) hub: Arc<Hub>,
    pub(crate) clock: Arc<dyn Clock>,
    /// The clients of this node, by connection.
    pub(crate) present: Mutex<BTreeMap<String, Presence>>,
}

#[async_trait]
impl Handle<PresenceParams> for DeviceMethods {
    async fn handle(&self, _: PresenceParams, _: &Caller) -> Result<Vec<Presence>, Error> {
        let mut present = Vec::from_iter(self.present.lock().values().cloned());
        present.iter_mut().for_each(|client| client.ts = self.clock.now());
        Ok(present)
    }
}

#[async_trait]
impl Handle<DevicePairListParams> for DeviceMethods {
    async fn handle(&self, _: DevicePairListParams, _: &Caller) -> Result<DeviceList, Error> {
        let pending = self.devices.pending.list("", MAX_PENDING).await?;
        let paired = self.devices.paired.list("", MAX_PAIRED).await?;
        let pending: Vec<_> = pending.into_iter().map(Into::into).collect();
        let present =
            BTreeSet::from_iter(self.present.lock().values().filter_map(|it| it.device_id.clone()));
        let paired = Vec::from_iter(paired.into_iter().map(|device| {
            let is_connected = present.contains(&device.approval.device.device_id);
            PairedDevice::from(device.approval).connected(is_connected)
        }));
        Ok(DeviceList::new(pending, paired))
    }
}

#[async_trait]
impl Handle<DevicePairApproveParams> for DeviceMethods {
    async fn handle(
        &self,
        params: DevicePairApproveParams,
        caller: &Caller,
    ) -> Result<DeviceApproved, Error> {
        let request = self.pending(&params.request_id).await?;
        check_outranks(caller, &request.device)?;
        self.resolve(&request, "approved").await?;
        let device = self.devices.approve(&request.device, self.clock.now()).await?;
        self.announce(&request, "approved");
        Ok(DeviceApproved::new(params.request_id, device))
    }
}

#[async_trait]
impl Handle<DevicePairRejectParams> for DeviceMethods {
    async fn handle(
        &self,
        params: DevicePairRejectParams,
        _: &Caller,
    ) -> Result<PairingResolved, Error> {
        let request = self.pending(&params.request_id).await?;
        self.resolve(&request, "rejected").await?;
        Ok(self.announce(&request, "rejected"))
    }
}

#[async_trait]
impl Handle<DevicePairRemoveParams> for DeviceMethods {
    async fn handle(
        &self,
        params: DevicePairRemoveParams,
        caller: &Caller,
    ) -> Result<DeviceRevoked, Error> {
        self.revoke(caller, params.device_id, |_| None).await
    }
}

#[async_trait]
impl Handle<DeviceTokenRevokeParams> for DeviceMethods {
    async fn handle(
        &self,
        params: DeviceTokenRevokeParams,
        caller: &Caller,
    ) -> Result<DeviceRevoked, Error> {
        if params.role != "operator" {
            return Err(Error::invalid("the only role is \"operator\""));
        }
        self.revoke(caller, params.device_id, |device| {
            Some(Device { token_hashes: Vec::new(), ..device })
        })
        .await
    }
}

fn check_outranks(caller: &Caller, device: &Identity) -> Result<(), Error> {
    device.scopes().into_iter().try_for_each(|scope| caller.require(scope))
}

impl DeviceMethods {
    async fn pending(&self, request_id: &str) -> Result<PendingDevice, Error> {
        let requests = self.devices.pending.list("", MAX_PENDING).await?;
        let found = requests.into_iter().find(|request| request.request_id == request_id);
        found.ok_or_else(|| Error::invalid("unknown or expired requestId"))
    }

    /// Takes the request off the list. Of two operators who decide at once, only one does.
    async fn resolve(&self, request: &PendingDevice, decision: &str) -> Result<(), Error> {
        let take = |stored: &mut Option<PendingDevice>| {
            stored.take_if(|stored| stored.request_id == request.request_id)
        };
        let taken = self.devices.pending.update(&request.device.device_id, take).await?;
        taken
            .map(drop)
            .ok_or_else(|| Error::invalid(format!("the request is gone, and was not {decision}")))
    }

    fn announce(&self, request: &PendingDevice, decision: &str) -> PairingResolved {
        let resolved = PairingResolved::new(
            &request.request_id,
            &request.device.device_id,
            decision,
            self.clock.now(),
        );
        self.hub.publish(Event::PairingResolved(resolved.clone()), &[]);
        resolved
    }

    async fn revoke(
        &self,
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
        self.devices.paired.update(&id, change).await??;
        self.hub.revoke(&id);
        Ok(DeviceRevoked::new(id, "operator", self.clock.now()))
    }
}
