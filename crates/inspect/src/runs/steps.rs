//! A run's steps, read back from its session's transcript.

use cheliped_admission::Run;
use cheliped_agents::Store;
use cheliped_protocol::wire::{RunStep, RunStepKind};
use cheliped_sessions::{SessionKey, TranscriptEntry};
use cheliped_store::StoreError;
use cheliped_types::{Message, Note, Timestamp, text};

use super::PREVIEW_CHARS;

const BATCH: u64 = 64;
const MAX_BATCHES: usize = 32;

/// The steps, and whether there may be more.
pub(super) async fn of(store: &dyn Store, run: &Run) -> Result<(Vec<RunStep>, bool), StoreError> {
    let mut steps = Vec::<RunStep>::new();
    let Some(started_at) = run.started_at else { return Ok((steps, false)) };
    let end = store.session(&run.session).await?.map_or(0, |state| state.value.log.end);
    let mut next = first_since(store, &run.session, started_at, end).await?;
    for _ in 0..MAX_BATCHES {
        let entries = store.transcript(&run.session, next..end.min(next + BATCH)).await?;
        for entry in entries.iter().filter(|entry| entry.run.as_ref() == Some(run.key())) {
            let before = steps.last().map_or(started_at, |step| step.at);
            steps.extend(step(entry, &entry.message, before));
        }
        next += BATCH;
        let is_past = entries.last().zip(run.ending()).is_some_and(|(last, end)| last.at > end.at);
        if is_past || next >= end {
            return Ok((steps, false));
        }
    }
    Ok((steps, true))
}

/// The position of the first entry that is no older than `time`. A run does not note where it
/// began, which would cost every turn something, so this bisects.
async fn first_since(
    store: &dyn Store,
    session: &SessionKey,
    time: Timestamp,
    end: u64,
) -> Result<u64, StoreError> {
    let mut low = 0;
    let mut high = end;
    while low < high {
        let middle = low.midpoint(high);
        // An edit leaves a gap in the positions.
        let (mut found, mut width) = (Vec::new(), 0);
        while found.is_empty() && middle + width < high {
            let start = middle + width;
            width = (2 * width).max(1);
            found = store.transcript(session, start..high.min(middle + width)).await?;
        }
        match found.first() {
            Some(entry) if entry.at < time => low = entry.seq + 1,
            _ => high = middle,
        }
    }
    Ok(low)
}

fn step(entry: &TranscriptEntry, message: &Message, before: Timestamp) -> Option<RunStep> {
    let new = |kind, said: &str| {
        RunStep::new(
            kind,
            entry.at,
            entry.at.millis_since(before),
            text::preview(said, PREVIEW_CHARS),
        )
    };
    Some(match message {
        Message::User(input) => new(RunStepKind::Input, &input.text),
        Message::Assistant(response) => {
            let calls = response.tool_calls().map(|call| {
                format!(" {}({})", call.name, text::prefix(&call.arguments, PREVIEW_CHARS))
            });
            let said = response.text() + &calls.collect::<String>();
            new(RunStepKind::Model, said.trim())
                .name(response.model.as_ref().map(ToString::to_string))
                .usage(response.usage)
                .retries(Vec::from_iter(
                    response.retries.iter().map(|it| format!("{}: {}", it.model, it.kind)),
                ))
        }
        Message::ToolResult(result) => {
            new(RunStepKind::Tool, &result.text).name(result.name.clone()).is_error(result.is_error)
        }
        Message::Notice(notice) => new(RunStepKind::Notice, &notice.text),
        Message::Note(Note::Compaction { summary, .. }) => new(RunStepKind::Compaction, summary),
        Message::Note(Note::FlushStep(inner)) => step(entry, inner, before)?,
        _ => return None,
    })
}
