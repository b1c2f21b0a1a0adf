//! What a chat window offers to choose from.

use cheliped_agents::{Error, Settings};
use cheliped_protocol::wire::{
    ChatMetadata, ChatMetadataParams, CommandInfo, CommandsList, CommandsListParams, LevelChoice,
    ModelChoice,
};
use cheliped_types::{ModelRef, ThinkingLevel};

use crate::skills;

/// The models of all providers.
pub fn models(settings: &Settings) -> Vec<ModelChoice> {
    let choices = settings.worker.catalog().map(|(provider, info)| {
        let model = ModelRef::new(provider, &info.id);
        ModelChoice::new(&info.id, info.name.as_ref().unwrap_or(&info.id), provider, info.window())
            .reasoning(info.reasoning)
            .input(Vec::from_iter(
                ["text".into()].into_iter().chain(info.sees_images().then(|| "image".into())),
            ))
            .thinking_levels(thinking_levels(settings, &model))
    });
    choices.collect()
}

/// The levels at which `model` can be asked to reason.
pub fn thinking_levels(settings: &Settings, model: &ModelRef) -> Vec<LevelChoice> {
    use ThinkingLevel::{Adaptive, ExtraHigh, High, Low, Max, Medium, Minimal, Off};

    let levels = [Off, Minimal, Low, Medium, Adaptive, High, ExtraHigh, Max].into_iter();
    let own = levels.filter(|level| settings.worker.thinking(model, Some(*level)) == *level);
    own.map(|level| LevelChoice::new(level, level.as_str())).collect()
}

/// Answers `commands.list`.
pub async fn commands(
    settings: &Settings,
    params: CommandsListParams,
) -> Result<CommandsList, Error> {
    let agent = crate::agent(settings, &params.agent_id, &params.session_key)?;
    let info = |name: String, description: String, source| {
        CommandInfo::new(&name, [format!("/{name}")], description, source)
    };
    let own = cheliped_chats::menu().into_iter();
    let mut commands =
        Vec::from_iter(own.map(|it| {
            info(it.name, it.description, "native").accepts_args(!it.arguments.is_empty())
        }));
    for skill in skills::reports(settings, agent).await? {
        if skills::is_command(skill.state) && commands.iter().all(|it| it.name != skill.name) {
            commands.push(info(skill.name, skill.description, "skill"));
        }
    }
    Ok(CommandsList::new(commands))
}

/// Answers `chat.metadata`.
pub async fn metadata(
    settings: &Settings,
    params: ChatMetadataParams,
) -> Result<ChatMetadata, Error> {
    let list = CommandsListParams::new().agent_id(params.agent_id).session_key(params.session_key);
    Ok(ChatMetadata::new(models(settings), commands(settings, list).await?.commands))
}
