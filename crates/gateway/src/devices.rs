//! The devices that may connect, and those that ask to.

use std::sync::Arc;
use std::time::Duration;

use cheliped_protocol::wire::{DeviceInfo, Error, PairedDevice, PairingRequest};
use cheliped_store::{Records, Table};
use cheliped_types::Timestamp;
use serde::{Deserialize, Serialize};

use crate::methods::store_failed;

pub(crate) const MAX_PAIRED: usize = 1000;
pub(crate) const MAX_PENDING: usize = 100;
const REQUEST_LIFE: Duration = Duration::from_hours(1);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Device {
    pub(crate) approval: PairedDevice,
    /// Of the tokens that it was issued, newest first. The tokens themselves are not kept.
    pub(crate) token_hashes: Vec<String>,
}

/// Both tables are keyed by device id.
pub(crate) struct Devices {
    pub(crate) paired: Table<Device>,
    pub(crate) pending: Table<PairingRequest>,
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
        info: &DeviceInfo,
        now: Timestamp,
    ) -> Result<PairedDevice, Error> {
        let is_full =
            self.paired.list("", MAX_PAIRED).await.map_err(store_failed)?.len() >= MAX_PAIRED;
        let approve = |stored: &mut Option<Device>| {
            let mut approval = PairedDevice::new(now, info.clone());
            let token_hashes = match stored.take() {
                Some(old) => {
                    let kept = old
                        .approval
                        .device
                        .scopes
                        .into_iter()
                        .filter(|scope| !info.scopes.contains(scope));
                    approval.device.scopes.extend(kept);
                    old.token_hashes
                }
                None if is_full => {
                    return Err(Error::unavailable(format!(
                        "{MAX_PAIRED} devices are paired; remove one with device.pair.remove"
                    )));
                }
                None => Vec::new(),
            };
            *stored = Some(Device { approval: approval.clone(), token_hashes });
            Ok(approval)
        };
        self.paired.update(&info.device_id, approve).await.map_err(store_failed)?
    }
}
