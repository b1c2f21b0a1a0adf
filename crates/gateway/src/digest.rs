use sha2::{Digest, Sha256};

/// The first `bytes` of the SHA-256 of `parts`, in hex. No two lists of parts read the same.
pub(crate) fn digest(parts: &[&str], bytes: usize) -> String {
    let sum = parts.iter().fold(Sha256::new(), |sum, part| {
        sum.chain_update((part.len() as u64).to_be_bytes()).chain_update(part)
    });
    sum.finalize().iter().take(bytes).map(|byte| format!("{byte:02x}")).collect()
}
