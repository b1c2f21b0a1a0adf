//! OpenClaw's transcript: a tree of events, of which one branch is the conversation.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead, Read};

use cheliped_store::BoxError;
use ruzstd::decoding::StreamingDecoder;
use serde::{Deserialize, Deserializer};

use crate::transcript::Body;

const MAX_UNPACKED_BYTES: u64 = 1 << 30;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Event {
    pub(crate) id: Option<String>,
    /// Null at the root. Where it is absent, the event follows the one before it.
    #[serde(default, deserialize_with = "present")]
    parent_id: Option<Option<String>>,
    pub(crate) timestamp: Option<String>,
    #[serde(flatten)]
    pub(crate) body: Body,
}

fn present<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(input).map(Some)
}

pub(crate) struct Events {
    /// The events of the active branch, starting at the root.
    pub(crate) branch: Vec<Event>,
    /// How many messages are on other branches.
    pub(crate) abandoned: usize,
    pub(crate) unreadable: usize,
}

/// A line of a cold archive.
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Archived {
    Event {
        row: EventRow,
    },
    Active {
        row: ActiveRow,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct EventRow {
    seq: i64,
    event_json: String,
}

#[derive(Deserialize)]
struct ActiveRow {
    event_seq: i64,
}

impl Events {
    /// `active` has the numbers of the branch's rows, unless it has not been worked out.
    pub(crate) fn from_rows(rows: Vec<(i64, Option<Event>)>, active: &[i64]) -> Self {
        let unreadable = rows.iter().filter(|(_, event)| event.is_none()).count();
        let mut rows: BTreeMap<_, _> =
            rows.into_iter().filter_map(|(seq, event)| Some((seq, event?))).collect();
        let active = if active.is_empty() { last_branch(&rows) } else { active.to_vec() };
        let branch = active.iter().filter_map(|seq| rows.remove(seq)).collect();
        let abandoned = rows.values().filter(|it| matches!(it.body, Body::Message { .. })).count();
        Self { branch, abandoned, unreadable }
    }

    pub(crate) fn from_lines(lines: impl BufRead) -> io::Result<Self> {
        let mut rows = Vec::new();
        for (seq, line) in (0..).zip(lines.split(b'\n')) {
            let line = line?;
            if !line.trim_ascii().is_empty() {
                rows.push((seq, serde_json::from_slice(&line).ok()));
            }
        }
        Ok(Self::from_rows(rows, &[]))
    }

    pub(crate) fn from_archive(packed: &[u8]) -> Result<Self, BoxError> {
        let damaged =
            |error: &dyn ToString| format!("its archive is damaged: {}", error.to_string());
        let lines = decompress(packed).map_err(|error| damaged(&error))?;
        let mut rows = Vec::new();
        let mut active = Vec::new();
        for line in serde_json::Deserializer::from_slice(&lines).into_iter() {
            match line.map_err(|error| damaged(&error))? {
                Archived::Event { row } => {
                    rows.push((row.seq, serde_json::from_str(&row.event_json).ok()))
                }
                Archived::Active { row } => active.push(row.event_seq),
                Archived::Other => {}
            }
        }
        Ok(Self::from_rows(rows, &active))
    }
}

/// The way from the root to the event that was written last. A parent that is lost is bridged.
fn last_branch(rows: &BTreeMap<i64, Event>) -> Vec<i64> {
    let mut by_id = HashMap::new();
    let mut parents = HashMap::new();
    let mut last = None;
    for (&seq, event) in rows {
        let named = match &event.body {
            Body::Leaf { target_id } => Some(target_id),
            _ => event.parent_id.as_ref(),
        };
        let parent = match named {
            Some(Some(id)) => by_id.get(id).copied().or(last),
            Some(None) => None,
            None => last,
        };
        parents.extend(parent.map(|parent| (seq, parent)));
        by_id.extend(event.id.as_ref().map(|id| (id, seq)));
        last = Some(seq);
    }
    let mut branch = Vec::from_iter(std::iter::successors(last, |seq| parents.get(seq).copied()));
    branch.reverse();
    branch
}

pub(crate) fn decompress(mut packed: &[u8]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while !packed.is_empty() {
        let frame = StreamingDecoder::new(&mut packed).map_err(io::Error::other)?;
        frame.take(MAX_UNPACKED_BYTES - bytes.len() as u64).read_to_end(&mut bytes)?;
        if bytes.len() as u64 == MAX_UNPACKED_BYTES {
            return Err(io::Error::other("it unpacks to 1 GiB or more"));
        }
    }
    Ok(bytes)
}
