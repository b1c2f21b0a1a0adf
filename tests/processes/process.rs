//! One run of the binary, and what Linux knows of it.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::setting;

/// It is killed when it is dropped.
pub(crate) struct Process {
    command: Command,
    child: Child,
}

impl Process {
    pub(crate) fn start(
        folder: &Path,
        config: &Value,
        args: &[&str],
        variables: &[(&str, &str)],
    ) -> Self {
        fs::create_dir_all(folder).unwrap();
        fs::write(folder.join("cheliped.json"), config.to_string()).unwrap();
        let mut command = Command::new(setting("CHELIPED_BINARY"));
        command
            .args(args)
            .env_clear()
            .env("CHELIPED_STATE_DIR", folder)
            .env("HOME", folder)
            .envs(variables.iter().copied());
        command.stdout(Stdio::null()).stderr(fs::File::create(folder.join("log")).unwrap());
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

    pub(crate) fn succeeds(mut self) -> bool {
        self.child.wait().unwrap().success()
    }

    fn proc(&self, file: &str) -> String {
        format!("/proc/{}/{file}", self.child.id())
    }

    pub(crate) fn cpu_ms(&self) -> u64 {
        let stat = fs::read_to_string(self.proc("stat")).unwrap();
        stat.split(' ').skip(13).take(2).map(|ticks| 10 * ticks.parse::<u64>().unwrap()).sum()
    }

    /// `VmRSS` for now, or `VmHWM` for the most so far.
    pub(crate) fn memory_mib(&self, field: &str) -> f64 {
        let status = fs::read_to_string(self.proc("status")).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }

    pub(crate) fn descriptors(&self) -> usize {
        fs::read_dir(self.proc("fd")).unwrap().count()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
