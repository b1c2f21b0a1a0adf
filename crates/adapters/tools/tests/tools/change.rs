use serde_json::{Value, json};

use crate::Home;

fn edit(pairs: &[(&str, &str)]) -> Value {
    let edits = pairs.iter().map(|(old, new)| json!({ "oldText": old, "newText": new }));
    json!({ "path": "f", "edits": Vec::from_iter(edits) })
}

#[tokio::test]
async fn write_makes_folders_and_leaves_nothing_else() {
    let home = Home::with(&[]);
    for content in ["a longer first draft", "café ☔\n"] {
        home.ok("write", json!({ "file_path": "a/b/c.md", "content": content })).await;
        assert_eq!(home.get("a/b/c.md"), content);
    }
    for path in ["a/b", "new/", ".", ""] {
        home.call("write", json!({ "path": path, "content": "" })).await.unwrap_err();
    }
    assert_eq!(home.ok("find", json!({ "pattern": "*" })).await, "a/\na/b/\na/b/c.md");
}

#[tokio::test]
async fn edits_match_the_original_and_keep_its_line_ends_and_mark() {
    for (before, args, after) in [
        ("蟹 🦀", edit(&[("🦀", "蟹"), ("蟹", "🦀")]), "🦀 蟹"),
        ("ab", edit(&[("a", ""), ("b", "c")]), "c"),
        ("\u{feff}é\r\nb\r\nc\r\n", edit(&[("é\nb", "1\n2\r\n3")]), "\u{feff}1\r\n2\r\n3\r\nc\r\n"),
        ("\u{feff}a", edit(&[("\u{feff}a", "b")]), "\u{feff}b"),
        ("a\r\nb\nc\nd\r\ne\n", edit(&[("\nb", "!"), ("d", "4")]), "a!\nc\n4\r\ne\n"),
        ("a", json!({ "file_path": "f", "old_string": "a", "new_string": "b" }), "b"),
        ("a", json!({ "path": "f", "oldText": "a", "newText": "" }), ""),
        ("a", json!({ "path": "f", "edits": [{ "old_string": "a", "new_string": "b" }] }), "b"),
    ] {
        let home = Home::with(&[("f", before)]);
        home.ok("edit", args).await;
        assert_eq!(home.get("f"), after);
    }
}

#[tokio::test]
async fn one_bad_edit_changes_nothing() {
    let home = Home::with(&[("f", "one two aaa")]);
    for (args, cause) in [
        (edit(&[("one", "1"), ("three", "3")]), "edit 2 is not in the file"),
        (edit(&[("one", "1"), ("1", "2")]), "edit 2 is not in the file"),
        (edit(&[("aa", "b")]), "more than once"),
        (edit(&[("one t", ""), ("two", "")]), "overlaps"),
        (edit(&[("", "x")]), "is empty"),
        (edit(&[]), "from 1 to 100"),
        (json!({ "path": "f", "oldText": "one" }), "both"),
    ] {
        home.fails("edit", args, cause).await;
        assert_eq!(home.get("f"), "one two aaa");
    }
    home.put("f", b"caf\xe9");
    home.fails("edit", edit(&[("caf", "th")]), "not UTF-8").await;
}

#[tokio::test]
async fn concurrent_edits_all_land() {
    let home = Home::with(&[("f", &String::from_iter((0..24).map(|n| format!("<{n}>"))))]);
    let edits = (0..24).map(|n| home.ok("edit", edit(&[(&format!("<{n}>"), "x")])));
    futures::future::join_all(edits).await;
    assert_eq!(home.get("f"), "x".repeat(24));
}

#[cfg(unix)]
#[tokio::test]
async fn permissions_and_links_survive() {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    let home = Home::with(&[("bin/run", "a")]);
    fs::set_permissions(home.path("bin/run"), Permissions::from_mode(0o750)).unwrap();
    symlink("bin/run", home.path("f")).unwrap();
    home.ok("edit", edit(&[("a", "b")])).await;
    assert_eq!(home.get("bin/run"), "b");
    assert!(home.path("f").is_symlink());
    assert_eq!(home.path("f").metadata().unwrap().permissions().mode() & 0o777, 0o750);

    fs::set_permissions(home.path("bin/run"), Permissions::from_mode(0o440)).unwrap();
    home.fails("write", json!({ "path": "f", "content": "" }), "read-only").await;
}
