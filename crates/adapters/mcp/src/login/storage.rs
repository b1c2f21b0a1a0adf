//! The records that hold logins, which are written only in encrypted form. Without a key, a new or
//! renewed login stays in memory.

use std::collections::HashMap;
use std::sync::Arc;

use cheliped_store::{RecordQuery, Records, StoreError, Table};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, OnceCell};

use super::LoginError;
use super::client::Grant;
use crate::SecretsKey;
use crate::cipher::Sealed;

const NAMESPACE: &str = "mcp.grants.v1";
const PAGE: usize = 100;
const NO_KEY: &str = "this server has no secrets key";

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    Sealed(Sealed),
    /// A login in plain text, which is encrypted once there is a key.
    Plain(Box<Grant>),
}

/// The logins of all servers, by the key of their record.
pub(crate) struct Storage {
    records: Arc<dyn Records>,
    table: Table<Stored>,
    key: Option<SecretsKey>,
    /// The logins that are not stored because there is no key.
    in_memory: Mutex<HashMap<String, Grant>>,
    /// Set once the store has been searched for unencrypted logins.
    is_swept: OnceCell<()>,
}

impl Storage {
    pub(crate) fn new(records: Arc<dyn Records>, key: Option<SecretsKey>) -> Self {
        Self {
            table: Table::new(records.clone(), NAMESPACE),
            records,
            key,
            in_memory: Mutex::default(),
            is_swept: OnceCell::new(),
        }
    }

    /// Fails with [`LoginError::Unreadable`] if the record does not open with our key.
    pub(super) async fn get(&self, record: &str) -> Result<Option<Grant>, LoginError> {
        if self.key.is_some() {
            self.is_swept.get_or_try_init(|| self.seal_all()).await?;
        } else if let Some(grant) = self.in_memory.lock().await.get(record) {
            return Ok(Some(grant.clone()));
        }
        match self.table.get(record).await? {
            Some(Stored::Sealed(sealed)) => self.open(record, &sealed).await.map(Some),
            Some(Stored::Plain(grant)) => {
                if self.key.is_some() {
                    self.seal_in_place(record, &grant).await?;
                }
                Ok(Some(*grant))
            }
            None => Ok(None),
        }
    }

    /// Stores `grant`, or deletes the record, whether or not its present value can be opened.
    pub(super) async fn set(&self, record: &str, grant: Option<&Grant>) -> Result<(), LoginError> {
        if self.key.is_none() {
            let mut in_memory = self.in_memory.lock().await;
            // Otherwise a restart would bring back the login that this one replaces.
            self.table.update(record, |stored| *stored = None).await?;
            match grant {
                Some(grant) => in_memory.insert(record.into(), grant.clone()),
                None => in_memory.remove(record),
            };
            return Ok(());
        }
        let sealed = match grant {
            Some(grant) => Some(self.seal(record, grant).await?),
            None => None,
        };
        Ok(self.table.update(record, |stored| *stored = sealed.clone().map(Stored::Sealed)).await?)
    }

    /// Stores `new` if the record still holds the access token of `old`.
    pub(super) async fn swap(
        &self,
        record: &str,
        old: &Grant,
        new: &Grant,
    ) -> Result<(), LoginError> {
        let Some(key) = &self.key else { return self.swap_in_memory(record, old, new).await };
        let sealed = self.seal(record, new).await?;
        let cipher = key.existing().await.map_err(LoginError::failed)?;
        let is_old = |stored: &Stored| match stored {
            Stored::Plain(grant) => grant.access == old.access,
            Stored::Sealed(sealed) => cipher.open(record, sealed).is_ok_and(|bytes| {
                serde_json::from_slice(&bytes).is_ok_and(|grant: Grant| grant.access == old.access)
            }),
        };
        let swap = |stored: &mut Option<Stored>| {
            if stored.as_ref().is_some_and(is_old) {
                *stored = Some(Stored::Sealed(sealed.clone()));
            }
        };
        Ok(self.table.update(record, swap).await?)
    }

    /// An unencrypted record stays, since its refresh token may still work after a restart.
    async fn swap_in_memory(
        &self,
        record: &str,
        old: &Grant,
        new: &Grant,
    ) -> Result<(), LoginError> {
        let mut in_memory = self.in_memory.lock().await;
        let is_old = match in_memory.get(record) {
            Some(grant) => grant.access == old.access,
            None => {
                matches!(self.table.get(record).await?, Some(Stored::Plain(grant)) if grant.access == old.access)
            }
        };
        if is_old {
            in_memory.insert(record.into(), new.clone());
        }
        Ok(())
    }

    /// Encrypts every unencrypted login, including those of servers that are no longer configured.
    async fn seal_all(&self) -> Result<(), LoginError> {
        let mut query = RecordQuery::new(NAMESPACE, "", PAGE);
        loop {
            let page = self.records.list_records(query.clone()).await?;
            if page.is_empty() {
                return Ok(());
            }
            for (record, stored) in page {
                if let Ok(Stored::Plain(grant)) = serde_json::from_slice(&stored.value) {
                    self.seal_in_place(&record, &grant).await?;
                }
                query.after = Some(record);
            }
        }
    }

    /// Encrypts the unencrypted `grant`, unless another node has changed its record meanwhile.
    async fn seal_in_place(&self, record: &str, grant: &Grant) -> Result<(), LoginError> {
        let sealed = self.seal(record, grant).await?;
        let seal = |stored: &mut Option<Stored>| {
            if matches!(stored, Some(Stored::Plain(plain)) if plain.access == grant.access) {
                *stored = Some(Stored::Sealed(sealed.clone()));
            }
        };
        Ok(self.table.update(record, seal).await?)
    }

    async fn seal(&self, record: &str, grant: &Grant) -> Result<Sealed, LoginError> {
        let key = self.key.as_ref().ok_or_else(|| LoginError::failed(NO_KEY))?;
        let cipher = key.existing_or_new().await.map_err(LoginError::failed)?;
        let bytes = serde_json::to_vec(grant).map_err(StoreError::from)?;
        cipher.seal(record, bytes).ok_or_else(|| LoginError::failed("it could not be encrypted"))
    }

    async fn open(&self, record: &str, sealed: &Sealed) -> Result<Grant, LoginError> {
        let key = self.key.as_ref().ok_or_else(|| LoginError::unreadable(NO_KEY))?;
        let cipher = key.existing().await.map_err(LoginError::unreadable)?;
        let bytes = cipher.open(record, sealed).map_err(LoginError::unreadable)?;
        // Serde's message could quote a token.
        serde_json::from_slice(&bytes).map_err(|_| LoginError::unreadable("its format is unknown"))
    }
}
