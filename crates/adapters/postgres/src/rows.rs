//! Between values and rows.

use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use cheliped_store::{BoxError, StoreError, Versioned};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, IsNull, Kind, ToSql, Type, to_sql_checked};

/// Well within the 2,704 bytes of an index entry.
const MAX_INDEXED: usize = 1024;

/// One column of a [`Tuple`].
pub(crate) trait Cell: ToSql + Send + Sync {
    /// The length of a value that has one.
    fn size(&self) -> usize {
        0
    }
}

impl Cell for bool {}

impl Cell for i64 {}

impl Cell for Vec<u8> {
    fn size(&self) -> usize {
        self.len()
    }
}

impl<T: Cell> Cell for Option<T> {
    fn size(&self) -> usize {
        self.as_ref().map_or(0, T::size)
    }
}

/// A whole row as one parameter, so that a statement can take any number of them in an array.
#[derive(Debug)]
pub(crate) struct Tuple(pub(crate) Vec<Box<dyn Cell>>);

impl Tuple {
    /// About how many bytes the row has.
    pub(crate) fn size(&self) -> usize {
        self.0.iter().map(|cell| cell.size()).sum()
    }
}

/// A [`Tuple`] of these columns, in the order of the row's type.
macro_rules! tuple {
    ($($cell:expr),* $(,)?) => { $crate::rows::Tuple(vec![$(Box::new($cell)),*]) };
}
pub(crate) use tuple;

impl ToSql for Tuple {
    /// The number of columns, and then each one's type, length and bytes.
    fn to_sql(&self, row_type: &Type, out: &mut BytesMut) -> Result<IsNull, BoxError> {
        let fields = match row_type.kind() {
            Kind::Composite(fields) if fields.len() == self.0.len() => fields,
            _ => return Err(format!("{row_type} has other columns than this release knows").into()),
        };
        out.put_i32(fields.len().try_into()?);
        let mut value = BytesMut::new();
        for (field, cell) in fields.iter().zip(&self.0) {
            value.clear();
            let length = match cell.to_sql_checked(field.type_(), &mut value)? {
                IsNull::Yes => -1,
                IsNull::No => value.len().try_into()?,
            };
            out.put_u32(field.type_().oid());
            out.put_i32(length);
            out.put_slice(&value);
        }
        Ok(IsNull::No)
    }

    fn accepts(row_type: &Type) -> bool {
        matches!(row_type.kind(), Kind::Composite(_))
    }

    to_sql_checked!();
}

/// Text for a `bytea` column.
pub(crate) fn bytes(text: impl AsRef<[u8]>) -> Vec<u8> {
    text.as_ref().to_vec()
}

/// Text of any length for an indexed column that is only ever compared for equality. Long text is
/// hashed, behind a byte that UTF-8 does not have.
pub(crate) fn indexed(text: impl AsRef<[u8]>) -> Vec<u8> {
    match text.as_ref() {
        short if short.len() <= MAX_INDEXED => short.to_vec(),
        long => [0xff].into_iter().chain(Sha256::digest(long)).collect(),
    }
}

/// `name` as an SQL identifier.
pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A count or a position as PostgreSQL takes it. Anything larger is as good as endless, and this
/// much can still be added to a time.
pub(crate) fn bounded(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX).min(i64::MAX / 2)
}

pub(crate) fn millis(duration: Duration) -> i64 {
    bounded(duration.as_millis())
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<Vec<u8>, StoreError> {
    Ok(serde_json::to_vec(value)?)
}

pub(crate) fn column<'a, T: FromSql<'a>>(row: &'a Row, index: usize) -> Result<T, StoreError> {
    row.try_get(index).map_err(damaged)
}

pub(crate) fn text(row: &Row, index: usize) -> Result<&str, StoreError> {
    str::from_utf8(column(row, index)?).map_err(damaged)
}

/// Reads the first column.
pub(crate) fn binary(row: &Row) -> Result<Bytes, StoreError> {
    column(row, 0).map(Bytes::copy_from_slice)
}

/// Reads the first column as JSON.
pub(crate) fn json<T: DeserializeOwned>(row: &Row) -> Result<T, StoreError> {
    Ok(serde_json::from_slice(column(row, 0)?)?)
}

/// Reads a JSON column and a version.
pub(crate) fn versioned<T: DeserializeOwned>(row: &Row) -> Result<Versioned<T>, StoreError> {
    Ok(Versioned { value: json(row)?, version: column::<i64>(row, 1)?.into() })
}

pub(crate) fn damaged(error: impl Into<BoxError>) -> StoreError {
    StoreError::Damaged(error.into())
}
