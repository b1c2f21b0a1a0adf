//! `backup` and `restore`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use cheliped::sqlite::Sqlite;
use tar::{EntryType, Header};

use crate::Machine;

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

/// A machine whose state folder is empty.
async fn empty() -> Machine {
    let machine = Machine::new().await;
    fs::remove_file(machine.home.path().join("cheliped.json")).unwrap();
    machine
}

#[tokio::test]
async fn a_backup_of_a_running_gateway_restores_the_whole_agent() {
    let machine = Machine::new().await;
    let outside = tempfile::tempdir().unwrap();
    let state = machine.home.path();
    let workspace = outside.path().join("work");
    fs::rename(state.join("cheliped.json"), state.join("models.json")).unwrap();
    let agents = format!(
        "{{ main: {{ default: true }}, ops: {{}}, far: {{ workspace: '{}' }} }}",
        workspace.display()
    );
    let config = format!("{{ $include: 'models.json', agents: {{ entries: {agents} }} }}");
    write(&state.join("cheliped.json"), &config);
    let long = format!("workspace/{}/{}.md", "d".repeat(120), "é".repeat(100));
    let files =
        ["workspace/MEMORY.md", "workspace-ops/run.sh", "skills/a/SKILL.md", "secrets.key", &long];
    files.iter().for_each(|name| write(&state.join(name), name));
    fs::set_permissions(state.join(files[1]), PermissionsExt::from_mode(0o750)).unwrap();
    write(&workspace.join("MEMORY.md"), "far away");
    write(&outside.path().join("private"), "not the agent's");
    symlink(outside.path().join("private"), workspace.join("link")).unwrap();

    // The archive lies in a folder that it holds.
    let archive = state.join("workspace/backup.tar");
    let backup = format!("backup {}", archive.display());
    machine.fails(&backup, 1, "cannot open").await;
    let _gateway = machine.gateway().await;
    machine.text("chat kept").await;
    assert_eq!(machine.json(&backup).await["bytes"], archive.metadata().unwrap().len());
    assert_eq!(mode(&archive), 0o600);
    assert!(!String::from_utf8_lossy(&fs::read(&archive).unwrap()).contains("not the agent's"));
    machine.text("chat later").await;
    machine.fails(&backup, 1, "exists already").await;
    machine.fails(&format!("{backup}.d/none/x"), 1, "cannot write the backup").await;
    let restore = format!("restore {}", archive.display());
    machine.fails(&restore, 1, "a gateway is running").await;

    let other = empty().await;
    fs::remove_dir_all(&workspace).unwrap();
    other.text(&restore).await;
    for name in files.into_iter().chain(["token", "models.json"]) {
        let [old, new] = [state, other.home.path()].map(|state| state.join(name));
        assert_eq!((fs::read(&new).unwrap(), mode(&new)), (fs::read(&old).unwrap(), mode(&old)));
    }
    assert_eq!(fs::read_dir(other.home.path().join("workspace")).unwrap().count(), 2);
    assert_eq!(fs::read_to_string(workspace.join("MEMORY.md")).unwrap(), "far away");
    assert_eq!(workspace.join("link").read_link().unwrap(), outside.path().join("private"));
    assert_eq!(other.text("chat restored").await, "2q 1a\n");
    other.fails(&restore, 1, "state.db exists already").await;

    let third = empty().await;
    write(&workspace.join("MEMORY.md"), "newer");
    third.fails(&restore, 1, "MEMORY.md").await;
    assert!(!third.home.path().join("token").exists());
    third.text(&format!("{restore} --keep-existing")).await;
    assert_eq!(fs::read_to_string(workspace.join("MEMORY.md")).unwrap(), "newer");
    assert_eq!(third.text("chat restored").await, "2q 1a\n");
}

#[tokio::test]
async fn a_restore_says_if_the_config_still_names_the_original_workspace() {
    let machine = Machine::new().await;
    let (state, archive) = (machine.home.path(), machine.home.path().join("backup.tar"));
    let workspace = state.join("workspace");
    fs::rename(state.join("cheliped.json"), state.join("models.json")).unwrap();
    let agents = format!("{{ entries: {{ main: {{ workspace: '{}' }} }} }}", workspace.display());
    write(
        &state.join("cheliped.json"),
        &format!("{{ $include: 'models.json', agents: {agents} }}"),
    );
    machine.text("chat kept").await;
    machine.text(&format!("backup {}", archive.display())).await;

    let told = empty().await.text(&format!("restore {}", archive.display())).await;
    assert!(told.contains(&format!("{} is not a restored folder", workspace.display())), "{told}");
}

#[tokio::test]
async fn a_plain_copy_of_the_store_is_restored_and_its_open_run_goes_on_only_if_asked() {
    let machine = Machine::new().await;
    let _gateway = machine.gateway().await;
    let _chat = machine.stalled_chat().await;
    let copy = machine.home.path().join("copy.db");
    Sqlite::backup_file(machine.home.path().join("state.db"), &copy).await.unwrap();

    for (flag, model_calls) in [("", 0), (" --resume", 1)] {
        let other = Machine::new().await;
        let told = other.text(&format!("restore {}{flag}", copy.display())).await;
        assert_eq!(told.contains("runs (1) are aborted"), flag.is_empty(), "{told}");
        let _gateway = other.gateway().await;
        while other.json("runs list").await["runs"][0]["endedAt"].is_null() {}
        assert_eq!(other.model.requests().len(), model_calls);
    }
}

#[tokio::test]
async fn with_postgres_a_backup_holds_the_files() {
    let machine = Machine::new().await;
    let state = machine.home.path();
    write(&state.join("cheliped.json"), "{ store: { url: 'postgres://127.0.0.1:1/none' } }");
    write(&state.join("workspace/MEMORY.md"), "remembered");
    let archive = state.join("backup.tar").display().to_string();
    assert!(machine.text(&format!("backup {archive}")).await.contains("pg_dump holds the rest"));

    let other = empty().await;
    assert!(other.text(&format!("restore {archive}")).await.contains("pg_dump"));
    let memory = other.home.path().join("workspace/MEMORY.md");
    assert_eq!(fs::read_to_string(memory).unwrap(), "remembered");
    assert!(!other.home.path().join("state.db").exists());
}

/// An archive of one place, with `entries` of a name and a kind. Links lead to `..`.
fn forged(place: &str, entries: &[(&str, EntryType)]) -> Vec<u8> {
    let manifest = format!(r#"{{"format":1,"places":[{{"state":"{place}"}}]}}"#);
    let mut archive = tar::Builder::new(Vec::new());
    for (name, kind) in [("manifest.json", EntryType::Regular)].iter().chain(entries) {
        let contents = if *kind == EntryType::Regular { manifest.as_bytes() } else { &[] };
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name("..").unwrap();
        header.set_entry_type(*kind);
        header.set_size(contents.len() as u64);
        header.set_mode(0o700);
        header.set_mtime(0);
        header.set_cksum();
        archive.append(&header, contents).unwrap();
    }
    archive.into_inner().unwrap()
}

#[tokio::test]
async fn an_archive_that_is_damaged_or_leaves_its_folder_writes_nothing() {
    use EntryType::{Directory, Link, Regular, Symlink};

    let machine = Machine::new().await;
    write(&machine.home.path().join("workspace/MEMORY.md"), "remembered");
    machine.text("chat kept").await;
    let file = machine.home.path().join("backup.tar");
    machine.text(&format!("backup {}", file.display())).await;
    let whole = fs::read(&file).unwrap();
    let mut changed = whole.clone();
    changed[whole.windows(10).position(|bytes| bytes == b"remembered").unwrap()] ^= 1;

    let top = ("files/0", Directory);
    for (bytes, cause) in [
        (changed, "checksum does not match"),
        (whole[..whole.len() - 2048].to_vec(), "cut short"),
        (b"a letter".to_vec(), "not a backup"),
        (forged("w", &[top, ("files/0/../../x", Regular)]), "leaves its folder"),
        (
            forged("w", &[top, ("files/0/up", Symlink), ("files/0/up/x", Regular)]),
            "leaves its folder",
        ),
        (forged("../w", &[top]), "leaves its folder"),
        (forged("w", &[top, ("files/0/x", Link)]), "is no file, folder or symbolic link"),
    ] {
        let other = empty().await;
        fs::write(&file, bytes).unwrap();
        other.fails(&format!("restore {}", file.display()), 1, cause).await;
        let left = fs::read_dir(other.home.path()).unwrap().map(|entry| entry.unwrap().file_name());
        assert_eq!(left.collect::<Vec<_>>(), ["gateway.lock"], "{cause}");
    }
}
