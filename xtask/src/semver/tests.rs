//! Edits to a small crate, through the real rustdoc.

use super::*;

const BEFORE: &str = "
mod inner { pub struct Id(u8); pub trait Seal {} }
pub use inner::Id;
mod all { pub fn globbed() {} }
pub use all::*;
pub use std::time::Duration as Span;
pub use core as base;
pub const LIMIT: u8 = 1;
pub type Ids = Vec<Id>;
pub fn find(id: &Id, name: impl Into<String>) -> Option<u32> { None }
pub const fn zero() -> u8 { 0 }
#[doc(hidden)] pub fn seam() {}
#[derive(Clone)] pub struct Pair { pub left: u8 }
#[non_exhaustive] pub struct Options { pub depth: u8 }
pub struct Handle { state: u8 }
impl Handle { pub async fn close(&self) {} }
impl Iterator for Handle { type Item = u8; fn next(&mut self) -> Option<Self::Item> { None } }
pub struct Table<T>(T);
impl<T: Clone> Table<T> { pub fn get(&self) {} }
pub enum Side { Left }
#[non_exhaustive] pub enum Fault { Full, Io { code: u8 }, #[non_exhaustive] Late { by: u8 } }
pub trait Port { fn send(&self); fn flush(&self) {} }
impl<T: Copy> Port for T { fn send(&self) {} }
pub trait Call: inner::Seal { fn name(&self); }
";

/// Each replaces the first text by the second.
const HARMLESS: [(&str, &str); 12] = [
    ("pub const LIMIT", "pub fn added() {} pub const LIMIT"),
    ("inner", "renamed"),
    ("id: &Id, name: impl Into<String>", "key: &inner::Id, _: impl Into<std::string::String>"),
    ("u8 = 1", "u8 = 2"),
    ("pub fn seam() {}", "pub fn seam(_: u8) {}"),
    ("pub depth: u8", "pub depth: u8, pub width: u8"),
    ("{ state: u8 }", "(u16);"),
    ("Full,", "Full, Empty,"),
    ("by: u8", "by: u8, since: u8"),
    ("fn flush(&self) {}", "fn flush(&self) {} fn close(&self) {}"),
    ("fn send(&self);", "fn send(&self) {}"),
    ("fn name(&self);", "fn name(&self); fn scope(&self);"),
];

/// The same, with what the report must say.
const BREAKING: [(&str, &str, &str); 24] = [
    ("pub fn find", "fn find", "lost: function demo::find"),
    ("pub fn find", "#[doc(hidden)] pub fn find", "lost: function demo::find"),
    ("pub use all::*;", "", "lost: function demo::globbed"),
    ("time::Duration", "time::Instant", "changed: use demo::Span"),
    ("core as base", "std as base", "changed: use demo::base"),
    ("LIMIT: u8", "LIMIT: u16", "changed: constant demo::LIMIT"),
    ("Vec<Id>", "Box<[Id]>", "changed: type_alias demo::Ids"),
    ("Option<u32>", "Option<u64>", "changed: function demo::find"),
    ("id: &Id", "id: &mut Id", "changed: function demo::find"),
    ("Into<String>", "Into<String> + Send", "changed: function demo::find"),
    ("const fn zero", "fn zero", "lost: const function demo::zero"),
    ("#[derive(Clone)]", "", "lost: impl core::Clone for demo::Pair"),
    ("pub left: u8", "pub left: u8, pub right: u8", "newly required: right"),
    ("pub left: u8", "pub left: u8, right: u8", "lost: exhaustive demo::Pair"),
    ("pub depth: u8", "pub depth: i8", "changed: struct_field demo::Options::depth"),
    ("state: u8", "state: std::rc::Rc<u8>", "lost: impl core::Send for demo::Handle"),
    ("async fn close", "fn close", "changed: function demo::Handle::close"),
    ("Item = u8", "Item = u16", "changed: impl core::Iterator for demo::Handle"),
    ("T: Clone", "T: Clone + Send", "changed: function demo::Table::get"),
    ("{ Left }", "{ Left, Right }", "newly required: Right"),
    ("code: u8", "code: u8, path: u8", "newly required: path"),
    ("fn flush(&self) {}", "fn flush(&self) {} fn of<T>(&self) {}", "lost: dyn demo::Port"),
    ("impl<T: Copy> Port for T { fn send(&self) {} }", "", "lost: impl demo::Port for T"),
    (
        "fn flush(&self) {} }\nimpl<T: Copy> Port for T {",
        "fn flush(&self); }\nimpl<T: Copy> Port for T { fn flush(&self) {}",
        "newly required: flush",
    ),
];

fn api(source: &str) -> Result<Api> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("demo.rs"), source)?;
    run(Command::new(Path::new(env!("CARGO")).with_file_name("rustdoc"))
        .args(["demo.rs", "--edition=2024"])
        .args(JSON)
        .env("RUSTC_BOOTSTRAP", "1")
        .current_dir(&folder))?;
    Api::read(&folder.path().join("doc/demo.json"))
}

#[test]
fn only_an_edit_that_fails_a_user_is_a_break() -> Result<()> {
    let before = api(BEFORE)?;
    let report = |from, to| {
        ensure!(BEFORE.contains(from), "there is no {from:?} to replace");
        Ok(before.breaks(&api(&BEFORE.replace(from, to))?).join("\n"))
    };
    for (from, to) in HARMLESS {
        assert_eq!(report(from, to)?, "", "{from:?} to {to:?}");
    }
    for (from, to, expected) in BREAKING {
        let report = report(from, to)?;
        assert!(report.contains(expected), "{from:?} to {to:?}: {report}");
    }
    Ok(())
}
