//! Plain text for a platform that reads every message as Markdown.

/// `text` with a backslash before all that could start a style. It at most doubles in length.
pub(super) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        // Whether only blanks and digits came before, as they do before a list's marker.
        let mut is_leading = true;
        for word in line.split_inclusive([' ', '<']) {
            // Within an address Discord shows a backslash, and reads no styles.
            let is_address = word.starts_with("https://") || word.starts_with("http://");
            for character in word.chars() {
                let is_special = match character {
                    '<' => true,
                    '\\' | '*' | '_' | '~' | '`' | '|' | '[' => !is_address,
                    '#' | '-' | '>' | '.' => is_leading,
                    _ => false,
                };
                escaped.extend(is_special.then_some('\\').into_iter().chain([character]));
                is_leading &= character.is_whitespace() || character.is_ascii_digit();
            }
        }
    }
    escaped
}
