//! Which files a request may hold.

use serde::Deserialize;

/// Limits on the images or the files of a request, within those of the gateway.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
#[non_exhaustive]
pub struct FileLimits {
    /// The only media types that a request may state. By default any.
    pub allowed_mimes: Option<Vec<String>>,
    /// The most bytes of one file.
    pub max_bytes: Option<usize>,
}

impl FileLimits {
    /// Fails with the reason if a file of `media_type` and `bytes` is not taken.
    pub(super) fn check(&self, media_type: &str, bytes: usize) -> Result<(), String> {
        let is_listed =
            |all: &Vec<String>| all.iter().any(|it| it.eq_ignore_ascii_case(media_type));
        match self.max_bytes {
            _ if !self.allowed_mimes.as_ref().is_none_or(is_listed) => {
                Err(format!("files of the type {media_type:?} are not taken"))
            }
            Some(most) if bytes > most => Err(format!("a file may have at most {most} bytes")),
            _ => Ok(()),
        }
    }
}
