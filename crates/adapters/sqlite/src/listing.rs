//! Pages of sessions. Only the conditions that are set are in a statement, so that each choice of
//! them gets its own plan.

use cheliped_sessions::{SessionPage, SessionQuery, SessionState};
use cheliped_types::Timestamp;
use rusqlite::types::Value;
use rusqlite::{Connection, Row, params_from_iter};

use crate::rows::{Json, Statements, bounded, json};

const LISTED: &str = "FROM sessions WHERE updated_at IS NOT NULL";

#[derive(Clone, Default)]
struct Filter {
    sql: String,
    values: Vec<Value>,
}

impl Filter {
    fn and(mut self, condition: &str, value: Option<impl Into<Value>>) -> Self {
        if let Some(value) = value {
            self.sql.extend([" AND ", condition]);
            self.values.push(value.into());
        }
        self
    }

    fn number(&self, db: &Connection, select: &str) -> rusqlite::Result<usize> {
        let sql = format!("{select}{}", self.sql);
        Ok(db.one(&sql, params_from_iter(&self.values), |row| row.get(0))?.unwrap_or(0))
    }

    fn count(&self, db: &Connection) -> rusqlite::Result<usize> {
        self.number(db, &format!("SELECT count(*) {LISTED}"))
    }
}

pub(crate) fn page(db: &Connection, mut query: SessionQuery) -> rusqlite::Result<SessionPage> {
    query.exclude.sort();
    query.exclude.dedup();
    let counted = (Filter::default().and("agent = ?", query.agent))
        .and("archived = ?", query.archived)
        .and("disposable = ?", query.disposable);
    let (first_key, end_key) = query.keys.map(|keys| (keys.start, keys.end)).unzip();
    let searched = (counted.clone().and("session_id = ?", query.session_id))
        .and("key >= ?", first_key)
        .and("key < ?", end_key)
        .and("label = ?", query.label)
        .and("spawned_by = ?", query.spawned_by.map(|key| key.to_string()))
        .and("has_task = ?", query.has_task)
        .and("instr(search, ?)", query.search)
        .and("updated_at >= ?", query.updated_since.map(Timestamp::as_millis));
    let is_search = searched.values.len() > counted.values.len();
    let mut filter = query.exclude.iter().fold(searched, |filter, rest| {
        filter.and("key <> 'agent:' || agent || ':' || ?", Some(rest.clone()))
    });
    let total = if is_search { filter.count(db)? } else { total(db, &counted, &query.exclude)? };

    // Without this limit, a short page would look through all other sessions for more.
    let limit = query.limit.min(total.saturating_sub(query.offset));
    filter.values.extend([limit, query.offset].map(|number| Value::from(bounded(number))));
    let sql = format!(
        "SELECT state, json_quote(key) {LISTED}{} ORDER BY updated_at DESC, key DESC LIMIT ? OFFSET ?",
        filter.sql
    );
    let session = |row: &Row<'_>| {
        let Json(key) = row.get(1)?;
        Ok(json::<SessionState>(row)?.entry.map(|entry| (key, entry)))
    };
    let sessions = db.all(&sql, params_from_iter(&filter.values), session)?;
    Ok(SessionPage::new(sessions.into_iter().flatten().collect(), total))
}

/// From the kept counts, less the few sessions that are `excluded`.
fn total(db: &Connection, filter: &Filter, excluded: &[String]) -> rusqlite::Result<usize> {
    const ALL: &str = "SELECT coalesce(sum(sessions), 0) FROM session_counts WHERE true";
    const NAMED: &str = "key IN (SELECT 'agent:' || agent || ':' || ? FROM session_counts)";
    excluded.iter().try_fold(filter.number(db, ALL)?, |total, rest| {
        Ok(total.saturating_sub(filter.clone().and(NAMED, Some(rest.clone())).count(db)?))
    })
}
