//! A child process that cannot outlive its turn.

use std::io;
use std::process::{ExitStatus, Stdio};

use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

const MAX_LINE_BYTES: u64 = 16 << 20;
const MAX_ERROR_BYTES: usize = 8 << 10;

/// A running program. Dropping this kills its whole process group.
pub(crate) struct Child {
    process: Box<dyn ChildWrapper>,
    #[cfg(unix)]
    _guard: Option<tokio::process::Child>,
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.start_kill();
    }
}

pub(crate) struct Exit {
    pub(crate) status: ExitStatus,
    pub(crate) stderr: String,
}

pub(crate) fn spawn(mut command: Command) -> io::Result<Child> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut command = CommandWrap::from(command);
    #[cfg(unix)]
    command.wrap(process_wrap::tokio::ProcessGroup::leader());
    let process = command.wrap(KillOnDrop).spawn()?;
    Ok(Child {
        #[cfg(unix)]
        _guard: process.id().and_then(guard),
        process,
    })
}

/// Puts a shell into the process group of `leader`, which kills that group when its input ends.
/// Only this process holds the other end of the pipe, so the input ends even on a `kill -9`.
#[cfg(unix)]
fn guard(leader: u32) -> Option<tokio::process::Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "read -r line; kill -s KILL 0"]).env_clear();
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    shell.process_group(i32::try_from(leader).ok()?).spawn().ok()
}

/// Feeds the child `input` and waits for its end. `take` gets each line that it prints.
pub(crate) async fn finish(
    mut child: Child,
    input: &str,
    take: impl FnMut(&str) -> io::Result<()>,
) -> io::Result<Exit> {
    let stdin = child.process.stdin().take();
    let stdout = child.process.stdout().take();
    let stderr = child.process.stderr().take();
    let feed = async {
        if let Some(mut stdin) = stdin {
            // The program may well exit without reading.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
        Ok(())
    };
    let wait = async {
        let status = child.process.inner_mut().wait().await;
        // What the program left running would hold the pipes open.
        let _ = child.process.start_kill();
        status
    };
    let ((), (), stderr, status) = tokio::try_join!(feed, lines(stdout, take), tail(stderr), wait)?;
    Ok(Exit { status, stderr })
}

async fn lines(
    pipe: Option<impl AsyncRead + Unpin>,
    mut take: impl FnMut(&str) -> io::Result<()>,
) -> io::Result<()> {
    let mut pipe = BufReader::new(pipe.ok_or(io::ErrorKind::BrokenPipe)?);
    loop {
        let mut line = Vec::new();
        match (&mut pipe).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await? as u64 {
            0 => return Ok(()),
            MAX_LINE_BYTES => {
                return Err(io::Error::other("it printed a line of more than 16 MiB"));
            }
            _ => take(&String::from_utf8_lossy(&line))?,
        }
    }
}

/// Reads `pipe` to its end, and returns how it ended, since a program says last why it fails.
async fn tail(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<String> {
    let (mut pipe, mut bytes) = (pipe.ok_or(io::ErrorKind::BrokenPipe)?, Vec::new());
    while pipe.read_buf(&mut bytes).await? > 0 {
        bytes.drain(..bytes.len().saturating_sub(MAX_ERROR_BYTES));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// A temporary folder for a program's files, which other accounts cannot enter.
pub(crate) async fn private_folder() -> io::Result<tempfile::TempDir> {
    let create = || {
        let mut folder = tempfile::Builder::new();
        #[cfg(unix)]
        folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        folder.tempdir()
    };
    tokio::task::spawn_blocking(create).await?
}
