use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use cheliped_plugin::{Clearance, DynTool, Notifier, ToolContext};
use cheliped_shell::{Launcher, Shell, ShellConfig};
use cheliped_types::{Person, Principal, RunKey};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

/// The two ways in which a command is confined.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Isolation {
    Namespaces,
    PortRules,
}

/// Makes two tests of each function that takes an [`Isolation`].
#[cfg(target_os = "linux")]
macro_rules! on_both_paths {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::bench::Isolation;

            #[tokio::test]
            async fn in_namespaces() {
                super::$test(Isolation::Namespaces).await;
            }

            #[tokio::test]
            async fn by_port_rules() {
                super::$test(Isolation::PortRules).await;
            }
        }
    )*};
}
#[cfg(target_os = "linux")]
pub(crate) use on_both_paths;

impl Isolation {
    pub(crate) fn bench(self, config: Value) -> Bench {
        self.bench_with(config, |_, _| {})
    }

    pub(crate) fn bench_with(
        self,
        config: Value,
        adjust: impl FnOnce(&mut ShellConfig, PathBuf),
    ) -> Bench {
        Bench::with(config, |config, root| {
            config.launcher.take_if(|_| self == Self::PortRules);
            adjust(config, root);
        })
    }
}

pub(crate) fn launcher() -> Launcher {
    Launcher::at(env!("CARGO_BIN_EXE_cheliped-launcher"))
}

/// A shell whose workspace and temporary folder lie in a folder of the test's.
pub(crate) struct Bench {
    pub(crate) shell: Shell,
    pub(crate) context: ToolContext,
    pub(crate) notices: UnboundedReceiver<String>,
    pub(crate) root: TempDir,
    config: ShellConfig,
}

impl Bench {
    pub(crate) fn new(config: Value) -> Self {
        Isolation::Namespaces.bench(config)
    }

    pub(crate) fn with(config: Value, adjust: impl FnOnce(&mut ShellConfig, PathBuf)) -> Self {
        let root = tempfile::tempdir().unwrap();
        let mut config: ShellConfig = serde_json::from_value(config).unwrap();
        config.temp_dir = root.path().join("temp");
        config.background_ms = 60_000;
        config.launcher = Some(launcher());
        fs::create_dir(&config.temp_dir).unwrap();
        fs::create_dir(root.path().join("work")).unwrap();
        adjust(&mut config, root.path().into());

        let (sender, notices) = unbounded_channel();
        let mut context =
            ToolContext::new(RunKey::new("test", "1"), "agent:main:main".parse().unwrap());
        context.workspace = Some(root.path().join("work"));
        context.notifier = Notifier::new(move |notice| drop(sender.send(notice)));
        Self { shell: Shell::new(config.clone()), config, context, notices, root }
    }

    /// A further shell with the bench's folders, as a reload builds one.
    pub(crate) fn next_shell(&self, adjust: impl FnOnce(&mut ShellConfig)) -> Shell {
        let mut config = self.config.clone();
        adjust(&mut config);
        Shell::new(config)
    }

    /// Makes the further calls those of the guest `name`, with the folders that a worker gives one.
    pub(crate) fn become_guest(&mut self, name: &str) {
        let folder = self.path(&format!("work/.guests/{name}"));
        fs::create_dir_all(&folder).unwrap();
        self.context.principal = Principal::Guest(Person::new("chat", "default", name).into());
        self.context.workspace = Some(folder);
        self.context.readable = vec![self.path("work/AGENTS.md"), self.path("work/skills")];
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) -> String {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path.display().to_string()
    }

    pub(crate) async fn review(&self, args: Value) -> Result<Clearance, String> {
        let result = self.shell.exec().review_json(&args.to_string(), &self.context).await;
        result.map_err(|error| error.message)
    }

    pub(crate) async fn exec(&self, args: Value) -> Result<String, String> {
        self.call(self.shell.exec(), args).await
    }

    pub(crate) async fn process(&self, args: Value) -> Result<String, String> {
        self.call(self.shell.process(), args).await
    }

    pub(crate) async fn sh(&self, command: &str) -> String {
        self.exec(json!({ "command": command })).await.unwrap()
    }

    /// Returns the id of the background command, which must not end at once.
    pub(crate) async fn start(&self, command: &str) -> String {
        id_in(&self.exec(json!({ "command": command, "background": true })).await.unwrap())
    }

    /// Closes the input of a background command, and waits for its end.
    pub(crate) async fn finish(&self, id: &str) -> String {
        let close = json!({ "action": "write", "sessionId": id, "eof": true });
        let poll = json!({ "action": "poll", "sessionId": id, "timeout": 30_000 });
        // Polling first leaves no moment at which the exit would be unwatched.
        tokio::join!(biased; self.process(poll), self.process(close)).0.unwrap()
    }

    /// Whether the machine has the isolation that this bench asks for. If not, reports the skip.
    pub(crate) async fn has_sandbox(&self) -> bool {
        let support = match &self.config.launcher {
            Some(launcher) => launcher.try_namespaces().await,
            None => Shell::try_port_rules().await,
        };
        if let Err(error) = &support {
            let test = std::thread::current().name().unwrap_or_default().to_owned();
            // Not `eprintln!`, which the harness hides.
            writeln!(std::io::stderr(), "SKIPPED, AS THERE IS NO SANDBOX ({error}): {test}")
                .unwrap();
        }
        support.is_ok()
    }

    async fn call(&self, tool: impl DynTool, args: Value) -> Result<String, String> {
        let result = tool.call_json(&args.to_string(), &self.context).await;
        result.map(|output| output.text).map_err(|error| error.message)
    }
}

pub(crate) fn id_in(result: &str) -> String {
    result.rsplit_once("sessionId ").expect(result).1.trim_end_matches(')').into()
}

pub(crate) async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(45), wait).await.expect("it never came true");
}
