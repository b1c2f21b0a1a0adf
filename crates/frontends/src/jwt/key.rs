//! The keys that verify a token. Each goes with one algorithm, so a token cannot choose another.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use cheliped_types::Token;
use ring::hmac;
use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey};
use serde::Deserialize;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum Algorithm {
    Hs256,
    Rs256,
    Es256,
    #[serde(rename = "EdDSA", alias = "Ed25519")]
    EdDsa,
}

#[derive(Debug, Clone)]
pub(super) enum Key {
    Secret(Token),
    Rsa(RsaPublicKeyComponents<Vec<u8>>),
    P256(Vec<u8>),
    Ed25519(Vec<u8>),
}

/// A public key in a key set.
#[derive(Deserialize)]
#[serde(tag = "kty")]
pub(super) enum Jwk {
    #[serde(rename = "RSA")]
    Rsa { n: String, e: String },
    #[serde(rename = "EC")]
    Curve { crv: String, x: String, y: String },
    #[serde(rename = "OKP")]
    Edwards { crv: String, x: String },
    #[serde(other)]
    Other,
}

impl Key {
    pub(super) fn from_jwk(jwk: Jwk) -> Option<Self> {
        let bytes = |text: String| URL_SAFE_NO_PAD.decode(text).ok();
        match jwk {
            Jwk::Rsa { n, e } => Some(Self::rsa(&bytes(n)?, &bytes(e)?)),
            Jwk::Curve { crv, x, y } if crv == "P-256" => {
                Some(Self::P256([vec![4], bytes(x)?, bytes(y)?].concat()))
            }
            Jwk::Edwards { crv, x } if crv == "Ed25519" => bytes(x).map(Self::Ed25519),
            _ => None,
        }
    }

    /// Reads a `PUBLIC KEY`, as RFC 5280 and RFC 8410 lay it out.
    pub(super) fn from_pem(text: &str) -> Option<Self> {
        let (algorithm, (key, _)) = yasna::parse_der(pem::parse(text).ok()?.contents(), |info| {
            info.read_sequence(|info| {
                let algorithm = info.next().read_sequence(|it| {
                    Ok((it.next().read_oid()?, it.read_optional(|it| it.read_der())?).0)
                })?;
                Ok((algorithm, info.next().read_bitvec_bytes()?))
            })
        })
        .ok()?;
        match algorithm.components().as_slice() {
            [1, 2, 840, 113_549, 1, 1, 1] => {
                let numbers = yasna::parse_der(&key, |it| {
                    it.collect_sequence_of(|it| Ok(it.read_bigint_bytes()?.0))
                });
                let [n, e] = <[_; 2]>::try_from(numbers.ok()?).ok()?;
                Some(Self::rsa(&n, &e))
            }
            [1, 2, 840, 10_045, 2, 1] if key.len() == 65 => Some(Self::P256(key)),
            [1, 3, 101, 112] => Some(Self::Ed25519(key)),
            _ => None,
        }
    }

    fn rsa(n: &[u8], e: &[u8]) -> Self {
        let unpadded =
            |number: &[u8]| number.iter().copied().skip_while(|byte| *byte == 0).collect();
        Self::Rsa(RsaPublicKeyComponents { n: unpadded(n), e: unpadded(e) })
    }

    pub(super) fn verifies(&self, algorithm: Algorithm, text: &[u8], signed: &[u8]) -> bool {
        let verified = match (self, algorithm) {
            (Self::Secret(secret), Algorithm::Hs256) => hmac::verify(
                &hmac::Key::new(hmac::HMAC_SHA256, secret.expose().as_bytes()),
                text,
                signed,
            ),
            (Self::Rsa(key), Algorithm::Rs256) => {
                key.verify(&signature::RSA_PKCS1_2048_8192_SHA256, text, signed)
            }
            (Self::P256(key), Algorithm::Es256) => {
                UnparsedPublicKey::new(&signature::ECDSA_P256_SHA256_FIXED, key)
                    .verify(text, signed)
            }
            (Self::Ed25519(key), Algorithm::EdDsa) => {
                UnparsedPublicKey::new(&signature::ED25519, key).verify(text, signed)
            }
            _ => return false,
        };
        verified.is_ok()
    }
}
