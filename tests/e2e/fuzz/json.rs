//! JSON that mostly follows the protocol's schema.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::{AWKWARD, mutate, pick, soup};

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

pub(crate) struct Grammar(Value);

impl Grammar {
    pub(crate) fn of_the_protocol() -> Self {
        Self(cheliped::wire::schema().to_value())
    }

    pub(crate) fn methods(&self) -> Vec<&str> {
        self.0["methods"].as_object().unwrap().keys().map(String::as_str).collect()
    }

    pub(crate) fn params(&self, random: &mut Rng, method: &str) -> Value {
        self.value(random, &self.0["methods"][method]["params"])
    }

    pub(crate) fn event(&self, random: &mut Rng) -> Value {
        self.value(random, &self.0["$defs"]["EventFrame"])
    }

    /// `value` as text, which one time in four is damaged or nested without end.
    pub(crate) fn text(random: &mut Rng, value: &Value) -> String {
        let text = value.to_string();
        match random.u8(..40) {
            0 => {
                let [open, close] = pick(random, &[["[", "]"], ["{\"a\":", "}"]]);
                let deep = format!(":{}0{},\"b\":", open.repeat(20_000), close.repeat(20_000));
                let colons = Vec::from_iter(text.match_indices("\":").map(|(at, _)| at + 1));
                let mut text = text;
                random.choice(colons).into_iter().for_each(|at| text.replace_range(at..=at, &deep));
                text
            }
            1..10 => mutate(random, &text, SYNTAX),
            _ => text,
        }
    }

    fn value(&self, random: &mut Rng, schema: &Value) -> Value {
        let one_of = |random: &mut Rng, list: &Value| match list {
            Value::Array(list) => random.choice(list).cloned(),
            other => Some(other.clone()).filter(|it| !it.is_null()),
        };
        let stray = random.u8(..60) == 0;
        let kind = match stray {
            true => {
                json!(pick(random, &["null", "string", "integer", "number", "array", "object"]))
            }
            false => one_of(random, &schema["type"]).unwrap_or_default(),
        };
        let inner = match schema["$ref"].as_str() {
            Some(path) => self.0.pointer(path.trim_start_matches('#')).cloned(),
            None => one_of(random, &schema["oneOf"]).or_else(|| one_of(random, &schema["anyOf"])),
        };
        let inner = inner.filter(|_| !stray).map(|inner| self.value(random, &inner));
        match (kind.as_str(), inner) {
            _ if !stray && schema.get("const").is_some() => schema["const"].clone(),
            (Some("object"), Some(Value::Object(fields))) => self.object(random, schema, fields),
            (_, Some(inner)) => inner,
            (Some("object"), None) => self.object(random, schema, Map::new()),
            (Some("array"), None) => {
                (0..random.u8(..3)).map(|_| self.value(random, &schema["items"])).collect()
            }
            (Some("string"), None) if random.u8(..5) == 0 => json!(soup(random, AWKWARD, 4)),
            (Some("string"), None) => json!(pick(random, TEXTS)),
            (Some("integer"), None) => json!(pick(random, NUMBERS)),
            (Some("number"), None) => json!(pick(random, &[0.0, -1.0, 0.5, 30.0, 1e18, 1e300])),
            (Some("boolean"), None) => json!(random.bool()),
            _ => Value::Null,
        }
    }

    fn object(&self, random: &mut Rng, schema: &Value, mut fields: Map<String, Value>) -> Value {
        let (required, odds) = (schema["required"].as_array(), pick(random, &[2, 8]));
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            if required.is_some_and(|all| all.contains(&json!(name))) || random.u8(..odds) == 0 {
                fields.insert(name.clone(), self.value(random, field));
            }
        }
        if schema["additionalProperties"].is_object() && random.bool() {
            let value = self.value(random, &schema["additionalProperties"]);
            fields.insert(pick(random, TEXTS).into(), value);
        }
        fields.into()
    }
}
