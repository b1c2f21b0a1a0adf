//! The processes.

use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;
use xtask::postgres::{Programs, Server};

use crate::client;
use crate::outside::Outside;
use crate::process::Process;

pub(crate) const WORKER_TOKEN: &str = "the-workers-own-secret";

pub(crate) struct Rig {
    pub(crate) workers: Vec<Process>,
    pub(crate) gateways: Vec<Process>,
    pub(crate) ports: Vec<u16>,
    pub(crate) database: Server,
    pub(crate) outside: Arc<Outside>,
    folder: TempDir,
}

impl Rig {
    /// `settings` are further sections of each gateway's config.
    pub(crate) async fn start(
        gateways: usize,
        workers: usize,
        settings: impl Fn(&Outside) -> Value,
    ) -> Self {
        let (database, outside) =
            (Server::start(&Programs::obtain().unwrap()).unwrap(), Outside::start().await);
        let folder = tempfile::tempdir().unwrap();
        let listeners = Vec::from_iter(
            (0..gateways).map(|_| std::net::TcpListener::bind("127.0.0.1:0").unwrap()),
        );
        let ports = Vec::from_iter(
            listeners.into_iter().map(|listener| listener.local_addr().unwrap().port()),
        );

        let gateway = |port: &u16| {
            let mut config = outside.config(*port, settings(&outside));
            config["store"] = json!({ "url": database.url() });
            Process::start(
                &folder.path().join(format!("gateway-{port}")),
                &config,
                &["gateway"],
                &[],
            )
        };
        let worker = |number: usize| {
            let urls = Vec::from_iter(
                ports
                    .iter()
                    .cycle()
                    .skip(number)
                    .take(ports.len())
                    .map(|port| format!("http://127.0.0.1:{port}")),
            );
            let config = json!({ "tools": { "web": { "fetch": { "ssrfPolicy": { "allowedHostnames": ["127.0.0.1"] } } } } });
            let variables = [("DISPATCHER_URL", &*urls.join(",")), ("WORKER_TOKEN", WORKER_TOKEN)];
            Process::start(
                &folder.path().join(format!("worker-{number}")),
                &config,
                &["worker"],
                &variables,
            )
        };
        let gateways = ports.iter().map(gateway).collect();
        for node in 0..ports.len() {
            client::Client::new(&ports[node..=node])
                .insist(0, cheliped::wire::StatusParams::new())
                .await;
        }
        Self {
            workers: (0..workers).map(worker).collect(),
            gateways,
            ports,
            database,
            outside,
            folder,
        }
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.folder.disable_cleanup(true);
            eprintln!("The processes' logs are in {}", self.folder.path().display());
        }
    }
}
