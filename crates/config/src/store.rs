//! The section `store`, and the store that it chooses.

use std::num::NonZeroUsize;
use std::sync::Arc;

use cheliped_gateway::{GatewayBuilder, Store};
#[cfg(feature = "postgres")]
use cheliped_postgres::{Postgres, PostgresOptions};
#[cfg(feature = "sqlite")]
use cheliped_sqlite::Sqlite;
use cheliped_types::Token;
use serde::Deserialize;

use crate::error::Mistake;
use crate::{Config, Environment};

const URL: &str = "CHELIPED_DATABASE_URL";
const SCHEMA: &str = "CHELIPED_DATABASE_SCHEMA";

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(crate) struct StoreSection {
    url: Option<Token>,
    schema: Option<String>,
    pool_size: Option<NonZeroUsize>,
}

impl StoreSection {
    /// Fails if the file or the environment asks for PostgreSQL.
    #[cfg(not(feature = "postgres"))]
    pub(crate) fn refuse(self, environment: &Environment) -> Result<(), Mistake> {
        let is_set = self.url.is_some() || self.schema.is_some() || self.pool_size.is_some();
        let variable = [URL, SCHEMA].into_iter().find(|name| environment.get(name).is_some());
        match variable.or(is_set.then_some("store")) {
            Some(key) => Err(Mistake::not_built([key], "postgres")),
            None => Ok(()),
        }
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn interpret(
        self,
        environment: &Environment,
    ) -> Result<Option<PostgresOptions>, Mistake> {
        let blame = |variable, key, problem: &dyn ToString| match environment.get(variable) {
            Some(_) => Mistake::new([variable], problem.to_string()),
            None => Mistake::new(["store", key], problem.to_string()),
        };
        let schema = environment.get(SCHEMA).or(self.schema.as_deref());
        let Some(url) = environment.get(URL).or(self.url.as_ref().map(Token::expose)) else {
            // Else a node that lacks the variable would start alone, on a store of its own.
            let problem = format!("this is for PostgreSQL, and needs store.url or {URL}");
            return match (schema, self.pool_size) {
                (Some(_), _) => Err(blame(SCHEMA, "schema", &problem)),
                (None, Some(_)) => Err(Mistake::new(["store", "poolSize"], problem)),
                (None, None) => Ok(None),
            };
        };
        let mut options =
            PostgresOptions::new(url.trim()).map_err(|error| blame(URL, "url", &error))?;
        if let Some(schema) = schema {
            options = options.schema(schema).map_err(|error| blame(SCHEMA, "schema", &error))?;
        }
        if let Some(size) = self.pool_size {
            options = options.pool_size(size);
        }
        Ok(Some(options))
    }
}

/// The store that a configuration chooses, opened.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum ChosenStore {
    /// The file in the state folder.
    #[cfg(feature = "sqlite")]
    Sqlite(Sqlite),
    /// The database at `store.url`.
    #[cfg(feature = "postgres")]
    Postgres(Postgres),
}

/// Why the chosen store cannot be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenStoreError {
    /// The SQLite file cannot be opened.
    #[cfg(feature = "sqlite")]
    #[error(transparent)]
    Sqlite(#[from] cheliped_sqlite::OpenError),
    /// The PostgreSQL database cannot be opened.
    #[cfg(feature = "postgres")]
    #[error(transparent)]
    Postgres(#[from] cheliped_postgres::OpenError),
    /// The configuration chooses SQLite, whose feature is off.
    #[error(
        "this program was built without the feature `sqlite` of cheliped-config, and no other store is configured"
    )]
    SqliteNotBuilt,
}

impl Config {
    /// Says whether the store is the SQLite file at [`store_path`](Self::store_path).
    pub fn uses_sqlite(&self) -> bool {
        #[cfg(feature = "postgres")]
        if self.postgres.is_some() {
            return false;
        }
        true
    }

    /// Opens PostgreSQL if that is configured, and else the SQLite file in the state folder.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be reached, is in use, or was written by a newer release.
    pub async fn open_store(&self) -> Result<ChosenStore, OpenStoreError> {
        #[cfg(feature = "postgres")]
        if let Some(options) = self.postgres.clone() {
            return Ok(ChosenStore::Postgres(options.open().await?));
        }
        #[cfg(feature = "sqlite")]
        let opened = Ok(ChosenStore::Sqlite(Sqlite::open(self.store_path()).await?));
        #[cfg(not(feature = "sqlite"))]
        let opened = Err(OpenStoreError::SqliteNotBuilt);
        opened
    }
}

impl ChosenStore {
    /// Calls [`Config::into_builder`] with this store, and adds the store's bus if it has one.
    pub fn builder(&self, config: Config) -> GatewayBuilder {
        match *self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(ref store) => config.into_builder(store.clone()),
            #[cfg(feature = "postgres")]
            Self::Postgres(ref store) => {
                config.into_builder(store.clone()).bus(Arc::new(store.clone()))
            }
        }
    }

    /// Returns a handle to the store, whichever kind it is.
    pub fn shared(&self) -> Arc<dyn Store> {
        match *self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(ref store) => Arc::new(store.clone()),
            #[cfg(feature = "postgres")]
            Self::Postgres(ref store) => Arc::new(store.clone()),
        }
    }

    /// Closes the store. Later calls on it fail.
    pub async fn close(&self) {
        match *self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(ref store) => store.close().await,
            #[cfg(feature = "postgres")]
            Self::Postgres(ref store) => store.close().await,
        }
    }
}
