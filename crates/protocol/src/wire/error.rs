use schemars::JsonSchema;

use super::Scope;
use crate::is_default;

schema_record! {
    /// Why a request failed.
    #[derive(thiserror::Error)]
    #[error("{message}")]
    pub struct Error {
        /// The class of the cause.
        code: ErrorCode,
        /// The cause, for people.
        message: String,
    } optional {
        /// The cause, for programs.
        details: Option<Box<ErrorDetails>>,
        /// Whether the same request may succeed later.
        retryable: Option<bool>,
        /// How long to wait before that.
        retry_after_ms: Option<u64>,
    }

    /// What a program can act on in an [`Error`].
    #[derive(Default)]
    pub struct ErrorDetails {} optional {
        /// The exact cause.
        code: Option<DetailCode>,
        /// The exact cause, where the protocol has no code for it.
        reason: Option<String>,
        /// The protocol version that the gateway speaks.
        expected_protocol: Option<u32>,
        /// The lowest version that the client offered.
        client_min_protocol: Option<u32>,
        /// The highest version that the client offered.
        client_max_protocol: Option<u32>,
        /// The scope that the connection lacks.
        missing_scope: Option<Scope>,
        /// The scopes that the request needs.
        required_scopes: Vec<Scope>,
        /// The pairing request that waits for approval.
        request_id: Option<String>,
        /// The run that failed.
        run_id: Option<String>,
        /// The scheduled job that was asked for.
        job_id: Option<String>,
    }
}

words! {
    /// The class of an [`Error`].
    #[derive(JsonSchema)]
    pub enum ErrorCode {
        /// The request is wrong, and will stay so.
        InvalidRequest = "INVALID_REQUEST",
        /// The connection lacks a scope.
        Forbidden = "FORBIDDEN",
        /// The device is not known.
        NotPaired = "NOT_PAIRED",
        /// The gateway, its store or a model could not do it.
        Unavailable = "UNAVAILABLE",
    }

    /// The exact cause of an [`Error`].
    #[derive(JsonSchema)]
    pub enum DetailCode {
        /// The client's range of versions excludes ours.
        ProtocolMismatch = "PROTOCOL_MISMATCH",
        /// The shared token is wrong.
        TokenMismatch = "AUTH_TOKEN_MISMATCH",
        /// A signed device sent no token.
        TokenMissing = "AUTH_TOKEN_MISSING",
        /// The device token is wrong or revoked.
        DeviceTokenMismatch = "AUTH_DEVICE_TOKEN_MISMATCH",
        /// Too many failed logins.
        RateLimited = "AUTH_RATE_LIMITED",
        /// Neither a token nor a device.
        DeviceIdentityRequired = "DEVICE_IDENTITY_REQUIRED",
        /// The device's signature does not hold.
        SignatureInvalid = "DEVICE_AUTH_SIGNATURE_INVALID",
        /// The device signed too long ago.
        SignatureExpired = "DEVICE_AUTH_SIGNATURE_EXPIRED",
        /// The device signed another challenge.
        NonceMismatch = "DEVICE_AUTH_NONCE_MISMATCH",
        /// The device's id is not that of its key.
        DeviceIdMismatch = "DEVICE_AUTH_DEVICE_ID_MISMATCH",
        /// An operator must approve the device, or its wider scopes.
        PairingRequired = "PAIRING_REQUIRED",
        /// The browser's origin is not allowed.
        OriginNotAllowed = "CONTROL_UI_ORIGIN_NOT_ALLOWED",
        /// The connection lacks a scope.
        MissingScope = "MISSING_SCOPE",
        /// No scheduled job has that id.
        CronJobNotFound = "CRON_JOB_NOT_FOUND",
        /// The scheduled job was edited after the client read it.
        CronJobChanged = "CRON_JOB_CHANGED",
    }
}

impl Error {
    /// The request is wrong, and will stay so.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidRequest, message)
    }

    /// The request could not be served.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::Unavailable, message)
    }

    /// The request could not be served now, and may be sent again in a second.
    pub fn try_again(message: impl Into<String>) -> Self {
        Self::unavailable(message).retryable(true).retry_after_ms(1000)
    }

    /// The connection lacks `scope`.
    pub fn missing_scope(scope: Scope) -> Self {
        let message = format!("missing scope: {scope}");
        let details = ErrorDetails::new().code(DetailCode::MissingScope);
        Self::new(ErrorCode::Forbidden, message)
            .with(details.missing_scope(scope.clone()).required_scopes([scope]))
    }

    /// Adds `details`.
    #[must_use]
    pub fn with(self, details: ErrorDetails) -> Self {
        self.details(Box::new(details))
    }

    /// Adds the exact cause.
    #[must_use]
    pub fn because(self, code: DetailCode) -> Self {
        self.with(ErrorDetails::new().code(code))
    }
}
