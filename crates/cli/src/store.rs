//! `cheliped store`.

use std::path::PathBuf;

use anyhow::Context;
use cheliped::config::Config;
use cheliped::sqlite::Sqlite;
use clap::Subcommand;

use crate::output::print;

#[derive(Subcommand)]
pub(crate) enum Store {
    /// Copy a stopped gateway's SQLite store into the empty PostgreSQL store at store.url
    Copy {
        /// The SQLite file, which is left as it is [default: state.db in the state folder]
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
    },
}

impl Store {
    pub(crate) async fn run(self, config: Config) -> anyhow::Result<()> {
        let Self::Copy { from } = self;
        let source = from.unwrap_or_else(|| config.store_path());
        let target = config
            .postgres
            .context("there is nowhere to copy to: set store.url or CHELIPED_DATABASE_URL")?;
        let dump = Sqlite::dump_file(&source).await?;
        let target = target.open().await?;
        let counts = target.import(dump).await;
        target.close().await;
        for (kind, count) in counts.context("the copy failed")? {
            print(format_args!("{count:>10} {kind}"))?;
        }
        Ok(print(format_args!("Copied {}; both stores count the same.", source.display()))?)
    }
}
