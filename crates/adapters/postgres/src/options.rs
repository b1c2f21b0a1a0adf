use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use cheliped_store::Clock;

use crate::bus::Relay;
use crate::database::{Connector, Database};
use crate::url::Url;
use crate::{Batchers, OpenError, OptionsError, Postgres, migrate, tls};

/// PostgreSQL cuts longer names short.
const MAX_NAME: usize = 63;

/// How to open a [`Postgres`] store.
#[derive(Clone)]
pub struct PostgresOptions {
    url: Url,
    schema: Arc<str>,
    pool_size: usize,
    timeout: Duration,
    clock: Option<Arc<dyn Clock>>,
}

impl PostgresOptions {
    /// Creates the options for the database at `url`, which is written as for `psql`:
    /// `postgres://user:password@host:port/database?sslmode=verify-full&sslrootcert=ca.pem`.
    ///
    /// Without an `sslmode`, a server on another machine must pass `verify-full`.
    ///
    /// # Errors
    ///
    /// [`OptionsError::Url`] if `url` cannot be used. The error never quotes it.
    pub fn new(url: &str) -> Result<Self, OptionsError> {
        Ok(Self {
            url: url.parse()?,
            schema: "cheliped".into(),
            pool_size: 10,
            timeout: Duration::from_secs(5),
            clock: None,
        })
    }

    /// Keeps everything in the schema of exactly this name, instead of `cheliped`.
    ///
    /// # Errors
    ///
    /// [`OptionsError::Schema`] if PostgreSQL would shorten or reinterpret `name`.
    pub fn schema(self, name: &str) -> Result<Self, OptionsError> {
        let is_reserved = name.starts_with("pg_") || name == "$user";
        if !(1..=MAX_NAME).contains(&name.len()) || name.contains('\0') || is_reserved {
            return Err(OptionsError::Schema);
        }
        Ok(Self { schema: name.into(), ..self })
    }

    /// Holds up to `size` connections instead of 10, and one more for the bus.
    #[must_use]
    pub fn pool_size(self, size: NonZeroUsize) -> Self {
        // No server takes more, and the pool sets aside room for each.
        Self { pool_size: size.get().min(1 << 18), ..self }
    }

    /// Fails a call after `timeout` instead of 5 seconds, its wait for a connection included.
    /// The value is clamped to between a tenth of a second and an hour.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.clamp(Duration::from_millis(100), Duration::from_hours(1)), ..self }
    }

    /// Measures leases and expiry on `clock` instead of the database's. For tests: nodes that
    /// disagree about the time take over each other's runs.
    #[must_use]
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// Connects, creates the schema or brings it up to this release's format, and starts to listen
    /// on the bus. Any number of nodes may do so at once.
    ///
    /// # Errors
    ///
    /// Fails if the server cannot be reached or trusted, if it refuses, or if a later release has
    /// migrated the schema.
    pub async fn open(self) -> Result<Postgres, OpenError> {
        let Self { url: Url { mut config, trust }, schema, pool_size, timeout, clock } = self;
        if config.get_application_name().is_none() {
            config.application_name("cheliped");
        }
        if config.get_connect_timeout().is_none() {
            // Leaves time for the next address.
            config.connect_timeout(timeout / 2);
        }
        let tls = tls::connector(trust).await.map_err(OpenError::Failed)?;
        let connector = Connector { config, tls, schema: schema.clone(), timeout };
        let db = Database::new(connector.clone(), pool_size)?;
        migrate::run(&db, &schema).await?;
        let rows = db.query("SELECT channel FROM bus", &[]).await?;
        let channel = (rows.first().and_then(|row| row.try_get(0).ok()))
            .ok_or_else(|| OpenError::Failed("the table bus names no channel".into()))?;
        let relay = Arc::new(Relay::start(connector, channel).await?);
        Ok(Postgres { batchers: Batchers::start(&db).into(), db, relay, schema, clock })
    }
}

impl fmt::Debug for PostgresOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresOptions")
            .field("schema", &self.schema)
            .field("pool_size", &self.pool_size)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}
