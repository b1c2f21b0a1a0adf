//! Ids that others choose, as parts of our keys and folder names. No two ids give the same part.

use cheliped_types::text;
use sha2::{Digest, Sha256};

/// Three such parts still fit into a session key.
const MAX_PART_CHARS: usize = 128;
const MAX_READABLE_CHARS: usize = 48;

/// Writes `id` as one part of a key: on one line, bounded, and without a separator.
///
/// ```
/// use cheliped_sessions::outside_id::key_part;
///
/// assert_eq!(key_part("aB3x"), "aB3x");
/// assert_eq!(key_part("a:thread:1 "), "a%3Athread%3A1%20");
/// ```
pub fn key_part(id: &str) -> String {
    let escape = |c: char| match "%:/".contains(c) || c.is_whitespace() || c.is_control() {
        true => c.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect(),
        false => c.to_string(),
    };
    let escaped: String = id.chars().map(escape).collect();
    if !id.is_empty() && escaped.chars().count() <= MAX_PART_CHARS {
        return escaped;
    }
    // Escaping never writes `%-`.
    format!("{}%-{}", text::prefix(&escaped, MAX_READABLE_CHARS), hash(id))
}

/// The name of a folder for `id`, which starts like `label` so that people can find it. The names
/// of two ids also differ on a file system that ignores case.
pub fn folder_name(label: &str, id: &str) -> String {
    let readable =
        text::prefix(label, MAX_READABLE_CHARS).replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!("{readable}-{}", hash(id))
}

/// Long enough that nobody can choose an id with the hash of another.
fn hash(id: &str) -> String {
    Sha256::digest(id).iter().take(12).map(|byte| format!("{byte:02x}")).collect()
}
