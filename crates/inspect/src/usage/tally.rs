//! Sums of a transcript's entries.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::AddAssign;

use cheliped_protocol::wire::{
    DayUsage, MessageCounts, SessionUsage, ToolCount, ToolUsage, UsageShare, UsageTotals,
};
use cheliped_sessions::TranscriptEntry;
use cheliped_types::{Message, Note, NoticeKind, Timestamp, Usage};
use jiff::civil::Date;

#[derive(Clone, Copy, Default)]
pub(super) struct Sum {
    usage: Usage,
    responses: u64,
    unpriced: u64,
}

#[derive(Default)]
pub(super) struct Tally {
    pub(super) sum: Sum,
    pub(super) messages: MessageCounts,
    tools: BTreeMap<String, u64>,
    /// By provider and model.
    models: BTreeMap<(String, String), Sum>,
    days: BTreeMap<Date, (Sum, MessageCounts)>,
    span: Option<(Timestamp, Timestamp)>,
}

impl AddAssign for Sum {
    fn add_assign(&mut self, other: Self) {
        self.usage += other.usage;
        self.responses += other.responses;
        self.unpriced += other.unpriced;
    }
}

impl Sum {
    pub(super) fn totals(self) -> UsageTotals {
        let usage = self.usage;
        UsageTotals::new(
            usage.input,
            usage.output,
            usage.cache_read,
            usage.cache_write,
            usage.total(),
            usage.dollars(),
            self.unpriced,
        )
    }

    pub(super) fn share(self) -> UsageShare {
        UsageShare::new(self.responses, self.totals())
    }
}

fn count(counts: &mut MessageCounts, message: &Message) {
    match message {
        Message::User(_) => counts.user += 1,
        Message::Assistant(response) => {
            counts.assistant += 1;
            counts.tool_calls += response.tool_calls().count() as u64;
        }
        Message::ToolResult(result) => {
            counts.tool_results += 1;
            counts.errors += u64::from(result.is_error);
        }
        Message::Notice(notice) => counts.errors += u64::from(notice.kind == NoticeKind::Failure),
        _ => {}
    }
    counts.total = counts.user + counts.assistant;
}

impl Tally {
    pub(super) fn add(&mut self, entry: &TranscriptEntry, date: Date) {
        let (first, last) = self.span.unwrap_or((entry.at, entry.at));
        self.span = Some((first.min(entry.at), last.max(entry.at)));
        let (day, counts) = self.days.entry(date).or_default();
        count(counts, &entry.message);
        count(&mut self.messages, &entry.message);
        let message = match &entry.message {
            Message::Note(Note::FlushStep(step)) => step,
            other => other,
        };
        let Message::Assistant(response) = message else { return };
        response
            .tool_calls()
            .for_each(|call| *self.tools.entry(call.name.clone()).or_default() += 1);
        let is_copy = entry.run.is_none() && cheliped_types::is_default(&response.usage);
        let Some(model) = response.model.clone().filter(|_| !is_copy) else { return };
        let sum = Sum {
            usage: response.usage,
            responses: 1,
            unpriced: u64::from(response.usage.cost_micros == 0),
        };
        for total in
            [&mut self.sum, day, self.models.entry((model.provider, model.model)).or_default()]
        {
            *total += sum;
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.span.is_none()
    }

    pub(super) fn of_session(&self) -> SessionUsage {
        let (first, last) = self.span.unzip();
        SessionUsage::new(
            self.sum.totals(),
            self.messages,
            self.tools(),
            self.models(),
            self.days(),
        )
        .first_activity(first)
        .last_activity(last)
    }

    pub(super) fn tools(&self) -> ToolUsage {
        let mut tools =
            Vec::from_iter(self.tools.iter().map(|(name, count)| ToolCount::new(name, *count)));
        tools.sort_by_key(|tool| Reverse(tool.count));
        ToolUsage::new(self.tools.values().sum::<u64>(), tools.len(), tools)
    }

    pub(super) fn models(&self) -> Vec<UsageShare> {
        self.models
            .iter()
            .map(|((provider, model), sum)| {
                sum.share().provider(provider.clone()).model(model.clone())
            })
            .collect()
    }

    pub(super) fn providers(&self) -> Vec<UsageShare> {
        let mut providers = BTreeMap::<&str, Sum>::new();
        self.models
            .iter()
            .for_each(|((provider, _), sum)| *providers.entry(provider).or_default() += *sum);
        providers.into_iter().map(|(provider, sum)| sum.share().provider(provider)).collect()
    }

    pub(super) fn days(&self) -> Vec<DayUsage> {
        let days = self.days.iter().map(|(date, (sum, counts))| {
            DayUsage::new(
                date.to_string(),
                sum.usage.total(),
                sum.usage.dollars(),
                counts.total,
                counts.tool_calls,
                counts.errors,
                sum.totals(),
            )
        });
        days.collect()
    }
}
