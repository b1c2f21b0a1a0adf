//! Tool sources as shell commands. They pass the same policy and hooks as any other call.

use std::fmt;
use std::sync::Arc;

use cheliped_types::{ToolCall, ToolResult, text};

use super::offer::{Action, Member, Program, toolset};
use super::run::contained;
use crate::{DynTool, HookChain, ToolContext, ToolError, ToolSource, Toolset};

const USAGE: &str =
    "Give a tool's arguments as JSON on standard input. `TOOL --schema` shows them.";

/// The tool sources that a shell should offer as commands.
#[derive(Clone, Default)]
pub struct Commands {
    programs: Arc<[Program]>,
    hooks: HookChain,
}

impl Commands {
    pub(crate) fn new(programs: &[Program], hooks: HookChain) -> Self {
        Self { programs: programs.into(), hooks }
    }

    /// `source` as the one command `name`, for testing a shell.
    pub fn of(name: &str, source: impl ToolSource) -> Self {
        let program = Program { name: name.into(), about: String::new(), source: Arc::new(source) };
        Self::new(&[program], HookChain::default())
    }

    /// The commands' names, which hold only `a-z`, `0-9`, `_` and `-`.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.programs.iter().map(|program| program.name.as_str())
    }

    /// Runs the command `name`. Returns what it prints, or why it fails.
    pub async fn run(
        &self,
        name: &str,
        args: &[&str],
        input: &str,
        context: &ToolContext,
    ) -> Result<String, ToolError> {
        let program = self.programs.iter().find(|program| program.name == name);
        let program =
            program.ok_or_else(|| ToolError::new(format!("there is no command {name}")))?;
        let set = toolset(program.source.as_ref()).await;
        let members = program.members(&set, &context.policy);
        let find = |action: Action| {
            let found = members.iter().find(|member| member.action == action);
            found.ok_or_else(|| ToolError::new(format!("unknown or forbidden; see {name} --help")))
        };
        let member = match args {
            [] | ["--help" | "-h"] => return Ok(help(name, &set, &members)),
            [tool, "--schema" | "--help"] => {
                return Ok(find(Action::Call((*tool).into()))?.spec.parameters.as_str().into());
            }
            ["auth", step] => find(Action::Login(step.parse()?))?,
            [tool] => find(Action::Call((*tool).into()))?,
            _ => return Err(ToolError::new(format!("usage: {name} TOOL. {USAGE}"))),
        };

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
        let mut result = match contained(member.call_json(&call.arguments, context)).await {
            Ok(output) => ToolResult::new(&call.id, &call.name, output.text),
            Err(error) => ToolResult::new(&call.id, &call.name, error.message).is_error(true),
        };
        self.hooks.after_tool(context, &call, &mut result).await;
        if result.is_error { Err(ToolError::new(result.text)) } else { Ok(result.text) }
    }
}

fn help(name: &str, set: &Toolset, members: &[Member]) -> String {
    let lines = members.iter().map(|member| {
        let description = text::preview(&member.spec.description, 200);
        match &member.action {
            Action::Call(tool) => format!("\n  {tool}: {description}"),
            Action::Login(step) => format!("\n  auth {step}: {description}"),
        }
    });
    let problem =
        set.problem.as_ref().map(|problem| format!("\nUnavailable: {problem}")).unwrap_or_default();
    format!("{}\nusage: {name} TOOL\n{USAGE}{}{problem}", set.about, lines.collect::<String>())
        .trim()
        .into()
}

impl fmt::Debug for Commands {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}
