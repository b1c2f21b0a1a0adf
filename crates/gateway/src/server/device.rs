//! A device's proof of its identity.

use std::fmt::Write;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use cheliped_protocol::wire::{ConnectParams, DetailCode, DeviceProof, Error, Scope, Token};
use cheliped_types::Timestamp;
use ed25519_dalek::{Signature, VerifyingKey};
use sha2::{Digest, Sha256};

const MAX_SKEW: Duration = Duration::from_mins(2);

pub(super) fn sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes).iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

fn decode<const N: usize>(text: &str) -> Option<[u8; N]> {
    URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()?.try_into().ok()
}

/// Checks that the holder of the device's key made this very request for the challenge `nonce`.
pub(super) fn verify(
    params: &ConnectParams,
    proof: &DeviceProof,
    nonce: &str,
    now: Timestamp,
) -> Result<(), Error> {
    let refuse = |code, why| Error::invalid(why).because(code);
    let key = decode(&proof.public_key).filter(|key| sha256_hex(key) == proof.id);
    let key = key.ok_or_else(|| {
        refuse(DetailCode::DeviceIdMismatch, "device.id is not the SHA-256 of device.publicKey")
    })?;
    if !(now - MAX_SKEW..=now + MAX_SKEW).contains(&proof.signed_at) {
        return Err(refuse(
            DetailCode::SignatureExpired,
            "device.signedAt is more than two minutes from the gateway's time",
        ));
    }
    if proof.nonce != nonce {
        return Err(refuse(
            DetailCode::NonceMismatch,
            "device.nonce is not this connection's challenge",
        ));
    }

    let client = &params.client;
    let role = params.role.as_deref().unwrap_or("operator");
    let scopes = params.scopes.iter().map(Scope::as_str).collect::<Vec<_>>().join(",");
    let token =
        params.auth.token.as_ref().or(params.auth.device_token.as_ref()).map_or("", Token::expose);
    let common = format!(
        "{}|{}|{}|{role}|{scopes}|{}|{token}|{nonce}",
        proof.id,
        client.id,
        client.mode,
        proof.signed_at.as_millis()
    );
    let [platform, family] =
        [&client.platform, client.device_family.as_deref().unwrap_or_default()]
            .map(|text| text.trim().to_ascii_lowercase());
    let holds = VerifyingKey::from_bytes(&key).ok().zip(decode(&proof.signature)).is_some_and(
        |(key, signature)| {
            let texts = [format!("v3|{common}|{platform}|{family}"), format!("v2|{common}")];
            texts.iter().any(|text| {
                key.verify_strict(text.as_bytes(), &Signature::from_bytes(&signature)).is_ok()
            })
        },
    );
    holds.then_some(()).ok_or_else(|| {
        refuse(DetailCode::SignatureInvalid, "device.signature does not match this request")
    })
}
