//! The guarded network, whose only way out is a proxy.
//!
//! With namespaces, the proxy listens in a namespace that has only a loopback interface. Without
//! them it listens on the host's loopback, and commands can connect to no other port.

mod dialer;
mod password;
mod proxy;

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Weak};

use cheliped_http::Guard;
use cheliped_plugin::ToolContext;
use cheliped_sessions::SessionKey;
use parking_lot::Mutex;
use tokio::process::{Child, Command};
use tokio_util::task::AbortOnDropHandle;

use self::dialer::Dialer;
use self::password::Password;
use self::proxy::{Proxy, Rules};
use crate::Launcher;
use crate::sandbox::{self, Grants, NetworkNamespace, NewNetwork, Sockets};

/// Any port is free in a new namespace. This one lies above the ephemeral range, and no server
/// that a command may start is known to use it.
const NAMESPACE_PORT: u16 = 61_080;
const LOOPBACK_HOSTS: [&str; 4] = ["localhost", "127.0.0.1", "::1", "0.0.0.0"];

/// The way out of one configuration's networks: directly, or through the operator's proxy.
#[derive(Debug)]
pub(crate) struct Uplink {
    /// The variables that name the operator's proxy.
    variables: BTreeMap<String, String>,
    proxy: Arc<Proxy>,
}

impl Uplink {
    /// Connections go through the operator's proxy if `env` names one.
    pub(crate) fn new(env: &BTreeMap<String, String>) -> Self {
        let mut variables = env.clone();
        variables.retain(|name, _| name.to_lowercase().ends_with("_proxy"));
        Self { proxy: Arc::new(Proxy::new(Dialer::new(env))), variables }
    }
}

impl PartialEq for Uplink {
    fn eq(&self, other: &Self) -> bool {
        self.variables == other.variables
    }
}

/// The networks of the commands that are running.
#[derive(Debug, Default)]
pub(crate) struct Networks {
    in_use: Mutex<Vec<Weak<Network>>>,
}

impl Networks {
    /// The network that commands share if they have the same session, scope, guard and uplink. It
    /// ends when the last of them drops it.
    pub(crate) fn of(
        &self,
        context: &ToolContext,
        guard: &Guard,
        uplink: &Arc<Uplink>,
    ) -> Arc<Network> {
        let key = Key {
            session: context.session.clone(),
            scope: context.principal.scope(),
            guard: Arc::new(guard.clone()),
            uplink: uplink.clone(),
        };
        let mut in_use = self.in_use.lock();
        in_use.retain(|network| network.strong_count() > 0);
        let found = in_use.iter().filter_map(Weak::upgrade).find(|network| network.key == key);
        found.unwrap_or_else(|| {
            let network = Arc::new(Network {
                key,
                in_namespace: Mutex::default(),
                on_host: Mutex::default(),
            });
            in_use.push(Arc::downgrade(&network));
            network
        })
    }
}

#[derive(Debug, PartialEq)]
struct Key {
    session: SessionKey,
    scope: Option<String>,
    guard: Arc<Guard>,
    uplink: Arc<Uplink>,
}

/// A proxy and the place where it listens. The first command creates them, and dropping the value
/// closes every connection of the proxy.
#[derive(Debug)]
pub(crate) struct Network {
    key: Key,
    in_namespace: Mutex<Option<InNamespace>>,
    on_host: Mutex<Option<OnHost>>,
}

#[derive(Debug)]
struct InNamespace {
    namespace: NetworkNamespace,
    _proxy: AbortOnDropHandle<()>,
}

#[derive(Debug)]
struct OnHost {
    port: u16,
    password: Password,
    _proxy: AbortOnDropHandle<()>,
}

impl Network {
    /// Starts `command` in the sandbox and in this network's namespace, or not at all. There it can
    /// reach a server that another command has started. Blocks.
    pub(crate) fn launch(
        &self,
        launcher: &Launcher,
        command: &mut Command,
        grants: &Grants,
    ) -> io::Result<Child> {
        self.announce_proxy(command, &format!("http://127.0.0.1:{NAMESPACE_PORT}"));
        let mut running = self.in_namespace.lock();
        if let Some(InNamespace { namespace, .. }) = &*running {
            return sandbox::launch(launcher, command, grants, Some(namespace));
        }
        let NewNetwork { child, namespace, listener } =
            sandbox::launch_in_new_network(launcher, command, grants, NAMESPACE_PORT)?;
        *running = Some(InNamespace { namespace, _proxy: self.serve(listener, None)? });
        Ok(child)
    }

    /// Starts `command` in a sandbox without namespaces, or not at all. It can connect only to the
    /// proxy's port. Blocks.
    pub(crate) fn spawn(&self, command: &mut Command, mut grants: Grants) -> io::Result<Child> {
        let mut running = self.on_host.lock();
        let OnHost { port, password, .. } = match &mut *running {
            Some(running) => running,
            none => none.insert(self.listen_on_host()?),
        };
        self.announce_proxy(command, &format!("http://{}@127.0.0.1:{port}", password.user_info()));
        grants.sockets = Sockets::TcpPort(*port);
        sandbox::spawn(command, &grants)
    }

    fn listen_on_host(&self) -> io::Result<OnHost> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let port = listener.local_addr()?.port();
        let password = Password::random();
        Ok(OnHost { port, _proxy: self.serve(listener, Some(password.clone()))?, password })
    }

    fn serve(
        &self,
        listener: TcpListener,
        password: Option<Password>,
    ) -> io::Result<AbortOnDropHandle<()>> {
        listener.set_nonblocking(true)?;
        let rules = Rules { guard: self.key.guard.clone(), password };
        let serve = self.key.uplink.proxy.clone().serve(listener.try_into()?, rules);
        Ok(AbortOnDropHandle::new(tokio::spawn(serve)))
    }

    fn announce_proxy(&self, command: &mut Command, url: &str) {
        // A loopback host that the operator allows means the gateway's machine, behind the proxy.
        let own = LOOPBACK_HOSTS.into_iter().filter(|host| !self.key.guard.trusts(host));
        let own = Vec::from_iter(own).join(",");
        for (name, value) in [("HTTP_PROXY", url), ("HTTPS_PROXY", url), ("NO_PROXY", &own)] {
            command.env(name, value).env(name.to_lowercase(), value);
        }
        command.env_remove("ALL_PROXY").env_remove("all_proxy");
        // Node's own `fetch` heeds the variables above only with this one.
        command.env("NODE_USE_ENV_PROXY", "1");
    }
}
