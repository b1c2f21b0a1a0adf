//! Decides what a command is given, from the configuration, the machine and who is asking.

use std::collections::BTreeMap;

use cheliped_http::Guard;
use cheliped_plugin::ToolError;
use cheliped_types::Principal;

use crate::sandbox::{Attributes, Isolation, Reach, Sandbox, Support};
use crate::{Egress, SandboxConfig, ShellConfig};

/// The configured variables that a guest gets. Any other may hold a secret.
const HARMLESS_VARIABLES: [&str; 7] =
    ["PATH", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TERM", "TZ"];
/// Where the machine names its mirrors of packages. They may hold a password.
const MIRRORS: [&str; 3] = ["/etc/pip.conf", "/etc/xdg/pip", "/etc/npmrc"];

const UNGUARDED: &str = "there is no sandbox for the network on this machine, so the command can reach local and private addresses";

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

impl Access {
    /// Fails if `principal` is a guest and the sandbox is off or incomplete.
    pub(crate) fn new(
        config: &ShellConfig,
        support: &Support,
        principal: &Principal,
    ) -> Result<Self, ToolError> {
        if principal.is_owner() {
            Ok(Self::owner(config, support))
        } else {
            Self::guest(config, support)
        }
    }

    fn owner(config: &ShellConfig, support: &Support) -> Self {
        let SandboxConfig { enabled, network, egress, ssrf_policy, readable, writable, limits } =
            config.sandbox.clone();
        let env = config.env.clone();
        // git, pip and npm all fail without `chmod`.
        let isolation = Isolation::best(support, Attributes::Changeable);
        let Some(isolation) = isolation.filter(|_| enabled) else {
            let shortfall = enabled.then_some("there is no sandbox on this machine");
            return Self { env, sandbox: None, shortfall };
        };
        let is_guarded = network && egress == Egress::Guarded;
        let shortfall = (is_guarded && *support == Support::Files).then_some(UNGUARDED);
        let reach = match shortfall {
            _ if !network => Reach::Nothing,
            None if is_guarded => Reach::Guarded(ssrf_policy),
            _ => Reach::Open,
        };
        let readable = readable.into_iter().chain(MIRRORS.map(Into::into)).collect();
        Self {
            env,
            sandbox: Some(Sandbox { readable, writable, reach, isolation, limits }),
            shortfall,
        }
    }

    fn guest(config: &ShellConfig, support: &Support) -> Result<Self, ToolError> {
        let refuse = |why| {
            let rule = "only an owner's commands can run without the full sandbox";
            Err(ToolError::new(format!("not run: {rule}, and {why}")))
        };
        if !config.sandbox.enabled {
            return refuse("the sandbox is turned off");
        }
        let Some(isolation) = Isolation::best(support, Attributes::Frozen) else {
            return refuse("there is no sandbox on this machine");
        };
        let mut guard = Guard::default();
        guard.blocked_hostnames.clone_from(&config.sandbox.ssrf_policy.blocked_hostnames);
        let reach = match support {
            _ if !config.sandbox.network => Reach::Nothing,
            Support::Namespaces(_) => Reach::Guarded(guard),
            // A rule by port lets a command try the proxy's port number on every host.
            _ => Reach::Nothing,
        };
        let limits = config.sandbox.limits;
        let sandbox =
            Sandbox { readable: Vec::new(), writable: Vec::new(), reach, isolation, limits };
        let mut env = config.env.clone();
        env.retain(|name, _| HARMLESS_VARIABLES.contains(&name.as_str()));
        Ok(Self { env, sandbox: Some(sandbox), shortfall: None })
    }
}

#[cfg(test)]
mod tests {
    use cheliped_types::Person;
    use serde_json::{Value, json};

    use super::*;
    use crate::Launcher;

    fn guest() -> Principal {
        Principal::Guest(Person::new("chat", "default", "ann").into())
    }

    fn config(sandbox: Value) -> ShellConfig {
        serde_json::from_value(json!({ "sandbox": sandbox })).unwrap()
    }

    #[test]
    fn an_owner_is_asked_only_about_a_limit_that_the_kernel_cannot_enforce() {
        for (sandbox, support, shortfall) in [
            (json!({}), Support::Ports, None),
            (json!({}), Support::Files, Some(UNGUARDED)),
            (json!({ "network": true }), Support::Files, None),
            (json!({ "network": false }), Support::Files, None),
        ] {
            let access = Access::new(&config(sandbox), &support, &Principal::Operator).unwrap();
            assert!(access.sandbox.is_some());
            assert_eq!(access.shortfall, shortfall);
        }
    }

    #[test]
    fn a_guest_runs_only_in_the_full_sandbox() {
        for (sandbox, support, reason) in [
            (json!({ "enabled": false }), Support::Ports, "turned off"),
            (json!({}), Support::None, "no sandbox on this machine"),
        ] {
            let error = Access::new(&config(sandbox), &support, &guest()).unwrap_err();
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

        let launcher = Launcher::at("/bin/launcher");
        let access =
            Access::new(&config, &Support::Namespaces(launcher.clone()), &guest()).unwrap();
        assert_eq!(Vec::from_iter(access.env.keys()), ["PATH", "TZ"]);
        let guard = serde_json::from_value(json!({ "blockedHostnames": ["ads.example"] })).unwrap();
        let expected = Sandbox {
            readable: vec![],
            writable: vec![],
            reach: Reach::Guarded(guard),
            isolation: Isolation::Namespaces(launcher),
            limits: config.sandbox.limits,
        };
        assert_eq!(access.sandbox, Some(expected));

        for support in [Support::Ports, Support::Files] {
            let access = Access::new(&config, &support, &guest()).unwrap();
            assert_eq!(access.sandbox.unwrap().reach, Reach::Nothing);
        }
    }
}
