//! Tool sources as programs on a command's `PATH`.
//!
//! A program writes `<pid>.request`, rings the FIFO `bell` with its pid, and reads the FIFO
//! `<pid>.reply`. The command can change all of these, so each is opened through a handle to their
//! folder, without following links, and has its type and size checked.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use cheliped_plugin::{Commands, ToolContext, ToolError};
use futures::{StreamExt, stream};
use rustix::fs::{Mode, OFlags, openat};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::task::spawn_blocking;
use tokio_util::task::AbortOnDropHandle;

use super::search_path::SYSTEM_PATH;

/// The one folder that the programs write to.
pub(super) const CALLS: &str = "calls";
/// The script sends one byte more at most.
const MAX_REQUEST_BYTES: usize = 1 << 20;
const MAX_CALLS_AT_ONCE: usize = 8;

pub(super) struct Bridge {
    programs: PathBuf,
    calls: Arc<File>,
    bell: pipe::Receiver,
}

impl Bridge {
    /// Sets one up in `folder`, unless there are no `commands`. Blocks.
    pub(super) fn create(folder: &Path, commands: &Commands) -> io::Result<Option<Self>> {
        if commands.names().next().is_none() {
            return Ok(None);
        }
        let programs = folder.join("bin");
        let calls = folder.join(CALLS);
        fs::create_dir(&programs)?;
        fs::create_dir(&calls)?;
        for program in commands.names().map(|name| programs.join(name)) {
            fs::write(&program, include_str!("bridge.sh"))?;
            fs::set_permissions(&program, fs::Permissions::from_mode(0o700))?;
        }
        // Not every Unix has a safe binding for this. A failure shows when the bell is opened.
        Command::new("mkfifo")
            .arg(calls.join("bell"))
            .env_clear()
            .env("PATH", SYSTEM_PATH)
            .output()?;
        let calls = Arc::new(File::open(calls)?);
        // For writing too, or it would end whenever no program has it open.
        let bell = pipe::Receiver::from_file(open(&calls, "bell", OFlags::RDWR)?)?;
        Ok(Some(Self { programs, calls, bell }))
    }

    pub(super) fn programs(&self) -> &PathBuf {
        &self.programs
    }

    /// Answers calls until the handle is dropped.
    pub(super) fn serve(self, context: ToolContext) -> AbortOnDropHandle<()> {
        let rings = stream::unfold(self.bell, |mut bell| async {
            let mut digits = [0; 10];
            bell.read_exact(&mut digits).await.ok()?;
            Some((String::from_utf8_lossy(&digits).parse().unwrap_or(0), bell))
        });
        AbortOnDropHandle::new(tokio::spawn(async move {
            let answer = |pid| answer(self.calls.clone(), pid, &context);
            rings.map(answer).buffer_unordered(MAX_CALLS_AT_ONCE).for_each(|_| async {}).await;
        }))
    }
}

/// Fails only if the caller is gone or has broken the protocol, so there is nobody to tell.
async fn answer(calls: Arc<File>, pid: u32, context: &ToolContext) -> io::Result<()> {
    let (reply, request) = spawn_blocking(move || {
        (open(&calls, &format!("{pid}.reply"), OFlags::WRONLY), read_request(&calls, pid))
    })
    .await?;
    let mut reply = pipe::Sender::from_file(reply?)?;
    let result = async {
        let request = request?;
        match request.split('\0').collect::<Vec<_>>().as_slice() {
            [name, args @ .., input] => context.commands.run(name, args, input, context).await,
            _ => Err(ToolError::new("the request is malformed")),
        }
    };
    let (status, text) = match result.await {
        Ok(text) => ("ok", text),
        Err(error) => ("error", error.message),
    };
    let end = if text.ends_with('\n') { "" } else { "\n" };
    reply.write_all(format!("{status}\n{text}{end}").as_bytes()).await
}

fn read_request(calls: &File, pid: u32) -> io::Result<String> {
    let file = open(calls, &format!("{pid}.request"), OFlags::RDONLY)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("the request is not a file"));
    }
    let mut bytes = Vec::new();
    if file.take(MAX_REQUEST_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_REQUEST_BYTES {
        return Err(io::Error::other("the input is larger than 1 MiB"));
    }
    String::from_utf8(bytes).map_err(io::Error::other)
}

fn open(folder: &File, name: &str, access: OFlags) -> io::Result<File> {
    let flags = access | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(openat(folder, name, flags, Mode::empty())?.into())
}
