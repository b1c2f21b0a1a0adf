//! Reading the arguments that a model writes.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::ToolError;

type ArgumentError = serde_path_to_error::Error<serde_json::Error>;

/// Reads the arguments that a model wrote.
///
/// An argument that is wanted as a number, a boolean, a list or an object may come as its JSON text.
///
/// ```
/// #[derive(Debug, serde::Deserialize)]
/// struct Page {
///     offset: u32,
///     limit: u32,
/// }
///
/// let page: Page = cheliped_plugin::parse_args(r#"{ "offset": "5", "limit": "10" }"#)?;
/// assert_eq!([page.offset, page.limit], [5, 10]);
/// let error = cheliped_plugin::parse_args::<Page>(r#"{ "offset": "five" }"#).unwrap_err();
/// assert!(error.message.starts_with("invalid arguments: offset"));
/// # Ok::<(), cheliped_plugin::ToolError>(())
/// ```
///
/// # Errors
///
/// Fails if `json` is not a `T`. The message names the first argument that is wrong.
pub fn parse_args<T: DeserializeOwned>(json: &str) -> Result<T, ToolError> {
    // Each kind of deserializer is compiled anew for every tool, so both tries read text.
    let mut args = None;
    parse_leniently(json, &mut |json| {
        let mut input = serde_json::Deserializer::from_str(json);
        args = Some(serde_path_to_error::deserialize(&mut input)?);
        let at_top = |error| ArgumentError::new(serde_path_to_error::Track::new().path(), error);
        input.end().map_err(at_top)
    })?;
    args.ok_or_else(|| ToolError::new("invalid arguments"))
}

/// Calls `parse` until it succeeds, each time unquoting the argument that it has refused.
fn parse_leniently(
    json: &str,
    parse: &mut dyn FnMut(&str) -> Result<(), ArgumentError>,
) -> Result<(), ToolError> {
    let Err(first) = parse(json) else { return Ok(()) };
    let mut unquoted = || {
        let mut args = serde_json::from_str::<Value>(json).ok()?;
        let mut path = first.path().to_string();
        loop {
            let wrong = args.get_mut(&path)?;
            *wrong = serde_json::from_str(wrong.as_str()?)
                .ok()
                .filter(|inner: &Value| !inner.is_string())?;
            match parse(&args.to_string()) {
                Ok(()) => return Some(()),
                Err(error) => path = error.path().to_string(),
            }
        }
    };
    unquoted().ok_or_else(|| ToolError::new(format!("invalid arguments: {first}")))
}
