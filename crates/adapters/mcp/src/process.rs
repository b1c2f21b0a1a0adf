//! A server's process group, and the end of what it printed to standard error.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::McpConfig;
use crate::secrets::Secrets;

const GRACE: Duration = Duration::from_secs(2);
/// Far more than is shown, so that a secret which the cut splits is not.
const KEPT_BYTES: usize = 16 << 10;
const SHOWN_CHARS: usize = 350;

/// Dropping it kills the whole process group.
pub(crate) struct Process {
    child: Box<dyn ChildWrapper>,
    stderr: Arc<Mutex<Vec<u8>>>,
    reader: AbortOnDropHandle<()>,
}

impl Process {
    pub(crate) fn spawn(
        program: &str,
        config: &McpConfig,
    ) -> io::Result<(Self, (ChildStdout, ChildStdin))> {
        let mut command = Command::new(program);
        command.args(&config.args).env_clear();
        command.envs(config.env.iter().map(|(name, value)| (name, value.expose())));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(cwd) = &config.cwd {
            command.current_dir(cwd);
        }
        let mut command = CommandWrap::from(command);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        let mut child = command.wrap(KillOnDrop).spawn()?;

        let (Some(stdin), Some(stdout), Some(pipe)) =
            (child.stdin().take(), child.stdout().take(), child.stderr().take())
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let stderr = Arc::default();
        let reader = AbortOnDropHandle::new(tokio::spawn(keep_tail(pipe, Arc::clone(&stderr))));
        Ok((Self { child, stderr, reader }, (stdout, stdin)))
    }

    /// Waits for the group's leader. Cancel-safe.
    pub(crate) async fn exited(&mut self) -> Option<ExitStatus> {
        self.child.inner_mut().wait().await.ok()
    }

    /// Gives it a moment to exit, kills what is left, and says what is known of its end.
    pub(crate) async fn end(mut self, secrets: &Secrets) -> String {
        let status = timeout(GRACE, self.exited()).await.ok().flatten();
        let _ = self.child.start_kill();
        let _ = timeout(GRACE, self.exited()).await;
        // The pipe ends once all who inherited it are dead.
        let _ = timeout(GRACE, &mut self.reader).await;

        let stderr = secrets.hide_all(String::from_utf8_lossy(&self.stderr.lock()).into_owned());
        let status = status.map(|status| format!(" ({status})")).unwrap_or_default();
        match last_words(&stderr) {
            words if words.is_empty() => status,
            words => format!("{status}; it printed: {words}"),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.start_kill();
    }
}

async fn keep_tail(mut pipe: ChildStderr, tail: Arc<Mutex<Vec<u8>>>) {
    let mut chunk = Vec::with_capacity(4 << 10);
    while pipe.read_buf(&mut chunk).await.is_ok_and(|read| read > 0) {
        let mut tail = tail.lock();
        tail.append(&mut chunk);
        let excess = tail.len().saturating_sub(KEPT_BYTES);
        tail.drain(..excess);
    }
}

/// The end of `stderr` on one line, without the stack frames that would crowd out the message.
fn last_words(stderr: &str) -> String {
    let lines = stderr.lines().map(str::trim);
    let lines: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with("at ")).collect();
    cheliped_types::text::suffix(&lines.join(" "), SHOWN_CHARS).into()
}
