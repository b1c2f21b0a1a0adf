//! The checks on `agents.defaults.models` that its types do not make.

use std::collections::BTreeMap;

use cheliped_worker::RuntimeChoice;
use serde::Deserialize;

use crate::backends::Backends;
use crate::cost::Cost;
use crate::error::Mistake;
use crate::path::KeyPath;
use crate::reader::Reader;

/// OpenClaw's names for its own loop.
const BUILT_IN: [&str; 3] = ["auto", "openclaw", "pi"];

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Settings {
    cost: Option<Cost>,
    agent_runtime: Option<RuntimeChoice>,
}

/// Refuses a price that is only half given, and returns a warning for each runtime that is missing.
pub(crate) fn check(
    reader: &mut Reader<'_>,
    backends: &Backends,
    mistakes: &mut Vec<Mistake>,
) -> Result<Vec<String>, Mistake> {
    let section = KeyPath::from(["agents", "defaults", "models"]);
    let mut warnings = Vec::new();
    for (name, settings) in reader.more::<BTreeMap<String, Settings>>(&section)? {
        let path = section.key(&name);
        if settings.cost.is_some_and(|cost| !cost.is_complete()) {
            let problem = "expected both input and output, each 0 or more";
            mistakes.push(Mistake::new(path.key("cost"), problem));
        }
        let runtime = settings.agent_runtime.map(|choice| choice.id);
        let is_known = |id: &String| BUILT_IN.contains(&id.as_str()) || backends.contains(id);
        warnings.extend(runtime.filter(|id| !is_known(id)).map(|id| {
            format!("{path}.agentRuntime: agents.defaults.cliBackends has no {id}, so the built-in loop calls the model")
        }));
    }
    Ok(warnings)
}
