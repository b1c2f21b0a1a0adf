//! Whether a request comes from a page of the server that it goes to.

/// Whether the request with these `header`s is from the server's own page, or from no page at all.
///
/// Browsers send `Sec-Fetch-Site` only over HTTPS and on loopback, and `Origin` with every `POST`.
pub fn is_same_origin<'a>(header: impl Fn(&str) -> Option<&'a str>) -> bool {
    match (header("sec-fetch-site"), header("origin")) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => {
            origin.split_once("://").is_some_and(|(_, host)| Some(host) == header("host"))
        }
        (None, None) => true,
    }
}
