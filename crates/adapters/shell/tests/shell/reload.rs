//! Background commands outlive the configuration that started them.

use cheliped_shell::{Shell, ShellConfig};
use cheliped_worker::{DynTool, ToolContext, Worker};
use serde_json::{Value, json};

use crate::bench::{Bench, id_in};

/// A worker with a shell, and that shell's tools.
struct Generation {
    worker: Worker,
    exec: Box<dyn DynTool>,
    process: Box<dyn DynTool>,
    context: ToolContext,
}

impl Generation {
    fn new(bench: &Bench, shell: Shell) -> Self {
        let exec = Box::new(shell.exec());
        let process = Box::new(shell.process());
        let mut worker = Worker::default();
        worker.add_plugin(shell);
        Self { worker, exec, process, context: bench.context.clone() }
    }

    async fn first(bench: &Bench) -> Self {
        let first = Self::new(bench, bench.next_shell(|_| {}));
        first.worker.start().await;
        first
    }

    async fn reload(&self, bench: &Bench, adjust: impl FnOnce(&mut ShellConfig)) -> Self {
        let next = Self::new(bench, bench.next_shell(adjust));
        next.worker.succeed(&self.worker);
        next.worker.start().await;
        next
    }

    async fn exec(&self, args: Value) -> Result<String, String> {
        let output = self.exec.call_json(&args.to_string(), &self.context).await;
        output.map(|output| output.text).map_err(|error| error.message)
    }

    async fn start(&self, command: &str) -> String {
        id_in(&self.exec(json!({ "command": command, "background": true })).await.unwrap())
    }

    async fn process(&self, args: Value) -> String {
        self.process.call_json(&args.to_string(), &self.context).await.unwrap().text
    }

    async fn list(&self) -> String {
        self.process(json!({ "action": "list" })).await
    }
}

fn temp_folders(bench: &Bench) -> usize {
    bench.path("temp").read_dir().unwrap().count()
}

#[tokio::test]
async fn commands_keep_running_with_their_folders_and_notify() {
    let mut bench = Bench::new(json!({}));
    let old = Generation::first(&bench).await;
    let early = old.start("cat > $HOME/note; cat $HOME/note").await;
    let new =
        old.reload(&bench, |config| drop(config.env.insert("AGE".into(), "new".into()))).await;
    let late = old.start("cat").await;
    old.worker.stop().await;
    assert!(old.exec(json!({ "command": "true" })).await.unwrap_err().contains("stopping"));
    drop(old);

    let list = new.list().await;
    assert!([&early, &late].iter().all(|id| list.contains(&format!("{id} running"))), "{list}");
    assert_eq!(new.exec(json!({ "command": "echo $AGE" })).await.unwrap(), "new");
    new.process(json!({ "action": "write", "sessionId": early, "data": "kept", "eof": true }))
        .await;
    let notice = bench.notices.recv().await.unwrap();
    assert!(notice.contains(&early) && notice.ends_with("code 0.\nkept"), "{notice}");
}

#[tokio::test]
async fn the_final_stop_ends_them_and_tells_their_session() {
    let mut bench = Bench::new(json!({}));
    let first = Generation::first(&bench).await;
    let id = first.start("cat").await;
    let second = first.reload(&bench, |_| {}).await;
    let third = second.reload(&bench, |_| {}).await;
    second.worker.stop().await;
    first.worker.stop().await;
    assert_eq!(third.list().await, format!("{id} running: cat\n"));

    third.worker.stop().await;
    assert_eq!(temp_folders(&bench), 0);
    let notice = format!("Background command {id} (cat) was stopped because the shell shut down.");
    assert_eq!(bench.notices.try_recv().unwrap(), notice);
    assert!(bench.notices.try_recv().is_err());
}

#[tokio::test]
async fn an_erase_ends_them_without_a_notice() {
    let mut bench = Bench::new(json!({}));
    let old = Generation::first(&bench).await;
    old.start("cat").await;
    let new = old.reload(&bench, |_| {}).await;
    old.worker.stop().await;

    new.worker.erase(&bench.context.session).await;
    assert_eq!(temp_folders(&bench), 0);
    assert_eq!(new.list().await, "There are no background commands.");
    new.worker.stop().await;
    assert!(bench.notices.try_recv().is_err());
}

#[tokio::test]
async fn an_abandoned_reload_leaves_them_with_the_old_shell() {
    let bench = Bench::new(json!({}));
    let old = Generation::first(&bench).await;
    let id = old.start("cat").await;
    drop(old.reload(&bench, |_| {}).await);
    old.reload(&bench, |_| {}).await.worker.stop().await;
    assert_eq!(old.list().await, format!("{id} running: cat\n"));
    old.worker.stop().await;
    assert_eq!(temp_folders(&bench), 0);
}

#[cfg(target_os = "linux")]
mod network {
    use super::*;
    use crate::bench::{Isolation, on_both_paths};
    use crate::server::Server;

    on_both_paths!(commands_keep_their_proxy_and_its_rules);

    async fn commands_keep_their_proxy_and_its_rules(isolation: Isolation) {
        let policy = json!({ "allowedHostnames": ["127.0.0.1"] });
        let mut bench = isolation.bench(json!({ "sandbox": { "ssrfPolicy": policy } }));
        if !bench.has_sandbox().await {
            return;
        }
        bench.write("site/page", "served");
        let server = Server::start(bench.path("site")).await;
        let fetch =
            format!("curl -s -x $HTTP_PROXY --noproxy '' http://127.0.0.1:{}/page", server.port);
        let old = Generation::first(&bench).await;
        let id = old.start(&format!("cat; {fetch}")).await;
        let new = old.reload(&bench, |it| it.sandbox.ssrf_policy.allowed_hostnames.clear()).await;
        old.worker.stop().await;
        drop(old);

        new.exec(json!({ "command": fetch })).await.unwrap();
        assert_eq!(server.heads().len(), 0);
        new.process(json!({ "action": "write", "sessionId": id, "eof": true })).await;
        let notice = bench.notices.recv().await.unwrap();
        assert!(notice.ends_with("\nserved"), "{notice}");
    }

    #[tokio::test]
    async fn new_commands_join_the_network_of_earlier_ones() {
        let bench = Isolation::PortRules.bench(json!({}));
        if !bench.has_sandbox().await {
            return;
        }
        let proxy = json!({ "command": "echo $HTTP_PROXY" });
        let old = Generation::first(&bench).await;
        old.start("cat").await;
        let before = old.exec(proxy.clone()).await.unwrap();
        let new = old.reload(&bench, |config| config.timeout_seconds = 99).await;
        old.worker.stop().await;
        assert_eq!(new.exec(proxy).await.unwrap(), before);
    }
}
