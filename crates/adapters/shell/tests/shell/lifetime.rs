//! However a command ends, none of its processes is left.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use cheliped_worker::Worker;
use serde_json::json;

use crate::bench::{Bench, until};

/// Three grandchildren: a plain one, one in a group of its own, and one in a session of its own.
const FAMILY: &str = "trap '' TERM HUP; s='echo $$ >> pids; exec sleep 90'; \
    (env -i sh -c \"$s\" & timeout 90 sh -c \"$s\" & setsid sh -c \"$s\" & wait) &";

async fn born(root: &Path) -> Vec<String> {
    let read = || fs::read_to_string(root.join("work/pids")).unwrap_or_default();
    until(async || read().lines().count() == 3).await;
    read().lines().map(str::to_owned).collect()
}

async fn gone(root: &Path, pids: &[String]) {
    let stat = |pid| fs::read_to_string(format!("/proc/{pid}/stat"));
    until(async || pids.iter().all(|pid| stat(pid).ok().is_none_or(|stat| stat.contains(") Z"))))
        .await;
    until(async || root.join("temp").read_dir().unwrap().count() == 0).await;
}

async fn in_background(bench: &Bench) -> Vec<String> {
    bench.start(&format!("{FAMILY} cat")).await;
    born(bench.root.path()).await
}

#[tokio::test]
async fn when_the_call_is_dropped() {
    for enabled in [true, false] {
        let bench = Bench::new(json!({ "sandbox": { "enabled": enabled } }));
        let command = format!("{FAMILY} sleep 90");
        let pids = tokio::select! {
            output = bench.sh(&command) => panic!("{output}"),
            pids = born(bench.root.path()) => pids,
        };
        gone(bench.root.path(), &pids).await;
    }
}

#[tokio::test]
async fn when_the_shell_exits() {
    let bench = Bench::new(json!({}));
    let id = bench.start(&format!("{FAMILY} cat")).await;
    let pids = born(bench.root.path()).await;
    bench.finish(&id).await;
    gone(bench.root.path(), &pids).await;
}

#[tokio::test]
async fn when_the_run_is_stopped() {
    let bench = Bench::new(json!({}));
    let pids = in_background(&bench).await;
    bench.context.cancellation.cancel();
    gone(bench.root.path(), &pids).await;
    assert!(bench.exec(json!({ "command": "true" })).await.is_err());
}

#[tokio::test]
async fn when_the_worker_stops() {
    let bench = Bench::new(json!({}));
    let pids = in_background(&bench).await;
    let mut worker = Worker::default();
    worker.add_plugin(bench.shell);
    worker.stop().await;
    assert_eq!(bench.root.path().join("temp").read_dir().unwrap().count(), 0);
    gone(bench.root.path(), &pids).await;
}

#[tokio::test]
async fn when_the_plugin_is_dropped() {
    let bench = Bench::new(json!({}));
    let pids = in_background(&bench).await;
    drop(bench.shell);
    gone(bench.root.path(), &pids).await;
}

/// Runs itself again as the gateway that is killed.
#[tokio::test]
async fn when_the_gateway_is_killed() {
    if let Some(root) = env::var_os("GATEWAY_ROOT") {
        let mut bench =
            Bench::with(json!({}), |config, _| config.temp_dir = Path::new(&root).join("temp"));
        bench.context.workspace = Some(Path::new(&root).join("work"));
        bench.sh(&format!("{FAMILY} sleep 90")).await;
        return;
    }
    let root = Bench::new(json!({})).root;
    let mut gateway = Command::new(env::current_exe().unwrap())
        .args(["--exact", "lifetime::when_the_gateway_is_killed"])
        .envs([("GATEWAY_ROOT", root.path()), ("TMPDIR", root.path())])
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let pids = born(root.path()).await;
    gateway.kill().unwrap();
    gateway.wait().unwrap();
    gone(root.path(), &pids).await;
}
