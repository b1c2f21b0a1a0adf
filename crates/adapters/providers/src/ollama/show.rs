use std::collections::BTreeMap;

use cheliped_plugin::{InputKind, ModelInfo};
use cheliped_types::ThinkingLevel::{High, Low, Medium, Off};
use serde::Deserialize;
use serde_json::Value;

use super::USUAL_WINDOW;

/// What `/api/show` says of a model.
#[derive(Deserialize)]
pub(crate) struct Shown {
    capabilities: Option<Vec<String>>,
    /// The lines of its Modelfile that set an option.
    parameters: Option<String>,
    model_info: Option<BTreeMap<String, Value>>,
}

impl Shown {
    pub(crate) fn info(self, id: &str) -> ModelInfo {
        let facts = self.model_info.unwrap_or_default();
        let family = facts.get("general.architecture").and_then(Value::as_str).unwrap_or_default();
        let most = facts.get(&format!("{family}.context_length")).and_then(Value::as_u64);
        let mut options = self.parameters.iter().flat_map(|lines| lines.lines());
        let chosen = options.find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok());
        let window = chosen.unwrap_or(USUAL_WINDOW).min(most.unwrap_or(u64::MAX));
        let mut info = ModelInfo::new(id).context_window(window);
        let Some(capabilities) = self.capabilities else { return info };
        let can = |name| capabilities.iter().any(|capability| capability == name);
        (info.no_tools, info.reasoning) = (!can("tools"), can("thinking"));
        info.input = if can("vision") { Vec::new() } else { vec![InputKind::Text] };
        info.thinking_levels = match family {
            _ if !info.reasoning => Vec::new(),
            "gptoss" => vec![Low, Medium, High],
            _ => vec![Off, Medium],
        };
        info
    }
}
