//! Pages of jobs and of history.

use std::cmp::Ordering;

use cheliped_store::{StoreError, Version};

use super::Scheduler;
use crate::storage::{
    Counts, DAMAGED, DISABLED, ENABLED, HistoryEntry, JOBS, JobEntry, LISTED, RUNS, decode,
    decode_history_entry, session_prefix,
};
use crate::{
    Authority, CronEnabledFilter, CronError, CronJob, CronList, CronListParams, CronPage,
    CronRunStatus, CronRuns, CronRunsParams, CronRunsScope, CronSchedule, CronSortDirection,
    CronSortKey, CronStatusFilter,
};

const MAX_PAGE: usize = 200;
const READ_AT_ONCE: usize = 64;
const RUNS_PAGE: usize = 50;

impl Scheduler {
    /// A page of jobs. In the default order, and with no filter but `enabled`, the page comes from an
    /// index. A search reads the jobs that match, unless there are 20,000. Any other list reads
    /// every job.
    pub async fn list(&self, params: CronListParams) -> Result<CronList, CronError> {
        let limit = page_size(params.limit, MAX_PAGE)?;
        let (counts, version) = self.engine.store.counts().await?;
        if let Some((jobs, total)) = self.indexed(&params, limit, counts).await? {
            return Ok(listing(jobs, total, &params, version));
        }
        if let Some(text) = params.query.as_deref().map(folded)
            && counts.searchable
            && let Some(ids) = self.engine.store.mentioning(&text).await?
        {
            return self.list_among(ids.into_iter().collect(), &params, version).await;
        }
        let mut collector = PageCollector::new(params.offset, limit, |a, b| order(a, b, &params));
        let visit =
            |id: &str, json: &[u8]| collector.offer(self.matching(decode(id, json), &params));
        self.engine.store.scan(JOBS, "", visit).await?;
        let (jobs, total) = collector.page();
        Ok(listing(jobs, total, &params, version))
    }

    /// As [`list`](Self::list), among the jobs whose [`Authority`] names the
    /// session `session_key`. Reads only those jobs.
    pub async fn list_for(
        &self,
        session_key: &str,
        params: CronListParams,
    ) -> Result<CronList, CronError> {
        let ids = self.engine.store.ids(&session_prefix(session_key), 0, usize::MAX).await?;
        let (_, version) = self.engine.store.counts().await?;
        self.list_among(ids, &params, version).await
    }

    async fn list_among(
        &self,
        ids: Vec<String>,
        params: &CronListParams,
        version: Option<Version>,
    ) -> Result<CronList, CronError> {
        let store = &self.engine.store;
        let limit = page_size(params.limit, MAX_PAGE)?;
        let mut collector = PageCollector::new(params.offset, limit, |a, b| order(a, b, params));
        for ids in ids.chunks(READ_AT_ONCE) {
            for (id, record) in ids.iter().zip(store.records_of(ids).await?) {
                collector.offer(record.and_then(|it| self.matching(decode(id, &it.value), params)));
            }
        }
        let (jobs, total) = collector.page();
        Ok(listing(jobs, total, params, version))
    }

    /// The jobs that `is_wanted` picks, each with its authority. Reads every job.
    pub async fn filter(
        &self,
        is_wanted: impl Fn(&CronJob, &Authority) -> bool,
    ) -> Result<Vec<(CronJob, Authority)>, CronError> {
        let mut found = Vec::new();
        let visit = |id: &str, json: &[u8]| {
            let stored = decode(id, json).ok().filter(|stored| !stored.removed);
            let job = stored.map(|stored| (stored.job, stored.authority));
            found.extend(job.filter(|(job, authority)| is_wanted(job, authority)));
        };
        self.engine.store.scan(JOBS, "", visit).await?;
        Ok(found)
    }

    /// A page of history. A job's history outlives the job, so an unknown id is no error.
    pub async fn runs(&self, params: CronRunsParams) -> Result<CronRuns, CronError> {
        let limit = page_size(params.limit, RUNS_PAGE)?;
        let prefix = match (&params.id, params.scope) {
            (_, Some(CronRunsScope::All)) | (None, None) => String::new(),
            (Some(id), _) if !id.is_empty() && !id.contains(['/', '\\']) => format!("{id}/"),
            _ => return Err(CronError::invalid("a job's history needs its id")),
        };
        let age = |run: &HistoryEntry| (prefix.is_empty().then_some(run.entry.ts), run.number);
        let direction = params.sort_dir.unwrap_or(CronSortDirection::Descending);
        let mut collector =
            PageCollector::new(params.offset, limit, |a: &HistoryEntry, b: &HistoryEntry| {
                directed(age(a).cmp(&age(b)), direction)
            });
        let visit = |key: &str, json: &[u8]| match decode_history_entry(json) {
            Ok(run) => collector.offer(Some(run).filter(|run| self.is_wanted(run, &params))),
            Err(error) => tracing::warn!(key, %error, "an entry of the cron history is damaged"),
        };
        self.engine.store.scan(RUNS, &prefix, visit).await?;
        let (runs, total) = collector.page();
        let page = page(total, params.offset, limit, runs.len());
        Ok(CronRuns::new(runs.into_iter().map(|run| run.entry).collect::<Vec<_>>(), page))
    }

    /// The page and the total, if the index can give them.
    async fn indexed(
        &self,
        params: &CronListParams,
        limit: usize,
        counts: Counts,
    ) -> Result<Option<(Vec<CronJob>, usize)>, StoreError> {
        let store = &self.engine.store;
        let is_plain = params.sort_by == CronSortKey::NextRun
            && params.sort_dir != Some(CronSortDirection::Descending)
            && params.last_run_status == CronStatusFilter::All
            && params.query.is_none()
            && params.agent_id.is_none()
            && [&params.schedule_kind, &params.trigger].into_iter().flatten().all(|it| it == "all");
        // The index counts damaged jobs, and a list does not.
        if !is_plain || !store.ids(DAMAGED, 0, 1).await?.is_empty() {
            return Ok(None);
        }
        let (prefix, total) = match enabled_filter(params) {
            Some(true) => (ENABLED, counts.enabled),
            Some(false) => (DISABLED, counts.disabled),
            None => (LISTED, counts.total()),
        };
        let mut jobs = Vec::new();
        let ids = store.ids(prefix, params.offset, limit).await?;
        for (id, record) in ids.iter().zip(store.records_of(&ids).await?) {
            match record.map(|record| decode(id, &record.value)) {
                Some(Ok(stored)) if !stored.removed => jobs.push(stored.view()),
                _ => return Ok(None),
            }
        }
        // Jobs may have come or gone since they were counted.
        let total = match jobs.len() {
            0 => total.min(params.offset),
            found if found < limit => params.offset + found,
            found => total.max(params.offset + found),
        };
        Ok(Some((jobs, total)))
    }

    fn matching(
        &self,
        stored: Result<JobEntry, StoreError>,
        params: &CronListParams,
    ) -> Option<CronJob> {
        let stored =
            stored.inspect_err(|error| tracing::error!(%error, "cannot list a job")).ok()?;
        let job = &stored.job;
        let kind = match job.schedule {
            CronSchedule::At(_) => "at",
            CronSchedule::Every(_) => "every",
            CronSchedule::Cron(_) => "cron",
        };
        let is_match = !stored.removed
            && enabled_filter(params).is_none_or(|enabled| enabled == job.enabled)
            && self.is_of_agent(job.agent_id.as_deref(), params.agent_id.as_deref())
            && params.schedule_kind.as_deref().is_none_or(|it| it == "all" || it == kind)
            && params.trigger.as_deref() != Some("conditional")
            && has_status(job.state.last_run_status, params.last_run_status)
            && mentions(stored.words(), params.query.as_deref());
        is_match.then(|| stored.view())
    }

    fn is_wanted(
        &self,
        HistoryEntry { agent_id, entry, .. }: &HistoryEntry,
        params: &CronRunsParams,
    ) -> bool {
        let run = &entry.run;
        let status_matches = match params.statuses.as_slice() {
            [] => has_status(run.status, params.status),
            wanted => run.status.is_some_and(|status| wanted.contains(&status)),
        };
        let delivery_matches = match params.delivery_statuses.as_slice() {
            [] => params.delivery_status.is_none() || params.delivery_status == run.delivery_status,
            wanted => run.delivery_status.is_some_and(|status| wanted.contains(&status)),
        };
        let texts = [&run.summary, &run.error, &entry.job_name].into_iter().flatten();
        status_matches
            && delivery_matches
            && (params.run_id.is_none() || params.run_id == run.run_id)
            && self.is_of_agent(agent_id.as_deref(), params.agent_id.as_deref())
            && mentions(texts, params.query.as_deref())
    }

    fn is_of_agent(&self, agent_id: Option<&str>, wanted: Option<&str>) -> bool {
        wanted.is_none_or(|wanted| {
            wanted.eq_ignore_ascii_case(agent_id.unwrap_or(&self.engine.settings().default_agent))
        })
    }
}

/// Picks one page out of items that come in any order, and holds little more than the items up to
/// the end of that page.
struct PageCollector<T, Order> {
    items: Vec<T>,
    total: usize,
    offset: usize,
    end: usize,
    order: Order,
}

impl<T, Order: Fn(&T, &T) -> Ordering> PageCollector<T, Order> {
    fn new(offset: usize, limit: usize, order: Order) -> Self {
        Self { items: Vec::new(), total: 0, offset, end: offset.saturating_add(limit), order }
    }

    fn offer(&mut self, item: Option<T>) {
        self.total += usize::from(item.is_some());
        self.items.extend(item);
        if self.items.len() > self.end.saturating_mul(2) {
            self.trim();
        }
    }

    fn trim(&mut self) {
        self.items.sort_by(&self.order);
        self.items.truncate(self.end);
    }

    /// The page, and how many items there were.
    fn page(mut self) -> (Vec<T>, usize) {
        self.trim();
        (self.items.into_iter().skip(self.offset).collect(), self.total)
    }
}

/// Whether only enabled or only disabled jobs are wanted.
fn enabled_filter(params: &CronListParams) -> Option<bool> {
    match params.enabled {
        Some(CronEnabledFilter::Enabled) => Some(true),
        Some(CronEnabledFilter::Disabled) => Some(false),
        Some(_) => None,
        None => (!params.include_disabled).then_some(true),
    }
}

fn order(a: &CronJob, b: &CronJob, params: &CronListParams) -> Ordering {
    let direction = params.sort_dir.unwrap_or(CronSortDirection::Ascending);
    let by_key = match params.sort_by {
        CronSortKey::Name => directed(a.name.to_lowercase().cmp(&b.name.to_lowercase()), direction),
        CronSortKey::Updated => directed(a.updated_at_ms.cmp(&b.updated_at_ms), direction),
        _ => (a.next_run_at_ms.is_none().cmp(&b.next_run_at_ms.is_none()))
            .then(directed(a.next_run_at_ms.cmp(&b.next_run_at_ms), direction)),
    };
    by_key.then_with(|| a.id.cmp(&b.id))
}

fn directed(order: Ordering, direction: CronSortDirection) -> Ordering {
    if direction == CronSortDirection::Descending { order.reverse() } else { order }
}

fn has_status(status: Option<CronRunStatus>, wanted: CronStatusFilter) -> bool {
    wanted == CronStatusFilter::All
        || wanted.as_str() == status.map_or("unknown", CronRunStatus::as_str)
}

fn folded(query: &str) -> String {
    query.trim().to_lowercase()
}

fn mentions<'a>(mut texts: impl Iterator<Item = &'a String>, query: Option<&str>) -> bool {
    let query = query.map(folded);
    query.is_none_or(|query| texts.any(|text| text.to_lowercase().contains(&query)))
}

fn page_size(limit: Option<usize>, default: usize) -> Result<usize, CronError> {
    Some(limit.unwrap_or(default))
        .filter(|limit| (1..=MAX_PAGE).contains(limit))
        .ok_or_else(|| CronError::invalid(format!("limit must be from 1 to {MAX_PAGE}")))
}

fn page(total: usize, offset: usize, limit: usize, found: usize) -> CronPage {
    let offset = offset.min(total);
    let next = Some(offset + found).filter(|&next| next < total);
    CronPage::new(total, offset, limit, next).has_more(next.is_some())
}

fn listing(
    jobs: Vec<CronJob>,
    total: usize,
    params: &CronListParams,
    version: Option<Version>,
) -> CronList {
    let limit = params.limit.unwrap_or(total.clamp(1, MAX_PAGE));
    let page = page(total, params.offset, limit, jobs.len());
    CronList::new(jobs, format!("{:x}", version.map_or(0, i64::from)), page)
}
