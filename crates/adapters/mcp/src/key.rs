//! Where the key that encrypts stored logins comes from.

use std::fmt;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::rand::{SecureRandom, SystemRandom};
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use crate::ConfigError;
use crate::cipher::Cipher;
use crate::settings::wrong;

const MIN_SECRET_BYTES: usize = 32;
const TOO_SHORT: &str = "must have at least 32 characters, as from `openssl rand -base64 32`";

/// The key with which an [`McpServer`](crate::McpServer) encrypts the logins that it stores.
///
/// Keep it outside the store, and give the same key to every server and node that shares the store.
/// A login that was stored under another key counts as absent until the user logs in again.
///
/// ```
/// use std::sync::Arc;
///
/// use cheliped_mcp::{Auth, McpConfig, McpServer, SecretsKey};
/// # let store = Arc::new(cheliped_store::MemoryRecords::default());
///
/// let config = McpConfig::http("https://mcp.example.com/mcp").auth(Auth::OAuth);
/// let server = McpServer::new("docs", config)?
///     .records(store)
///     .secrets_key(SecretsKey::file("/var/lib/app/secrets.key"));
/// # Ok::<(), cheliped_mcp::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct SecretsKey(Source);

#[derive(Clone)]
enum Source {
    Given(Arc<Cipher>),
    File { path: PathBuf, cipher: Arc<OnceCell<Cipher>> },
}

/// Why there is no key.
#[derive(Debug, thiserror::Error)]
pub(crate) enum KeyError {
    #[error("the key file {} is missing or empty", .0.display())]
    Missing(PathBuf),
    #[error("the key in {} {TOO_SHORT}", .0.display())]
    TooShort(PathBuf),
    #[error("cannot use the key file {}: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
    #[error("cannot make a key: {0}")]
    Other(#[from] io::Error),
}

impl SecretsKey {
    /// The key derived from `secret`, which must be random. White space around it is ignored.
    ///
    /// # Errors
    ///
    /// Fails if `secret` has fewer than 32 bytes.
    pub fn new(secret: &str) -> Result<Self, ConfigError> {
        let cipher = derive(secret).ok_or_else(|| wrong("secretsKey", TOO_SHORT))?;
        Ok(Self(Source::Given(Arc::new(cipher))))
    }

    /// The key derived from the text in the file at `path`. This does no I/O. If the file is missing
    /// when a login is to be stored, it is created with a random secret and mode 0600.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self(Source::File { path: path.into(), cipher: Arc::default() })
    }

    /// The cipher for reading. A missing file is not created, since a new key could open nothing.
    pub(crate) async fn existing(&self) -> Result<&Cipher, KeyError> {
        self.load(|path| fs::read_to_string(path)).await
    }

    /// The cipher for writing, which creates a missing file.
    pub(crate) async fn existing_or_new(&self) -> Result<&Cipher, KeyError> {
        self.load(read_or_create).await
    }

    async fn load(&self, read: fn(&Path) -> io::Result<String>) -> Result<&Cipher, KeyError> {
        let (path, cipher) = match &self.0 {
            Source::Given(cipher) => return Ok(cipher),
            Source::File { path, cipher } => (path.clone(), cipher),
        };
        let load = || async {
            let from_file = move || match read(&path) {
                Ok(secret) if secret.trim().is_empty() => Err(KeyError::Missing(path)),
                Ok(secret) => derive(&secret).ok_or(KeyError::TooShort(path)),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    Err(KeyError::Missing(path))
                }
                Err(error) => Err(KeyError::File(path, error)),
            };
            spawn_blocking(from_file).await.map_err(io::Error::other)?
        };
        cipher.get_or_try_init(load).await
    }
}

/// Keys are equal if they come from the same secret, or name the same file. No file is read.
impl PartialEq for SecretsKey {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Source::Given(ours), Source::Given(theirs)) => ours == theirs,
            (Source::File { path: ours, .. }, Source::File { path: theirs, .. }) => ours == theirs,
            _ => false,
        }
    }
}

impl fmt::Debug for SecretsKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut key = f.debug_struct("SecretsKey");
        if let Source::File { path, .. } = &self.0 {
            key.field("path", path);
        }
        key.finish_non_exhaustive()
    }
}

fn derive(secret: &str) -> Option<Cipher> {
    Some(secret.trim()).filter(|secret| secret.len() >= MIN_SECRET_BYTES).and_then(Cipher::derive)
}

fn random_secret() -> io::Result<String> {
    let mut bytes = [0; MIN_SECRET_BYTES];
    SystemRandom::new().fill(&mut bytes).map_err(|_| io::Error::other("there is no randomness"))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

/// Holds the file's lock while writing, so that processes that start together agree on one key.
fn read_or_create(path: &Path) -> io::Result<String> {
    // A key that is mounted as a secret cannot be opened for writing.
    if let Ok(secret) = fs::read_to_string(path)
        && secret.trim().len() >= MIN_SECRET_BYTES
    {
        return Ok(secret);
    }
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    let mut folders = DirBuilder::new();
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    folders.recursive(true).create(folder)?;
    let mut file = options.read(true).append(true).create(true).open(&path)?;
    file.lock()?;
    let stored = io::read_to_string(&file)?;
    if !stored.trim().is_empty() {
        return Ok(stored);
    }
    let secret = random_secret()? + "\n";
    file.write_all(secret.as_bytes())?;
    // The key must reach the disk before anything that it encrypts does.
    file.sync_all()?;
    if cfg!(unix) {
        File::open(folder)?.sync_all()?;
    }
    Ok(secret)
}
