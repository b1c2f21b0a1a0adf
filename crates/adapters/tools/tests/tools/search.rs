use serde_json::json;

use crate::Home;

#[tokio::test]
async fn ls_comes_in_pages() {
    let home = Home::with(&[("a.txt", ""), ("a/x", ""), ("蟹\n", ""), (".hidden", "")]);
    let first = home.ok("ls", json!({ "limit": 2 })).await;
    assert_eq!(first, "\".hidden\"\n\"a/\"\n[More follow. Go on with after=\"a/\".]");
    assert_eq!(home.ok("ls", json!({ "after": "a/" })).await, "\"a.txt\"\n\"蟹\\n\"");
    assert_eq!(home.ok("ls", json!({ "path": "a", "after": "x" })).await, "No entries.");
}

#[tokio::test]
async fn find_matches_names_or_paths() {
    let home = Home::with(&[("a.md", ""), ("s/b.md", ""), ("s/t/c.rs", ""), (".git/d.md", "")]);
    for (args, found) in [
        (json!({ "pattern": "*.md" }), "a.md\ns/b.md"),
        (json!({ "pattern": "s/*.{md,rs}" }), "s/b.md"),
        (json!({ "pattern": "t/*", "path": "./s" }), "s/t/c.rs"),
        (json!({ "pattern": "*.md", "path": ".git" }), ".git/d.md"),
        (json!({ "pattern": "*.py" }), "No matches."),
        (
            json!({ "pattern": "*.md", "limit": 1 }),
            "a.md\n[More match. Narrow the pattern or path, or raise limit.]",
        ),
    ] {
        assert_eq!(home.ok("find", args).await, found);
    }
    home.fails("find", json!({ "pattern": "[" }), "glob").await;
    let nested = "{a,".repeat(240) + &"}".repeat(240);
    home.fails("find", json!({ "pattern": nested }), "").await;
}

#[tokio::test]
async fn grep_shows_matches_and_their_context_once() {
    let home = Home::with(&[
        ("a.txt", "1\n2\nÉté\n4\nété\r\n6\n7"),
        ("s/b.md", "a.c\nabc"),
        ("bin", "abc\0"),
    ]);
    for (args, found) in [
        (json!({ "pattern": "a.c" }), "s/b.md:1: a.c\ns/b.md:2: abc"),
        (json!({ "pattern": "a.c", "literal": true, "path": "s/b.md" }), "s/b.md:1: a.c"),
        (json!({ "pattern": "a.c", "glob": "*.txt" }), "No matches."),
        (
            json!({ "pattern": "^été$", "ignoreCase": true, "context": 1 }),
            "a.txt-2- 2\na.txt:3: Été\na.txt-4- 4\na.txt:5: été\na.txt-6- 6",
        ),
    ] {
        assert_eq!(home.ok("grep", args).await, found);
    }
    home.fails("grep", json!({ "pattern": "(" }), "unclosed group").await;
}

#[tokio::test]
async fn grep_marks_all_that_it_leaves_out() {
    let home = Home::with(&[]);
    std::fs::File::create(home.path("huge")).unwrap().set_len(17 << 20).unwrap();
    let crabs = "🦀".repeat(500);
    let lines = (0..100).map(|shift| format!("{crabs}{}needle{crabs}\n", "a".repeat(shift % 4)));
    home.put("wide", String::from_iter(lines));
    let found = home.ok("grep", json!({ "pattern": "needle", "limit": 9999 })).await;
    let (rows, notes): (Vec<_>, Vec<_>) = found.lines().partition(|row| row.starts_with("wide:"));
    assert!(found.len() < 52_000 && rows.len() > 4);
    assert!(
        rows.iter()
            .all(|row| row.contains("[…]🦀") && row.contains("needle") && row.ends_with("🦀[…]"))
    );
    assert!(notes[0].starts_with("[More match.") && notes[1].ends_with("over 16 MiB: 1.]"));
}

#[tokio::test]
async fn a_walk_ends_at_its_cap() {
    let home = Home::with(&[("a", ""), ("b", "")]);
    for number in 0..100_000 {
        // Links are much cheaper than files, but one file can have only so many.
        let original = home.path(["a", "b"][number % 2]);
        std::fs::hard_link(original, home.path(&number.to_string())).unwrap();
    }
    let found = home.ok("find", json!({ "pattern": "*.md" })).await;
    assert_eq!(found, "[Only 100000 entries were looked at. Give a narrower path.]");
}
