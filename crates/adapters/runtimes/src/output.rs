//! Reading what a program prints. No two agree on a format, so this looks for the usual names.

use std::io;

use cheliped_plugin::{RuntimeReply, RuntimeRequest};
use cheliped_types::Usage;
use serde_json::Value;

use crate::Output;

const MAX_BYTES: usize = 16 << 20;
const TEXT: [&str; 4] = ["result", "response", "text", "output"];
const SESSION: [&str; 4] = ["session_id", "sessionId", "thread_id", "conversation_id"];

pub(crate) struct Reader<'a> {
    format: Output,
    request: &'a RuntimeRequest,
    /// All that has been printed, unless the format has a line for each event.
    printed: String,
    report: Report,
}

#[derive(Default)]
pub(crate) struct Report {
    pub(crate) reply: RuntimeReply,
    /// Present if the program says that the turn has failed: the causes that it gives.
    pub(crate) errors: Option<Vec<String>>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(format: Output, request: &'a RuntimeRequest) -> Self {
        Self { format, request, printed: String::new(), report: Report::default() }
    }

    pub(crate) fn line(&mut self, line: &str) -> io::Result<()> {
        match self.format {
            // Banners and warnings may come between the lines of JSON.
            Output::Jsonl => serde_json::from_str(line).iter().for_each(|event| self.add(event)),
            _ if self.printed.len() + line.len() > MAX_BYTES => {
                return Err(io::Error::other("it printed more than 16 MiB"));
            }
            Output::Text => {
                self.request.preview.add(line);
                self.printed.push_str(line);
            }
            Output::Json => self.printed.push_str(line),
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Report {
        let printed = std::mem::take(&mut self.printed);
        match self.format {
            Output::Text => self.report.reply.text = printed.trim().into(),
            _ => (printed.find('{'))
                .and_then(|start| {
                    // A banner may come before the object, and a warning after it.
                    let json = serde_json::Deserializer::from_str(printed.get(start..)?);
                    json.into_iter().next()?.ok()
                })
                .iter()
                .for_each(|object| self.add(object)),
        }
        self.report
    }

    fn add(&mut self, event: &Value) {
        let string = |pointer: &str| event.pointer(pointer).and_then(Value::as_str);
        let named = |names: &[&str]| names.iter().find_map(|name| event.get(name)?.as_str());
        // A sub-agent's words are not the answer.
        if string("/parent_tool_use_id").is_some() {
            return;
        }
        let item = string("/item/text").filter(|_| string("/item/type") == Some("agent_message"));
        let said = event.pointer("/message/content").and_then(Value::as_array);
        let said = said.filter(|_| string("/type") == Some("assistant")).into_iter().flatten();
        let said = String::from_iter(said.filter_map(|block| block.get("text")?.as_str()));
        let preview = &self.request.preview;
        if let Some(text) = item.or(Some(said.as_str()).filter(|said| !said.is_empty())) {
            preview.restart();
            preview.add(text);
        } else if string("/event/type") == Some("message_start") {
            preview.restart();
        } else if let Some(more) = string("/event/delta/text") {
            preview.add(more);
        }

        let Report { reply, errors } = &mut self.report;
        if let Some(text) = item.or(named(&TEXT)) {
            reply.text = text.trim().into();
        }
        // It becomes an argument of the next command.
        let is_plain = |id: &&str| {
            id.len() <= 128
                && id.starts_with(char::is_alphanumeric)
                && id.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        reply.session = named(&SESSION).filter(is_plain).map(Into::into).or(reply.session.take());
        if event.get("is_error") == Some(&Value::Bool(true))
            || string("/type") == Some("turn.failed")
        {
            let listed = event.get("errors").and_then(Value::as_array).into_iter().flatten();
            let causes = listed.filter_map(Value::as_str).chain(string("/error/message"));
            *errors = Some(causes.map(Into::into).collect());
        }
        if let Some(counts) = event.get("usage") {
            let dollars = event.get("total_cost_usd").and_then(Value::as_f64).unwrap_or(0.0);
            // The total covers the session's earlier turns, unless the program has started it anew.
            let total = (dollars * 1e6).round() as u64;
            let cost = total.checked_sub(self.request.earlier_cost_micros).unwrap_or(total);
            reply.usage = usage(counts).cost_micros(cost);
        }
    }
}

fn usage(counts: &Value) -> Usage {
    let count = |name| counts.get(name).and_then(Value::as_u64).unwrap_or(0);
    // Codex counts these two within the input, and Claude its own two beside it.
    let (read, written) = (count("cached_input_tokens"), count("cache_write_input_tokens"));
    let input = count("input_tokens").saturating_sub(read).saturating_sub(written);
    Usage::new(input, count("output_tokens"))
        .cache_read(read.max(count("cache_read_input_tokens")))
        .cache_write(written.max(count("cache_creation_input_tokens")))
}
