//! One command: the task that supervises it, and what the tools can see of it.

use std::os::unix::process::ExitStatusExt;
use std::pin::pin;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, mem};

use cheliped_plugin::{Secrets, ToolContext, ToolError, ToolOutput};
use cheliped_sessions::SessionKey;
use cheliped_types::{Principal, ToolEffect, text};
use futures::future::maybe_done;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{OwnedRwLockReadGuard, OwnedSemaphorePermit, RwLock};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::Request;
use super::child::{Child, Group};
use super::limits::Excess;
use super::output::{Output, take_text};
use crate::ShellConfig;

/// How long the pipe is read after the end, in case a process has got away and holds it open.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const LOG_LINES: usize = 200;
const NOTICE_BYTES: usize = 500;

/// What can end a command, and what the command holds while it runs.
pub(super) struct Controls {
    /// Kills this command, without a notice.
    pub(super) kill: CancellationToken,
    /// Kills every command, with a notice for each in the background.
    pub(super) shutdown: CancellationToken,
    /// Released when the last process is dead.
    pub(super) slot: OwnedSemaphorePermit,
    /// Released when the notice has been sent.
    pub(super) task: TaskTrackerToken,
}

#[derive(Debug)]
pub(crate) struct Job {
    pub(crate) id: String,
    pub(super) session: SessionKey,
    pub(super) principal: Principal,
    /// How long the command stays listed after its end.
    pub(super) retention: Duration,
    title: String,
    state: Mutex<State>,
    stdin: tokio::sync::Mutex<Option<ChildStdin>>,
    /// Held for reading by the calls that would show the model the exit. The notice waits for them.
    watchers: Arc<RwLock<()>>,
    kill: CancellationToken,
    shutdown: CancellationToken,
    ended: CancellationToken,
}

/// What to write to a command's standard input.
pub(crate) struct Input {
    pub(crate) data: String,
    /// If true, the input is closed after `data`.
    pub(crate) eof: bool,
}

#[derive(Debug, Default)]
struct State {
    unread: Output<15_000>,
    log: Output<100_000>,
    end: Option<(Exit, Instant)>,
    is_exit_seen: bool,
}

impl Job {
    /// Lets `child` run. No notice of its exit is sent while the returned guard lives.
    pub(super) fn start(
        child: Child,
        request: &Request,
        context: ToolContext,
        controls: Controls,
    ) -> Result<(Arc<Self>, OwnedRwLockReadGuard<()>), ToolError> {
        let Child { id, group, stdin, output, bridge } = child;
        let Controls { kill, shutdown, slot, task } = controls;
        let config = request.config.clone();
        let job = Arc::new(Self {
            id,
            session: context.session.clone(),
            principal: context.principal.clone(),
            retention: Duration::from_millis(config.cleanup_ms),
            title: text::preview(&request.command, 80),
            state: Mutex::default(),
            stdin: Some(stdin).filter(|_| request.keeps_stdin).into(),
            watchers: Arc::default(),
            kill,
            shutdown,
            ended: CancellationToken::new(),
        });
        let started = (job.clone(), job.watchers.clone().try_read_owned()?);
        let limit = request.timeout;
        tokio::spawn(async move {
            // Apart, so that a tool source that panics cannot end the supervision.
            let bridge = bridge.map(|bridge| bridge.serve(context.clone()));
            let exit = job.supervise(group, output, limit, &context).await;
            drop((bridge, slot));
            job.state.lock().end = Some((exit, Instant::now()));
            job.ended.cancel();
            job.stdin.lock().await.take();
            if let Some(notice) = job.notice(exit, &config).await {
                context.notifier.notify(notice);
            }
            drop(task);
        });
        Ok(started)
    }

    async fn supervise(
        &self,
        mut group: Group,
        output: ChildStdout,
        limit: Duration,
        context: &ToolContext,
    ) -> Exit {
        let life = async {
            let exit = tokio::select! {
                biased;
                end = group.wait() => end.map_or_else(Exit::Exceeded, |it| it.map_or(Exit::Stopped, Exit::from)),
                () = sleep(limit) => Exit::TimedOut(limit),
                () = self.kill.cancelled() => Exit::Stopped,
                () = self.shutdown.cancelled() => Exit::Shutdown,
                () = context.cancellation.cancelled() => Exit::Stopped,
            };
            group.kill().await;
            exit
        };
        let mut life = pin!(life);
        let mut reading = pin!(maybe_done(self.read(output, &context.secrets)));
        let exit = tokio::select! {
            exit = &mut life => exit,
            () = &mut reading => life.await,
        };
        let _ = timeout(DRAIN_TIMEOUT, reading).await;
        exit
    }

    /// Masks the output before it is cut, so that no part of a key is left.
    async fn read(&self, mut pipe: ChildStdout, secrets: &Secrets) {
        let mut bytes = Vec::with_capacity(64 << 10);
        let push = |text: &str| {
            let mut state = self.state.lock();
            state.unread.push(text);
            state.log.push(text);
        };
        let mut pending = String::new();
        while let Ok(1..) = pipe.read_buf(&mut bytes).await {
            pending += &take_text(&mut bytes);
            push(&secrets.take_masked(&mut pending));
        }
        push(&(pending + &String::from_utf8_lossy(&bytes)));
    }

    async fn notice(&self, exit: Exit, config: &ShellConfig) -> Option<String> {
        let _unwatched = self.watchers.write().await;
        let state = self.state.lock();
        let unread = state.unread.to_string();
        let is_quiet = exit == Exit::Code(0) && unread.trim().is_empty();
        let is_wanted = config.notify_on_exit && (!is_quiet || config.notify_on_exit_empty_success);
        let is_news = !state.is_exit_seen && !self.kill.is_cancelled() && exit != Exit::Stopped;
        let start = unread.ceil_char_boundary(unread.len().saturating_sub(NOTICE_BYTES));
        let (_, tail) = unread.split_at(start);
        let Self { id, title, .. } = self;
        (is_wanted && is_news)
            .then(|| format!("Background command {id} ({title}) {exit}.\n{tail}").trim_end().into())
    }

    /// The output that no call has returned yet, once the command has ended or `wait` has passed.
    pub(crate) async fn poll(&self, wait: Duration) -> Snapshot {
        let _watching = self.watchers.read().await;
        let _ = timeout(wait, self.ended.cancelled()).await;
        self.snapshot(|state| mem::take(&mut state.unread).to_string())
    }

    /// Lines of the output that is kept; without an `offset`, the last ones.
    pub(crate) fn log(&self, offset: Option<usize>, limit: Option<usize>) -> Snapshot {
        self.snapshot(|state| {
            let log = state.log.to_string();
            let total = log.lines().count();
            let limit = limit.unwrap_or(LOG_LINES);
            let offset = offset.unwrap_or(total.saturating_sub(limit));
            let page: String = log.split_inclusive('\n').skip(offset).take(limit).collect();
            if offset == 0 && total <= limit {
                page
            } else {
                format!("[from offset {offset} of {total} lines]\n{page}")
            }
        })
    }

    pub(crate) async fn write(&self, Input { data, eof }: Input) -> Result<(), ToolError> {
        let mut stdin = self.stdin.lock().await;
        let closed = "its stdin is closed; only `background: true` keeps it open";
        let pipe = stdin.as_mut().ok_or_else(|| io::Error::other(closed))?;
        timeout(WRITE_TIMEOUT, pipe.write_all(data.as_bytes())).await.map_err(|_| {
            ToolError::new("it is not reading, and may have got part of the data")
        })??;
        stdin.take_if(|_| eof);
        Ok(())
    }

    pub(crate) async fn kill(&self) -> Snapshot {
        self.kill.cancel();
        self.poll(Duration::MAX).await
    }

    pub(crate) fn ended_at(&self) -> Option<Instant> {
        self.state.lock().end.map(|(_, time)| time)
    }

    pub(crate) fn summary(&self) -> String {
        let end = self.state.lock().end;
        let status = end.map_or("running".into(), |(exit, _)| exit.to_string());
        format!("{} {status}: {}", self.id, self.title)
    }

    fn snapshot(&self, output: impl FnOnce(&mut State) -> String) -> Snapshot {
        let mut state = self.state.lock();
        let exit = state.end.map(|(exit, _)| exit);
        state.is_exit_seen = exit.is_some();
        Snapshot { id: self.id.clone(), output: output(&mut state), exit }
    }
}

/// Some output of a command, and how the command stood at that moment.
pub(crate) struct Snapshot {
    id: String,
    output: String,
    pub(super) exit: Option<Exit>,
}

impl Snapshot {
    /// The result of the call that started the command. Any end but code 0 is a failure.
    pub(super) fn into_output(self) -> ToolOutput {
        let mut output = ToolOutput::from(self.to_string());
        let failure = self.exit.filter(|exit| *exit != Exit::Code(0));
        output.failure = failure.map(|exit| format!("Command {exit}"));
        if self.is_silent_success() { output.with_effect(ToolEffect::NoOutput) } else { output }
    }

    fn is_silent_success(&self) -> bool {
        self.exit == Some(Exit::Code(0)) && self.output.trim_end().is_empty()
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = &self.id;
        let output = self.output.trim_end();
        let gap = if output.is_empty() { "" } else { "\n\n" };
        match self.exit {
            _ if self.is_silent_success() => f.write_str("(no output)"),
            Some(Exit::Code(0)) => f.write_str(output),
            Some(exit) => write!(f, "{output}{gap}(Command {exit})"),
            None => {
                write!(f, "{output}{gap}(Command still running; use process with sessionId {id})")
            }
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut(Duration),
    Exceeded(Excess),
    /// The command was killed on request, or its run was stopped.
    Stopped,
    /// The shell was stopped and had no successor.
    Shutdown,
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        status.code().map(Self::Code).or(status.signal().map(Self::Signal)).unwrap_or(Self::Stopped)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with code {code}"),
            Self::Signal(signal) => write!(f, "was killed by signal {signal}"),
            Self::TimedOut(limit) => write!(f, "timed out after {limit:?}"),
            Self::Exceeded(limit) => write!(f, "was killed for having more than {limit}"),
            Self::Stopped => f.write_str("was stopped"),
            Self::Shutdown => f.write_str("was stopped because the shell shut down"),
        }
    }
}
