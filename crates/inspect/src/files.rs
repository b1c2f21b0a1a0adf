//! The files that an agent's prompts take in.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use cheliped_agents::{Error, Settings};
use cheliped_protocol::wire::{
    AgentFile, AgentFileGetParams, AgentFileResult, AgentFileSetParams, AgentFiles,
    AgentFilesListParams, AgentIdentity, AgentIdentityParams,
};
use cheliped_store::digest::digest;
use cheliped_types::{Timestamp, text};
use cheliped_worker::text_files;

use crate::off_the_runtime;

const NAMES: [&str; 7] =
    ["AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md", "HEARTBEAT.md", "BOOTSTRAP.md", "MEMORY.md"];
const MAX_BYTES: usize = 2 << 20;

fn workspace(settings: &Settings, agent: &str) -> Result<(String, PathBuf), Error> {
    let agent = settings.roster.get(agent)?;
    let workspace =
        agent.workspace.clone().ok_or_else(|| Error::invalid("the agent has no workspace"))?;
    Ok((agent.id.to_string(), workspace))
}

fn known(name: &str) -> Result<&'static str, Error> {
    let found = NAMES.into_iter().find(|known| *known == name);
    found.ok_or_else(|| Error::invalid(format!("name must be one of {}", NAMES.join(", "))))
}

/// Blocks.
fn read(workspace: &Path, name: &str) -> AgentFile {
    let file = AgentFile::new(name, workspace.join(name));
    let Some(text) = text_files::read(workspace, Path::new(name), MAX_BYTES + 1) else {
        return file;
    };
    let changed = file.path.metadata().and_then(|it| it.modified()).ok();
    let changed = changed.and_then(|at| at.duration_since(UNIX_EPOCH).ok());
    (file.missing(false).size(text.len()))
        .updated_at_ms(changed.map(|since| Timestamp::from_millis(0) + since))
        .hash(digest(&[&text], 32))
        .content(text)
}

/// Answers `agents.files.list`.
pub async fn list_files(
    settings: &Settings,
    params: AgentFilesListParams,
) -> Result<AgentFiles, Error> {
    let (agent, workspace) = workspace(settings, &params.agent_id)?;
    off_the_runtime(move || {
        let files = NAMES.map(|name| read(&workspace, name).content(None));
        AgentFiles::new(agent, workspace, files)
    })
    .await
}

/// Answers `agents.files.get`.
pub async fn get_file(
    settings: &Settings,
    params: AgentFileGetParams,
) -> Result<AgentFileResult, Error> {
    let ((agent, workspace), name) = (workspace(settings, &params.agent_id)?, known(&params.name)?);
    off_the_runtime(move || match read(&workspace, name) {
        // An editor would save the part in place of the whole.
        file if file.size > Some(MAX_BYTES) => {
            Err(Error::invalid(format!("{name} is larger than 2 MiB")))
        }
        file => Ok(AgentFileResult::new(agent, workspace, file)),
    })
    .await?
}

/// Answers `agents.files.set`.
pub async fn set_file(
    settings: &Settings,
    params: AgentFileSetParams,
) -> Result<AgentFileResult, Error> {
    let ((agent, workspace), name) = (workspace(settings, &params.agent_id)?, known(&params.name)?);
    if params.content.len() > MAX_BYTES {
        return Err(Error::invalid("content may have at most 2 MiB"));
    }
    off_the_runtime(move || {
        if params.expected_hash.is_some() && read(&workspace, name).hash != params.expected_hash {
            return Err(Error::invalid(format!(
                "{name} has changed since it was read; read it again"
            )));
        }
        let written = text_files::replace(&workspace, name, &params.content);
        written.map_err(|error| Error::Unavailable(format!("cannot write {name}: {error}")))?;
        let file = read(&workspace, name);
        Ok(AgentFileResult::new(agent, workspace, file))
    })
    .await?
}

/// Answers `agent.identity.get`.
pub async fn identity(
    settings: &Settings,
    params: AgentIdentityParams,
) -> Result<AgentIdentity, Error> {
    let agent = crate::agent(settings, &params.agent_id, &params.session_key)?;
    let workspace = agent.workspace.clone();
    let file =
        off_the_runtime(move || text_files::read(&workspace?, Path::new("IDENTITY.md"), 16 << 10));
    let file = file.await?.unwrap_or_default();
    let configured = agent.config().identity.clone();
    let name = configured.name.or_else(|| field(&file, "name")).or_else(|| agent.name.clone());
    let emoji = configured.emoji.or_else(|| field(&file, "emoji"));
    let name = name.unwrap_or_else(|| agent.id.to_string());
    Ok(AgentIdentity::new(agent.id.as_str(), name).emoji(emoji.clone()).avatar(emoji))
}

/// The value of a line such as `- **Name:** Ada`. One in brackets is a template's hint.
fn field(file: &str, label: &str) -> Option<String> {
    let plain =
        |text: &str| text.trim_matches(|c: char| c.is_whitespace() || "-*_".contains(c)).to_owned();
    let lines = file.lines().filter_map(|line| line.split_once(':'));
    let mut values = lines
        .filter(|(name, _)| plain(name).eq_ignore_ascii_case(label))
        .map(|(_, value)| plain(value));
    values
        .find(|value| !value.is_empty() && !value.starts_with('('))
        .map(|value| text::preview(&value, 50))
}
