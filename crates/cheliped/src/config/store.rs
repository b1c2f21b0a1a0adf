//! The section `store`, and the store that it chooses.

use std::num::NonZeroUsize;
use std::sync::Arc;

use cheliped_gateway::GatewayBuilder;
use cheliped_postgres::{Postgres, PostgresOptions};
use cheliped_protocol::wire::Token;
use cheliped_sqlite::Sqlite;
use serde::Deserialize;

use super::error::Mistake;
use super::{Config, Environment};

const URL: &str = "CHELIPED_DATABASE_URL";
const SCHEMA: &str = "CHELIPED_DATABASE_SCHEMA";

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(super) struct StoreSection {
    url: Option<Token>,
    schema: Option<String>,
    pool_size: Option<NonZeroUsize>,
}

impl StoreSection {
    pub(super) fn interpret(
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
    Sqlite(Sqlite),
    /// The database at `store.url`.
    Postgres(Postgres),
}

/// Why the chosen store cannot be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenStoreError {
    /// It is SQLite.
    #[error(transparent)]
    Sqlite(#[from] cheliped_sqlite::OpenError),
    /// It is PostgreSQL.
    #[error(transparent)]
    Postgres(#[from] cheliped_postgres::OpenError),
}

impl Config {
    /// Opens PostgreSQL if that is configured, and else the SQLite file in the state folder.
    pub async fn open_store(&self) -> Result<ChosenStore, OpenStoreError> {
        Ok(match self.postgres.clone() {
            Some(options) => ChosenStore::Postgres(options.open().await?),
            None => ChosenStore::Sqlite(Sqlite::open(self.store_path()).await?),
        })
    }
}

impl ChosenStore {
    /// As [`Config::into_builder`] on this store, and with its bus if it has one.
    pub fn builder(&self, config: Config) -> GatewayBuilder {
        match self {
            Self::Sqlite(store) => config.into_builder(store.clone()),
            Self::Postgres(store) => {
                config.into_builder(store.clone()).bus(Arc::new(store.clone()))
            }
        }
    }

    /// Closes the store. Later calls on it fail.
    pub async fn close(&self) {
        match self {
            Self::Sqlite(store) => store.close().await,
            Self::Postgres(store) => store.close().await,
        }
    }
}
