//! What an application attaches to a run.

use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A value of the application's own that is stored with a run, as JSON. Tools and hooks can read it,
/// and models cannot. The default is no value.
///
/// ```
/// use cheliped_types::RunContext;
///
/// let context = RunContext::of(&["pro"])?;
/// assert_eq!(context.get::<Vec<String>>()?, ["pro"]);
/// assert!(context.get::<u32>().is_err());
/// assert_eq!(RunContext::default().get::<Option<u32>>()?, None);
/// # Ok::<(), cheliped_types::ContextError>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RunContext(Option<Arc<str>>);

/// Why a run's context cannot be stored or read. It never quotes the value, since a model may be
/// shown the error.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ContextError {
    /// The value of this type has no JSON form.
    #[error("a context of the type {0} cannot be written as JSON")]
    Unwritable(&'static str),
    /// The value's JSON has this many bytes, which is too many.
    #[error("the context has {0} bytes as JSON, and the limit is {max}", max = RunContext::MAX_BYTES)]
    TooLarge(usize),
    /// The run has no context, and one of this type was asked for.
    #[error("the run has no context, and needs one of the type {0}")]
    Absent(&'static str),
    /// The run's context is not of this type.
    #[error("the run's context is not of the type {0}")]
    Mismatch(&'static str),
}

impl RunContext {
    /// The most bytes of a context's JSON.
    pub const MAX_BYTES: usize = 64 << 10;

    /// A context that holds `value`.
    ///
    /// # Errors
    ///
    /// Fails if `value` has no JSON form, or one of more than [`MAX_BYTES`](Self::MAX_BYTES).
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Result<Self, ContextError> {
        let unwritable = |_| ContextError::Unwritable(std::any::type_name::<T>());
        let mut value = serde_json::to_value(value).map_err(unwritable)?;
        // A repeated request must have the same text, in whatever order a map yields its keys.
        value.sort_all_objects();
        match value.to_string() {
            json if json.len() > Self::MAX_BYTES => Err(ContextError::TooLarge(json.len())),
            json => Ok(Self(Some(json.into()))),
        }
    }

    /// Reads the value. Ask for an `Option` if a run may have none.
    ///
    /// # Errors
    ///
    /// Fails if there is no value, or it is not a `T`.
    pub fn get<T: DeserializeOwned>(&self) -> Result<T, ContextError> {
        serde_json::from_str(self.0.as_deref().unwrap_or("null")).map_err(|_| match self.0 {
            Some(_) => ContextError::Mismatch(std::any::type_name::<T>()),
            None => ContextError::Absent(std::any::type_name::<T>()),
        })
    }
}

impl fmt::Debug for RunContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "RunContext(..)" } else { "RunContext(None)" })
    }
}
