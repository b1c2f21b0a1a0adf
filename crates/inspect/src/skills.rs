//! An agent's skills.

use cheliped_agents::{Agent, Error, Settings};
use cheliped_protocol::wire::{SkillNeeds, SkillStatus, SkillsStatus, SkillsStatusParams};
use cheliped_types::TurnSpec;
use cheliped_worker::{Requirements, SkillReport, SkillState};

pub(crate) async fn reports(settings: &Settings, agent: &Agent) -> Result<Vec<SkillReport>, Error> {
    let mut spec = agent.spec(&TurnSpec::new(), None);
    agent.config().confine(&mut spec, &settings.config.tools.rules, true);
    let worker = settings.worker.clone();
    crate::off_the_runtime(move || worker.config().report_skills(&spec)).await
}

/// Answers `skills.status`.
pub async fn skills(
    settings: &Settings,
    params: SkillsStatusParams,
) -> Result<SkillsStatus, Error> {
    let agent = crate::agent(settings, &params.agent_id, &params.session_key)?;
    let (workspace, config) =
        (agent.workspace.clone().unwrap_or_default(), settings.worker.config());
    let allowed = agent.spec(&TurnSpec::new(), None).allowed_skills;
    let status = |skill: SkillReport| {
        let source = if skill.file.is_relative() { "openclaw-workspace" } else { "openclaw-extra" };
        let file = workspace.join(&skill.file);
        let folder = file.parent().unwrap_or(&file).to_owned();
        let key = skill.skill_key.unwrap_or_else(|| skill.name.clone());
        let is_left_out = allowed.as_ref().is_some_and(|allowed| !allowed.contains(&skill.name));
        let (requirements, missing) = (needs(skill.needs), needs(skill.lacks));
        SkillStatus::new(
            skill.name,
            skill.description,
            key,
            source,
            file,
            folder,
            requirements,
            missing,
            skill.reasons,
        )
        .eligible(skill.state != SkillState::Unavailable)
        .disabled(skill.is_disabled)
        .blocked_by_agent_filter(is_left_out)
        .model_visible(matches!(skill.state, SkillState::Offered | SkillState::ModelOnly))
        .command_visible(is_command(skill.state))
    };
    let skills = Vec::from_iter(reports(settings, agent).await?.into_iter().map(status));
    let shared = config.skill_dirs.last().cloned().unwrap_or_default();
    Ok(SkillsStatus::new(agent.id.as_str(), &workspace, shared, skills))
}

pub(crate) fn is_command(state: SkillState) -> bool {
    matches!(state, SkillState::Offered | SkillState::OnRequest)
}

fn needs(Requirements { bins, any_bins, env, config, os, .. }: Requirements) -> SkillNeeds {
    SkillNeeds::new(bins, any_bins, env, config, os)
}
