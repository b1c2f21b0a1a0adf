//! `cheliped skills`, which needs no running gateway.

use anyhow::Context;
use cheliped::config::Config;
use cheliped::sessions::AgentId;
use cheliped::types::TurnSpec;
use cheliped::worker::SkillReport;
use clap::Args;

use crate::output::{Output, Table};

#[derive(Args)]
pub(crate) struct Skills {
    /// OpenClaw's words for the same
    #[arg(value_parser = ["list", "check"], hide = true)]
    _verb: Option<String>,
    /// The agent [default: the default agent]
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Skills {
    pub(super) async fn run(self, config: &Config) -> anyhow::Result<()> {
        let gateway = &config.gateway;
        let mut entries = gateway.agents.entries.clone();
        if entries.is_empty() {
            entries.insert(AgentId::default(), Default::default());
        }
        let is_sole = entries.len() == 1;
        let found = entries.into_iter().find(|(id, agent)| match &self.agent {
            Some(name) => id.answers_to(name),
            None => agent.is_default || is_sole,
        });
        let (id, agent) = found.context("name one of the configured agents with --agent")?;
        let agent = agent.inheriting(&gateway.agents.defaults);
        let mut spec = agent.applied_to(&TurnSpec::new().workspace(gateway.agents.workspace(&id)));
        agent.confine(&mut spec, &gateway.tools.rules, true);
        let mut unmatched = Vec::from_iter(gateway.worker.skills.entries.keys());
        let (worker, workspace) =
            (gateway.worker.clone(), spec.workspace.clone().unwrap_or_default());
        let skills = tokio::task::spawn_blocking(move || worker.report_skills(&spec)).await?;
        for skill in &skills {
            let folder = skill.file.parent().and_then(|it| it.file_name()?.to_str());
            let keys = [Some(&*skill.name), skill.skill_key.as_deref(), folder];
            unmatched.retain(|key| !keys.contains(&Some(key)));
        }
        for key in unmatched {
            self.output.remark(&format!(
                "skills.entries names {key:?}, and this agent has no such skill."
            ));
        }
        let row = |skill: &SkillReport| {
            let detail = match skill.reasons.join("; ") {
                reasons if reasons.is_empty() => skill.file.display().to_string(),
                reasons => reasons,
            };
            [skill.name.clone(), skill.state.to_string(), detail]
        };
        let none = format!(
            "There are no skills. Each is a folder with a SKILL.md in {}.",
            workspace.join("skills").display()
        );
        self.output.print(
            &skills,
            Table::new(["SKILL", "STATE", "FILE OR REASON"], skills.iter().map(row)).or(&none),
        )
    }
}
