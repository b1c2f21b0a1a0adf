//! Decides what a command is given, from the configuration, the machine and who is asking.

use std::collections::BTreeMap;
use std::path::PathBuf;

use cheliped_http::Guard;
use cheliped_protocol::Principal;
use cheliped_worker::ToolError;

use crate::sandbox::Support;
use crate::{Egress, SandboxConfig, ShellConfig};

/// The configured variables that a guest gets. Any other may hold a secret.
const HARMLESS_VARIABLES: [&str; 7] =
    ["PATH", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TERM", "TZ"];

/// What a command is given besides its workspace, its skills and the system's programs.
#[derive(Debug)]
pub(crate) struct Access {
    /// The configured variables that the command gets.
    pub(crate) env: BTreeMap<String, String>,
    /// Without a sandbox, the command has the gateway's own rights.
    pub(crate) sandbox: Option<Sandbox>,
    /// The configured limit that this machine cannot enforce, so that the command needs approval.
    pub(crate) shortfall: Option<&'static str>,
}

/// How a command is confined.
#[derive(Debug, PartialEq)]
pub(crate) struct Sandbox {
    pub(crate) readable: Vec<PathBuf>,
    pub(crate) writable: Vec<PathBuf>,
    /// Whether the command may open network sockets.
    pub(crate) network: bool,
    pub(crate) isolation: Isolation,
}

/// The namespaces that a sandboxed command gets.
#[derive(Debug, PartialEq)]
pub(crate) enum Isolation {
    None,
    /// Every mount is read-only, apart from the writable folders.
    Mounts,
    /// The command also has a network whose only way out is a proxy under this guard.
    MountsAndNetwork(Guard),
}

impl Access {
    /// Fails if `principal` is a guest and the sandbox is off or incomplete.
    pub(crate) fn new(
        config: &ShellConfig,
        support: Support,
        principal: &Principal,
    ) -> Result<Self, ToolError> {
        if principal.is_owner() {
            Ok(Self::owner(config, support))
        } else {
            Self::guest(config, support)
        }
    }

    fn owner(config: &ShellConfig, support: Support) -> Self {
        let SandboxConfig { enabled, network, egress, ssrf_policy, readable, writable } =
            config.sandbox.clone();
        let is_guarded = network && egress == Egress::Guarded;
        let isolation = match support {
            _ if !enabled => None,
            Support::None => None,
            Support::Landlock => Some(Isolation::None),
            Support::Namespaces if is_guarded => Some(Isolation::MountsAndNetwork(ssrf_policy)),
            Support::Namespaces => Some(Isolation::Mounts),
        };
        let shortfall = match isolation {
            None if enabled => Some("there is no sandbox on this machine"),
            Some(Isolation::None) if is_guarded => Some(
                "there is no sandbox for the network on this machine, so the command can reach local and private addresses",
            ),
            _ => None,
        };
        let sandbox = isolation.map(|isolation| Sandbox { readable, writable, network, isolation });
        Self { env: config.env.clone(), sandbox, shortfall }
    }

    fn guest(config: &ShellConfig, support: Support) -> Result<Self, ToolError> {
        let refuse = |why| {
            let rule = "only an owner's commands can run without the full sandbox";
            Err(ToolError::new(format!("not run: {rule}, and {why}")))
        };
        match support {
            _ if !config.sandbox.enabled => return refuse("the sandbox is turned off"),
            Support::None => return refuse("there is no sandbox on this machine"),
            // The command could change the mode of other people's files.
            Support::Landlock => return refuse("this machine offers no namespaces"),
            Support::Namespaces => {}
        }
        let mut guard = Guard::default();
        guard.blocked_hostnames.clone_from(&config.sandbox.ssrf_policy.blocked_hostnames);
        let network = config.sandbox.network;
        let isolation =
            if network { Isolation::MountsAndNetwork(guard) } else { Isolation::Mounts };
        let sandbox = Sandbox { readable: Vec::new(), writable: Vec::new(), network, isolation };
        let mut env = config.env.clone();
        env.retain(|name, _| HARMLESS_VARIABLES.contains(&name.as_str()));
        Ok(Self { env, sandbox: Some(sandbox), shortfall: None })
    }
}

#[cfg(test)]
mod tests {
    use cheliped_protocol::Person;
    use serde_json::{Value, json};

    use super::*;

    fn guest() -> Principal {
        Principal::Guest(Person::new("chat", "default", "ann").into())
    }

    fn config(sandbox: Value) -> ShellConfig {
        serde_json::from_value(json!({ "sandbox": sandbox })).unwrap()
    }

    #[test]
    fn a_guest_runs_only_in_the_full_sandbox() {
        for (sandbox, support, reason) in [
            (json!({ "enabled": false }), Support::Namespaces, "turned off"),
            (json!({}), Support::None, "no sandbox on this machine"),
            (json!({ "network": true }), Support::Landlock, "no namespaces"),
        ] {
            let error = Access::new(&config(sandbox), support, &guest()).unwrap_err();
            assert!(error.message.contains(reason), "{}", error.message);
        }
    }

    #[test]
    fn a_guest_gets_the_operators_restrictions_and_no_grants() {
        let mut config = config(json!({
            "readable": ["/srv/docs"],
            "writable": ["/srv/shared"],
            "ssrfPolicy": {
                "allowedHostnames": ["wiki.internal"],
                "blockedHostnames": ["ads.example"],
                "dangerouslyAllowPrivateNetwork": true,
                "allowIpv6UniqueLocalRange": true,
            },
        }));
        config.sandbox.egress = Egress::Open;
        config.env =
            ["API_KEY", "HTTPS_PROXY", "PATH", "TZ"].map(|it| (it.into(), "x".into())).into();

        let access = Access::new(&config, Support::Namespaces, &guest()).unwrap();
        assert_eq!(Vec::from_iter(access.env.keys()), ["PATH", "TZ"]);
        let guard = serde_json::from_value(json!({ "blockedHostnames": ["ads.example"] })).unwrap();
        let isolation = Isolation::MountsAndNetwork(guard);
        let expected = Sandbox { readable: vec![], writable: vec![], network: true, isolation };
        assert_eq!(access.sandbox, Some(expected));

        config.sandbox.network = false;
        let access = Access::new(&config, Support::Namespaces, &guest()).unwrap();
        assert!(!access.sandbox.unwrap().network);
    }
}
