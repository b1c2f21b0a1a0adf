//! `tools.exec` and `sandbox`, in general and for each agent that has its own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cheliped_gateway::GatewayBuilder;
use cheliped_gateway::{AgentSandbox, AgentsConfig};
use cheliped_protocol::wire::{
    ConfigSnapshot, ExecPattern, ExecPolicies, ExecPolicy, ExecPolicyParams, ExecPolicySnapshot,
};
use cheliped_sessions::AgentId;
use cheliped_shell::{Shell, ShellConfig};
use serde::Deserialize;
use serde_json::Value;

use crate::Environment;
use crate::error::Mistake;
use crate::path::KeyPath;
use crate::reader::{self, Reader};

/// The keys that together say which commands need approval.
const POLICY: [&str; 3] = ["mode", "security", "ask"];

/// The keys of an agent, or of `agents.defaults`, that are about commands.
#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct Agent {
    sandbox: Containers,
}

/// OpenClaw's request for containers. Our sandbox is on in any case, so this can only narrow it.
#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct Containers {
    docker: Docker,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Docker {
    network: Option<String>,
    pids_limit: Option<i64>,
    memory: Option<Megabytes>,
}

/// A size as Docker takes it: bytes, or a number with `k`, `m` or `g`.
#[derive(Deserialize, Clone, Copy)]
#[serde(try_from = "Value")]
struct Megabytes(u64);

impl TryFrom<Value> for Megabytes {
    type Error = &'static str;

    fn try_from(size: Value) -> Result<Self, Self::Error> {
        let text = size.as_str().map_or_else(|| size.to_string(), str::to_lowercase);
        let text = text.trim().trim_end_matches(['b', 'i']);
        let units = [("k", 1 << 10), ("m", 1 << 20), ("g", 1 << 30), ("", 1)];
        let bytes = units.into_iter().find_map(|(unit, factor)| {
            Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * f64::from(factor))
        });
        let bytes =
            bytes.filter(|bytes| *bytes >= 0.0).ok_or("expected a size such as 512m or 2g")?;
        Ok(Self((bytes / f64::from(1 << 20)).ceil() as u64))
    }
}

#[derive(Debug)]
pub(crate) struct Shells {
    pub(crate) general: ShellConfig,
    /// Only those that differ from the general one.
    agents: BTreeMap<AgentId, ShellConfig>,
}

impl Shells {
    pub(crate) fn read(
        reader: &mut Reader<'_>,
        agents: &AgentsConfig,
        folder: &Path,
        environment: &Environment,
    ) -> Result<Self, Mistake> {
        let section = KeyPath::from(["tools", "exec"]);
        let written: ShellConfig = reader.more(&section)?;
        let usual = reader.more::<Agent>(&["agents", "defaults"].into())?.sandbox.docker;
        let complete = |shell, sandbox, own: &Docker| {
            narrow(locate(shell, folder, environment), sandbox, [own, &usual])
        };
        let general = complete(written.clone(), agents.defaults.sandbox, &usual);
        let mut own_shells = BTreeMap::new();
        for (id, agent) in &agents.entries {
            let root = KeyPath::from(["agents", "entries", id.name()]);
            let docker = reader.more::<Agent>(&root)?.sandbox.docker;
            let own = root.join(&section);
            reader.more::<ShellConfig>(&own)?;
            let shell = match own.find(reader.tree) {
                Some(settings) => {
                    let mut merged = section.find(reader.tree).cloned().unwrap_or_default();
                    // Or else the stricter would stand, and an agent's `mode` could never allow more.
                    for key in POLICY.into_iter().filter(|_| settings.get("mode").is_some()) {
                        KeyPath::from([key]).remove(&mut merged);
                    }
                    merge(&mut merged, settings);
                    reader::parse(&merged, &own).value?
                }
                None => written.clone(),
            };
            let shell = complete(shell, agent.sandbox.or(agents.defaults.sandbox), &docker);
            if shell != general {
                // Tenants' users have the default agent's settings.
                if agent.is_default || agents.entries.len() == 1 {
                    own_shells.insert(AgentId::of_users(), shell.clone());
                }
                own_shells.insert(id.clone(), shell);
            }
        }
        Ok(Self { general, agents: own_shells })
    }

    /// Keeps every command away from `private`.
    pub(crate) fn hide(&mut self, private: &[PathBuf]) {
        for shell in self.agents.values_mut().chain([&mut self.general]) {
            shell.private.extend_from_slice(private);
        }
    }

    /// The agents' own settings, by the names under which remote workers are sent them.
    pub(crate) fn of_agents(&self) -> impl Iterator<Item = (String, &ShellConfig)> {
        self.agents.iter().map(|(id, shell)| (Shell::name_for(id.as_str()), shell))
    }

    /// Has the gateway of `builder` answer `exec.approvals.get`.
    pub(crate) fn show_policy(
        &self,
        builder: GatewayBuilder,
        config: &ConfigSnapshot,
    ) -> GatewayBuilder {
        let policy = |shell: &ShellConfig| {
            let (security, ask) = shell.strictest();
            ExecPolicy::new(
                security.as_str(),
                ask.as_str(),
                Vec::from_iter(shell.allowlist.iter().map(ExecPattern::new)),
            )
        };
        // Clients show an allowlist only under an agent, and take `*` for every agent.
        let own = self
            .of_agents()
            .chain([("*".into(), &self.general)])
            .map(|(id, shell)| (id, policy(shell)));
        let policies = ExecPolicies::new(policy(&self.general), BTreeMap::from_iter(own));
        let shown = ExecPolicySnapshot::new(&config.path, config.exists, policies, &config.hash);
        builder.method(move |_: ExecPolicyParams, _| std::future::ready(Ok(shown.clone())))
    }

    pub(crate) fn plugin(&self) -> Shell {
        let general = Shell::new(self.general.clone());
        self.agents.iter().fold(general, |shell, (id, own)| shell.with_agent(id, own.clone()))
    }
}

/// Puts `own` over `general`, key by key.
fn merge(general: &mut Value, own: &Value) {
    match (general, own) {
        (Value::Object(general), Value::Object(own)) => {
            own.iter().for_each(|(key, own)| merge(general.entry(key).or_insert(Value::Null), own));
        }
        (general, own) => *general = own.clone(),
    }
}

/// Makes the paths of `shell` absolute, and gives it what it needs of `environment`.
fn locate(mut shell: ShellConfig, folder: &Path, environment: &Environment) -> ShellConfig {
    let paths = [&mut shell.path_prepend, &mut shell.sandbox.readable, &mut shell.sandbox.writable];
    for path in paths.into_iter().flatten().chain([&mut shell.temp_dir]) {
        *path = environment.resolve(folder, path);
    }
    let variables = ["PATH", "HOME", "LANG", "TZ"].into_iter();
    shell.env =
        variables.filter_map(|name| Some((name.into(), environment.get(name)?.into()))).collect();
    shell.launcher.clone_from(&environment.launcher);
    shell
}

/// The first of `dockers` that has a key decides.
fn narrow(mut shell: ShellConfig, sandbox: AgentSandbox, dockers: [&Docker; 2]) -> ShellConfig {
    if sandbox.is_on() {
        let network = dockers.iter().find_map(|it| it.network.as_deref());
        let processes =
            dockers.iter().find_map(|it| it.pids_limit?.try_into().ok()).filter(|it| *it > 0);
        let memory = dockers.iter().find_map(|it| Some(it.memory?.0)).filter(|it| *it > 0);
        let own = &mut shell.sandbox;
        own.enabled = true;
        own.network &= network.is_some_and(|network| network != "none");
        own.limits.processes = processes.unwrap_or(own.limits.processes);
        own.limits.memory_mb = memory.unwrap_or(own.limits.memory_mb);
    }
    shell
}
