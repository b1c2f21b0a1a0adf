//! The least that a turn can take on this disk, since it makes two commits.

use std::os::unix::fs::FileExt;

use super::median_ms;

#[tokio::test]
#[ignore = "cargo xtask bench"]
async fn two_syncs() {
    const PAGE: [u8; 4096] = [1; 4096];
    const ROUNDS: usize = 1000;
    // Written beforehand, as a write-ahead log that is being reused.
    let file = tempfile::tempfile().unwrap();
    file.write_all_at(&PAGE.repeat(2 * ROUNDS), 0).and_then(|()| file.sync_all()).unwrap();
    let mut offsets = (0..).step_by(PAGE.len());
    let twice = async || {
        for offset in offsets.by_ref().take(2) {
            file.write_all_at(&PAGE, offset).and_then(|()| file.sync_all()).unwrap();
        }
    };
    println!("Two writes of a page, each with its fsync: {:.2} ms", median_ms(ROUNDS, twice).await);
}
