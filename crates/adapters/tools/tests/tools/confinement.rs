use std::fs;
use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering};

use cheliped_plugin::DynTool;
use cheliped_tools::{Files, FilesConfig};
use serde_json::{Value, json};

use crate::Home;

const SECRET: &str = "hidden words";
const PATH_TOOLS: [&str; 7] = ["read", "write", "edit", "ls", "grep", "find", "UploadUserFile"];

/// Arguments that every tool accepts.
fn args(path: &str) -> Value {
    json!({
        "path": path, "content": "changed", "pattern": "hidden", "query": "hidden",
        "edits": [{ "oldText": "hidden", "newText": "changed" }],
    })
}

#[tokio::test]
async fn no_tool_reaches_the_store_a_secret_or_a_users_file() {
    for target in ["state/state.db", "state/token", "diary.md", "state/workspace-2/a.md"] {
        let up = format!("../../{target}");
        let home = Home::with(&[(&up, SECRET), ("sub/a", "")]);
        let absolute = home.folder.path().join(target);
        symlink(&absolute, home.path("absolute")).unwrap();
        symlink(&up, home.path("relative")).unwrap();
        symlink("../..", home.path("home")).unwrap();
        symlink("../../new", home.path("dangling")).unwrap();
        for path in [
            &up,
            &format!("sub/../{up}"),
            absolute.to_str().unwrap(),
            home.path(&up).to_str().unwrap(),
            &format!("~/{target}"),
            &format!("home/{target}"),
            "absolute",
            "relative",
            "dangling",
            "home/new/a",
            "../../new",
            "..",
            "~",
            "home",
        ] {
            for tool in PATH_TOOLS {
                home.fails(tool, args(path), "outside the workspace").await;
            }
        }
        assert_eq!(home.ok("grep", args(".")).await, "No matches.");
        assert_eq!(home.ok("find", json!({ "pattern": "*.{db,md}" })).await, "No matches.");
        assert_eq!(home.get(&up), SECRET);
        assert!(!home.path("../../new").exists());
    }
}

#[tokio::test]
async fn memory_follows_no_link_out() {
    let home = Home::with(&[("../notes/a.md", SECRET)]);
    symlink("../notes/a.md", home.path("MEMORY.md")).unwrap();
    assert!(!home.ok("memory_search", args("")).await.contains(SECRET));
    symlink("../notes", home.path("memory")).unwrap();
    for (tool, path) in
        [("memory_get", "MEMORY.md"), ("memory_get", "memory/a.md"), ("memory_search", "")]
    {
        home.fails(tool, args(path), "outside the workspace").await;
    }
}

#[tokio::test]
async fn a_link_that_changes_in_mid_call_leads_nowhere() {
    let home = Home::with(&[("../outside/f", SECRET), ("inside/f", "open")]);
    static DONE: AtomicBool = AtomicBool::new(false);
    let next = home.path("next");
    let link = home.path("link");
    // A write would otherwise make a folder of that name before the first swap.
    symlink("inside", &link).unwrap();
    let swapper = std::thread::spawn(move || {
        for target in
            ["inside", "../outside"].iter().cycle().take_while(|_| !DONE.load(Ordering::Relaxed))
        {
            symlink(target, &next).unwrap();
            fs::rename(&next, &link).unwrap();
        }
    });
    for _ in 0..100 {
        for tool in ["read", "grep", "write"] {
            let result = home.call(tool, args("link/f")).await;
            assert!(!format!("{result:?}").contains(SECRET));
        }
    }
    DONE.store(true, Ordering::Relaxed);
    swapper.join().unwrap();
    assert_eq!(home.get("../outside/f"), SECRET);
}

#[tokio::test]
async fn a_readable_folder_can_only_be_read() {
    let mut home = Home::with(&[("../skills/a.md", SECRET), ("../token", "")]);
    let skills = home.folder.path().join("state/skills");
    home.context.readable = vec![skills.clone(), home.path("../missing")];
    assert_eq!(home.ok("read", args("~/state/skills/a.md")).await, SECRET);
    let found = home.ok("grep", args(skills.to_str().unwrap())).await;
    assert_eq!(found, format!("{}/a.md:1: {SECRET}", skills.display()));
    for tool in ["write", "edit"] {
        home.fails(tool, args("~/state/skills/a.md"), "read-only").await;
    }
    home.fails("read", args("~/state/skills/../token"), "outside").await;
}

#[tokio::test]
async fn a_folder_that_holds_something_private_turns_every_tool_off() {
    let mut home = Home::with(&[("a", ""), ("../config", ""), ("../skills/key", "")]);
    home.context.readable = vec![home.path("../skills")];
    symlink("workspace/a", home.path("../link-in")).unwrap();
    symlink("../config", home.path("link-out")).unwrap();
    let private = |path| {
        let mut config = FilesConfig::default();
        config.private = vec![home.path(path)];
        Files::new(config)
    };
    let harmless = private("../config");
    for files in ["a", "not/yet/made", "../link-in", "link-out", "../skills/key"].map(private) {
        home.files = files;
        for tool in home.files.tools() {
            home.fails(&tool.spec().name, args("a"), "agents.defaults.workspace").await;
        }
    }
    home.files = harmless;
    home.ok("read", args("a")).await;
    home.fails("read", args("~/state/workspace/a"), "outside").await;
}

#[tokio::test]
async fn a_pipe_or_a_loop_hangs_no_call() {
    let home = Home::with(&[]);
    assert!(
        std::process::Command::new("mkfifo")
            .arg(home.path("MEMORY.md"))
            .status()
            .unwrap()
            .success()
    );
    symlink("loop", home.path("loop")).unwrap();
    symlink(".", home.path("here")).unwrap();
    for tool in PATH_TOOLS.into_iter().chain(["memory_get"]) {
        home.fails(tool, args("MEMORY.md"), "MEMORY.md: ").await;
        home.fails(tool, args("loop"), "loop: ").await;
    }
    assert_eq!(home.ok("grep", args(".")).await, "No matches.");
    assert!(home.ok("memory_search", args("")).await.contains("skipped"));
}
