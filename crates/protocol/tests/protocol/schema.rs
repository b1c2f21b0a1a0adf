//! The schema that the docs publish.

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/protocol.schema.json");

fn current() -> String {
    let mut schema = cheliped_protocol::wire::schema().to_value();
    schema.sort_all_objects();
    serde_json::to_string_pretty(&schema).unwrap() + "\n"
}

#[test]
fn the_published_schema_is_current() {
    let published = std::fs::read_to_string(FILE).unwrap();
    assert!(published == current(), "{FILE} is out of date: run `cargo xtask schema`");
}

#[test]
#[ignore = "writes to the repository; `cargo xtask schema` runs it"]
fn write_schema() {
    std::fs::write(FILE, current()).unwrap();
}
