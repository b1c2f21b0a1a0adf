//! What one crate promises, read from rustdoc's JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

/// Unstable, or lost through any private field that holds a lock or a trait object.
const UNPROMISED: [&str; 5] =
    ["Freeze", "RefUnwindSafe", "StructuralPartialEq", "UnsafeUnpin", "UnwindSafe"];
/// Keys that only wrap a type, and would make its text hard to read.
const WRAPPERS: [&str; 6] =
    ["angle_bracketed", "args", "generic", "primitive", "resolved_path", "type"];

#[derive(Default)]
pub(super) struct Api {
    /// What users may rely on, each with its shape. None may go or change.
    offers: BTreeMap<String, String>,
    /// The members that users have to write out, with their owners. No owner may gain one.
    demands: BTreeSet<(String, String)>,
}

impl Api {
    pub(super) fn read(file: &Path) -> Result<Self> {
        let json = serde_json::from_slice(&std::fs::read(file)?)?;
        let mut reader = Reader { json: &json, exports: Vec::new(), api: Self::default() };
        let root = reader.item(at(&json, "/root"));
        reader.find_exports(name(root), root, &mut Vec::new());
        ensure!(!reader.exports.is_empty(), "nothing is public; has rustdoc's format changed?");
        for (path, item) in reader.exports.clone() {
            reader.describe(&path, item)?;
        }
        Ok(reader.api)
    }

    pub(super) fn offer(&mut self, name: String, shape: impl Into<String>) {
        self.offers.insert(name, shape.into());
    }

    pub(super) fn promises(&self) -> usize {
        self.offers.len()
    }

    /// How `later` fails the users of this, a line for each.
    pub(super) fn breaks(&self, later: &Self) -> Vec<String> {
        let lost = self.offers.iter().filter_map(|(name, was)| match later.offers.get(name) {
            None => Some(format!("lost: {name}")),
            Some(is) => {
                (is != was).then(|| format!("changed: {name}\n    was {was}\n    is  {is}"))
            }
        });
        let demanded = later
            .demands
            .difference(&self.demands)
            .filter(|(owner, _)| self.offers.contains_key(owner))
            .map(|(owner, member)| format!("newly required: {member}, by {owner}"));
        lost.chain(demanded).collect()
    }
}

struct Reader<'a> {
    json: &'a Value,
    /// Each item under every path that reaches it, since those are what users write.
    exports: Vec<(String, &'a Value)>,
    api: Api,
}

impl<'a> Reader<'a> {
    /// Null for an item that is private, hidden or of another crate.
    fn item(&self, id: &Value) -> &'a Value {
        at(self.json, &format!("/index/{id}"))
    }

    fn items(&self, ids: &Value) -> Vec<&'a Value> {
        list(ids).iter().map(|id| self.item(id)).filter(|item| !item.is_null()).collect()
    }

    /// `open` holds the modules around this one, which may re-export each other.
    fn find_exports(&mut self, path: &str, module: &'a Value, open: &mut Vec<&'a Value>) {
        if open.iter().any(|outer| std::ptr::eq(*outer, module)) {
            return;
        }
        open.push(module);
        for item in self.items(at(module, "/inner/module/items")) {
            let import = at(item, "/inner/use");
            let (called, target) = match self.item(at(import, "/id")) {
                _ if import.is_null() => (name(item), item),
                Value::Null => (name(import), item),
                target => (name(import), target),
            };
            let mut inner = path.to_owned();
            if at(import, "/is_glob") != true || kind(target).0 != "module" {
                inner = format!("{path}::{called}");
                self.exports.push((inner.clone(), target));
            }
            self.find_exports(&inner, target, open);
        }
        open.pop();
    }

    fn describe(&mut self, path: &str, item: &'a Value) -> Result<()> {
        let (kind, body) = kind(item);
        let own = format!("{kind} {path}");
        let shape = match kind {
            "module" | "macro" | "proc_macro" => String::new(),
            "use" => self.type_name(at(body, "/id")),
            "function" => self.signature(&own, body),
            "constant" | "static" | "type_alias" | "assoc_const" | "assoc_type" => {
                self.parts(body, &["type", "generics", "bounds"])
            }
            "struct_field" => self.text(body),
            "struct" | "variant" => {
                let (form, inner) = tagged(at(body, "/kind"));
                let fields = inner.get("fields").unwrap_or(inner);
                let has_private = at(inner, "/has_stripped_fields") == true
                    || list(fields).contains(&Value::Null);
                self.members(path, item, fields, has_private)?;
                // A struct that hides its fields may change its form.
                let form = if has_private || is_open(item) { "" } else { form };
                format!("{form} {}", self.parts(body, &["generics"]))
            }
            "enum" => {
                let has_hidden = at(body, "/has_stripped_variants") == true;
                self.members(path, item, at(body, "/variants"), has_hidden)?;
                self.parts(body, &["generics"])
            }
            "trait" => {
                self.describe_trait(path, body)?;
                self.parts(body, &["generics", "bounds", "is_unsafe"])
            }
            _ => bail!("{path} is a {kind:?}, which this check cannot compare"),
        };
        self.api.offer(own, shape);
        for key in ["/impls", "/implementations"] {
            for block in self.items(at(body, key)) {
                self.describe_impl(path, at(block, "/inner/impl"))?;
            }
        }
        Ok(())
    }

    /// The fields or the variants of `owner`.
    fn members(&mut self, path: &str, owner: &Value, ids: &Value, has_more: bool) -> Result<()> {
        let whole = format!("exhaustive {path}");
        let is_closed = !has_more && !is_open(owner);
        for member in self.items(ids) {
            self.describe(&format!("{path}::{}", name(member)), member)?;
            self.api.demands.extend(is_closed.then(|| (whole.clone(), name(member).into())));
        }
        if is_closed {
            self.api.offer(whole, "");
        }
        Ok(())
    }

    fn describe_trait(&mut self, path: &str, body: &Value) -> Result<()> {
        let is_sealed = list(at(body, "/bounds")).iter().any(|bound| {
            let id = at(bound, "/trait_bound/trait/id");
            let is_foreign = at(self.json, &format!("/paths/{id}/crate_id")).as_u64() > Some(0);
            !id.is_null() && !is_foreign && self.exports.iter().all(|(_, it)| at(it, "/id") != id)
        });
        let implementable = format!("implementable {path}");
        for member in self.items(at(body, "/items")) {
            self.describe(&format!("{path}::{}", name(member)), member)?;
            let has_default = match kind(member) {
                ("function", body) => at(body, "/has_body") == true,
                ("assoc_const", body) => !at(body, "/value").is_null(),
                (_, body) => !at(body, "/type").is_null(),
            };
            if !has_default && !is_sealed {
                self.api.demands.insert((implementable.clone(), name(member).into()));
            }
        }
        if !is_sealed {
            self.api.offer(implementable, "");
        }
        if at(body, "/is_dyn_compatible") == true {
            self.api.offer(format!("dyn {path}"), "");
        }
        Ok(())
    }

    fn describe_impl(&mut self, path: &str, block: &Value) -> Result<()> {
        let (implemented, members) = (at(block, "/trait"), self.items(at(block, "/items")));
        if implemented.is_null() {
            let bounds = self.parts(block, &["generics", "for"]);
            for member in members {
                let path = format!("{path}::{}", name(member));
                self.describe(&path, member)?;
                let shape = self.api.offers.get_mut(&format!("{} {path}", kind(member).0));
                shape.into_iter().for_each(|shape| *shape += &format!(" in impl {bounds}"));
            }
            return Ok(());
        }
        // A blanket impl is promised where it is written, not by each type that it covers.
        let is_promised = at(block, "/blanket_impl").is_null()
            && at(block, "/is_negative") != true
            && !UNPROMISED.iter().any(|it| at(implemented, "/path") == it);
        if is_promised {
            let types = members.iter().filter(|member| kind(member).0 == "assoc_type");
            let types =
                types.map(|it| format!("{}={}", name(it), self.parts(kind(it).1, &["type"])));
            let shape = [self.parts(block, &["generics"])].into_iter().chain(types);
            let shape = shape.collect::<Vec<_>>().join(" ");
            let subject = self.text(at(block, "/for"));
            self.api.offer(format!("impl {} for {subject}", self.text(implemented)), shape);
        }
        Ok(())
    }

    /// Without the names of the arguments, which no caller writes.
    fn signature(&mut self, name: &str, function: &Value) -> String {
        if at(function, "/header/is_const") == true {
            self.api.offer(format!("const {name}"), "");
        }
        let inputs = list(at(function, "/sig/inputs")).iter().map(|input| {
            let receiver = if at(input, "/0") == "self" { "self: " } else { "" };
            format!("{receiver}{}", self.text(at(input, "/1")))
        });
        let inputs = inputs.collect::<Vec<_>>().join(", ");
        let output = self.text(at(function, "/sig/output"));
        let header = self.parts(at(function, "/header"), &["is_async", "is_unsafe"]);
        format!("({inputs}) -> {output} {header} {}", self.parts(function, &["generics"]))
    }

    /// A type's crate and name. The modules between them may be private, and so may change.
    fn type_name(&self, id: &Value) -> String {
        let path = list(at(self.json, &format!("/paths/{id}/path")));
        let ends = path.first().into_iter().chain(path.last().filter(|_| path.len() > 1));
        ends.filter_map(Value::as_str).collect::<Vec<_>>().join("::")
    }

    fn parts(&self, body: &Value, keys: &[&str]) -> String {
        self.entries(keys.iter().filter_map(|key| Some((*key, body.get(key)?))))
    }

    fn entries<'v>(&self, entries: impl Iterator<Item = (&'v str, &'v Value)>) -> String {
        let texts = entries.filter_map(|(key, value)| match self.text(value) {
            text if text.is_empty() => None,
            text if WRAPPERS.contains(&key) => Some(text),
            _ if *value == true => Some(key.into()),
            text => Some(format!("{key}({text})")),
        });
        texts.collect::<Vec<_>>().join(" ")
    }

    /// A type or a bound, without the ids and the spellings that differ from build to build.
    fn text(&self, value: &Value) -> String {
        match value {
            Value::Null | Value::Bool(false) => String::new(),
            Value::String(text) => text.clone(),
            Value::Array(values) => {
                let texts = values.iter().map(|value| self.text(value));
                texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join(", ")
            }
            // An `impl Trait` argument, which the signature has too.
            _ if at(value, "/kind/type/is_synthetic") == true => String::new(),
            _ if at(value, "/tuple").as_array().is_some_and(Vec::is_empty) => "()".into(),
            Value::Object(path) if path.contains_key("id") => {
                let (name, args) = (self.type_name(at(value, "/id")), self.parts(value, &["args"]));
                if args.is_empty() { name } else { format!("{name}<{args}>") }
            }
            Value::Object(entries) => {
                self.entries(entries.iter().map(|(key, value)| (key.as_str(), value)))
            }
            other => other.to_string(),
        }
    }
}

fn at<'a>(value: &'a Value, pointer: &str) -> &'a Value {
    value.pointer(pointer).unwrap_or(&Value::Null)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn name(item: &Value) -> &str {
    at(item, "/name").as_str().unwrap_or_default()
}

fn kind(item: &Value) -> (&str, &Value) {
    tagged(at(item, "/inner"))
}

/// The variant and the content of one of rustdoc's enums.
fn tagged(value: &Value) -> (&str, &Value) {
    match value.as_object().and_then(|entries| entries.iter().next()) {
        Some((tag, content)) => (tag, content),
        None => (value.as_str().unwrap_or_default(), &Value::Null),
    }
}

fn is_open(item: &Value) -> bool {
    list(at(item, "/attrs")).iter().any(|attribute| attribute == "non_exhaustive")
}
