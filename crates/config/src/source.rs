//! One file's text, kept so that a mistake can be traced to its line.

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::duplicates::Distinct;
use crate::error::{ConfigError, Mistake};
use crate::path::{KeyPath, Step};

const MAX_BYTES: u64 = 2 << 20;

pub(crate) struct Source {
    pub(crate) file: PathBuf,
    /// Where in the whole configuration its content goes.
    pub(crate) mount: KeyPath,
    text: String,
}

/// Reads a text file as editors save it: UTF-8 or UTF-16, with or without a byte order mark.
pub(crate) fn read_text(file: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read =
        std::fs::File::open(file).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| format!("cannot be read: {error}"))? as u64 > MAX_BYTES {
        return Err("is larger than 2 MiB".into());
    }
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok(),
    };
    Ok(text.ok_or("is neither UTF-8 nor UTF-16 text")?.trim_start_matches('\u{feff}').into())
}

impl Source {
    pub(crate) fn read(file: &Path, mount: KeyPath) -> Result<(Self, Value), ConfigError> {
        let text = read_text(file)
            .map_err(|problem| ConfigError::in_file(file, format!("the file {problem}")))?;
        let has_only_comments = json5::from_str::<Vec<IgnoredAny>>(&format!("[{text}\n]"))
            .is_ok_and(|it| it.is_empty());
        let json = if has_only_comments { "{}" } else { &text };
        let located = |lead: &str, error: json5::Error| ConfigError {
            line: Some(error.position().map_or(text.lines().count(), |at| at.line + 1)),
            ..ConfigError::in_file(file, format!("{lead}{error}"))
        };
        let tree = json5::from_str(json).map_err(|error| located("not valid JSON5: ", error))?;
        json5::from_str::<Distinct>(json).map_err(|error| located("", error))?;
        Ok((Self { file: file.into(), mount, text }, tree))
    }

    /// Traces each of `mistakes` to its file, and makes one error of them.
    pub(crate) fn locate_all(sources: &[Self], root: &Path, mistakes: Vec<Mistake>) -> ConfigError {
        let located = mistakes.into_iter().rev().map(|it| Self::locate(sources, root, it));
        (located.reduce(|next, error| ConfigError { next: Some(Box::new(next)), ..error }))
            .unwrap_or_else(|| ConfigError::in_file(root, "it cannot be used"))
    }

    /// Finds the mistake's setting, or else the nearest section around it, in the file whose word
    /// counts: the last of `sources` that has it.
    pub(crate) fn locate(
        sources: &[Self],
        root: &Path,
        Mistake { path, problem }: Mistake,
    ) -> ConfigError {
        let mut around = (0..=path.0.len()).rev().filter_map(|depth| path.0.get(..depth));
        let found = around.find_map(|steps| {
            sources
                .iter()
                .rev()
                .find_map(|source| Some((source.file.as_path(), source.line_of(steps)?)))
        });
        let (file, line) = found.unzip();
        ConfigError {
            file: Some(file.unwrap_or(root).into()),
            line,
            ..ConfigError::new(path, problem)
        }
    }

    /// The parser tells positions only in errors, so this parses again and fails at the setting.
    fn line_of(&self, steps: &[Step]) -> Option<usize> {
        let seek = Seek(steps.strip_prefix(self.mount.0.as_slice())?);
        let error = seek.deserialize(&mut json5::Deserializer::from_str(&self.text)).err()?;
        Some(error.position().filter(|_| error.to_string().contains(FOUND))?.line + 1)
    }
}

const FOUND: &str = "the setting that was sought";

struct Seek<'a>(&'a [Step]);

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    /// Any scalar fails with this text, and is the one sought if no steps are left.
    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_empty() { FOUND } else { "a section" })
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        let (step, rest) = self.0.split_first().ok_or_else(|| de::Error::custom(FOUND))?;
        while let Some(key) = map.next_key::<String>()? {
            if *step == Step::Key(key) {
                map.next_value_seed(Seek(rest))?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<(), S::Error> {
        let (step, rest) = self.0.split_first().ok_or_else(|| de::Error::custom(FOUND))?;
        for index in 0.. {
            let item = if *step == Step::Index(index) {
                items.next_element_seed(Seek(rest))?
            } else {
                items.next_element::<IgnoredAny>()?.map(drop)
            };
            if item.is_none() {
                break;
            }
        }
        Ok(())
    }
}
