//! Reasoning that a server leaves in the text, between tags at its start.

const TAGS: [(&str, &str); 2] = [("<think>", "</think>"), ("<thinking>", "</thinking>")];
/// More blanks than this are no lead-in to a tag.
const MAX_LEAD: usize = 64;

#[derive(Default)]
pub(crate) struct Splitter {
    state: State,
    /// What may yet turn out to be a tag.
    held: String,
}

#[derive(Default, Clone, Copy)]
enum State {
    #[default]
    Start,
    /// Inside the reasoning, which this tag ends.
    Thought(&'static str),
    /// In the blanks that follow the closing tag.
    Gap,
    Answer,
}

impl Splitter {
    /// The reasoning and the answer that are certain with `piece`.
    pub(crate) fn push(&mut self, piece: String) -> (String, String) {
        let mut text =
            if self.held.is_empty() { piece } else { std::mem::take(&mut self.held) + &piece };
        let mut thought = String::new();
        loop {
            let trimmed = text.trim_start();
            (self.state, text) = match self.state {
                State::Answer => return (thought, text),
                State::Start if text.len() - trimmed.len() > MAX_LEAD => (State::Answer, text),
                State::Start => match TAGS
                    .iter()
                    .find_map(|(open, close)| Some((trimmed.strip_prefix(open)?, close)))
                {
                    Some((rest, close)) => (State::Thought(close), rest.into()),
                    None if TAGS.iter().any(|(open, _)| open.starts_with(trimmed)) => {
                        self.held = text;
                        return (thought, String::new());
                    }
                    None => (State::Answer, text),
                },
                State::Thought(close) => match text.split_once(close) {
                    Some((inner, rest)) => {
                        thought.push_str(inner);
                        (State::Gap, rest.into())
                    }
                    None => {
                        let begun = text
                            .rfind('<')
                            .filter(|&at| text.get(at..).is_some_and(|end| close.starts_with(end)));
                        self.held = text.split_off(begun.unwrap_or(text.len()));
                        return (text, String::new());
                    }
                },
                State::Gap if trimmed.is_empty() => return (thought, String::new()),
                State::Gap => (State::Answer, trimmed.into()),
            };
        }
    }

    /// The answer's start, if that was all of it and no tag after all.
    pub(crate) fn end(&mut self) -> Option<String> {
        matches!(self.state, State::Start).then(|| std::mem::take(&mut self.held))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leading_thought_is_split_off_wherever_the_stream_is_cut() {
        let cases = [
            ("\n<think>a < b</think>\n\nHi 🦀 ", "a < b", "Hi 🦀 "),
            ("<thinking>a</think></thinking>b", "a</think>", "b"),
            ("<think>cut off", "cut off", ""),
            (" <thing> and <think>x</think>", "", " <thing> and <think>x</think>"),
            ("<th", "", "<th"),
        ];
        for (text, thought, answer) in cases {
            for size in 1..=text.len() {
                let mut splitter = Splitter::default();
                let chars = Vec::from_iter(text.chars());
                let (thoughts, answers): (String, String) =
                    chars.chunks(size).map(|piece| splitter.push(piece.iter().collect())).unzip();
                assert_eq!(
                    (thoughts.as_str(), answers + &splitter.end().unwrap_or_default()),
                    (thought, answer.into())
                );
            }
        }
    }
}
