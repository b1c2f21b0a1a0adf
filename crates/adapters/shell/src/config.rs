use std::collections::BTreeMap;
use std::path::PathBuf;

use cheliped_http::Guard;
use cheliped_types::words;
use serde::{Deserialize, Serialize};

use crate::Launcher;

/// How commands are run: the section `tools.exec` of the configuration.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ShellConfig {
    /// `security` and `ask` in one word. Where they differ from it, the stricter holds.
    pub mode: Option<Mode>,
    /// Which commands may run. By default, any may.
    pub security: Option<Security>,
    /// When a person is asked. The default is [`Ask::Off`].
    pub ask: Option<Ask>,
    /// The first words of the commands that [`Security::Allowlist`] admits, such as `git status`.
    pub allowlist: Vec<String>,
    /// If true, package managers may install outside the sandbox, and those of the system may be
    /// run. The default is false.
    pub allow_installers: bool,
    /// How long a command may live, unless its call says otherwise. 0 is for ever, and the
    /// default is 30 minutes.
    pub timeout_seconds: u64,
    /// How long a call waits before its command moves to the background. The default is 10 seconds.
    pub background_ms: u64,
    /// How long the output of a background command is kept after its end. The default is 30 minutes.
    pub cleanup_ms: u64,
    /// If true, which is the default, a session is told when its background command ends.
    pub notify_on_exit: bool,
    /// If true, the notice is also sent for a success without unread output. The default is false.
    pub notify_on_exit_empty_success: bool,
    /// Folders to search for programs first. The sandbox may read them.
    pub path_prepend: Vec<PathBuf>,
    /// Where each command's private folder is made. The default is `/tmp`.
    pub temp_dir: PathBuf,
    /// What commands can reach.
    pub sandbox: SandboxConfig,
    /// The variables that commands start with, such as `PATH` and `LANG`. Models can read them.
    /// `HOME` is the home of a command without a sandbox.
    /// Under [`Egress::Guarded`], a proxy that they name is used by the sandbox's own proxy.
    #[serde(skip)]
    pub env: BTreeMap<String, String>,
    /// Files and folders that the sandbox must not expose. If it would, commands are refused.
    #[serde(skip)]
    pub private: Vec<PathBuf>,
    /// Gives commands namespaces where the machine allows them. The default is none, so that the
    /// sandbox uses Landlock and seccomp alone.
    #[serde(skip)]
    pub launcher: Option<Launcher>,
}

impl Default for ShellConfig {
    fn default() -> Self {
        Self {
            mode: None,
            security: None,
            ask: None,
            allowlist: Vec::new(),
            allow_installers: false,
            timeout_seconds: 1800,
            background_ms: 10_000,
            cleanup_ms: 1_800_000,
            notify_on_exit: true,
            notify_on_exit_empty_success: false,
            path_prepend: Vec::new(),
            temp_dir: "/tmp".into(),
            sandbox: SandboxConfig::default(),
            env: BTreeMap::new(),
            private: Vec::new(),
            launcher: None,
        }
    }
}

impl ShellConfig {
    /// This configuration with the stricter sandbox and timeout of itself and `gateway`. Nothing
    /// that `gateway` grants is taken over.
    pub(crate) fn within(&self, gateway: &Self) -> Self {
        let mut config = self.clone();
        config.timeout_seconds = stricter(self.timeout_seconds, gateway.timeout_seconds);
        if gateway.sandbox.enabled {
            let sandbox = &mut config.sandbox;
            sandbox.enabled = true;
            sandbox.network &= gateway.sandbox.network;
            sandbox.limits = sandbox.limits.within(gateway.sandbox.limits);
            if gateway.sandbox.egress == Egress::Guarded {
                sandbox.egress = Egress::Guarded;
            }
            let blocked = &gateway.sandbox.ssrf_policy.blocked_hostnames;
            sandbox.ssrf_policy.blocked_hostnames.extend_from_slice(blocked);
        }
        config
    }

    /// The policy in force: the stricter of what `mode` says, and of `security` and `ask`.
    pub fn strictest(&self) -> (Security, Ask) {
        let (security, ask) = match self.mode {
            Some(Mode::Deny) => (Security::Deny, Ask::Off),
            Some(Mode::Allowlist) => (Security::Allowlist, Ask::Off),
            Some(Mode::Ask) => (Security::Allowlist, Ask::OnMiss),
            Some(Mode::Full) | None => (Security::Full, Ask::Off),
        };
        (security.max(self.security.unwrap_or(security)), ask.max(self.ask.unwrap_or(ask)))
    }
}

/// What commands can reach besides the system's programs, the workspace and the skills.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "SandboxSection", into = "SandboxSection")]
#[non_exhaustive]
pub struct SandboxConfig {
    /// If false, commands have all the rights of the gateway's user, and need no approval for it.
    pub enabled: bool,
    /// If false, commands can open no network socket. If true, which is the default, `egress` says
    /// where they can connect.
    pub network: bool,
    /// Where commands can connect. In a config file, `network: true` selects [`Egress::Open`].
    pub egress: Egress,
    /// The hosts that [`Egress::Guarded`] allows or blocks. By default it allows public hosts only.
    pub ssrf_policy: Guard,
    /// Further files and folders that commands may read and run.
    pub readable: Vec<PathBuf>,
    /// Further files and folders that commands may read, run and change.
    pub writable: Vec<PathBuf>,
    /// How much of the machine one command may take.
    pub limits: Limits,
}

/// How much of the machine one sandboxed command may take. Zero is no limit.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
#[non_exhaustive]
pub struct Limits {
    /// How many processes it may have at once. The default is 512.
    pub processes: u64,
    /// The memory of those processes together, in MiB. The default is 4,096.
    pub memory_mb: u64,
    /// The largest file that it may write, in MiB. The default is 4,096.
    pub file_mb: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { processes: 512, memory_mb: 4096, file_mb: 4096 }
    }
}

impl Limits {
    fn within(self, other: Self) -> Self {
        Self {
            processes: stricter(self.processes, other.processes),
            memory_mb: stricter(self.memory_mb, other.memory_mb),
            file_mb: stricter(self.file_mb, other.file_mb),
        }
    }
}

/// The lower of two limits, where zero is none.
fn stricter(one: u64, other: u64) -> u64 {
    [one, other].into_iter().filter(|it| *it > 0).min().unwrap_or(0)
}

impl Default for SandboxConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            network: true,
            egress: Egress::default(),
            ssrf_policy: Guard::default(),
            readable: Vec::new(),
            writable: Vec::new(),
            limits: Limits::default(),
        }
    }
}

/// Where a sandboxed command can connect.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Egress {
    /// Commands connect through a proxy that enforces [`SandboxConfig::ssrf_policy`].
    #[default]
    Guarded,
    /// Commands connect wherever the gateway can, loopback and private addresses included.
    Open,
}

/// A [`SandboxConfig`] as a file spells it, where the key `network` is true, false or absent.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct SandboxSection {
    enabled: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    network: Option<bool>,
    ssrf_policy: Guard,
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    limits: Limits,
}

impl TryFrom<SandboxSection> for SandboxConfig {
    type Error = &'static str;

    fn try_from(section: SandboxSection) -> Result<Self, Self::Error> {
        let enabled = section.enabled.unwrap_or(true);
        let egress = if section.network == Some(true) { Egress::Open } else { Egress::Guarded };
        let is_guarded = enabled && egress == Egress::Guarded;
        if !is_guarded && !section.ssrf_policy.blocked_hostnames.is_empty() {
            return Err(
                "ssrfPolicy.blockedHostnames cannot be enforced with `network: true` or `enabled: false`",
            );
        }
        Ok(Self {
            enabled,
            network: section.network.unwrap_or(true),
            egress,
            ssrf_policy: section.ssrf_policy,
            readable: section.readable,
            writable: section.writable,
            limits: section.limits,
        })
    }
}

impl From<SandboxConfig> for SandboxSection {
    fn from(config: SandboxConfig) -> Self {
        let is_guarded = config.network && config.egress == Egress::Guarded;
        Self {
            enabled: Some(config.enabled),
            network: (!is_guarded).then_some(config.network),
            ssrf_policy: config.ssrf_policy,
            readable: config.readable,
            writable: config.writable,
            limits: config.limits,
        }
    }
}

words! {
    /// A [`Security`] together with an [`Ask`].
    pub enum Mode {
        /// Any command runs.
        Full = "full",
        /// Commands on the allowlist run, and a person decides on the rest.
        Ask = "ask" | "auto",
        /// Only commands on the allowlist run.
        Allowlist = "allowlist",
        /// No command runs.
        Deny = "deny",
    }

    /// Which commands may run, from lax to strict.
    #[derive(PartialOrd, Ord)]
    pub enum Security {
        /// Any command may run.
        Full = "full",
        /// Only commands on the allowlist may run.
        Allowlist = "allowlist",
        /// No command may run.
        Deny = "deny",
    }

    /// When a person is asked, from lax to strict.
    #[derive(PartialOrd, Ord)]
    pub enum Ask {
        /// A person is asked only if the sandbox cannot be enforced.
        Off = "off",
        /// A person is also asked about a command that the allowlist would refuse.
        OnMiss = "on-miss",
        /// A person is asked about every command.
        Always = "always",
    }
}
