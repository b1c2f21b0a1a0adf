//! Which files of a model are fetched, and how they become a folder in the cache.

use std::fmt;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use secrecy::SecretString;
use tokio::fs;

use crate::architecture::Architecture;
use crate::download::Repository;
use crate::{LoadError, files};

const LOCK_POLL: Duration = Duration::from_millis(200);

/// Where models are downloaded from, and the folder that keeps them.
#[derive(Clone)]
pub struct Hub {
    cache: PathBuf,
    pub(crate) endpoint: String,
    pub(crate) token: Option<SecretString>,
    /// The proxy's URL, and the hosts that go around it.
    pub(crate) proxy: Option<(String, String)>,
    pub(crate) report: Arc<dyn Fn(Progress<'_>) + Send + Sync>,
}

/// How far the download of one file has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The model's name.
    pub model: &'a str,
    /// The file's name.
    pub file: &'a str,
    /// The bytes so far, with those of earlier tries.
    pub received: u64,
    /// The file's size, if the hub tells.
    pub total: Option<u64>,
    /// True for the last report of this try, which may have failed.
    pub is_over: bool,
}

impl Hub {
    /// The hub at huggingface.co, with each model kept in `cache` under its name.
    pub fn new(cache: impl Into<PathBuf>) -> Self {
        let cache = cache.into();
        let endpoint = "https://huggingface.co".into();
        Self { cache, endpoint, token: None, proxy: None, report: Arc::new(|_| {}) }
    }

    /// Downloads from the mirror at `url`, in place of huggingface.co.
    #[must_use]
    pub fn endpoint(self, url: &str) -> Self {
        Self { endpoint: url.trim().trim_end_matches('/').into(), ..self }
    }

    /// Sets the access token for private and gated models. The token is sent only to the endpoint
    /// itself.
    #[must_use]
    pub fn token(self, token: &str) -> Self {
        Self { token: Some(token.trim().into()), ..self }
    }

    /// Sends HTTPS through the proxy at `url`, but for the hosts in `except`, as in `NO_PROXY`. By
    /// default no proxy is used.
    #[must_use]
    pub fn proxy(self, url: &str, except: &str) -> Self {
        Self { proxy: Some((url.into(), except.into())), ..self }
    }

    /// Calls `report` as bytes arrive. The function is called often, on the runtime, and should be
    /// quick.
    #[must_use]
    pub fn on_progress(self, report: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { report: Arc::new(report), ..self }
    }

    /// The folder of the model `name`, which is downloaded unless it is there already.
    ///
    /// Cancel-safe: the folder appears whole or not at all, and the next call continues the
    /// download. Processes may share a cache.
    ///
    /// # Errors
    ///
    /// Fails if the hub cannot be reached or has no such model, if the model is not supported, or
    /// if the cache cannot be written.
    pub async fn fetch(&self, name: &str) -> Result<PathBuf, LoadError> {
        let is_plain = |(owner, model)| files::is_plain(owner) && files::is_plain(model);
        if !name.split_once('/').is_some_and(is_plain) {
            return Err(LoadError::NotFound(format!("{name:?} is not of the form owner/model")));
        }
        let folder = self.cache.join(name);
        if exists(&folder).await? {
            return Ok(folder);
        }
        let repository = Repository::open(self, name).await?;
        let _lock = lock(&self.cache.join(".locks").join(name)).await?;
        if exists(&folder).await? {
            return Ok(folder);
        }

        // By revision, so that a continued download never mixes two.
        let partial = self.cache.join(".partial").join(name);
        let staging = partial.join(&repository.revision);
        fs::create_dir_all(&staging).await.map_err(LoadError::io(&staging))?;
        download(&repository, &staging).await?;
        create_parent(&folder).await?;
        fs::rename(&staging, &folder).await.map_err(LoadError::io(&folder))?;
        let _ = fs::remove_dir_all(&partial).await;
        Ok(folder)
    }
}

impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub").field("cache", &self.cache).finish_non_exhaustive()
    }
}

/// The weights come last, so that a model that we cannot run costs no long download.
async fn download(repository: &Repository<'_>, folder: &Path) -> Result<(), LoadError> {
    let require = async |file: &str| match repository.save(file, folder).await? {
        true => Ok(()),
        false => Err(LoadError::Unsupported(format!("a model without {file}"))),
    };
    require(files::CONFIG).await?;
    files::in_background(folder, Architecture::read).await?;
    require(files::TOKENIZER_CONFIG).await?;
    require(files::TOKENIZER).await?;
    for file in [files::GENERATION_CONFIG, files::CHAT_TEMPLATE, files::WEIGHTS_INDEX] {
        repository.save(file, folder).await?;
    }
    for file in files::in_background(folder, files::weights).await? {
        require(&file).await?;
    }
    Ok(())
}

/// Polls, since a thread that blocks on the lock could not be cancelled.
async fn lock(path: &Path) -> Result<File, LoadError> {
    create_parent(path).await?;
    let file = fs::File::create(path).await.map_err(LoadError::io(path))?.into_std().await;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
            Err(TryLockError::Error(error)) => return Err(LoadError::io(path)(error)),
        }
    }
}

pub(crate) async fn exists(path: &Path) -> Result<bool, LoadError> {
    fs::try_exists(path).await.map_err(LoadError::io(path))
}

async fn create_parent(path: &Path) -> Result<(), LoadError> {
    let parent = path.parent().unwrap_or(path);
    fs::create_dir_all(parent).await.map_err(LoadError::io(parent))
}
