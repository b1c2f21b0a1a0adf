//! `gateway.tls`.

use std::convert::Infallible;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cheliped_gateway::Tls;
use serde::Deserialize;

use crate::environment::Environment;
use crate::private_files::create_private_file;

const RENEWAL_CHECK: Duration = Duration::from_mins(1);

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(super) struct TlsSection {
    enabled: bool,
    auto_generate: Option<bool>,
    cert_path: Option<PathBuf>,
    key_path: Option<PathBuf>,
}

/// The files of the server's certificate and key.
#[derive(Debug, Clone)]
pub struct TlsFiles {
    certificate: PathBuf,
    pub(crate) key: PathBuf,
    auto_generate: bool,
}

impl TlsSection {
    pub(super) fn interpret(
        self,
        folder: &Path,
        state_dir: &Path,
        environment: &Environment,
    ) -> Option<TlsFiles> {
        let place = |path: Option<PathBuf>, default| match path {
            Some(path) => environment.resolve(folder, &path),
            None => state_dir.join("tls").join(default),
        };
        self.enabled.then(|| TlsFiles {
            certificate: place(self.cert_path, "cert.pem"),
            key: place(self.key_path, "key.pem"),
            auto_generate: self.auto_generate.unwrap_or(true),
        })
    }
}

impl TlsFiles {
    /// Reads the files. If neither exists, it first writes a self-signed pair for this machine,
    /// unless the config forbids that.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read, or the two do not make a certificate with its key.
    pub async fn open(&self) -> io::Result<Tls> {
        let files = self.clone();
        tokio::task::spawn_blocking(move || files.generate()).await??;
        let [certificate, key] = self.read().await?;
        Tls::from_pem(&certificate, &key).map_err(io::Error::other)
    }

    /// Has `tls` serve what the files hold, as they are renewed. Never returns.
    pub async fn follow(&self, tls: &Tls) -> Infallible {
        loop {
            tokio::time::sleep(RENEWAL_CHECK).await;
            // A renewal writes the files one after the other, so a failure waits for the next look.
            if let Ok([certificate, key]) = self.read().await {
                let _ = tls.renew(&certificate, &key);
            }
        }
    }

    fn generate(&self) -> io::Result<()> {
        if !self.auto_generate || self.certificate.exists() || self.key.exists() {
            return Ok(());
        }
        let names = ["localhost", "127.0.0.1", "::1"].map(String::from);
        let pair = rcgen::generate_simple_self_signed(names).map_err(io::Error::other)?;
        create_private_file(&self.key, &pair.signing_key.serialize_pem())?;
        create_private_file(&self.certificate, &pair.cert.pem())
    }

    async fn read(&self) -> io::Result<[Vec<u8>; 2]> {
        let read = async |path: &Path| {
            tokio::fs::read(path).await.map_err(|error| {
                io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display()))
            })
        };
        Ok([read(&self.certificate).await?, read(&self.key).await?])
    }
}
