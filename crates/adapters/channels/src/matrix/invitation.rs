//! Which invitations are accepted, where the config and not the access policy says so.

use cheliped_delivery::SendError;
use serde::Deserialize;

use super::api::{Api, ApiError};

/// Which invitations a [`Matrix`](super::Matrix) account accepts. The others stay open.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum AutoJoin {
    /// None.
    Off,
    /// Those to the rooms of [`auto_join_allowlist`](super::MatrixConfig::auto_join_allowlist).
    Allowlist,
    /// All.
    Always,
}

#[derive(Deserialize)]
struct Directory {
    room_id: String,
}

/// Says whether `rooms` has `room`. What a room claims as its alias proves nothing, so the
/// homeserver is asked.
pub(super) async fn is_listed(api: &Api, rooms: &[String], room: &str) -> bool {
    if rooms.iter().any(|listed| listed == "*" || listed == room) {
        return true;
    }
    for alias in rooms.iter().filter(|listed| listed.starts_with('#')) {
        match api.get::<Directory>(&["directory", "room", alias], &[]).await {
            Ok(found) if found.room_id == room => return true,
            Ok(_) | Err(ApiError::Refused(..)) => {}
            // The alias's server may be gone for good, which must not stop all other rooms.
            Err(error) => {
                tracing::warn!(alias, error = %SendError::from(error), "cannot look up an alias");
            }
        }
    }
    false
}
