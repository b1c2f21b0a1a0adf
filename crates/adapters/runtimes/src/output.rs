//! Reading what a program printed. No two agree on a format, so this looks for the usual names.

use cheliped_plugin::RuntimeReply;
use cheliped_types::Usage;
use serde_json::Value;

use crate::Output;

const TEXT: [&str; 4] = ["result", "response", "text", "output"];
const SESSION: [&str; 4] = ["session_id", "sessionId", "thread_id", "conversation_id"];

#[derive(Default)]
pub(crate) struct ParsedOutput {
    pub(crate) reply: RuntimeReply,
    pub(crate) is_error: bool,
}

pub(crate) fn read(format: Output, stdout: &str) -> ParsedOutput {
    let mut report = ParsedOutput::default();
    match format {
        Output::Text => report.reply.text = stdout.trim().into(),
        // Banners and warnings may come before the JSON, or between its lines.
        Output::Json => stdout
            .find('{')
            .and_then(|start| serde_json::from_str(stdout.get(start..)?).ok())
            .iter()
            .for_each(|it| report.add(it)),
        Output::Jsonl => stdout
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .for_each(|it| report.add(&it)),
    }
    report
}

impl ParsedOutput {
    fn add(&mut self, object: &Value) {
        let string = |value: &Value, names: &[&str]| {
            names
                .iter()
                .find_map(|name| value.get(name)?.as_str())
                .map(|text| text.trim().to_owned())
        };
        let message = object
            .get("item")
            .filter(|item| item.get("type").is_some_and(|kind| kind == "agent_message"));
        if let Some(text) = string(message.unwrap_or(object), &TEXT) {
            self.reply.text = text;
        }
        // It becomes an argument of the next command.
        let is_plain = |id: &String| {
            id.len() <= 128
                && id.starts_with(char::is_alphanumeric)
                && id.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        self.reply.session =
            string(object, &SESSION).filter(is_plain).or(self.reply.session.take());
        self.is_error |= object.get("is_error") == Some(&Value::Bool(true));
        if let Some(usage) = object.get("usage") {
            let count = |name| usage.get(name).and_then(Value::as_u64).unwrap_or(0);
            let dollars = object.get("total_cost_usd").and_then(Value::as_f64).unwrap_or(0.0);
            self.reply.usage = Usage::new(count("input_tokens"), count("output_tokens"))
                .cache_read(count("cache_read_input_tokens"))
                .cache_write(count("cache_creation_input_tokens"))
                .cost_micros((dollars * 1e6).round() as u64);
        }
    }
}
