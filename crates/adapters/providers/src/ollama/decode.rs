use cheliped_plugin::{ModelError, ModelEvent};
use cheliped_types::{StopReason, ToolCall, Usage};
use serde::Deserialize;
use serde_json::Value;

use super::Call;
use crate::errors;
use crate::prose::Prose;
use crate::signature::Signature;
use crate::stream::{BufferedBytes, Decode, Framing, parse};

#[derive(Deserialize)]
struct Line {
    message: Option<Delta>,
    #[serde(default)]
    done: bool,
    done_reason: Option<String>,
    prompt_eval_count: Option<u64>,
    eval_count: Option<u64>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Delta {
    content: Option<String>,
    thinking: Option<String>,
    tool_calls: Option<Vec<Call>>,
}

pub(crate) struct Decoder {
    prose: Prose,
    calls: Vec<ToolCall>,
    held: BufferedBytes,
}

impl Decoder {
    pub(crate) fn new(prose: Prose) -> Self {
        Self { prose, calls: Vec::new(), held: BufferedBytes::default() }
    }
}

impl Decode for Decoder {
    const FRAMING: Framing = Framing::Lines;

    fn event(&mut self, data: &[u8], out: &mut Vec<ModelEvent>) -> Result<(), ModelError> {
        let line: Line = parse(data)?;
        if let Some(error) = line.error {
            return Err(errors::reported(None, &error));
        }
        let delta = line.message.unwrap_or_default();
        self.prose.think(delta.thinking, Some(Signature::OLLAMA), out)?;
        self.prose.split(delta.content.unwrap_or_default(), out)?;
        for Call { id, function } in delta.tool_calls.into_iter().flatten() {
            self.held.add(size_of::<ToolCall>() + data.len(), out)?;
            let id = if id.is_empty() { format!("call_{}", self.calls.len()) } else { id };
            self.calls.push(ToolCall::new(id, function.name, function.arguments.get()));
        }
        if !line.done {
            return Ok(());
        }
        let (input, output) = (line.prompt_eval_count, line.eval_count);
        out.push(ModelEvent::Usage(Usage::new(input.unwrap_or(0), output.unwrap_or(0))));
        let reason = match line.done_reason.as_deref() {
            None | Some("stop") => StopReason::Stop,
            Some("length") => StopReason::Length,
            Some(other) => return Err(errors::broken_off(other)),
        };
        self.prose.end(out);
        out.extend(self.calls.drain(..).map(ModelEvent::ToolCall));
        out.push(ModelEvent::Finished(reason));
        Ok(())
    }
}
