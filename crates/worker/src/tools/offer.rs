//! The tools that a worker has, and those of them that one model call is offered.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_types::text;
use futures::FutureExt;
use futures::future::join_all;

use super::policy::{SOURCES, normalize};
use crate::{
    DynTool, Exposure, LoginStep, Policy, ToolContext, ToolError, ToolOutput, ToolSource, ToolSpec,
    Toolset,
};

const SOURCE_PATIENCE: Duration = Duration::from_secs(30);
/// The longest name that every provider takes.
const MAX_NAME_CHARS: usize = 64;

#[derive(Clone)]
pub(crate) struct Entry {
    pub(super) spec: ToolSpec,
    /// `None` for one that the host runs.
    pub(super) tool: Option<Arc<dyn DynTool>>,
}

/// By name. The order is fixed, so that requests start with the same bytes and caches hit.
#[derive(Default)]
pub(crate) struct Toolbox {
    /// Each with the name of the plugin that it came from.
    tools: BTreeMap<Arc<str>, (Entry, String)>,
    sources: BTreeMap<String, Arc<dyn ToolSource>>,
}

#[derive(Default)]
pub(crate) struct Offer {
    entries: BTreeMap<Arc<str>, Entry>,
    /// The sources that are shell commands.
    pub(crate) programs: Vec<Program>,
    /// What the model should know about tools that are missing.
    pub(crate) problems: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Program {
    pub(crate) name: String,
    pub(crate) about: String,
    pub(crate) source: Arc<dyn ToolSource>,
}

/// One tool or login step of a source.
pub(crate) struct Member {
    /// Under its full name.
    pub(super) spec: ToolSpec,
    pub(crate) action: Action,
    source: Arc<dyn ToolSource>,
}

#[derive(PartialEq)]
pub(crate) enum Action {
    Call(Arc<str>),
    Login(LoginStep),
}

impl Toolbox {
    pub(crate) fn add(&mut self, tool: Arc<dyn DynTool>, origin: &str) {
        let spec = tool.spec();
        self.tools.insert(spec.name.clone(), (Entry { spec, tool: Some(tool) }, origin.into()));
    }

    pub(crate) fn add_source(&mut self, name: &str, source: Arc<dyn ToolSource>) {
        self.sources.insert(source_name(name), source);
    }

    /// Adds all of `other`, in place of what has its names.
    pub(crate) fn extend(&mut self, other: &Self) {
        self.tools.extend(other.tools.clone());
        self.sources.extend(other.sources.clone());
    }

    /// Each with the name of the plugin that it came from.
    pub(crate) fn specs(&self) -> impl Iterator<Item = (ToolSpec, String)> {
        self.tools.values().map(|(entry, origin)| (entry.spec.clone(), origin.clone()))
    }

    pub(crate) fn sources(&self) -> &BTreeMap<String, Arc<dyn ToolSource>> {
        &self.sources
    }

    pub(crate) fn get(&self, name: &str, policy: &Policy) -> Option<&Arc<dyn DynTool>> {
        self.tools.get(name).filter(|(_, origin)| policy.allows(name, origin))?.0.tool.as_ref()
    }

    /// What `policy` allows of the worker's own tools, then the host's, then the sources'. The
    /// first of a name stands.
    pub(crate) async fn offer(&self, hosted: &[ToolSpec], policy: &Policy) -> Offer {
        let mut offer = Offer::default();
        for (entry, _) in
            self.tools.values().filter(|(entry, origin)| policy.allows(&entry.spec.name, origin))
        {
            offer.add(entry.clone());
        }
        for spec in hosted.iter().filter(|spec| policy.allows(&spec.name, "")) {
            offer.add(Entry { spec: spec.clone(), tool: None });
        }
        let sources = || self.sources.iter().filter(|(name, _)| policy.allows_source(name));
        let sets = join_all(sources().map(|(_, source)| toolset(source.as_ref()))).await;
        for ((name, source), set) in sources().zip(sets) {
            let program =
                Program { name: name.clone(), about: set.about.clone(), source: source.clone() };
            let members = program.members(&set, policy);
            offer.problems.extend(set.problem.iter().map(|problem| {
                format!(
                    "System: The tools of {name} are unavailable: {}",
                    text::preview(problem, 500)
                )
            }));
            if set.exposure == Exposure::Commands && offer.has("exec") {
                offer.programs.extend((!members.is_empty()).then_some(program));
                continue;
            }
            for member in members {
                let mut spec = member.spec.clone();
                spec.description = format!("{} {}", set.about, spec.description).trim().into();
                offer.add(Entry { spec, tool: Some(Arc::new(member)) });
            }
        }
        offer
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

    /// Models also use the case and the names that they were trained with.
    pub(super) fn get(&self, name: &str) -> Option<&Entry> {
        self.entries.get(name).or_else(|| {
            let meant = normalize(name);
            self.entries.values().find(|entry| entry.spec.name.eq_ignore_ascii_case(&meant))
        })
    }
}

impl Program {
    pub(crate) fn members(&self, set: &Toolset, policy: &Policy) -> Vec<Member> {
        let member = |spec, action| Member { spec, action, source: self.source.clone() };
        let mut members: Vec<Member> = Vec::new();
        for tool in &set.tools {
            let whole = format!("{}__{}", self.name, plain(&tool.name));
            let mut name = text::prefix(&whole, MAX_NAME_CHARS).to_owned();
            if members.iter().any(|other| *other.spec.name == name) {
                name = format!("{}-{}", text::prefix(&name, MAX_NAME_CHARS - 6), members.len());
            }
            members.push(member(
                ToolSpec { name: name.into(), ..tool.clone() },
                Action::Call(tool.name.clone()),
            ));
        }
        let steps = [
            (LoginStep::Start, "login", "Begins a login. Pass on to the user what it returns."),
            (
                LoginStep::Check,
                "login_check",
                "Completes the login once the user has done their part.",
            ),
            (LoginStep::Logout, "logout", "Logs out."),
        ];
        for (step, suffix, description) in
            steps.into_iter().filter(|_| set.has_login && policy.allows_logins())
        {
            let no_args = serde_json::json!({ "type": "object", "properties": {} });
            let spec = ToolSpec::new(&format!("{}_{suffix}", self.name), description, no_args);
            members.push(member(spec, Action::Login(step)));
        }
        members.retain(|member| {
            policy.allows_source(&self.name) && policy.allows(&member.spec.name, SOURCES)
        });
        members
    }
}

#[async_trait]
impl DynTool for Member {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call_json(&self, args: &str, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        match &self.action {
            Action::Call(tool) => self.source.call(tool, args, context).await,
            Action::Login(step) => self.source.login(*step, context).await,
        }
    }
}

pub(crate) async fn toolset(source: &dyn ToolSource) -> Arc<Toolset> {
    let problem = match tokio::time::timeout(
        SOURCE_PATIENCE,
        AssertUnwindSafe(source.toolset()).catch_unwind(),
    )
    .await
    {
        Ok(Ok(set)) => return set,
        Ok(Err(_)) => "it panicked",
        Err(_) => "it did not list them in time",
    };
    Arc::new(Toolset { problem: Some(problem.into()), ..Toolset::default() })
}

/// What models call the source that was added as `name`.
pub(super) fn source_name(name: &str) -> String {
    let name = plain(name.trim()).to_lowercase();
    let prefix = if name.starts_with(char::is_alphabetic) { "" } else { "mcp-" };
    format!("{prefix}{}", text::prefix(&name, 30))
}

fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-")
}
