//! A throwaway Synapse on loopback. It lets anyone register, and talks to no other server.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;
use tempfile::TempDir;

use crate::system::{Daemon, free_port, output};

/// The part of a user's id after the colon.
const SERVER_NAME: &str = "example.org";
const REQUIREMENT: &str = "matrix-synapse==1.163.*";

/// A homeserver with its data in a temporary folder. Dropping it stops it and removes the folder.
#[derive(Debug)]
pub struct Synapse {
    _daemon: Daemon,
    _folder: TempDir,
    /// The port of its client API.
    pub port: u16,
}

/// Returns a Python that has Synapse, and installs one from PyPI if there is none.
pub fn obtain() -> Result<PathBuf> {
    let folder =
        std::env::home_dir().context("there is no home folder")?.join(".cache/cheliped-synapse");
    let (python, mark) = (folder.join("bin/python"), folder.join("installed"));
    if fs::read_to_string(&mark).ok().as_deref() != Some(REQUIREMENT) {
        eprintln!("installing Synapse");
        output(Command::new("python3").args(["-m", "venv"]).arg(&folder))?;
        output(Command::new(&python).args(["-m", "pip", "install", "--no-compile", REQUIREMENT]))?;
        fs::write(mark, REQUIREMENT)?;
    }
    Ok(python)
}

impl Synapse {
    /// Returns once it takes connections.
    pub fn start() -> Result<Self> {
        let (python, port) = (obtain()?, free_port()?);
        let folder = tempfile::Builder::new().prefix("cheliped-synapse-").tempdir()?;
        let path = |name| folder.path().join(name);
        let unlimited = json!({ "per_second": 10_000, "burst_count": 10_000 });
        let listener = json!({ "port": port, "bind_addresses": ["127.0.0.1"], "type": "http", "resources": [{ "names": ["client"] }] });
        let config = json!({
            "server_name": SERVER_NAME,
            "listeners": [listener],
            "database": { "name": "sqlite3", "args": { "database": ":memory:" } },
            "media_store_path": path("media"),
            "signing_key": format!("ed25519 a_test {}", "A".repeat(43)),
            "macaroon_secret_key": uuid::Uuid::new_v4().to_string(),
            "log_config": path("log.json"),
            "report_stats": false,
            "trusted_key_servers": [],
            "federation_domain_whitelist": [],
            "presence": { "enabled": false },
            "push": { "enabled": false },
            "enable_registration": true,
            "enable_registration_without_verification": true,
            "bcrypt_rounds": 4,
            "rc_message": unlimited,
            "rc_registration": unlimited,
            "rc_room_creation": unlimited,
            "rc_joins": { "local": unlimited },
            "rc_joins_per_room": unlimited,
            "rc_invites": { "per_room": unlimited, "per_user": unlimited, "per_issuer": unlimited },
        });
        let console = json!({ "console": { "class": "logging.StreamHandler" } });
        let logging = json!({ "version": 1, "handlers": console, "root": { "level": "WARNING", "handlers": ["console"] } });
        fs::write(path("log.json"), logging.to_string())?;
        fs::write(path("config.json"), config.to_string())?;
        let mut command = Command::new(python);
        command
            .args(["-m", "synapse.app.homeserver", "-c", "config.json"])
            .current_dir(folder.path());
        Ok(Self {
            _daemon: Daemon::start(&mut command, None, &path("log"), port)?,
            _folder: folder,
            port,
        })
    }
}
