//! Telling from its words what a job's message asks for, and whether a reply is a result.

const PROGRAMS: &str =
    "bash bun cargo deno docker gh git make node npm npx pnpm python python3 ruby sh tsx uv zsh";
/// Whole clauses that promise a result.
const PROMISES: &str = "on it|i'm on it|working on it|i'm working on it|one moment|just a moment|\
    one sec|stand by|hang on|hold on|will do|retrying now|pulling everything together|\
    subagent spawned|spawned a subagent|both subagents are running";
/// How other such clauses start.
const PROMISE_STARTS: [&str; 10] = [
    "give me a few ",
    "give me a moment",
    "let me compile ",
    "let me gather ",
    "i'll gather ",
    "i will gather ",
    "i'll wait for them ",
    "it will auto-announce ",
    "should have your summary ",
    "i should have your summary ",
];
/// Clauses that say nothing.
const FILLERS: &str = "ok|okay|sure|alright|got it|understood|right away|please";
const MAX_ACKNOWLEDGEMENT_WORDS: usize = 45;

/// Whether `message` is a command line, for which the workspace's files would be wasted.
pub fn is_command(message: &str) -> bool {
    let is_assignment = |word: &&str| {
        word.split_once('=').is_some_and(|(name, _)| {
            !name.is_empty()
                && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
        })
    };
    let is_path = |word: &str| {
        let has_drive = matches!(word.as_bytes(), [letter, b':', b'\\' | b'/', ..] if letter.is_ascii_alphabetic());
        has_drive || ["/", "./", "../", "~/"].iter().any(|start| word.starts_with(start))
    };
    let words: Vec<_> = message.split_whitespace().skip_while(is_assignment).collect();
    !message.trim().contains('\n')
        && match words.as_slice() {
            ["cd", _, ..] | ["go", "build" | "test" | "run" | "vet" | "mod" | "generate", ..] => {
                true
            }
            // A target has no article or pronoun, and seldom more than one other beside it.
            ["make", rest @ ..] => {
                let plain: Vec<_> =
                    rest.iter().take_while(|word| word.chars().all(char::is_alphabetic)).collect();
                let is_prose = |word: &&&str| {
                    ["a", "an", "the", "me", "my", "it", "sure", "some"].contains(word)
                };
                plain.len() <= 2 && !plain.iter().any(is_prose)
            }
            [first, ..] => is_path(first) || PROGRAMS.split(' ').any(|program| program == *first),
            [] => false,
        }
}

/// Whether `reply` is nothing but a promise of a result.
pub fn is_acknowledgement(reply: &str) -> bool {
    let lowered = reply.to_lowercase().replace('’', "'");
    let clauses = lowered.split(|c| ".,;:!?…—–\n".contains(c));
    let clauses: Vec<_> = clauses
        .map(|clause| clause.split_whitespace().collect::<Vec<_>>().join(" "))
        .filter(|clause| clause.contains(char::is_alphanumeric))
        .filter(|clause| !FILLERS.split('|').any(|filler| filler == clause))
        .collect();
    let is_promise = |clause: &String| {
        PROMISES.split('|').any(|promise| promise == clause)
            || PROMISE_STARTS.iter().any(|start| clause.starts_with(start))
    };
    reply.split_whitespace().count() <= MAX_ACKNOWLEDGEMENT_WORDS
        && !clauses.is_empty()
        && clauses.iter().all(is_promise)
}

#[cfg(test)]
mod tests;
