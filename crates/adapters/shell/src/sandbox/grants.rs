//! What a sandboxed command may reach.

use std::path::{self, Path, PathBuf};

use cheliped_plugin::{ToolContext, ToolError};
use serde::{Deserialize, Serialize};

use super::{Isolation, Reach, Sandbox};

/// Programs, and what they need to link, resolve names, check certificates and tell the time.
/// No process's folder in `/proc` is among them.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /home/linuxbrew/.linuxbrew \
    /etc/alternatives /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/passwd /etc/group \
    /etc/nsswitch.conf /etc/hosts /etc/host.conf /etc/resolv.conf /etc/gai.conf /etc/services \
    /etc/protocols /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/ca-certificates \
    /etc/pki/ca-trust /etc/pki/tls/certs /etc/pki/tls/openssl.cnf /etc/crypto-policies \
    /etc/localtime /etc/timezone /etc/os-release /etc/debian_version /etc/lsb-release \
    /etc/mime.types /etc/fonts /etc/terminfo \
    /etc/gitconfig /dev/random /dev/urandom /proc/cpuinfo /proc/meminfo /proc/loadavg /proc/stat \
    /proc/uptime /sys/devices/system/cpu";
const DEVICES: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];

/// What one command may reach. The paths exist and hold no links. The default grants nothing.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Grants {
    pub(super) readable: Vec<PathBuf>,
    pub(super) writable: Vec<PathBuf>,
    pub(crate) sockets: Sockets,
    pub(super) attributes: Attributes,
}

/// The network sockets that a command may use.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Sockets {
    #[default]
    None,
    /// The command may make TCP connections to this port, and accept none.
    TcpPort(u16),
    /// The command may use any protocol that its network carries.
    Any,
}

/// Whether a command may make the calls that change a file's mode, owner, times or extended
/// attributes. Seccomp cannot tell which file a call names.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Attributes {
    #[default]
    Frozen,
    Changeable,
}

/// The paths that concern one command, besides those of its [`Sandbox`] and its turn.
pub(crate) struct CommandPaths<'a> {
    /// The command's temporary folder, which it may read.
    pub(crate) own: &'a Path,
    /// The parts of `own` that the command may change.
    pub(crate) own_writable: &'a [PathBuf],
    /// Further folders of programs, which the command may read.
    pub(crate) programs: &'a [PathBuf],
    /// What no grant may expose.
    pub(crate) private: &'a [PathBuf],
}

impl Grants {
    /// Resolves the grants of one command. Fails if they would expose a private path. Blocks.
    pub(crate) fn new(
        paths: &CommandPaths<'_>,
        sandbox: &Sandbox,
        context: &ToolContext,
    ) -> Result<Self, ToolError> {
        let writable = context.workspace.iter().chain(&sandbox.writable).chain(paths.own_writable);
        let writable: Vec<_> =
            writable.map(PathBuf::as_path).chain(DEVICES.map(Path::new)).collect();
        let readable = [context.readable.as_slice(), sandbox.readable.as_slice(), paths.programs];
        let readable = readable.into_iter().flatten().map(PathBuf::as_path);
        let readable = readable.chain([paths.own]).chain(SYSTEM.split(' ').map(Path::new));

        // What lies in a writable folder is granted with it. On its own, a command could swap it
        // for a link and so choose what the next one sees.
        let changeable: Vec<_> = writable.iter().filter_map(|path| resolve(path)).collect();
        let grant = |path: &Path| {
            let path = path::absolute(path).ok()?;
            let is_nested = path.parent().and_then(|way| entered(way, &changeable)).is_some();
            resolve(&path).filter(|_| !is_nested)
        };
        let grants = Self {
            readable: readable.filter_map(grant).collect(),
            writable: writable.into_iter().filter_map(grant).collect(),
            sockets: match (&sandbox.reach, &sandbox.isolation) {
                (Reach::Open, _) | (Reach::Guarded(_), Isolation::Namespaces(_)) => Sockets::Any,
                // The guarded network adds the port of its proxy.
                (Reach::Nothing, _) | (Reach::Guarded(_), Isolation::Thread(_)) => Sockets::None,
            },
            attributes: match sandbox.isolation {
                Isolation::Namespaces(_) => Attributes::Changeable,
                Isolation::Thread(attributes) => attributes,
            },
        };

        let all: Vec<_> = grants.all().cloned().collect();
        for private in paths.private {
            let private = path::absolute(private)?;
            if let Some(folder) = entered(&private, &all) {
                return Err(ToolError::new(format!(
                    "no command can run: the sandbox would expose the gateway's private {}, which is in {}",
                    private.display(),
                    folder.display()
                )));
            }
        }
        Ok(grants)
    }

    /// Lets the command run the programs in `folder`, unless that holds one of the paths in `closed`
    /// or a command could make it lead elsewhere. Says whether it does. Blocks.
    pub(crate) fn add_programs(&mut self, folder: &Path, closed: &[&Path]) -> bool {
        let Some(real) = resolve(folder) else { return false };
        let opened = std::slice::from_ref(&real);
        let is_safe = entered(folder, &self.writable).is_none()
            && closed.iter().all(|path| entered(path, opened).is_none());
        self.readable.extend(is_safe.then_some(real));
        is_safe
    }

    /// Returns true if `path` exists and may be read. Blocks.
    pub(crate) fn cover(&self, path: &Path) -> bool {
        resolve(path).is_some_and(|path| self.all().any(|folder| path.starts_with(folder)))
    }

    fn all(&self) -> impl Iterator<Item = &PathBuf> {
        self.writable.iter().chain(&self.readable)
    }
}

/// One of `folders` that holds `path`, which need not exist, or any step on the way to it.
fn entered<'a>(path: &Path, folders: &'a [PathBuf]) -> Option<&'a PathBuf> {
    let mut steps = path.ancestors().filter_map(resolve);
    steps.find_map(|step| folders.iter().find(|folder| step.starts_with(folder)))
}

fn resolve(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok()
}
