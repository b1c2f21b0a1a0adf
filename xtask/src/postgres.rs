//! A throwaway PostgreSQL server on loopback.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;
use uuid::Uuid;

use crate::system::{apt_install, free_port, id, is_root, output};

/// Where tests look for a server. Each makes a schema of its own there.
pub const TEST_URL: &str = "CHELIPED_TEST_DATABASE_URL";
const TIMEOUT: Duration = Duration::from_mins(1);

/// The folder with PostgreSQL's programs.
#[derive(Debug, Clone)]
pub struct Programs(PathBuf);

impl Programs {
    /// On the `PATH`, else Debian's newest, else where [`obtain`](Self::obtain) has put them.
    pub fn find() -> Option<Self> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let mut debian: Vec<_> = debian.map(|version| version.path().join("bin")).collect();
        debian.sort();
        let is_complete = |folder: &PathBuf| {
            ["initdb", "postgres", "pg_ctl", "pg_isready"].iter().all(|it| folder.join(it).exists())
        };
        (std::env::split_paths(&path).chain(debian.into_iter().rev()))
            .chain(conda_prefix().ok().map(|prefix| prefix.join("bin")))
            .find(is_complete)
            .map(Self)
    }

    /// Finds them, or else installs them. conda-forge comes first, as Debian's package also sets
    /// up a server of its own.
    pub fn obtain() -> Result<Self> {
        if let Some(found) = Self::find() {
            return Ok(found);
        }
        eprintln!("installing PostgreSQL");
        let create = ["create", "-y", "-q", "--override-channels", "-c", "conda-forge"];
        let mut conda = Command::new("micromamba");
        conda.args(create).args(["postgresql", "-p"]).arg(conda_prefix()?);
        if let Err(from_conda) = output(&mut conda) {
            apt_install(&["postgresql"])
                .with_context(|| format!("cannot install PostgreSQL: {from_conda:#}"))?;
        }
        Self::find().context("PostgreSQL was installed, but its programs are not to be found")
    }
}

/// A server with its data in a temporary folder. Dropping it stops it and removes the folder.
#[derive(Debug)]
pub struct Server {
    programs: Programs,
    folder: TempDir,
    /// The user and group to run as, since PostgreSQL refuses to run as root.
    owner: Option<(u32, u32)>,
    password: String,
    port: u16,
    process: Option<Child>,
}

impl Server {
    /// Returns once it takes connections.
    pub fn start(programs: &Programs) -> Result<Self> {
        let nobody = || anyhow::Ok((id(&["-u", "nobody"])?, id(&["-g", "nobody"])?));
        let mut server = Self {
            programs: programs.clone(),
            folder: tempfile::Builder::new().prefix("cheliped-pg-").tempdir()?,
            owner: is_root()?.then(nobody).transpose()?,
            password: Uuid::new_v4().simple().to_string(),
            port: free_port()?,
            process: None,
        };
        server.hand_over(server.folder(), 0o700)?;
        let password = server.add_file("password", server.password.as_bytes())?;
        let options = "-D data -U cheliped -A scram-sha-256 -E UTF8 --no-locale --no-sync --pwfile";
        output(server.command("initdb").args(options.split(' ')).arg(password))?;
        server.configure(&format!(
            "listen_addresses = '127.0.0.1'\nport = {}\nunix_socket_directories = '{}'\n\
             max_connections = 300",
            server.port,
            server.folder().display(),
        ))?;
        server.restart()?;
        Ok(server)
    }

    /// The URL for TCP. It stays the same over restarts.
    pub fn url(&self) -> String {
        format!("postgres://cheliped:{}@127.0.0.1:{}/postgres", self.password, self.port)
    }

    /// The URL for its Unix socket, which also works from another network namespace.
    pub fn socket_url(&self) -> String {
        let host = self.folder().to_string_lossy().replace('/', "%2F");
        self.url().replace("127.0.0.1", &host)
    }

    /// Its temporary folder, with the log in `log`.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file that only the server's user can read, and returns its path.
    pub fn add_file(&self, name: &str, contents: &[u8]) -> Result<PathBuf> {
        let path = self.folder().join(name);
        fs::write(&path, contents)?;
        self.hand_over(&path, 0o600)?;
        Ok(path)
    }

    /// Adds lines to `postgresql.conf`, for the next [`restart`](Self::restart).
    pub fn configure(&self, lines: &str) -> Result<()> {
        let path = self.folder().join("data/postgresql.conf");
        Ok(writeln!(File::options().append(true).open(path)?, "{lines}")?)
    }

    /// Shuts it down in good order if it is running, starts it, and waits until it takes connections.
    pub fn restart(&mut self) -> Result<()> {
        self.stop("fast")?;
        let path = self.folder().join("log");
        let log = File::options().create(true).append(true).open(&path)?;
        let mut command = self.command("postgres");
        command.args(["-D", "data"]).stdout(log.try_clone()?).stderr(log);
        let mut probe = self.command("pg_isready");
        probe.args(["-U", "cheliped", "-d", "postgres", "-p", &self.port.to_string(), "-h"]);
        probe.arg(self.folder());

        let (process, began) = (self.process.insert(command.spawn()?), Instant::now());
        while output(&mut probe).is_err() {
            if process.try_wait()?.is_some() || began.elapsed() > TIMEOUT {
                bail!("PostgreSQL did not start:\n{}", fs::read_to_string(path)?);
            }
            std::thread::sleep(Duration::from_millis(25));
        }
        Ok(())
    }

    /// Ends all of its processes at once, as a crash would. The next start has to recover.
    pub fn kill(&mut self) -> Result<()> {
        self.stop("immediate")
    }

    fn stop(&mut self, mode: &str) -> Result<()> {
        let Some(mut process) = self.process.take() else { return Ok(()) };
        // pg_ctl only sends the signal: it could not tell that a child of ours has ended.
        let args = ["stop", "--no-wait", "-D", "data", "-m", mode];
        if process.try_wait()?.is_none() && output(self.command("pg_ctl").args(args)).is_err() {
            process.kill()?;
        }
        Ok(process.wait().map(drop)?)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.0.join(program));
        command.current_dir(self.folder()).stdin(Stdio::null()).env_clear().env("LC_ALL", "C");
        if let Some((user, group)) = self.owner {
            command.uid(user).gid(group);
        }
        command
    }

    fn hand_over(&self, path: &Path, mode: u32) -> Result<()> {
        let (user, group) = self.owner.unzip();
        fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))?;
        Ok(std::os::unix::fs::chown(path, user, group)?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Err(error) = self.kill() {
            eprintln!("cannot stop PostgreSQL: {error:#}");
        }
    }
}

/// Outside root's home, which the server's user could not enter.
fn conda_prefix() -> Result<PathBuf> {
    let home = || std::env::home_dir().context("there is no home folder");
    let cache = if is_root()? { "/var/cache".into() } else { home()?.join(".cache") };
    Ok(cache.join("cheliped-postgresql"))
}
