//! A commit of the ledger, as its share of the arguments of `commit_sessions`.

use std::time::Duration;

use cheliped_admission::Commit;
use cheliped_store::{StoreError, Unique, WriteError};

use crate::batch::Call;
use crate::database::{Database, Params};
use crate::error::QueryError;
use crate::rows::{Tuple, bytes};
use crate::tables;

pub(crate) struct Rows {
    key: Vec<u8>,
    expected: Option<i64>,
    state: Tuple,
    erases_transcript: bool,
    entries: Vec<Tuple>,
    new_runs: Vec<Tuple>,
    changed_runs: Vec<Tuple>,
    deliveries: Vec<Tuple>,
    size: usize,
}

impl Rows {
    pub(crate) fn of(commit: &Commit) -> Result<Self, StoreError> {
        let write = &commit.session;
        let entries = write.append.iter().map(|entry| tables::entry(&write.key, entry));
        let rows = Self {
            key: bytes(write.key.as_str()),
            expected: write.expected.map(i64::from),
            state: tables::session(&write.key, write.next.as_ref())?,
            erases_transcript: write.erase_transcript,
            entries: entries.collect::<Result<_, _>>()?,
            new_runs: commit.new_runs.iter().map(tables::run).collect::<Result<_, _>>()?,
            changed_runs: commit.changed_runs.iter().map(tables::run).collect::<Result<_, _>>()?,
            deliveries: tables::new_deliveries(&commit.deliveries)?,
            size: 0,
        };
        let lists = [&rows.entries, &rows.new_runs, &rows.changed_runs, &rows.deliveries];
        let size = lists.into_iter().flatten().chain([&rows.state]).map(Tuple::size).sum();
        Ok(Self { size, ..rows })
    }
}

impl Call for Rows {
    type Answer = Result<(), WriteError>;

    /// A transaction costs the server far more than one further commit within it.
    const LINGER: Duration = Duration::from_millis(10);

    async fn make(db: &Database, commits: &[Self]) -> Result<Vec<Self::Answer>, QueryError> {
        const SQL: &str = "SELECT * FROM commit_sessions($1, $2, $3, $4, $5, $6, $7, $8, $9)";
        let all = || commits.iter();
        let params: &Params<'_> = &[
            &Vec::from_iter(all().map(|it| &it.key)),
            &Vec::from_iter(all().map(|it| it.expected)),
            &Vec::from_iter(all().map(|it| &it.state)),
            &Vec::from_iter(all().filter(|it| it.erases_transcript).map(|it| &it.key)),
            &Vec::from_iter(all().flat_map(|it| &it.entries)),
            &Vec::from_iter(all().flat_map(|it| &it.new_runs)),
            &Vec::from_iter(all().flat_map(|it| &it.changed_runs)),
            &Vec::from_iter(all().flat_map(|it| it.deliveries.iter().map(|_| &it.key))),
            &Vec::from_iter(all().flat_map(|it| &it.deliveries)),
        ];
        let row = db.query(SQL, params).await?.pop().ok_or(QueryError::Closed)?;
        let (done, taken): (Vec<&[u8]>, Vec<&[u8]>) = (row.try_get(0)?, row.try_get(1)?);
        let answer = |commit: &Self| match commit.key.as_slice() {
            key if done.contains(&key) => Ok(()),
            key if taken.contains(&key) => Err(WriteError::Taken(Unique::RunKey)),
            _ => Err(WriteError::Conflict),
        };
        Ok(all().map(answer).collect())
    }

    fn size(&self) -> usize {
        self.size
    }

    fn goes_with(&self, other: &Self) -> bool {
        self.key != other.key
    }
}
