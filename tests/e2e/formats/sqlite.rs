//! The fixtures of SQLite: a copy of the file for each format.

use std::path::Path;
use std::sync::Arc;

use cheliped::sqlite::{Sqlite, SqliteOptions};
use cheliped_testkit::TestClock;
use rusqlite::Connection;

use super::{Story, clock, erased, read};

pub(super) fn name(story: Story, format: u32) -> String {
    format!("sqlite-{}.db", story.stem(format))
}

async fn open(path: &Path, clock: &Arc<TestClock>) -> Sqlite {
    SqliteOptions::default().clock(clock.clone()).open(path).await.unwrap()
}

/// The format and the definitions of the file at `path`, once this release has opened it.
async fn layout(path: &Path) -> (u32, Vec<Option<String>>) {
    open(path, &clock()).await.close().await;
    let db = Connection::open(path).unwrap();
    let mut query = db.prepare("SELECT sql FROM sqlite_schema ORDER BY name").unwrap();
    let definitions = query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
    (db.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap(), definitions)
}

pub(super) async fn current() -> u32 {
    layout(&tempfile::tempdir().unwrap().path().join("new")).await.0
}

pub(super) async fn write(story: Story) -> Vec<u8> {
    let (folder, clock) = (tempfile::tempdir().unwrap(), clock());
    let [path, copy] = ["store", "copy"].map(|name| folder.path().join(name));
    let _at_work = story.play(Arc::new(open(&path, &clock).await), clock).await;
    Sqlite::backup_file(path, &copy).await.unwrap();
    let bytes = std::fs::read(copy).unwrap();
    let local = folder.path().with_file_name(".tmp");
    assert!(!String::from_utf8_lossy(&bytes).contains(local.to_str().unwrap()));
    bytes
}

#[tokio::test]
async fn every_format_opens_whole_and_work_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let new = layout(&folder.path().join("new")).await;
    for (story, format) in Story::up_to(new.0) {
        let name = name(story, format);
        let (path, clock) = (folder.path().join(&name), clock());
        std::fs::write(&path, read(&name)).unwrap();
        assert_eq!(layout(&path).await, new, "a migration has changed since {name} was written");
        story.check(Arc::new(open(&path, &clock).await), clock).await;
    }
}

#[tokio::test]
async fn sessions_of_the_first_format_are_erased_from_the_files() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    std::fs::write(&path, read(&name(Story::Assistant, 1))).unwrap();
    Connection::open(&path).unwrap().execute_batch(erased::LEFTOVERS).unwrap();
    let words = || {
        let files =
            ["state.db", "state.db-wal"].map(|name| std::fs::read(folder.path().join(name)));
        let bytes = files.map(Result::unwrap_or_default).concat();
        let text = String::from_utf8_lossy(&bytes);
        erased::WORDS.into_iter().filter(|word| text.contains(word)).collect::<Vec<_>>()
    };
    assert_eq!(words(), erased::WORDS);

    let clock = clock();
    erased::check(Arc::new(open(&path, &clock).await), clock).await;
    assert_eq!(words(), [""; 0]);
}
