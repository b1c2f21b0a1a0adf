//! JSON that mostly follows the protocol's schema.

use std::collections::HashMap;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::Union;
use serde_json::{Map, Value, json};

use crate::{AWKWARD, Damage, damage, soup};

/// Texts that some field gives a meaning to.
const TEXTS: &[&str] = &[
    "main",
    "main",
    "agent:main:a",
    "agent:b:c",
    "global",
    "",
    " ",
    "1",
    "last",
    "chat",
    "mock/main",
    "isolated",
    "session:a",
    "operator",
    "high",
    "auto",
    "all",
    "* * * * *",
    "0 0 30 2 *",
    "@daily",
    "UTC",
    "2026-01-02T03:04:05Z",
    "9999-12-31T23:59:59Z",
    "-9999-01-01",
    "image/png",
    "aGk=",
    "data:text/plain;base64,aGk=",
    "/status",
    "/new",
    "/compact",
    "/queue collect cap:0",
];
const NUMBERS: &[u64] =
    &[0, 1, 1, 4, 1000, 60_000, u32::MAX as u64, 1 << 53, i64::MAX as u64, u64::MAX];
const SYNTAX: &[&str] =
    &["{", "}", "[", "]", ",", ":", "null", "-", "1e999", "\\ud800", "\"id\":1,"];

/// The name of any method in `protocol`, which is the protocol's schema, and parameters for it.
pub fn calls(protocol: &Value) -> BoxedStrategy<(String, Value)> {
    let mut grammar = Grammar::new(protocol);
    let methods = protocol["methods"].as_object().into_iter().flatten();
    let calls =
        methods.map(|(name, method)| (Just(name.clone()), grammar.value(&method["params"])));
    Union::new(calls).boxed()
}

/// Any event frame in `protocol`, which is the protocol's schema.
pub fn events(protocol: &Value) -> BoxedStrategy<Value> {
    Grammar::new(protocol).value(&protocol["$defs"]["EventFrame"])
}

/// A way to write a JSON value as text, which may spoil it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Encoding {
    /// As `serde_json` writes the value.
    Exact,
    /// With a few stretches of the text changed.
    Damaged(Damage),
    /// With the value of one field nested 20,000 levels deep.
    Nested {
        /// Which of the fields.
        field: Index,
        /// The texts that open and close a level.
        brackets: [&'static str; 2],
    },
}

impl Encoding {
    /// Returns `value` as text.
    pub fn apply(&self, value: &Value) -> String {
        let mut text = value.to_string();
        match self {
            Self::Exact => text,
            Self::Damaged(damage) => damage.apply(&text),
            Self::Nested { field, brackets: [open, close] } => {
                let colons = Vec::from_iter(text.match_indices("\":").map(|(at, _)| at + 1));
                if !colons.is_empty() {
                    let at = *field.get(&colons);
                    let deep = format!(":{}0{},\"b\":", open.repeat(20_000), close.repeat(20_000));
                    text.replace_range(at..=at, &deep);
                }
                text
            }
        }
    }
}

/// Encodings, of which one in four spoils its value.
pub fn encoding() -> impl Strategy<Value = Encoding> {
    let brackets = select(vec![["[", "]"], ["{\"a\":", "}"]]);
    prop_oneof![
        30 => Just(Encoding::Exact),
        9 => damage(SYNTAX).prop_map(Encoding::Damaged),
        1 => (any::<Index>(), brackets)
            .prop_map(|(field, brackets)| Encoding::Nested { field, brackets }),
    ]
}

/// Turns the parts of one JSON Schema into strategies.
struct Grammar<'a> {
    root: &'a Value,
    by_reference: HashMap<String, BoxedStrategy<Value>>,
    any_type: BoxedStrategy<Value>,
}

impl<'a> Grammar<'a> {
    fn new(root: &'a Value) -> Self {
        let empty = select(vec![json!([]), json!({})]).boxed();
        let scalars = ["null", "string", "integer", "number"].map(scalar);
        let any_type = Union::new(scalars.into_iter().chain([empty])).boxed();
        Self { root, by_reference: HashMap::new(), any_type }
    }

    /// Values for `schema`, one in sixty of them of any type at all.
    fn value(&mut self, schema: &Value) -> BoxedStrategy<Value> {
        prop_oneof![59 => self.well_typed(schema), 1 => self.any_type.clone()].boxed()
    }

    fn well_typed(&mut self, schema: &Value) -> BoxedStrategy<Value> {
        if let Some(constant) = schema.get("const") {
            return Just(constant.clone()).boxed();
        }
        if let Some(values) = schema["enum"].as_array() {
            return select(values.clone()).boxed();
        }
        match (self.alternatives(schema), &schema["type"]) {
            (Some(inner), kind) if kind == "object" => (inner, self.fields(schema))
                .prop_map(|(mut value, fields)| {
                    if let Value::Object(object) = &mut value {
                        object.extend(fields);
                    }
                    value
                })
                .boxed(),
            (Some(inner), _) => inner,
            (None, Value::Array(kinds)) => {
                Union::new(kinds.iter().map(|kind| self.of_type(kind, schema))).boxed()
            }
            (None, kind) => self.of_type(kind, schema),
        }
    }

    /// Values for the `$ref`, `oneOf` or `anyOf` of `schema`, if it has one.
    fn alternatives(&mut self, schema: &Value) -> Option<BoxedStrategy<Value>> {
        let Some(reference) = schema["$ref"].as_str() else {
            let schemas = schema["oneOf"].as_array().or(schema["anyOf"].as_array())?;
            return Some(Union::new(schemas.iter().map(|schema| self.value(schema))).boxed());
        };
        if !self.by_reference.contains_key(reference) {
            // A schema that refers to itself finds this, and so ends.
            self.by_reference.insert(reference.into(), scalar("null"));
            let target = self.root.pointer(reference.trim_start_matches('#'))?;
            let values = self.well_typed(target);
            self.by_reference.insert(reference.into(), values);
        }
        self.by_reference.get(reference).cloned()
    }

    fn of_type(&mut self, kind: &Value, schema: &Value) -> BoxedStrategy<Value> {
        match kind.as_str().unwrap_or_default() {
            "object" => self.fields(schema).prop_map(Value::Object).boxed(),
            "array" => vec(self.value(&schema["items"]), 0..3).prop_map(Value::Array).boxed(),
            kind => scalar(kind),
        }
    }

    /// The required fields of an object, and either an eighth or a half of the others.
    fn fields(&mut self, schema: &Value) -> BoxedStrategy<Map<String, Value>> {
        let mut required = Vec::new();
        let mut optional = Vec::new();
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let field = (Just(name.clone()), self.value(field)).boxed();
            match schema["required"].as_array() {
                Some(names) if names.contains(&json!(name)) => required.push(field),
                _ => optional.push(field),
            }
        }
        if schema["additionalProperties"].is_object() {
            let name = select(TEXTS).prop_map(String::from);
            optional.push((name, self.value(&schema["additionalProperties"])).boxed());
        }
        let some = |share: f64| {
            Vec::from_iter(optional.iter().map(|field| option::weighted(share, field.clone())))
        };
        (required, prop_oneof![some(0.125), some(0.5)])
            .prop_map(|(required, optional)| {
                required.into_iter().chain(optional.into_iter().flatten()).collect()
            })
            .boxed()
    }
}

fn scalar(kind: &str) -> BoxedStrategy<Value> {
    match kind {
        "string" => prop_oneof![
            4 => select(TEXTS).prop_map(Value::from),
            1 => soup(AWKWARD, 4).prop_map(Value::from),
        ]
        .boxed(),
        "integer" => select(NUMBERS).prop_map(Value::from).boxed(),
        "number" => {
            select(vec![0.0_f64, -1.0, 0.5, 30.0, 1e18, 1e300]).prop_map(Value::from).boxed()
        }
        "boolean" => any::<bool>().prop_map(Value::from).boxed(),
        _ => Just(Value::Null).boxed(),
    }
}
