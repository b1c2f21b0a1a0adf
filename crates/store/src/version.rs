use serde::{Deserialize, Serialize};

/// How often a read-decide-write loop starts over before it reports
/// [`Contended`](crate::StoreError::Contended).
pub const MAX_CONFLICTS: usize = 32;

/// Names one state of a stored value.
///
/// The writer draws it at random, so a value that is deleted and made again never repeats one, and
/// a writer that lost the answer to its write can tell from the next read whether it landed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Version(i64);

impl Version {
    /// A version that no value has had.
    pub fn fresh() -> Self {
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        Self((high ^ low).cast_signed())
    }
}

impl From<i64> for Version {
    fn from(stored: i64) -> Self {
        Self(stored)
    }
}

impl From<Version> for i64 {
    fn from(version: Version) -> Self {
        version.0
    }
}

/// A value in one of its states.
#[derive(Debug, Clone, PartialEq)]
#[expect(clippy::exhaustive_structs, reason = "a plain pair")]
pub struct Versioned<T> {
    /// Which state.
    pub version: Version,
    /// The value.
    pub value: T,
}

impl<T> Versioned<T> {
    /// `value` under a fresh version.
    pub fn fresh(value: T) -> Self {
        Self { version: Version::fresh(), value }
    }
}
