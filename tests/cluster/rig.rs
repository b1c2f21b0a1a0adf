//! The processes.

use std::fs;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;
use xtask::postgres::{Programs, Server};

use crate::outside::Outside;
use crate::{client, setting};

pub(crate) const WORKER_TOKEN: &str = "the-workers-own-secret";

/// It is killed when it is dropped.
pub(crate) struct Process {
    command: Command,
    child: Child,
}

impl Process {
    fn start(folder: &Path, config: &Value, args: &[&str], variables: &[(&str, &str)]) -> Self {
        fs::create_dir(folder).unwrap();
        fs::write(folder.join("cheliped.json"), config.to_string()).unwrap();
        let mut command = Command::new(setting("CHELIPED_BINARY"));
        command
            .args(args)
            .env_clear()
            .env("CHELIPED_STATE_DIR", folder)
            .env("HOME", folder)
            .envs(variables.iter().copied());
        command.stderr(fs::File::create(folder.join("log")).unwrap());
        Self { child: command.spawn().unwrap(), command }
    }

    /// As kill -9.
    pub(crate) fn kill(&mut self) {
        assert!(
            self.child.try_wait().unwrap().is_none(),
            "{:?} has exited by itself",
            self.command
        );
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    pub(crate) fn restart(&mut self) {
        self.child = self.command.spawn().unwrap();
    }

    pub(crate) fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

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
            let provider = json!({ "baseUrl": format!("{}/v1", outside.url), "api": "openai-completions", "apiKey": "key", "models": [{ "id": "main" }] });
            let mut config = json!({
                "store": { "url": database.url() },
                "gateway": { "port": port, "auth": { "token": client::TOKEN } },
                "models": { "providers": { "mock": provider } },
                "agents": { "defaults": { "model": "mock/main", "maxConcurrent": 32 } },
            });
            config
                .as_object_mut()
                .unwrap()
                .extend(settings(&outside).as_object().cloned().unwrap());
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
