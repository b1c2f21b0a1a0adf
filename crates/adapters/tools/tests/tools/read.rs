use serde_json::json;

use crate::Home;

fn png(width: u32, height: u32) -> Vec<u8> {
    [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", &width.to_be_bytes()[..], &height.to_be_bytes(), &[8; 9]]
        .concat()
}

#[tokio::test]
async fn shows_the_lines_asked_for_and_where_to_go_on() {
    let home = Home::with(&[("list", "a\nb\nc\nd"), ("gift", "GIFT IDEAS\n"), ("empty", "")]);
    for (args, text) in [
        (json!({ "file_path": home.path("list") }), "a\nb\nc\nd"),
        (json!({ "path": "~/state/workspace/list", "offset": 3, "limit": 2 }), "c\nd"),
        (
            json!({ "path": "list", "offset": 2, "limit": 2 }),
            "b\nc\n[More lines follow. Read on with offset=4.]",
        ),
        (json!({ "path": "gift" }), "GIFT IDEAS\n"),
        (json!({ "path": "empty" }), "(The file is empty.)"),
    ] {
        assert_eq!(home.ok("read", args).await, text);
    }
}

#[tokio::test]
async fn a_huge_line_is_cut_between_characters() {
    for shift in 0..4 {
        let home =
            Home::with(&[("wide", &format!("{}{}\nnext", "a".repeat(shift), "🦀".repeat(20_000)))]);
        let text = home.ok("read", json!({ "path": "wide" })).await;
        assert!(text.len() < 52_000);
        assert!(text.ends_with("🦀\n[This line is cut. Any next one is at offset=2.]"));
        assert_eq!(home.ok("read", json!({ "path": "wide", "offset": 2 })).await, "next");
    }
}

#[tokio::test]
async fn an_image_is_known_by_its_bytes() {
    let home = Home::with(&[]);
    let webp = b"RIFF\x16\0\0\0WEBPVP8X\x0a\0\0\0\0\0\0\0\x02\0\0\x01\0\0";
    let jpeg = b"\xff\xd8\xff\xc0\0\x0b\x08\0\x02\0\x03\x01\x01\x11\0\xff\xd9";
    for (bytes, mime_type) in [
        (&png(3, 2)[..], "image/png"),
        (b"GIF89a\x03\0\x02\0\0\0\0;", "image/gif"),
        (jpeg, "image/jpeg"),
        (webp, "image/webp"),
    ] {
        home.put("photo.txt", bytes);
        let output = home.call("read", json!({ "path": "photo.txt" })).await.unwrap();
        assert_eq!(output.text, "An image of 3x2 pixels.");
        assert_eq!((&*output.images[0].mime_type, &*output.images[0].bytes), (mime_type, bytes));
    }
}

#[tokio::test]
async fn bad_calls_name_their_cause() {
    let home = Home::with(&[("binary", "\0\u{1}")]);
    home.put("heavy", [png(1, 1), vec![0; 20 << 20]].concat());
    std::fs::File::create(home.path("vast")).unwrap().set_len(257 << 20).unwrap();
    home.put("stub", b"\x89PNG\r\n");
    for (args, cause) in [
        (json!({ "path": "binary" }), "not text"),
        (json!({ "path": "binary", "offset": 9 }), "it ends at line 1"),
        (json!({ "path": "binary", "limit": "ten" }), "invalid arguments: limit"),
        (json!({ "path": "." }), "not a file"),
        (json!({ "path": "missing" }), "missing: "),
        (json!({ "path": "vast", "offset": 2 }), "first 256 MiB"),
        (json!({ "path": "heavy" }), "20971520 bytes"),
        (json!({ "path": "stub" }), "damaged"),
    ] {
        home.fails("read", args, cause).await;
    }
}

#[tokio::test]
async fn an_upload_is_typed_by_content_and_then_by_name() {
    let home = Home::with(&[("empty", "")]);
    for (name, bytes, mime_type) in [
        ("chart.txt", &png(1, 1)[..], "image/png"),
        ("cars.CSV", b"BMW,3\n", "text/csv"),
        ("report", b"%PDF-1.4\n", "application/pdf"),
        ("蟹", b"plain", "text/plain"),
        ("dump", b"\x01\0\x02", "application/octet-stream"),
    ] {
        let path = format!("out/{name}");
        home.put(&path, bytes);
        let output = home.call("UploadUserFile", json!({ "file_path": path })).await.unwrap();
        let file = &output.files[0];
        assert_eq!((&*file.name, &*file.mime_type, &*file.bytes), (name, mime_type, bytes));
    }
    std::fs::File::create(home.path("huge")).unwrap().set_len(21 << 20).unwrap();
    home.fails("UploadUserFile", json!({ "file_path": "huge" }), "more than").await;
    home.fails("UploadUserFile", json!({ "file_path": "empty" }), "is empty").await;
}

#[tokio::test]
async fn a_file_with_a_byte_order_mark_reads_like_a_plain_one() {
    let text = "Drücker\r\nRunning\r\n";
    let units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
    for bytes in [
        format!("\u{feff}{text}").into_bytes(),
        units().flat_map(u16::to_le_bytes).collect(),
        units().flat_map(u16::to_be_bytes).collect(),
    ] {
        let home = Home::with(&[]);
        home.put("MEMORY.md", bytes);
        assert_eq!(home.ok("read", json!({ "path": "MEMORY.md" })).await, text);
        assert_eq!(home.ok("grep", json!({ "pattern": "^Drü" })).await, "MEMORY.md:1: Drücker");
        assert!(
            home.ok("memory_search", json!({ "query": "drücker" })).await.contains("\nDrücker")
        );
    }
}

#[tokio::test]
async fn a_skill_is_told_its_folder() {
    let home = Home::with(&[("skills/a/SKILL.md", "Run {baseDir}/go.sh\n")]);
    let expected =
        format!("Run {{baseDir}}/go.sh\n[{{baseDir}} is {}]", home.path("skills/a").display());
    assert_eq!(home.ok("read", json!({ "path": "skills/a/SKILL.md" })).await, expected);
}
