//! Whether the receiving server vouches for a sender, by its `Authentication-Results` (RFC 8601).

use super::address::Address;

/// Whether `header` is by the server `authserv_id`, and says that the mail is from `from`.
///
/// Pass only a mail's first such header. The server has put that one there, and any later one may
/// have come with the mail.
pub(super) fn vouches(header: &str, authserv_id: &str, from: &Address) -> bool {
    let clauses = clauses(header);
    let Some((server, results)) = clauses.split_first() else { return false };
    let says = |result: &str, proofs: &[(&str, &str)]| {
        let is_proof =
            |word: &String| word.split_once('=').is_some_and(|pair| proofs.contains(&pair));
        results
            .iter()
            .any(|words| words.first().is_some_and(|it| it == result) && words.iter().any(is_proof))
    };
    let (address, domain) = (from.to_string(), from.domain.as_str());
    let any_at_domain = format!("@{domain}");
    server.first().is_some_and(|id| id.eq_ignore_ascii_case(authserv_id))
        && !says("dmarc=fail", &[("header.from", domain)])
        && (says("dmarc=pass", &[("header.from", domain)])
            || says(
                "dkim=pass",
                &[("header.d", domain), ("header.i", &any_at_domain), ("header.i", &address)],
            )
            || says("auth=pass", &[("smtp.auth", &address)]))
}

/// The words between the semicolons, in lower case and without comments. A sender chooses what is
/// in a comment or between quotes, so nothing there parts two words.
fn clauses(header: &str) -> Vec<Vec<String>> {
    let (mut clauses, mut words, mut word) = (Vec::new(), Vec::new(), String::new());
    let (mut depth, mut is_quoted) = (0_usize, false);
    let mut characters = header.chars().chain([';']);
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.extend(characters.next().filter(|_| depth == 0)),
            '"' if depth == 0 => is_quoted = !is_quoted,
            _ if is_quoted => word.push(character.to_ascii_lowercase()),
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ if depth > 0 => {}
            ';' | ' ' | '\t' | '\r' | '\n' => {
                words.extend((!word.is_empty()).then(|| std::mem::take(&mut word)));
                clauses.extend((character == ';').then(|| std::mem::take(&mut words)));
            }
            _ => word.push(character.to_ascii_lowercase()),
        }
    }
    clauses
}
