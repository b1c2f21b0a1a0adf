//! Files and folders that only their owner may read. Every function here blocks.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use cheliped_types::Token;
use uuid::Uuid;

/// Creates the folder `path` and its missing parents, with mode 0700 on Unix.
///
/// # Errors
///
/// Fails if a folder cannot be created. One that exists is left as it is.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Returns the token in the file `path`, and writes a new one there if it has none.
///
/// The file is locked meanwhile, so that processes that start together agree on one token.
pub(crate) fn read_or_generate(path: &Path) -> io::Result<Token> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.read(true).append(true).create(true).open(path)?;
    file.lock()?;
    let stored = io::read_to_string(&file)?;
    if !stored.trim().is_empty() {
        return Ok(Token::new(stored.trim()));
    }
    let token = format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
    writeln!(file, "{token}")?;
    file.sync_all()?;
    Ok(Token::new(token))
}

/// Writes a file that must not exist yet, whole or not at all.
///
/// # Errors
///
/// Fails if the file exists or cannot be written.
pub fn create_private_file(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new(""));
    create_private_dir(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path).map(drop).map_err(|error| error.error)
}
