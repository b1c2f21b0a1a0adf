//! The tools, on files and servers that each test makes.
#![cfg(test)]

mod change;
#[cfg(unix)]
mod confinement;
mod memory;
mod read;
mod search;
#[cfg(feature = "web")]
mod web;
#[cfg(feature = "web")]
mod web_search;

use std::fs;
use std::path::PathBuf;

use cheliped_plugin::{DynTool, ToolContext, ToolOutput};
use cheliped_tools::{Files, FilesConfig};
use cheliped_types::RunKey;
use serde_json::{Value, json};
use tempfile::TempDir;

/// A user's home, with the workspace in `state/workspace`.
struct Home {
    folder: TempDir,
    files: Files,
    context: ToolContext,
}

fn context() -> ToolContext {
    ToolContext::new(RunKey::new("test", "1"), "agent:main:main".parse().unwrap())
}

impl Home {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut config = FilesConfig::default();
        let mut context = context();
        config.home = Some(folder.path().into());
        config.private = vec![folder.path().join("state/state.db")];
        context.workspace = Some(folder.path().join("state/workspace"));
        let home = Self { folder, files: Files::new(config), context };
        fs::create_dir_all(home.path("")).unwrap();
        files.iter().for_each(|(path, text)| home.put(path, text));
        home
    }

    /// `path` as seen from the workspace.
    fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join("state/workspace").join(path)
    }

    fn put(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), bytes).unwrap();
    }

    fn get(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    async fn call(&self, name: &str, args: Value) -> Result<ToolOutput, String> {
        let tool = self.files.tools().find(|tool| &*tool.spec().name == name).unwrap();
        tool.call_json(&args.to_string(), &self.context).await.map_err(|error| error.message)
    }

    async fn ok(&self, name: &str, args: Value) -> String {
        self.call(name, args).await.unwrap().text
    }

    async fn fails(&self, name: &str, args: Value, cause: &str) {
        let error = self.call(name, args.clone()).await.expect_err(&format!("{name} {args}"));
        assert!(error.contains(cause), "{name} {args}: {error}");
    }
}

#[test]
fn the_specs_are_small_and_require_what_openclaws_do() {
    let specs = Files::default().tools().map(|tool| tool.spec());
    #[cfg(feature = "web")]
    let specs = specs.chain([cheliped_tools::WebFetch::default().spec()]);
    let specs = Vec::from_iter(specs.map(|spec| {
        json!({ "name": spec.name, "description": spec.description, "parameters": spec.parameters })
    }));
    let size = json!(specs).to_string().len();
    assert!(size < 3800, "{size}");
    let required =
        |name| &specs.iter().find(|spec| spec["name"] == name).unwrap()["parameters"]["required"];
    assert_eq!(required("read"), &json!(["path"]));
    assert_eq!(required("write"), &json!(["path", "content"]));
    assert_eq!(required("edit"), &json!(["edits", "path"]));
    assert!(!json!(specs).to_string().contains("anyOf"));
}

#[test]
fn a_dropped_call_does_no_more_work() {
    let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).build();
    runtime.unwrap().block_on(async {
        let home = Home::with(&[("a", "text")]);
        // While this holds the only thread, the call is queued but cannot start.
        let (release, held) = std::sync::mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || held.recv());
        let write = home.call("write", json!({ "path": "b", "content": "" }));
        assert!(futures::FutureExt::now_or_never(write).is_none());
        drop(release);
        assert_eq!(home.ok("ls", json!({})).await, r#""a""#);

        home.context.cancellation.cancel();
        for tool in ["find", "grep"] {
            home.fails(tool, json!({ "pattern": "a" }), "stopped").await;
        }
    });
}
