//! A child process under a watchdog.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::sync::Notify;
use tokio::time::timeout;

const MAX_OUTPUT_BYTES: usize = 16 << 20;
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
    pub(crate) stdout: String,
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

/// Feeds the child `input` and waits for its end, unless it prints nothing for `silence`.
pub(crate) async fn finish(mut child: Child, input: &str, silence: Duration) -> io::Result<Exit> {
    let stdin = child.process.stdin().take();
    let stdout = child.process.stdout().take();
    let stderr = child.process.stderr().take();
    let spoke = Notify::new();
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
    let work = async {
        let ((), (stdout, is_whole), (stderr, _), status) = tokio::try_join!(
            feed,
            drain(stdout, MAX_OUTPUT_BYTES, &spoke),
            drain(stderr, MAX_ERROR_BYTES, &spoke),
            wait
        )?;
        if is_whole {
            Ok(Exit { status, stdout, stderr })
        } else {
            Err(io::Error::other("it printed more than 16 MiB"))
        }
    };
    let watchdog = async { while timeout(silence, spoke.notified()).await.is_ok() {} };
    tokio::select! {
        exit = work => exit,
        () = watchdog => Err(io::Error::new(io::ErrorKind::TimedOut, format!("it printed nothing for {silence:?}, and was killed"))),
    }
}

/// Reads `pipe` to its end. Returns its first `max_bytes`, and whether that is all.
async fn drain(
    pipe: Option<impl AsyncRead + Unpin>,
    max_bytes: usize,
    spoke: &Notify,
) -> io::Result<(String, bool)> {
    let mut pipe = pipe.ok_or(io::ErrorKind::BrokenPipe)?;
    let mut bytes = Vec::with_capacity(8 << 10);
    let mut is_whole = true;
    while pipe.read_buf(&mut bytes).await? > 0 {
        spoke.notify_one();
        is_whole &= bytes.len() <= max_bytes;
        bytes.truncate(max_bytes);
    }
    Ok((String::from_utf8_lossy(&bytes).into_owned(), is_whole))
}
