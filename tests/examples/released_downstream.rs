//! A gateway binary of one's own: every command of `cheliped`, and one plugin more.

use cheliped::worker::{BoxError, Hooks, Registry, Verdict};
use cheliped::{Plugin, ToolContext};

struct NoForce;

impl Plugin for NoForce {
    fn register(self, registry: &mut Registry) -> Result<(), BoxError> {
        registry.hooks(self);
        Ok(())
    }
}

#[cheliped::async_trait]
impl Hooks for NoForce {
    async fn before_tool(
        &self,
        _: &ToolContext,
        _: &str,
        args: &mut String,
    ) -> Result<Verdict, BoxError> {
        Ok(if args.contains("--force") {
            Verdict::Ask("It forces.".into())
        } else {
            Verdict::Allow
        })
    }
}

fn main() -> std::process::ExitCode {
    cheliped_cli::main(|gateway| gateway.plugin(NoForce))
}
