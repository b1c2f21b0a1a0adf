//! JSON from programs whose strings are UTF-16, and so may hold half of a surrogate pair.
//!
//! Such JSON is valid, but no Rust string can hold the half, so parsers refuse the whole text.

use std::borrow::Cow;

use memchr::{memchr, memmem};

/// The length of an escape such as `\ud83e`.
const ESCAPE: usize = 6;
const REPLACEMENT: &[u8] = br"\ufffd";

#[derive(Clone, Copy, PartialEq)]
enum Half {
    High,
    Low,
}

/// `json` with U+FFFD in place of each lone half of a surrogate pair.
///
/// ```
/// let json = cheliped_types::json::well_formed(br#""\ud83e\udd80 and \ud83e""#);
/// assert_eq!(serde_json::from_slice::<String>(&json).unwrap(), "🦀 and \u{fffd}");
/// ```
pub fn well_formed(json: &[u8]) -> Cow<'_, [u8]> {
    let mut mended = Cow::Borrowed(json);
    for (at, _) in lone_halves(json) {
        if let Some(escape) = mended.to_mut().get_mut(at..at + ESCAPE) {
            escape.copy_from_slice(REPLACEMENT);
        }
    }
    mended
}

/// As [`well_formed`], for JSON that is known to be UTF-8.
pub fn well_formed_str(json: &str) -> Cow<'_, str> {
    match well_formed(json.as_bytes()) {
        Cow::Borrowed(_) => json.into(),
        Cow::Owned(mended) => String::from_utf8_lossy(&mended).into_owned().into(),
    }
}

/// Joins the pairs that a stream of JSON texts splits between two of them.
///
/// ```
/// let mut stream = cheliped_types::json::Rejoiner::default();
/// assert_eq!(&*stream.next(br#"{"text":"a \ud83e"}"#), br#"{"text":"a "}"#);
/// assert_eq!(&*stream.next(br#"{"text":"\udd80"}"#), br#"{"text":"\ud83e\udd80"}"#);
/// ```
#[derive(Debug, Default)]
pub struct Rejoiner {
    /// The escape with which a string of an earlier text has ended.
    high: Vec<u8>,
}

impl Rejoiner {
    /// The stream's next text, [well-formed](well_formed).
    pub fn next<'a>(&mut self, json: &'a [u8]) -> Cow<'a, [u8]> {
        let halves = lone_halves(json);
        if halves.is_empty() {
            return json.into();
        }
        let (mut mended, mut done) = (Vec::new(), 0);
        for (at, half) in halves {
            mended.extend(json.get(done..at).unwrap_or_default());
            done = at + ESCAPE;
            let escape = json.get(at..done).unwrap_or_default();
            match half {
                Half::High if json.get(done) == Some(&b'"') => self.high = escape.into(),
                Half::Low if mended.ends_with(b"\"") && !self.high.is_empty() => {
                    mended.append(&mut self.high);
                    mended.extend(escape);
                }
                _ => mended.extend(REPLACEMENT),
            }
        }
        mended.extend(json.get(done..).unwrap_or_default());
        mended.into()
    }
}

/// Where the escapes of lone halves start.
fn lone_halves(json: &[u8]) -> Vec<(usize, Half)> {
    let mut halves = Vec::new();
    if [br"\ud", br"\uD"].iter().all(|start| memmem::find(json, *start).is_none()) {
        return halves;
    }
    let mut at = 0;
    while let Some(offset) = json.get(at..).and_then(|rest| memchr(b'\\', rest)) {
        at += offset;
        at += match half_at(json, at) {
            Some(Half::High) if half_at(json, at + ESCAPE) == Some(Half::Low) => 2 * ESCAPE,
            Some(half) => {
                halves.push((at, half));
                ESCAPE
            }
            // Past the escaped character, which may be a backslash.
            None => 2,
        };
    }
    halves
}

fn half_at(json: &[u8], at: usize) -> Option<Half> {
    let digits = json.get(at..at + ESCAPE)?.strip_prefix(br"\u")?;
    match u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()? {
        0xd800..=0xdbff => Some(Half::High),
        0xdc00..=0xdfff => Some(Half::Low),
        _ => None,
    }
}
