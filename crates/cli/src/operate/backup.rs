//! `cheliped backup`.

use std::path::PathBuf;

use anyhow::ensure;
use cheliped::config::Config;
use cheliped::sqlite::Sqlite;
use clap::Args;
use serde_json::json;

use crate::output::Output;

#[derive(Args)]
pub(crate) struct Backup {
    /// Where to write the copy. It must not exist
    file: PathBuf,
    #[command(flatten)]
    output: Output,
}

impl Backup {
    pub(super) async fn run(self, config: &Config) -> anyhow::Result<()> {
        ensure!(
            config.postgres.is_none(),
            "the store is PostgreSQL; back it up with pg_dump, which is safe while gateways run"
        );
        let (source, file) = (config.store_path(), self.file.display().to_string());
        let bytes = Sqlite::backup_file(&source, &self.file).await?;
        self.output.print(
            &json!({ "file": file, "bytes": bytes }),
            format!("Copied {} to {file} ({bytes} bytes), and checked the copy.", source.display()),
        )
    }
}
