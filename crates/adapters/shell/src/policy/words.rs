//! The value of a word of a command.

/// `None` if only the shell can tell its value, or how many words it becomes.
pub(super) type Word = Option<String>;

/// Removes the quoting from `source`, unless the shell would expand something in it.
pub(super) fn unquote(source: &str) -> Word {
    let mut value = String::new();
    let mut quote = None;
    let mut chars = source.chars().peekable();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (None, '\'' | '"') => quote = Some(c),
            (Some(open), _) if c == open => quote = None,
            (Some('\''), _) => value.push(c),
            (_, '\\') => match chars.next()? {
                '\n' => {}
                next if quote.is_none() || "$`\"\\".contains(next) => value.push(next),
                next => value.extend(['\\', next]),
            },
            (None, '{') if chars.peek() == Some(&'}') => value.push(c),
            (_, '$' | '`') | (None, '*' | '?' | '[' | '{' | '~' | '(') => return None,
            _ => value.push(c),
        }
    }
    quote.is_none().then_some(value)
}

/// In lower case, since some file systems find `env` under `ENV`.
pub(super) fn program_name(path: &str) -> String {
    path.rsplit('/').next().unwrap_or(path).to_ascii_lowercase()
}
