//! The guarded network: a namespace with only a loopback interface, on which a proxy listens.
//!
//! The kernel has no route out of the namespace for any protocol, so the proxy is the only way out.

mod dialer;
mod proxy;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::{Arc, Weak};

use cheliped_http::Guard;
use cheliped_sessions::SessionKey;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::process::{Child, Command};
use tokio_util::task::AbortOnDropHandle;

use self::dialer::Dialer;
use self::proxy::Proxy;
use crate::sandbox::{self, Grants, NetworkNamespace, NewNetwork};

/// Any port is free in a new namespace. This one lies above the ephemeral range, and no server
/// that a command may start is known to use it.
const PROXY_PORT: u16 = 61_080;
const LOOPBACK_HOSTS: [&str; 4] = ["localhost", "127.0.0.1", "::1", "0.0.0.0"];

/// The networks of the commands that are running.
#[derive(Debug)]
pub(crate) struct Networks {
    proxy: Arc<Proxy>,
    in_use: Mutex<HashMap<(SessionKey, Option<String>), Weak<Network>>>,
}

impl Networks {
    /// Connections go through the operator's proxy if `env` names one.
    pub(crate) fn new(env: &BTreeMap<String, String>) -> Self {
        Self { proxy: Arc::new(Proxy::new(Dialer::new(env))), in_use: Mutex::default() }
    }

    /// The network that a session's commands share, so that one can reach a server that another
    /// has started. It ends when the last of them drops it.
    pub(crate) fn of(
        &self,
        session: &SessionKey,
        scope: Option<String>,
        guard: &Guard,
    ) -> Arc<Network> {
        let mut in_use = self.in_use.lock();
        in_use.retain(|_, network| network.strong_count() > 0);
        let entry = in_use.entry((session.clone(), scope)).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let guard = Arc::new(guard.clone());
            let network = Network { guard, proxy: self.proxy.clone(), running: Mutex::default() };
            let network = Arc::new(network);
            *entry = Arc::downgrade(&network);
            network
        })
    }
}

/// One network namespace and its proxy. The first command to be launched creates them, and
/// dropping the value closes every connection of the proxy.
#[derive(Debug)]
pub(crate) struct Network {
    guard: Arc<Guard>,
    proxy: Arc<Proxy>,
    running: Mutex<Option<Running>>,
}

#[derive(Debug)]
struct Running {
    namespace: NetworkNamespace,
    _proxy: AbortOnDropHandle<()>,
}

impl Network {
    /// Starts `command` in the sandbox and in this network, or not at all. Blocks.
    pub(crate) fn launch(&self, command: &mut Command, grants: &Grants) -> io::Result<Child> {
        self.announce_proxy(command);
        let mut running = self.running.lock();
        if let Some(Running { namespace, .. }) = &*running {
            return sandbox::launch(command, grants, Some(namespace));
        }
        let NewNetwork { child, namespace, listener } =
            sandbox::launch_in_new_network(command, grants, PROXY_PORT)?;
        listener.set_nonblocking(true)?;
        let serve = self.proxy.clone().serve(TcpListener::from_std(listener)?, self.guard.clone());
        *running = Some(Running { namespace, _proxy: AbortOnDropHandle::new(tokio::spawn(serve)) });
        Ok(child)
    }

    fn announce_proxy(&self, command: &mut Command) {
        let proxy = format!("http://127.0.0.1:{PROXY_PORT}");
        // A loopback host that the operator allows means the gateway's machine, behind the proxy.
        let own = Vec::from_iter(LOOPBACK_HOSTS.into_iter().filter(|it| !self.guard.trusts(it)));
        let own = own.join(",");
        for (name, value) in [("HTTP_PROXY", &proxy), ("HTTPS_PROXY", &proxy), ("NO_PROXY", &own)] {
            command.env(name, value).env(name.to_lowercase(), value);
        }
        command.env_remove("ALL_PROXY").env_remove("all_proxy");
        // Node's own `fetch` heeds the variables above only with this one.
        command.env("NODE_USE_ENV_PROXY", "1");
    }
}
