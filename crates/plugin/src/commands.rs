//! Tool sources as shell commands. A command passes the same policy and hooks as any other call.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use cheliped_types::{ToolCall, ToolEffect, ToolResult, text};
use parking_lot::Mutex;

use crate::context::{CommandSet, no_command};
use crate::{
    Commands, DynTool, HookChain, NamedSource, SourceAction, SourceTool, ToolContext, ToolError,
    ToolSource, Toolset, catch_tool_panic,
};

const USAGE: &str =
    "Give a tool's arguments as JSON on standard input. `TOOL --schema` shows them.";

struct SourceCommands {
    sources: Vec<NamedSource>,
    hooks: HookChain,
    effects: Mutex<Vec<ToolEffect>>,
    calls: AtomicUsize,
}

impl Commands {
    /// Offers each of `sources` as a command. Every call passes `hooks`.
    pub fn new(sources: Vec<NamedSource>, hooks: HookChain) -> Self {
        let (effects, calls) = Default::default();
        Self(Some(Arc::new(SourceCommands { sources, hooks, effects, calls })))
    }

    /// Offers `source` as the one command `name`, without hooks, for testing a shell.
    pub fn of(name: &str, source: impl ToolSource) -> Self {
        Self::new(vec![NamedSource::new(name, Arc::new(source))], HookChain::default())
    }
}

#[async_trait]
impl CommandSet for SourceCommands {
    fn names(&self) -> Vec<&str> {
        self.sources.iter().map(NamedSource::name).collect()
    }

    fn take_effects(&self) -> Vec<ToolEffect> {
        std::mem::take(&mut self.effects.lock())
    }

    async fn run(
        &self,
        name: &str,
        args: &[&str],
        input: &str,
        context: &ToolContext,
    ) -> Result<String, ToolError> {
        let source = self.sources.iter().find(|source| source.name() == name);
        let source = source.ok_or_else(|| no_command(name))?;
        let set = source.toolset(context).await;
        let members = source.tools(&set, &context.policy);
        let find = |action: SourceAction| {
            let found = members.iter().find(|member| *member.action() == action);
            found.ok_or_else(|| ToolError::new(format!("unknown or forbidden; see {name} --help")))
        };
        let member = match args {
            [] | ["--help" | "-h"] => return Ok(help(name, &set, &members)),
            [tool, "--schema" | "--help"] => {
                return Ok(find(SourceAction::Call((*tool).into()))?
                    .spec
                    .parameters
                    .as_str()
                    .into());
            }
            ["auth", step] => find(SourceAction::Login(step.parse()?))?,
            [tool] => find(SourceAction::Call((*tool).into()))?,
            _ => return Err(ToolError::new(format!("usage: {name} TOOL. {USAGE}"))),
        };

        // One call of the shell can make many of these, and each needs a key of its own.
        let number = self.calls.fetch_add(1, Ordering::Relaxed);
        let context = &context.for_call(format!("{}-{number}", context.call).into());
        let mut call = ToolCall::new(
            "shell",
            &*member.spec.name,
            if input.trim().is_empty() { "{}" } else { input },
        );
        if let Some(request) = self.hooks.before_tool(context, &mut call).await?.first() {
            return Err(ToolError::new(format!(
                "this needs approval, which a command cannot wait for: {}",
                request.reason
            )));
        }
        let mut result = match catch_tool_panic(member.call_json(&call.arguments, context)).await {
            Ok(output) if output.deferral.is_some() => {
                let why = "the tool's result comes later, which a command cannot wait for";
                ToolResult::new(&call.id, &call.name, why).is_error(true)
            }
            Ok(mut output) => {
                // Whether there is output is for the shell to say.
                output.effects.retain(|effect| *effect != ToolEffect::NoOutput);
                self.effects.lock().extend(output.effects);
                ToolResult::new(&call.id, &call.name, output.text)
            }
            Err(error) => ToolResult::new(&call.id, &call.name, error.message).is_error(true),
        };
        self.hooks.after_tool(context, &call, &mut result).await;
        if result.is_error { Err(ToolError::new(result.text)) } else { Ok(result.text) }
    }
}

fn help(name: &str, set: &Toolset, members: &[SourceTool]) -> String {
    let lines = members.iter().map(|member| {
        let description = text::preview(&member.spec.description, 200);
        match member.action() {
            SourceAction::Call(tool) => format!("\n  {tool}: {description}"),
            SourceAction::Login(step) => format!("\n  auth {step}: {description}"),
        }
    });
    let problem =
        set.problem.as_ref().map(|problem| format!("\nUnavailable: {problem}")).unwrap_or_default();
    format!("{}\nusage: {name} TOOL\n{USAGE}{}{problem}", set.about, lines.collect::<String>())
        .trim()
        .into()
}
