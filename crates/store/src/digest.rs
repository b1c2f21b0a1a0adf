//! Digests for keys that are stored, and a comparison of secrets.

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// The first `bytes` bytes (at most 32) of the SHA-256 of `parts`, in hex.
///
/// Each part is hashed with its length, so where one part ends and the next begins counts. Stored
/// keys are made of these digests, so the result for a given input never changes.
///
/// ```
/// use cheliped_store::digest::digest;
///
/// assert_eq!(digest(&[""], 4), "af5570f5");
/// assert_ne!(digest(&["ab", "c"], 16), digest(&["a", "bc"], 16));
/// ```
pub fn digest(parts: &[&str], bytes: usize) -> String {
    let sum = parts.iter().fold(Sha256::new(), |sum, part| {
        sum.chain_update((part.len() as u64).to_be_bytes()).chain_update(part)
    });
    sum.finalize().iter().take(bytes).map(|byte| format!("{byte:02x}")).collect()
}

/// Whether `guess` equals `secret`. Their digests are compared in constant time, so the time taken
/// does not show how much of the guess is right.
pub fn is_same_secret(guess: &str, secret: &str) -> bool {
    Sha256::digest(guess).as_slice().ct_eq(Sha256::digest(secret).as_slice()).into()
}
