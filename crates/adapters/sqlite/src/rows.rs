//! Between rows and values, and between SQLite's errors and the ports'.

use cheliped_store::{StoreError, Versioned, WriteError};
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSqlOutput, ValueRef};
use rusqlite::{Connection, ErrorCode, Params, Row, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A value in a column of JSON text.
pub(crate) struct Json<T>(pub(crate) T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        let text = serde_json::to_string(&self.0);
        text.map(Into::into).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Json).map_err(FromSqlError::other)
    }
}

/// Reads a row of one JSON column.
pub(crate) fn json<T: DeserializeOwned>(row: &Row<'_>) -> rusqlite::Result<T> {
    row.get(0).map(|Json(value)| value)
}

/// Reads a row of a JSON column and a version.
pub(crate) fn versioned<T: DeserializeOwned>(row: &Row<'_>) -> rusqlite::Result<Versioned<T>> {
    Ok(Versioned { value: json(row)?, version: row.get::<_, i64>(1)?.into() })
}

/// A count or a position as SQLite takes it. Anything larger is as good as endless.
pub(crate) fn bounded(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// Statements that are prepared once for each connection.
pub(crate) trait Statements {
    fn run(&self, sql: &str, params: impl Params) -> rusqlite::Result<usize>;

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Vec<T>>;

    fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Option<T>> {
        Ok(self.all(sql, params, read)?.pop())
    }
}

impl Statements for Connection {
    fn run(&self, sql: &str, params: impl Params) -> rusqlite::Result<usize> {
        self.prepare_cached(sql)?.execute(params)
    }

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Vec<T>> {
        self.prepare_cached(sql)?.query_map(params, read)?.collect()
    }
}

/// Why a conditional write changed nothing.
pub(crate) enum Rejected {
    /// The write's condition does not hold.
    Condition(WriteError),
    Sqlite(rusqlite::Error),
}

impl From<WriteError> for Rejected {
    fn from(error: WriteError) -> Self {
        Self::Condition(error)
    }
}

impl From<rusqlite::Error> for Rejected {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

pub(crate) fn store_error(error: &rusqlite::Error) -> StoreError {
    use rusqlite::Error::{FromSqlConversionFailure, ToSqlConversionFailure};

    let cause = error.to_string().into();
    match (error, error.sqlite_error_code()) {
        (_, Some(ErrorCode::DiskFull)) => StoreError::Full,
        (FromSqlConversionFailure(..) | ToSqlConversionFailure(_), _)
        | (_, Some(ErrorCode::DatabaseCorrupt)) => StoreError::Damaged(cause),
        _ => StoreError::Unavailable(cause),
    }
}

pub(crate) fn closed() -> StoreError {
    StoreError::Unavailable("the SQLite store is closed".into())
}
