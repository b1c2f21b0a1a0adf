//! What an agent is made of: its identity, its files, its skills and its commands.

use std::path::PathBuf;

use super::ModelChoice;
use crate::{Timestamp, is_default};

params_record! {
    /// Parameters of `agent.identity.get`.
    #[derive(Default)]
    pub struct AgentIdentityParams {} optional {
        /// The agent. Defaults to that of the session, and then to the default agent.
        agent_id: Option<String>,
        /// A session of the agent.
        session_key: Option<String>,
    }

    /// Parameters of `agents.files.list`.
    pub struct AgentFilesListParams {
        /// The agent.
        agent_id: String,
    }

    /// Parameters of `agents.files.get`.
    pub struct AgentFileGetParams {
        /// The agent.
        agent_id: String,
        /// One of the names that `agents.files.list` gives.
        name: String,
    }

    /// Parameters of `agents.files.set`.
    pub struct AgentFileSetParams {
        /// The agent.
        agent_id: String,
        /// One of the names that `agents.files.list` gives.
        name: String,
        /// The file's new text.
        content: String,
    } optional {
        /// Refuses the change unless the file still has this hash.
        expected_hash: Option<String>,
    }

    /// Parameters of `skills.status`.
    #[derive(Default)]
    pub struct SkillsStatusParams {} optional {
        /// The agent. Defaults to that of the session, and then to the default agent.
        agent_id: Option<String>,
        /// A session of the agent.
        session_key: Option<String>,
    }

    /// Parameters of `commands.list`.
    #[derive(Default)]
    pub struct CommandsListParams {} optional {
        /// The agent whose skills are listed too.
        agent_id: Option<String>,
        /// A session of the agent.
        session_key: Option<String>,
        /// A hint. All channels have the same commands.
        provider: Option<String>,
        /// A hint. Every command can be typed.
        scope: Option<String>,
        /// A hint. Arguments are not listed one by one.
        include_args: bool,
    }

    /// Parameters of `chat.metadata`.
    #[derive(Default)]
    pub struct ChatMetadataParams {} optional {
        /// The agent whose skills are listed too.
        agent_id: Option<String>,
        /// A session of the agent.
        session_key: Option<String>,
    }
}

schema_record! {
    /// How an agent presents itself.
    pub struct AgentIdentity {
        /// The agent.
        agent_id: String,
        /// The name from the config or from `IDENTITY.md`, or else the id.
        name: String,
    } optional {
        /// The emoji from the config or from `IDENTITY.md`.
        emoji: Option<String>,
        /// The emoji again, for clients that show a picture.
        avatar: Option<String>,
    }

    /// The result of `agents.files.list`.
    pub struct AgentFiles {
        /// The agent.
        agent_id: String,
        /// The agent's workspace.
        workspace: PathBuf,
        /// The files that its prompts take in, without their texts.
        files: Vec<AgentFile>,
    }

    /// The result of `agents.files.get` and `agents.files.set`.
    pub struct AgentFileResult {
        /// Always true.
        ok: bool = true,
        /// The agent.
        agent_id: String,
        /// The agent's workspace.
        workspace: PathBuf,
        /// The file.
        file: AgentFile,
    }

    /// A file that an agent's prompts take in.
    pub struct AgentFile {
        /// The file's name.
        name: String,
        /// The file's path.
        path: PathBuf,
        /// True if the workspace has no such file.
        missing: bool = true,
    } optional {
        /// The length of the text in bytes.
        size: Option<usize>,
        /// When the file was changed.
        updated_at_ms: Option<Timestamp>,
        /// Tells this text from any other.
        hash: Option<String>,
        /// The text.
        content: Option<String>,
    }

    /// The result of `skills.status`.
    pub struct SkillsStatus {
        /// The agent.
        agent_id: String,
        /// The agent's workspace.
        workspace_dir: PathBuf,
        /// The last of the folders of skills that all agents share.
        managed_skills_dir: PathBuf,
        /// The skills, by name.
        skills: Vec<SkillStatus>,
    }

    /// A skill, and whether it can be used.
    pub struct SkillStatus {
        /// The skill's name.
        name: String,
        /// What the skill is for.
        description: String,
        /// The name by which `skills.entries` knows it.
        skill_key: String,
        /// `openclaw-workspace` for a skill in the workspace, and otherwise `openclaw-extra`.
        source: String,
        /// Its `SKILL.md`.
        file_path: PathBuf,
        /// Its folder.
        base_dir: PathBuf,
        /// Whether anybody can use it.
        eligible: bool = false,
        /// Whether the config switches it off.
        disabled: bool = false,
        /// Whether the agent's list of skills leaves it out.
        blocked_by_agent_filter: bool = false,
        /// Whether the system prompt lists it.
        model_visible: bool = false,
        /// Whether people can call it by its name.
        command_visible: bool = false,
        /// What it needs.
        requirements: SkillNeeds,
        /// What it lacks of that.
        missing: SkillNeeds,
        /// Why nobody can use it, or what else the owner should know.
        reasons: Vec<String>,
        /// Always empty: nothing is installed for a skill.
        install: Vec<String> = Vec::new(),
        /// Always empty: `missing` has the settings.
        config_checks: Vec<String> = Vec::new(),
    }

    /// What a skill needs of its machine.
    pub struct SkillNeeds {
        /// Programs, all of them.
        bins: Vec<String>,
        /// Programs, one of them.
        any_bins: Vec<String>,
        /// Environment variables.
        env: Vec<String>,
        /// Settings of the config.
        config: Vec<String>,
        /// Operating systems, one of them.
        os: Vec<String>,
    }

    /// The result of `commands.list`.
    pub struct CommandsList {
        /// The gateway's commands, and then the skills that people can call.
        commands: Vec<CommandInfo>,
    }

    /// The result of `chat.metadata`.
    pub struct ChatMetadata {
        /// As from `models.list`.
        models: Vec<ModelChoice>,
        /// As from `commands.list`.
        commands: Vec<CommandInfo>,
    }

    /// A command that can be typed in a chat.
    pub struct CommandInfo {
        /// The name, without the slash.
        name: String,
        /// The ways to type it.
        text_aliases: Vec<String>,
        /// What it does.
        description: String,
        /// `native`, or `skill`.
        source: String,
        /// Always `text`.
        scope: String = "text".into(),
        /// Whether anything may follow the name.
        accepts_args: bool = true,
    }
}
