//! The symmetric scheme of Standard Webhooks: HMAC-SHA256 over `id.timestamp.body`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use cheliped_delivery::WebhookRequest;
use cheliped_types::Token;
use ring::hmac;

pub(super) const ID: &str = "webhook-id";
pub(super) const TIMESTAMP: &str = "webhook-timestamp";
pub(super) const SIGNATURE: &str = "webhook-signature";

const MIN_KEY_BYTES: usize = 24;
const TOLERANCE_SECONDS: u64 = 5 * 60;
/// Each one costs a pass over the body. A sender that is changing keys needs two.
const MAX_SIGNATURES: usize = 8;

#[derive(Clone)]
pub(super) struct Key(hmac::Key);

#[derive(Debug, thiserror::Error)]
pub(super) enum Unverified {
    #[error("the header {0} is missing or malformed")]
    Header(&'static str),
    #[error("the timestamp is more than {TOLERANCE_SECONDS} seconds off")]
    Stale,
    #[error("no signature matches")]
    Mismatch,
}

impl Key {
    pub(super) fn parse(secret: &Token) -> Option<Self> {
        let secret = secret.expose().trim();
        let bytes = STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok()?;
        (bytes.len() >= MIN_KEY_BYTES).then(|| Self(hmac::Key::new(hmac::HMAC_SHA256, &bytes)))
    }

    /// Tells this key from another, without giving it away. It is no valid signature of a request.
    pub(super) fn id(&self) -> String {
        let tag = hmac::sign(&self.0, b"key id");
        tag.as_ref().iter().take(6).map(|byte| format!("{byte:02x}")).collect()
    }

    /// The value for [`SIGNATURE`].
    pub(super) fn sign(&self, id: &str, timestamp: &str, body: &[u8]) -> String {
        format!("v1,{}", STANDARD.encode(hmac::sign(&self.0, &signed(id, timestamp, body))))
    }

    /// The id of `request`, if it is fresh and was signed with this key.
    pub(super) fn verify<'a>(&self, request: &'a WebhookRequest) -> Result<&'a str, Unverified> {
        let header =
            |name| request.header(name).filter(|it| !it.is_empty()).ok_or(Unverified::Header(name));
        let id = header(ID)?;
        let timestamp = header(TIMESTAMP)?;
        let signatures = header(SIGNATURE)?;
        let seconds: i64 = timestamp.parse().map_err(|_| Unverified::Header(TIMESTAMP))?;
        if seconds.abs_diff(request.at.as_millis() / 1000) > TOLERANCE_SECONDS {
            return Err(Unverified::Stale);
        }
        let content = signed(id, timestamp, &request.body);
        let matches = signatures
            .split(' ')
            .filter_map(|signature| STANDARD.decode(signature.strip_prefix("v1,")?).ok())
            .take(MAX_SIGNATURES)
            .any(|tag| hmac::verify(&self.0, &content, &tag).is_ok());
        matches.then_some(id).ok_or(Unverified::Mismatch)
    }
}

fn signed(id: &str, timestamp: &str, body: &[u8]) -> Vec<u8> {
    [id.as_bytes(), timestamp.as_bytes(), body].join(&b'.')
}
