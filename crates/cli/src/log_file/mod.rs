//! The gateway's log in the state folder, and `cheliped logs`.

pub(crate) mod tail;

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::bail;
use cheliped::config::private_files::create_private_dir;
use clap::Args;

use crate::output::print;

/// At this size the file takes the place of the one before it.
const MAX_BYTES: u64 = 5 << 20;
const POLL: Duration = Duration::from_millis(300);

/// The file that is written to, and the one before it.
fn files(state_dir: &Path) -> [PathBuf; 2] {
    ["logs/gateway.log", "logs/gateway.log.1"].map(|name| state_dir.join(name))
}

pub(crate) struct LogFile {
    paths: [PathBuf; 2],
    file: File,
}

impl LogFile {
    pub(crate) fn open(state_dir: &Path) -> io::Result<Self> {
        create_private_dir(&state_dir.join("logs"))?;
        let paths = files(state_dir);
        Ok(Self { file: append_to(&paths[0])?, paths })
    }

    fn append(&mut self, line: &[u8]) -> io::Result<()> {
        let [current, earlier] = &self.paths;
        let length = self.file.metadata()?.len();
        // Somebody may have deleted it, or put another in its place.
        let is_current = fs::metadata(current).is_ok_and(|found| found.len() == length);
        if is_current && length >= MAX_BYTES {
            fs::rename(current, earlier)?;
        }
        if !is_current || length >= MAX_BYTES {
            self.file = append_to(current)?;
        }
        self.file.write_all(line)
    }
}

fn append_to(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).append(true).open(path)
}

impl Write for LogFile {
    /// A line that finds no room is on the standard error all the same.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let _ = self.append(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Args)]
pub(crate) struct Logs {
    /// Go on printing lines as they come
    #[arg(long, short)]
    follow: bool,
    /// How many of the last lines to print
    #[arg(long, short = 'n', value_name = "N", default_value_t = 200)]
    limit: usize,
}

impl Logs {
    pub(crate) fn run(&self, state_dir: &Path) -> anyhow::Result<()> {
        let [current, earlier] = files(state_dir);
        if !current.exists() {
            bail!("there is no {}; `cheliped gateway` writes it", current.display());
        }
        let mut position = 0;
        let mut lines =
            [lines_from(&earlier, &mut 0), lines_from(&current, &mut position)].concat();
        lines.drain(..lines.len().saturating_sub(self.limit));
        loop {
            lines.drain(..).try_for_each(print)?;
            if !self.follow {
                return Ok(());
            }
            std::thread::sleep(POLL);
            if fs::metadata(&current).is_ok_and(|file| file.len() < position) {
                lines = lines_from(&earlier, &mut position);
                position = 0;
            }
            lines.extend(lines_from(&current, &mut position));
        }
    }
}

/// The whole lines of `file` from `position` on, which is moved past them.
fn lines_from(file: &Path, position: &mut u64) -> Vec<String> {
    let mut lines = Vec::new();
    let Ok(mut file) = File::open(file).map(BufReader::new) else { return lines };
    let mut line = Vec::new();
    if file.seek(SeekFrom::Start(*position)).is_ok() {
        while file.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            *position += line.len() as u64;
            lines.push(String::from_utf8_lossy(&line).into());
            line.clear();
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_that_is_deleted_or_rotated_begins_again() {
        let folder = tempfile::tempdir().unwrap();
        let (mut log, [path, _]) = (LogFile::open(folder.path()).unwrap(), files(folder.path()));
        log.write_all(b"one\n").unwrap();
        fs::remove_file(&path).unwrap();
        log.write_all(b"two\n").unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "two\n");
        fs::rename(&path, folder.path().join("old")).unwrap();
        fs::write(&path, "").unwrap();
        log.write_all(b"three\n").unwrap();
        assert_eq!(fs::read_to_string(path).unwrap(), "three\n");
    }
}
