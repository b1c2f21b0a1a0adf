//! The devices that may connect, and those that ask to.

use std::sync::Arc;
use std::time::Duration;

use cheliped_agents::Error;
use cheliped_protocol::wire::{DeviceInfo, PairedDevice, PairingRequest, Scope};
use cheliped_store::{Records, Table};
use cheliped_types::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) const MAX_PAIRED: usize = 1000;
pub(crate) const MAX_PENDING: usize = 100;
const REQUEST_LIFE: Duration = Duration::from_hours(1);

/// The stored form of [`DeviceInfo`].
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Identity {
    pub(crate) device_id: String,
    public_key: String,
    client_id: String,
    client_mode: String,
    platform: String,
    role: String,
    scopes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    display_name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    remote_ip: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Approval {
    pub(crate) approved_at_ms: Timestamp,
    #[serde(flatten)]
    pub(crate) device: Identity,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Device {
    pub(crate) approval: Approval,
    /// The hashes of the device's tokens, newest first. The tokens themselves are not kept.
    pub(crate) token_hashes: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PendingDevice {
    pub(crate) request_id: String,
    pub(crate) ts: Timestamp,
    #[serde(flatten)]
    pub(crate) device: Identity,
}

/// The paired devices and the pending requests, both keyed by device id.
pub(crate) struct Devices {
    pub(crate) paired: Table<Device>,
    pub(crate) pending: Table<PendingDevice>,
}

impl Devices {
    pub(crate) fn new(records: Arc<dyn Records>) -> Self {
        Self {
            paired: Table::new(records.clone(), "devices"),
            pending: Table::new(records, "device-requests").expiring(REQUEST_LIFE),
        }
    }

    /// Pairs a device, or adds to the scopes of a paired one.
    pub(crate) async fn approve(
        &self,
        device: &Identity,
        now: Timestamp,
    ) -> Result<Approval, Error> {
        let is_full = self.paired.list("", MAX_PAIRED).await?.len() >= MAX_PAIRED;
        let approve = |stored: &mut Option<Device>| {
            let mut approval = Approval { approved_at_ms: now, device: device.clone() };
            let token_hashes = match stored.take() {
                Some(old) => {
                    let earlier = old.approval.device.scopes.into_iter();
                    approval.device.scopes.extend(earlier.filter(|it| !device.scopes.contains(it)));
                    old.token_hashes
                }
                None if is_full => {
                    return Err(Error::Unavailable(format!(
                        "{MAX_PAIRED} devices are paired; remove one with device.pair.remove"
                    )));
                }
                None => Vec::new(),
            };
            *stored = Some(Device { approval: approval.clone(), token_hashes });
            Ok(approval)
        };
        self.paired.update(&device.device_id, approve).await?
    }
}

impl Identity {
    pub(crate) fn scopes(&self) -> Vec<Scope> {
        self.scopes.iter().map(Scope::new).collect()
    }
}

#[cfg(feature = "server")]
impl From<DeviceInfo> for Identity {
    fn from(info: DeviceInfo) -> Self {
        Self {
            scopes: info.scopes.iter().map(ToString::to_string).collect(),
            device_id: info.device_id,
            public_key: info.public_key,
            client_id: info.client_id,
            client_mode: info.client_mode,
            platform: info.platform,
            role: info.role,
            display_name: info.display_name,
            remote_ip: info.remote_ip,
        }
    }
}

impl From<Identity> for DeviceInfo {
    fn from(it: Identity) -> Self {
        let scopes = it.scopes();
        Self::new(
            it.device_id,
            it.public_key,
            it.client_id,
            it.client_mode,
            it.platform,
            it.role,
            scopes,
        )
        .display_name(it.display_name)
        .remote_ip(it.remote_ip)
    }
}

impl From<Approval> for PairedDevice {
    fn from(approval: Approval) -> Self {
        Self::new(approval.approved_at_ms, approval.device)
    }
}

impl From<PendingDevice> for PairingRequest {
    fn from(request: PendingDevice) -> Self {
        Self::new(request.request_id, request.ts, request.device)
    }
}
