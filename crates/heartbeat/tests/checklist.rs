//! Reading and replacing `HEARTBEAT.md`.
#![cfg(test)]

use std::fs;

use cheliped_heartbeat::Checklist;

#[tokio::test]
async fn a_checklist_is_replaced_and_read_up_to_its_limit() {
    let workspace = tempfile::tempdir().unwrap();
    let checklist = Checklist::new(workspace.path());
    assert_eq!(checklist.read().await, None);
    checklist.replace(&"x".repeat(300_000)).await.unwrap();
    assert_eq!(checklist.read().await.unwrap().len(), 256 << 10);
    checklist.replace("- mail").await.unwrap();
    assert_eq!(checklist.read().await.unwrap(), "- mail");
    assert_eq!(fs::read_dir(workspace.path()).unwrap().count(), 1);
}

#[cfg(unix)]
#[tokio::test]
async fn links_and_pipes_are_not_followed() {
    let workspace = tempfile::tempdir().unwrap();
    let checklist = Checklist::new(workspace.path());
    let path = workspace.path().join("HEARTBEAT.md");
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    assert_eq!(checklist.read().await, None);

    let other = workspace.path().join("other");
    fs::write(&other, "private").unwrap();
    fs::remove_file(&path).unwrap();
    std::os::unix::fs::symlink(&other, &path).unwrap();
    assert_eq!(checklist.read().await, None);
    checklist.replace("- mail").await.unwrap();
    assert_eq!(fs::read_to_string(&other).unwrap(), "private");
}

/// Runs itself again in a child process whose files cannot grow, as on a full disk.
#[cfg(unix)]
#[tokio::test]
async fn a_failed_write_leaves_the_file_whole() {
    const WORKSPACE: &str = "CHELIPED_TEST_FULL_WORKSPACE";
    if let Some(workspace) = std::env::var_os(WORKSPACE) {
        let error = Checklist::new(workspace).replace(&"x".repeat(100_000)).await.unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::FileTooLarge);
        return;
    }
    let workspace = tempfile::tempdir().unwrap();
    let checklist = Checklist::new(workspace.path());
    checklist.replace("- mail").await.unwrap();
    let child = std::process::Command::new("sh")
        .args(["-c", r#"trap '' XFSZ; ulimit -f 1; exec "$0" a_failed_write"#])
        .arg(std::env::current_exe().unwrap())
        .env(WORKSPACE, workspace.path())
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&child.stdout).contains("ok. 1 passed"), "{child:?}");
    assert_eq!(checklist.read().await.unwrap(), "- mail");
    assert_eq!(fs::read_dir(workspace.path()).unwrap().count(), 1);
}
