//! The tool that starts commands.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use cheliped_plugin::{Clearance, Tool, ToolContext, ToolError, ToolOutput};
use cheliped_types::ApprovalRequest;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use crate::access::Access;
use crate::run::{Request, Runner, quote};
use crate::sandbox::{Isolation, Support};
use crate::{Shell, ShellConfig, policy};

const MAX_YIELD_MS: u64 = 120_000;

pub(crate) struct Exec {
    config: Arc<ShellConfig>,
    agents: BTreeMap<String, Arc<ShellConfig>>,
    runner: Arc<Runner>,
    support: OnceCell<Support>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Args {
    command: String,
    workdir: Option<String>,
    env: Option<BTreeMap<String, String>>,
    /// 0: no limit
    #[serde(alias = "timeout")]
    timeout_seconds: Option<u64>,
    /// Wait this long, then go to the background
    yield_ms: Option<u64>,
    /// Go there at once, with stdin open. Use instead of &
    background: Option<bool>,
    /// Give it a terminal
    pty: Option<bool>,
    // Read only to be refused: ignoring them would run the command somewhere else than was meant.
    #[schemars(skip)]
    host: Option<String>,
    #[schemars(skip)]
    elevated: Option<bool>,
}

impl Exec {
    pub(crate) fn new(
        config: Arc<ShellConfig>,
        agents: BTreeMap<String, Arc<ShellConfig>>,
        runner: Arc<Runner>,
    ) -> Self {
        Self { config, agents, runner, support: OnceCell::new() }
    }

    /// What `args` would run and why that needs approval, if it does. A refusal is an error.
    async fn vet(
        &self,
        args: Args,
        context: &ToolContext,
    ) -> Result<(Request, Option<String>), ToolError> {
        if args.elevated == Some(true) || args.host.as_deref() == Some("node") {
            return Err(ToolError::new("commands cannot run elevated or on a node"));
        }
        let agent = context.session.agent();
        let own = self.agents.get(agent).unwrap_or(&self.config);
        let gateway = context.limits::<ShellConfig>(&Shell::name_for(agent))?;
        let gateway = gateway.or(context.limits(Shell::NAME)?);
        let config = match &gateway {
            Some(gateway) => Arc::new(own.within(gateway)),
            None => own.clone(),
        };
        let seconds = args.timeout_seconds.unwrap_or(config.timeout_seconds);
        let support = match config.sandbox.enabled {
            true => self.support.get_or_init(|| Support::detect(config.launcher.as_ref())).await,
            false => &Support::None,
        };
        let request = Request {
            command: args.command,
            workdir: args.workdir.filter(|workdir| !workdir.is_empty()),
            env: args.env.unwrap_or_default(),
            timeout: if seconds == 0 { Duration::MAX } else { Duration::from_secs(seconds) },
            keeps_stdin: args.background == Some(true),
            has_terminal: args.pty == Some(true),
            access: Access::new(&config, support, &context.principal)?,
            config: config.clone(),
        };
        let isolation = request.access.sandbox.as_ref().map(|sandbox| &sandbox.isolation);
        if request.has_terminal && matches!(isolation, Some(Isolation::Thread(_))) {
            return Err(ToolError::new("not run: without namespaces the sandbox has no terminals"));
        }
        let context = context.clone();
        spawn_blocking(move || {
            let mut reason = policy::judge(&request, &config, &context)?;
            // Each policy is applied by itself, since two allowlists cannot be merged into one.
            if let Some(gateway) = &gateway {
                reason = reason.or(policy::judge(&request, gateway, &context)?);
            }
            Ok((request, reason))
        })
        .await?
    }
}

impl Tool for Exec {
    const NAME: &str = "exec";
    const DESCRIPTION: &str =
        "Runs a shell command in the workspace. $HOME lasts, and $TMPDIR is for one command.";
    type Args = Args;

    async fn review(&self, args: Args, context: &ToolContext) -> Result<Clearance, ToolError> {
        let (request, Some(reason)) = self.vet(args, context).await? else {
            return Ok(Clearance::Run);
        };
        let mut approval = ApprovalRequest::new(subject(&request), reason);
        approval.cwd = context.workspace.as_ref().map(|folder| folder.display().to_string());
        Ok(Clearance::Ask(approval))
    }

    async fn call(&self, args: Args, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let yield_ms = args.yield_ms;
        let (request, _) = self.vet(args, context).await?;
        let yield_ms = yield_ms.unwrap_or(request.config.background_ms).min(MAX_YIELD_MS);
        // Without `process`, nobody could look after a command in the background.
        let yield_after = match context.policy.allows("process", Shell::NAME) {
            true => Duration::from_millis(if request.keeps_stdin { 0 } else { yield_ms }),
            false => Duration::MAX,
        };
        self.runner.run(request, yield_after, context).await
    }
}

/// The request as a script that does the same, so that equal subjects mean equal effects.
fn subject(request: &Request) -> String {
    let workdir = request.workdir.iter().map(|folder| format!("cd -- {} || exit\n", quote(folder)));
    let env = request.env.iter().map(|(name, value)| format!("export {name}={}\n", quote(value)));
    let stdin = request.keeps_stdin.then(|| "# The model can write to its input.\n".into());
    let terminal = request.has_terminal.then(|| "# It has a terminal.\n".into());
    stdin
        .into_iter()
        .chain(terminal)
        .chain(workdir)
        .chain(env)
        .chain([request.command.clone()])
        .collect()
}
