//! The handshake.

use std::borrow::Cow;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Health;
use crate::{Timestamp, Token, is_default};

/// A permission that a connection asks for. Names that the gateway does not know allow nothing.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Scope(Cow<'static, str>);

impl Scope {
    /// Read sessions and receive their events.
    pub const READ: Self = Self(Cow::Borrowed("operator.read"));
    /// Start and abort runs. Includes [`READ`](Self::READ).
    pub const WRITE: Self = Self(Cow::Borrowed("operator.write"));
    /// See and decide the approvals that tool calls wait for.
    pub const APPROVALS: Self = Self(Cow::Borrowed("operator.approvals"));
    /// Approve and revoke devices.
    pub const PAIRING: Self = Self(Cow::Borrowed("operator.pairing"));
    /// Everything.
    pub const ADMIN: Self = Self(Cow::Borrowed("operator.admin"));

    /// The scope called `name`.
    pub fn new(name: impl Into<String>) -> Self {
        Self(Cow::Owned(name.into()))
    }

    /// The scope's name.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether whoever holds the scopes `held` has this one.
    pub fn is_within(&self, held: &[Self]) -> bool {
        held.iter().any(|held| {
            held == self || *held == Self::ADMIN || (*held == Self::WRITE && *self == Self::READ)
        })
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

schema_record! {
    /// The gateway's first words on a new connection.
    pub struct Challenge {
        /// For a device to sign.
        nonce: String,
        /// The gateway's time.
        ts: Timestamp,
    }

    /// Parameters of `connect`, a client's first request. Fields not named here are ignored, so
    /// that a newer client can still negotiate.
    pub struct ConnectParams {
        /// The oldest protocol version that the client speaks.
        min_protocol: u32,
        /// The newest protocol version that the client speaks.
        max_protocol: u32,
        /// What the client is.
        client: ClientInfo,
    } optional {
        /// Only `operator`, the default, is served.
        role: Option<String>,
        /// The scopes wanted. They are granted in full, or the connection is refused.
        scopes: Vec<Scope>,
        /// Optional abilities of the client, such as `tool-events`.
        caps: Vec<String>,
        /// The client's credentials.
        auth: Credentials,
        /// The client's proof of its device identity.
        device: Option<DeviceProof>,
    }

    /// What a client says about itself.
    pub struct ClientInfo {
        /// The program, such as `cli`.
        id: String,
        /// The client's way of working, such as `cli`, `webchat` or `backend`.
        mode: String,
        /// The client's version.
        version: String,
        /// The client's operating system.
        platform: String,
    } optional {
        /// A name for people.
        display_name: Option<String>,
        /// The kind of hardware.
        device_family: Option<String>,
    }

    /// The secrets that a client presents.
    #[derive(Default)]
    pub struct Credentials {} optional {
        /// The gateway's shared token, or this device's token.
        token: Option<Token>,
        /// Another place for the shared token.
        password: Option<Token>,
        /// The token that the gateway issued to this device.
        device_token: Option<Token>,
    }

    /// An Ed25519 signature over the challenge and the request.
    pub struct DeviceProof {
        /// The SHA-256 of the raw public key, in hex.
        id: String,
        /// The raw public key, in unpadded base64url.
        public_key: String,
        /// The signature, in unpadded base64url.
        signature: String,
        /// The challenge's time.
        signed_at: Timestamp,
        /// The challenge's nonce.
        nonce: String,
    }

    /// The result of `connect`.
    #[serde(tag = "type", rename = "hello-ok")]
    #[schemars(rename = "HelloOk", transform = super::tagged("hello-ok"))]
    pub struct HelloOk {
        /// The version in use.
        protocol: u32,
        /// Who answers.
        server: ServerInfo,
        /// What works here.
        features: Features,
        /// The gateway's state.
        snapshot: Snapshot,
        /// What the connection may do.
        auth: Grant,
        /// The connection's limits.
        policy: Policy,
    }

    /// Who answers a connection.
    pub struct ServerInfo {
        /// The gateway's version.
        version: String,
        /// This connection's id.
        conn_id: String,
    }

    /// What a gateway serves.
    pub struct Features {
        /// The names of its methods.
        methods: Vec<String>,
        /// The names of its events.
        events: Vec<String>,
        /// What else clients may count on. `models.list` gives the whole catalog.
        capabilities: Vec<String> = vec!["published-model-catalog".into()],
    }

    /// A gateway's state at the handshake.
    pub struct Snapshot {
        /// Always empty. `system-presence` lists the clients.
        presence: Vec<ClientInfo>,
        /// As from `health`, without what needs the store.
        health: Health,
        /// Always zeros.
        state_version: StateVersion,
        /// Time since the gateway started.
        uptime_ms: u64,
        /// Where a message goes when the client names no session.
        session_defaults: SessionDefaults,
    }

    /// Counters of changes to a [`Snapshot`].
    #[derive(Default)]
    pub struct StateVersion {
        /// Of `presence`.
        presence: u64,
        /// Of `health`.
        health: u64,
    }

    /// Where a message goes when the client names no session.
    pub struct SessionDefaults {
        /// The default agent.
        default_agent_id: String,
        /// The short key of its main session.
        main_key: String,
        /// The full key of its main session.
        main_session_key: String,
    }

    /// What a connection may do.
    pub struct Grant {
        /// The connection's role.
        role: String,
        /// The connection's scopes.
        scopes: Vec<Scope>,
    } optional {
        /// What this device can send in place of the shared token from now on.
        device_token: Option<Token>,
    }

    /// A connection's limits.
    pub struct Policy {
        /// The largest frame, in bytes.
        max_payload: usize,
        /// How far a client may fall behind before it is dropped, in bytes.
        max_buffered_bytes: usize,
        /// The time between `tick` events.
        tick_interval_ms: u64,
        /// The limits on attachments.
        attachments: AttachmentPolicy,
    }

    /// The limits on one attachment, in decoded bytes.
    #[derive(Copy)]
    pub struct AttachmentPolicy {
        /// For any file.
        max_bytes: usize,
        /// For an image.
        max_image_bytes: usize,
    }
}
