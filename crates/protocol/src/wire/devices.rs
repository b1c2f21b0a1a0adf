//! `device.*`: pairing and revoking.

use super::Scope;
use crate::{Timestamp, is_default};

params_record! {
    /// Parameters of `device.pair.list`.
    #[derive(Default)]
    pub struct DevicePairListParams {}

    /// Parameters of `device.pair.approve`. The approver must hold the scopes that were asked for.
    pub struct DevicePairApproveParams {
        /// The pending request.
        request_id: String,
    }

    /// Parameters of `device.pair.reject`.
    pub struct DevicePairRejectParams {
        /// The pending request.
        request_id: String,
    }

    /// Parameters of `device.pair.remove`, which forgets a device and drops its connections.
    pub struct DevicePairRemoveParams {
        /// The device.
        device_id: String,
    }

    /// Parameters of `device.token.revoke`, which voids a device's tokens and drops its connections.
    pub struct DeviceTokenRevokeParams {
        /// The device.
        device_id: String,
        /// Always `operator`.
        role: String,
    }
}

schema_record! {
    /// A device, and what it may do or asks to.
    pub struct DeviceInfo {
        /// The SHA-256 of its public key, in hex.
        device_id: String,
        /// The device's public key, in unpadded base64url.
        public_key: String,
        /// The client program.
        client_id: String,
        /// The client's mode.
        client_mode: String,
        /// The client's operating system.
        platform: String,
        /// Always `operator`.
        role: String,
        /// The scopes.
        scopes: Vec<Scope>,
    } optional {
        /// The name that the client gave itself.
        display_name: Option<String>,
        /// The address that the client came from.
        remote_ip: Option<String>,
    }

    /// A device that waits for approval.
    pub struct PairingRequest {
        /// Names the request to `device.pair.approve`.
        request_id: String,
        /// When the request was made.
        ts: Timestamp,
        /// The device.
        #[serde(flatten)]
        device: DeviceInfo,
    }

    /// An approved device.
    pub struct PairedDevice {
        /// When the device was last approved.
        approved_at_ms: Timestamp,
        /// The device.
        #[serde(flatten)]
        device: DeviceInfo,
    } optional {
        /// Whether the device is connected to this node.
        connected: bool,
    }

    /// The result of `device.pair.list`.
    pub struct DeviceList {
        /// The devices that wait for approval.
        pending: Vec<PairingRequest>,
        /// The approved ones.
        paired: Vec<PairedDevice>,
    }

    /// The result of `device.pair.approve`.
    pub struct DeviceApproved {
        /// The request.
        request_id: String,
        /// The device.
        device: PairedDevice,
    }

    /// What became of a pairing request.
    pub struct PairingResolved {
        /// The request.
        request_id: String,
        /// The device.
        device_id: String,
        /// `approved` or `rejected`.
        decision: String,
        /// When the request was decided.
        ts: Timestamp,
    }

    /// The result of `device.pair.remove` and `device.token.revoke`.
    pub struct DeviceRevoked {
        /// The device.
        device_id: String,
        /// Always `operator`.
        role: String,
        /// When the device was revoked.
        revoked_at_ms: Timestamp,
    }
}
