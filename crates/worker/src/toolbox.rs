//! The tools that a worker has, and those of them that one model call is offered.

use std::collections::BTreeMap;
use std::sync::Arc;

use cheliped_plugin::NamedSource;
use cheliped_types::{ClientTool, text};
use futures::future::join_all;

use crate::client_tool::Delegated;
use crate::{DynTool, Exposure, Policy, ToolContext, ToolError, ToolSpec};

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) spec: ToolSpec,
    /// `None` for a tool that the host runs.
    pub(crate) tool: Option<Arc<dyn DynTool>>,
}

#[derive(Clone)]
struct Added {
    entry: Entry,
    /// The plugin that the tool came from. Empty for a tool that was added by itself.
    plugin: String,
}

/// A worker's tools by name. The order is fixed, so that requests start with the same bytes and
/// caches hit.
#[derive(Clone, Default)]
pub struct Toolbox {
    tools: BTreeMap<Arc<str>, Added>,
    sources: BTreeMap<String, NamedSource>,
}

#[derive(Default)]
pub(crate) struct Offer {
    entries: BTreeMap<Arc<str>, Entry>,
    pub(crate) programs: Vec<Program>,
    /// What the model should know about tools that are missing.
    pub(crate) problems: Vec<String>,
}

/// A source that is offered as a shell command.
pub(crate) struct Program {
    pub(crate) source: NamedSource,
    pub(crate) about: String,
}

impl Toolbox {
    pub(crate) fn add(&mut self, tool: Arc<dyn DynTool>, plugin: &str) {
        let entry = Entry { spec: tool.spec(), tool: Some(tool) };
        self.tools.insert(entry.spec.name.clone(), Added { entry, plugin: plugin.into() });
    }

    pub(crate) fn add_source(&mut self, source: NamedSource) {
        self.sources.insert(source.name().into(), source);
    }

    /// Adds all of `other`, in place of what has its names.
    pub(crate) fn extend(&mut self, other: &Self) {
        self.tools.extend(other.tools.clone());
        self.sources.extend(other.sources.clone());
    }

    /// Each tool's spec, with the name of its plugin. The name is empty if there is no plugin.
    pub fn specs(&self) -> impl Iterator<Item = (&ToolSpec, &str)> {
        self.tools.values().map(|added| (&added.entry.spec, added.plugin.as_str()))
    }

    /// The tool sources.
    pub fn sources(&self) -> impl Iterator<Item = &NamedSource> {
        self.sources.values()
    }

    /// The tool source `name`. `None` if there is none, or if `policy` forbids it.
    pub fn source(&self, name: &str, policy: &Policy) -> Option<&NamedSource> {
        self.sources.get(name).filter(|_| policy.allows_source(name))
    }

    /// The tool `name`. `None` if there is none, or if `policy` forbids it.
    pub fn get(&self, name: &str, policy: &Policy) -> Option<&dyn DynTool> {
        let added = self.tools.get(name).filter(|added| policy.allows(name, &added.plugin))?;
        added.entry.tool.as_deref()
    }

    /// The client's tools, and then what the turn's policy allows of the worker's own, the host's and
    /// the sources'. The first of a name stands.
    pub(crate) async fn offer(
        &self,
        of_client: &[ClientTool],
        hosted: &[ToolSpec],
        context: &ToolContext,
    ) -> Offer {
        let policy = &context.policy;
        let mut offer = Offer::default();
        for tool in of_client.iter().map(Delegated::new) {
            offer.add(Entry { spec: tool.spec(), tool: Some(Arc::new(tool)) });
        }
        for Added { entry, plugin } in self.tools.values() {
            if policy.allows(&entry.spec.name, plugin) {
                offer.add(entry.clone());
            }
        }
        for spec in hosted.iter().filter(|spec| policy.allows(&spec.name, "")) {
            offer.add(Entry { spec: spec.clone(), tool: None });
        }
        let sources: Vec<_> = self.sources().filter(|it| policy.allows_source(it.name())).collect();
        let listings: Vec<_> = sources.iter().map(|source| source.toolset(context)).collect();
        let sets = join_all(listings).await;
        for (source, set) in sources.into_iter().zip(sets) {
            let tools = source.tools(&set, policy);
            offer.problems.extend(set.problem.iter().map(|problem| {
                let problem = text::preview(problem, 500);
                format!("System: The tools of {} are unavailable: {problem}", source.name())
            }));
            if set.exposure == Exposure::Commands && offer.has("exec") {
                let program = Program { source: source.clone(), about: set.about.clone() };
                offer.programs.extend((!tools.is_empty()).then_some(program));
                continue;
            }
            for tool in tools {
                let mut spec = tool.spec();
                spec.description = format!("{} {}", set.about, spec.description).trim().into();
                offer.add(Entry { spec, tool: Some(Arc::new(tool)) });
            }
        }
        offer
    }
}

impl std::fmt::Debug for Toolbox {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.tools.keys()).entries(self.sources.keys()).finish()
    }
}

impl Offer {
    fn add(&mut self, entry: Entry) {
        self.entries.entry(entry.spec.name.clone()).or_insert(entry);
    }

    pub(crate) fn specs(&self) -> Vec<ToolSpec> {
        self.entries.values().map(|entry| entry.spec.clone()).collect()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    pub(crate) fn unknown_tool(&self) -> ToolError {
        let names = Vec::from_iter(self.entries.keys().map(|name| &**name)).join(", ");
        ToolError::new(format!(
            "there is no tool of that name, or this turn may not use it. The tools are: {}",
            text::cut(&names, 2000)
        ))
    }

    /// Models also use the case, the names and the decoration that they were trained with.
    pub(crate) fn get(&self, name: &str) -> Option<&Entry> {
        self.entries.get(name).or_else(|| {
            let meant = Policy::canonical_name(undecorated(name));
            self.entries.values().find(|entry| entry.spec.name.eq_ignore_ascii_case(&meant))
        })
    }
}

/// `read` for `functions.read:0`, `read<|channel|>commentary` or `read()`.
fn undecorated(name: &str) -> &str {
    let name = name.trim();
    let in_namespace = ["functions", "function", "tools", "tool", "default_api"]
        .iter()
        .find_map(|namespace| name.strip_prefix(namespace)?.strip_prefix(['.', '/', ':']));
    let name = in_namespace.unwrap_or(name);
    let name = name.split_once("<|").map_or(name, |(name, _)| name);
    let numbered = name.rsplit_once(':').filter(|(_, number)| number.parse::<u32>().is_ok());
    numbered.map_or(name, |(name, _)| name).trim_end_matches("()").trim()
}
