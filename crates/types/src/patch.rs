use serde::{Deserialize, Deserializer};

/// A field of a patch: absent keeps the stored value, `null` clears it, and a value sets it.
pub type Patch<T> = Option<Option<T>>;

/// Reads a [`Patch`] for `#[serde(default, deserialize_with = ..)]`. `Option` alone does not tell
/// `null` from absent.
pub fn deserialize_patch<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    input: D,
) -> Result<Patch<T>, D::Error> {
    Option::deserialize(input).map(Some)
}
