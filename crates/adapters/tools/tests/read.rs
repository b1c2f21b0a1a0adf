//! The `read` tool, on files that each test makes.
#![cfg(test)]

use std::fs;

use cheliped_protocol::RunKey;
use cheliped_tools::Read;
use cheliped_worker::{DynTool, ToolContext};
use serde_json::{Value, json};
use tempfile::TempDir;

fn home(files: &[(&str, &str)]) -> TempDir {
    let home = tempfile::tempdir().unwrap();
    fs::create_dir(home.path().join("workspace")).unwrap();
    for (path, text) in files {
        fs::write(home.path().join(path), text).unwrap();
    }
    home
}

async fn read(home: &TempDir, args: Value) -> Result<String, String> {
    let mut context =
        ToolContext::new(RunKey::new("test", "1"), "agent:main:main".parse().unwrap());
    context.workspace = Some(home.path().join("workspace"));
    let result = Read::default().call_json(&args.to_string(), &context).await;
    result.map(|output| output.text).map_err(|error| error.message)
}

#[tokio::test]
async fn shows_the_lines_asked_for_and_where_to_go_on() {
    let home = home(&[("workspace/list", "a\nb\nc\nd")]);
    let absolute = home.path().join("workspace/list");
    assert_eq!(read(&home, json!({ "file_path": absolute })).await.unwrap(), "a\nb\nc\nd");
    assert_eq!(
        read(&home, json!({ "path": "list", "offset": 3, "limit": 2 })).await.unwrap(),
        "c\nd"
    );
    assert_eq!(
        read(&home, json!({ "path": "list", "offset": 2, "limit": 2 })).await.unwrap(),
        "b\nc\n[More lines follow. Read on with offset=4.]"
    );
    assert_eq!(
        read(&home, json!({ "path": "list", "offset": 9 })).await.unwrap_err(),
        "list: it ends at line 4"
    );
}

#[tokio::test]
async fn a_huge_line_is_cut_and_marked() {
    let home = home(&[("workspace/wide", &format!("{}\nnext", "蟹".repeat(40_000)))]);
    let text = read(&home, json!({ "path": "wide" })).await.unwrap();
    assert!(text.len() < 52_000 && text.ends_with("[This line is cut. The next is at offset=2.]"));
    assert_eq!(read(&home, json!({ "path": "wide", "offset": 2 })).await.unwrap(), "next");
}

#[tokio::test]
async fn bad_calls_name_their_cause() {
    let home = home(&[("workspace/binary", "\0\u{1}")]);
    for (args, cause) in [
        (json!({ "path": "binary" }), "not UTF-8 text"),
        (json!({ "path": "." }), "not a file"),
        (json!({ "path": "missing" }), "missing: "),
        (json!({ "path": "binary", "limit": "ten" }), "invalid arguments: limit"),
    ] {
        let error = read(&home, args).await.unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn no_path_leads_out_of_the_workspace() {
    let home = home(&[("secret", "hidden")]);
    let secret = home.path().join("secret");
    std::os::unix::fs::symlink(&secret, home.path().join("workspace/link")).unwrap();
    for path in ["../secret", "link", secret.to_str().unwrap()] {
        assert_eq!(
            read(&home, json!({ "path": path })).await,
            Err(format!("{path} is outside the workspace"))
        );
    }
}
