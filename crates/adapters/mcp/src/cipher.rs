//! Authenticated encryption of stored values, with ChaCha20-Poly1305.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce};
use ring::hkdf::{HKDF_SHA256, Salt};
use ring::rand::{SecureRandom, SystemRandom};
use serde::{Deserialize, Serialize};

const KEY_ID_BYTES: usize = 9;

pub(crate) struct Cipher {
    /// Tells keys apart without revealing them.
    id: String,
    /// ring calls a key "less safe" if the caller supplies the nonces. Ours are random.
    key: LessSafeKey,
}

impl PartialEq for Cipher {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

/// An encrypted value as it is stored. The binary fields are in Base64.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sealed {
    key_id: String,
    nonce: String,
    ciphertext: String,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum OpenError {
    #[error("it was encrypted with another key ({stored}, and this one is {ours})")]
    OtherKey { stored: String, ours: String },
    #[error("it is damaged, or belongs to another record")]
    Damaged,
}

impl Cipher {
    /// Changing how the key and its id are derived makes every stored login unreadable.
    pub(crate) fn derive(secret: &str) -> Option<Self> {
        let root = Salt::new(HKDF_SHA256, b"cheliped secrets v1").extract(secret.as_bytes());
        let key = root.expand(&[b"key"], &CHACHA20_POLY1305).ok()?;
        let mut id = [0; 32];
        root.expand(&[b"id"], HKDF_SHA256).ok()?.fill(&mut id).ok()?;
        let id = BASE64_URL_SAFE_NO_PAD.encode(id.first_chunk::<KEY_ID_BYTES>()?);
        Some(Self { id, key: LessSafeKey::new(key.into()) })
    }

    /// Encrypts `bytes` so that they open only for the same `record`. Fails only if the system has
    /// no randomness.
    pub(crate) fn seal(&self, record: &str, mut bytes: Vec<u8>) -> Option<Sealed> {
        let mut nonce = [0; NONCE_LEN];
        SystemRandom::new().fill(&mut nonce).ok()?;
        let unique = Nonce::assume_unique_for_key(nonce);
        self.key.seal_in_place_append_tag(unique, Aad::from(record), &mut bytes).ok()?;
        Some(Sealed {
            key_id: self.id.clone(),
            nonce: BASE64_URL_SAFE_NO_PAD.encode(nonce),
            ciphertext: BASE64_URL_SAFE_NO_PAD.encode(bytes),
        })
    }

    pub(crate) fn open(&self, record: &str, sealed: &Sealed) -> Result<Vec<u8>, OpenError> {
        if sealed.key_id != self.id {
            return Err(OpenError::OtherKey {
                stored: sealed.key_id.clone(),
                ours: self.id.clone(),
            });
        }
        let open = || {
            let nonce = BASE64_URL_SAFE_NO_PAD.decode(&sealed.nonce).ok()?;
            let nonce = Nonce::try_assume_unique_for_key(&nonce).ok()?;
            let mut bytes = BASE64_URL_SAFE_NO_PAD.decode(&sealed.ciphertext).ok()?;
            Some(self.key.open_in_place(nonce, Aad::from(record), &mut bytes).ok()?.to_vec())
        };
        open().ok_or(OpenError::Damaged)
    }
}
