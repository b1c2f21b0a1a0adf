//! Devices that another gateway has paired.

use std::sync::Arc;

use cheliped_protocol::wire::{PairedDevice, Token};
use cheliped_store::{Records, StoreError};

use super::device::sha256_hex;
use crate::devices::{Approval, Device, Devices};

/// Pairs a device that another gateway approved, so that it can log in with the `token` that it was
/// issued there. A device that `records` has already stays as it is.
///
/// # Errors
///
/// Fails if `records` cannot be read or written.
pub async fn adopt_device(
    records: Arc<dyn Records>,
    approval: &PairedDevice,
    token: &Token,
) -> Result<(), StoreError> {
    let token_hashes = vec![sha256_hex(token.expose())];
    let device = Device {
        approval: Approval {
            approved_at_ms: approval.approved_at_ms,
            device: approval.device.clone().into(),
        },
        token_hashes,
    };
    let adopt = |stored: &mut Option<Device>| _ = stored.get_or_insert_with(|| device.clone());
    Devices::new(records).paired.update(&approval.device.device_id, adopt).await
}
