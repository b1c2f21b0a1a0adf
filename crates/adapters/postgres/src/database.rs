//! Connections: their settings, their pool, and the deadline on every statement.

use std::sync::Arc;
use std::time::Duration;

use cheliped_store::StoreError;
use deadpool_postgres::{
    ClientWrapper, Connect, Hook, HookError, Manager, Object, Pool, QueueMode,
};
use futures::future::BoxFuture;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Config, Error, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::OpenError;
use crate::error::QueryError;
use crate::rows::{column, quoted};

pub(crate) type Params<'a> = [&'a (dyn ToSql + Sync)];

/// A connection that has rested for longer is checked before it is used.
const TRUSTED_FOR: Duration = Duration::from_secs(2);
/// How often a statement is sent, while the server undoes it to end a deadlock.
const TRIES: usize = 3;
/// What one call does not prune is left for the next.
const MAX_PRUNE_BATCHES: usize = 1000;

/// The join leaves out the settings that an older server lacks.
///
/// The timeouts rid the server of a client that has stopped. Every statement has an index, but a
/// plan that was cached while a table was small would go on scanning it. And a write must be on
/// disk when it returns, whatever the server's default.
const SETTINGS: &str = "
    SELECT set_config(name, wanted, false) FROM (VALUES
        ('search_path', $1),
        ('statement_timeout', $2),
        ('transaction_timeout', $3),
        ('idle_in_transaction_session_timeout', $3),
        ('tcp_user_timeout', '60s'),
        ('default_transaction_isolation', 'read committed'),
        ('enable_seqscan', 'off'),
        ('jit', 'off'),
        ('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'))
    ) AS settings (name, wanted) JOIN pg_catalog.pg_settings USING (name)";

/// For a connection that is taken out of the pool for one long transaction.
const NO_TIMEOUTS: &str = "
    SELECT set_config(name, '0', false) FROM pg_catalog.pg_settings
    WHERE name IN ('statement_timeout', 'transaction_timeout');
    RESET enable_seqscan";

/// All that it takes to make a connection.
#[derive(Clone)]
pub(crate) struct Connector {
    pub(crate) config: Config,
    pub(crate) tls: MakeRustlsConnect,
    pub(crate) schema: Arc<str>,
    pub(crate) timeout: Duration,
}

impl Connector {
    pub(crate) async fn apply_settings(&self, client: &Client) -> Result<(), Error> {
        let path = format!("{}, pg_temp", quoted(&self.schema));
        // The server gives up first, so that a slow statement does not cost its connection.
        let [statement, transaction] =
            [self.timeout * 4 / 5, self.timeout].map(|limit| limit.as_millis().to_string());
        client.execute(SETTINGS, &[&path, &statement, &transaction]).await.map(drop)
    }
}

impl Connect for Connector {
    fn connect(&self, _: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), Error>> {
        Box::pin(async {
            let (client, mut connection) = self.config.connect(self.tls.clone()).await?;
            // Not spawned yet, so that giving up on a silent server closes the socket.
            tokio::select! {
                applied = self.apply_settings(&client) => applied?,
                Err(error) = &mut connection => return Err(error),
            }
            // Whoever is using the connection hears of its end.
            Ok((client, tokio::spawn(async { drop(connection.await) })))
        })
    }
}

#[derive(Clone)]
pub(crate) struct Database {
    pool: Pool,
    pub(crate) timeout: Duration,
}

impl Database {
    pub(crate) fn new(connector: Connector, size: usize) -> Result<Self, OpenError> {
        let limit = connector.timeout;
        let health_check = Hook::async_fn(move |client: &mut ClientWrapper, metrics| {
            Box::pin(async move {
                let is_alive = !client.is_closed()
                    && (metrics.last_used() < TRUSTED_FOR
                        || matches!(
                            timeout(limit / 4, client.check_connection()).await,
                            Ok(Ok(()))
                        ));
                if is_alive { Ok(()) } else { Err(HookError::message("the connection is dead")) }
            })
        });
        let manager = Manager::from_connect(Config::new(), connector, Default::default());
        // The connection that was used last has the warmest caches.
        let pool = Pool::builder(manager).queue_mode(QueueMode::Lifo);
        let pool = pool.max_size(size).pre_recycle(health_check).build();
        Ok(Self { pool: pool.map_err(|error| OpenError::Failed(error.into()))?, timeout: limit })
    }

    /// Runs one statement as a transaction of its own. It is prepared once for each connection.
    pub(crate) async fn query(
        &self,
        sql: &str,
        params: &Params<'_>,
    ) -> Result<Vec<Row>, QueryError> {
        let deadline = Instant::now() + self.timeout;
        let client = self.by(deadline, self.pool.get()).await?;
        let run = async {
            let statement = client.prepare_cached(sql).await?;
            for _ in 1..TRIES {
                match client.query(&statement, params).await {
                    Err(error) if error.code() == Some(&SqlState::T_R_DEADLOCK_DETECTED) => {}
                    result => return result,
                }
            }
            client.query(&statement, params).await
        };
        let result = self.by(deadline, run).await;
        if result.as_ref().is_err_and(|error| !error.is_refusal()) {
            // If the server has gone, or has become a standby, the idle ones are no better.
            drop(Object::take(client));
            self.pool.retain(|_, _| false);
        }
        result
    }

    /// Runs a statement, and reads each of its rows.
    pub(crate) async fn all<T>(
        &self,
        sql: &str,
        params: &Params<'_>,
        read: impl Fn(&Row) -> Result<T, StoreError>,
    ) -> Result<Vec<T>, StoreError> {
        self.query(sql, params).await?.iter().map(read).collect()
    }

    /// As [`all`](Self::all), for a statement with at most one row.
    pub(crate) async fn one<T>(
        &self,
        sql: &str,
        params: &Params<'_>,
        read: impl Fn(&Row) -> Result<T, StoreError>,
    ) -> Result<Option<T>, StoreError> {
        Ok(self.all(sql, params, read).await?.pop())
    }

    /// Runs a statement for its effect.
    pub(crate) async fn run(&self, sql: &str, params: &Params<'_>) -> Result<(), StoreError> {
        Ok(self.query(sql, params).await.map(drop)?)
    }

    /// Deletes the rows of `table` that a clause such as `WHERE … LIMIT …` chooses, and counts
    /// them. It passes over the rows that another node is changing or deleting.
    pub(crate) async fn delete(
        &self,
        table: &str,
        choice: &str,
        params: &Params<'_>,
    ) -> Result<usize, StoreError> {
        let sql = format!(
            "WITH gone AS (
                DELETE FROM {table}
                WHERE ctid = ANY (ARRAY(SELECT ctid FROM {table} {choice} FOR UPDATE SKIP LOCKED))
                RETURNING 1
            ) SELECT count(*) FROM gone"
        );
        let count = self.one(&sql, params, |row| column::<i64>(row, 0)).await?;
        Ok(count.and_then(|count| count.try_into().ok()).unwrap_or(0))
    }

    /// Deletes the rows that meet `condition`, in batches that each end well before the deadline.
    pub(crate) async fn prune(
        &self,
        table: &str,
        condition: &str,
        params: &Params<'_>,
        batch: usize,
    ) -> Result<(), StoreError> {
        let choice = format!("WHERE {condition} LIMIT {batch}");
        for _ in 0..MAX_PRUNE_BATCHES {
            if self.delete(table, &choice, params).await? < batch {
                break;
            }
        }
        Ok(())
    }

    /// A connection without a limit on statements. Dropping it undoes its open transaction.
    pub(crate) async fn without_timeouts(&self) -> Result<ClientWrapper, QueryError> {
        let deadline = Instant::now() + self.timeout;
        let client = Object::take(self.by(deadline, self.pool.get()).await?);
        self.by(deadline, client.batch_execute(NO_TIMEOUTS)).await?;
        Ok(client)
    }

    pub(crate) fn close(&self) {
        self.pool.close();
    }

    async fn by<T>(
        &self,
        deadline: Instant,
        work: impl Future<Output = Result<T, impl Into<QueryError>>>,
    ) -> Result<T, QueryError> {
        let result = timeout_at(deadline, work).await;
        result.map_err(|_| QueryError::Timeout(self.timeout))?.map_err(Into::into)
    }
}

/// Gives `work` up after `limit`.
pub(crate) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, QueryError> {
    Ok(timeout(limit, work).await.map_err(|_| QueryError::Timeout(limit))??)
}
