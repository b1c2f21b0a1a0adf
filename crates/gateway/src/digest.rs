use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// The first `bytes` of the SHA-256 of `parts`, in hex. No two lists of parts read the same.
pub(crate) fn digest(parts: &[&str], bytes: usize) -> String {
    let sum = parts.iter().fold(Sha256::new(), |sum, part| {
        sum.chain_update((part.len() as u64).to_be_bytes()).chain_update(part)
    });
    sum.finalize().iter().take(bytes).map(|byte| format!("{byte:02x}")).collect()
}

/// Compares digests, so that not even the secret's length shows in the time taken.
pub(crate) fn is_same_secret(guess: &str, secret: &str) -> bool {
    Sha256::digest(guess).as_slice().ct_eq(Sha256::digest(secret).as_slice()).into()
}
