//! Skills: folders with a `SKILL.md`. The prompt lists them, and the model reads one when it needs it.

mod config;
mod find;
mod install;
mod manifest;
mod needs;
mod prompt;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use cheliped_plugin::{HOME_FOLDER, Secrets};
use cheliped_sessions::outside_id;
use cheliped_types::{Principal, Skill, TurnSpec, words};
use serde::Serialize;

pub use self::config::{Machine, SkillEntry, SkillLimits, SkillSources, SkillsConfig};
pub(crate) use self::find::FOLDERS;
use self::find::{FILE, Found, MAX_FILE_BYTES};
pub(crate) use self::install::install;
use self::manifest::Manifest;
pub use self::manifest::Requirements;
use self::needs::Variables;
use crate::unchanged::{Basis, Unchanged};
use crate::{WorkerConfig, folder};

/// A skill that an agent has been found to have, and whether it can be used.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SkillReport {
    /// The name by which people and lists call the skill.
    pub name: String,
    /// The name by which `skills.entries` knows the skill, besides `name` and that of its folder.
    pub skill_key: Option<String>,
    /// What the skill says that it is for.
    pub description: String,
    /// The skill's `SKILL.md`, relative to the folder in which tools work if it is inside.
    pub file: PathBuf,
    /// Who can use the skill.
    pub state: SkillState,
    /// Why nobody can, or what else the owner should know.
    pub reasons: Vec<String>,
    /// True if the config switches the skill off.
    pub is_disabled: bool,
    /// What the skill needs.
    pub needs: Requirements,
    /// What it lacks of that. This is not looked into for a skill that is left out anyway.
    pub lacks: Requirements,
}

words! {
    /// Who can use a skill.
    pub enum SkillState {
        /// The system prompt lists it, and people can call it by its name.
        Offered = "offered",
        /// The system prompt lists it, but people cannot call it.
        ModelOnly = "model-only",
        /// It is used only when a person calls it by its name.
        OnRequest = "on-request",
        /// Nobody can use it.
        Unavailable = "unavailable",
    }
}

/// The skills of one turn.
#[derive(Debug, Default)]
pub(crate) struct Skills {
    /// In the order of their names.
    pub(crate) reports: Vec<SkillReport>,
    pub(crate) secrets: Secrets,
    /// The folders of usable skills that links have led to.
    pub(crate) linked: Vec<PathBuf>,
}

/// The skills that have been read, by the agent's workspace and the folder in which tools work.
#[derive(Default)]
pub(crate) struct Library(Unchanged<(PathBuf, PathBuf), Vec<Found<Manifest>>>);

/// What the skills of one turn are judged by.
struct Judge<'a> {
    config: &'a SkillsConfig,
    /// The keys that the gateway of a remote worker has switched off.
    disabled: &'a [String],
    allowed: Option<&'a [String]>,
    workspace: PathBuf,
    own: PathBuf,
    /// What commands get so far. `None` if the turn may have no keys.
    variables: Option<Variables>,
}

impl Skills {
    /// Finds the skills of a turn with `spec`, apart from those with a `disabled` key. Blocks.
    pub(crate) fn find(
        config: &WorkerConfig,
        spec: &TurnSpec,
        principal: &Principal,
        disabled: &[String],
        library: &Library,
    ) -> Self {
        let folders = spec.workspace.as_ref().zip(folder::working_folder(principal, spec));
        let Some((workspace, own)) = folders else { return Self::default() };
        let parsed = |Found { label, folder, is_linked, content }: Found| {
            let content = content.and_then(|text| Manifest::parse(&text));
            Found { label, folder, is_linked, content }
        };
        let found = library.0.get((workspace.clone(), own.clone()), |basis| {
            find::all(config, workspace, &own, basis).into_iter().map(parsed).collect()
        });
        let real = |path: &Path| {
            let real = (!found.is_empty()).then(|| path.canonicalize().ok());
            real.flatten().unwrap_or_else(|| path.into())
        };
        let has_keys = principal.is_owner() && spec.sandbox.is_none();
        let mut judge = Judge {
            config: &config.skills,
            disabled,
            allowed: spec.allowed_skills.as_deref(),
            workspace: real(workspace),
            own: real(&own),
            variables: has_keys.then(|| config.skills.machine.variables.clone()),
        };
        let mut skills = Self::default();
        let mut taken = HashMap::new();
        for skill in found.iter() {
            let report = judge.report(skill, &mut taken);
            if skill.is_linked && report.state != SkillState::Unavailable {
                skills.linked.push(skill.folder.clone());
            }
            skills.reports.push(report);
        }
        skills.reports.sort_by(|a, b| a.name.cmp(&b.name));
        Self { secrets: needs::secrets(judge.variables, &config.skills), ..skills }
    }
}

impl Judge<'_> {
    /// `taken` has the file of each name so far. A skill that is left out still hides later ones.
    fn report(
        &mut self,
        skill: &Found<Manifest>,
        taken: &mut HashMap<String, PathBuf>,
    ) -> SkillReport {
        let file = skill.folder.strip_prefix(&self.own).unwrap_or(&skill.folder).join(FILE);
        let mut report = SkillReport {
            name: skill.label.clone(),
            skill_key: None,
            description: String::new(),
            file,
            state: SkillState::Unavailable,
            reasons: Vec::new(),
            is_disabled: false,
            needs: Requirements::default(),
            lacks: Requirements::default(),
        };
        let manifest = match &skill.content {
            Ok(manifest) => manifest,
            Err(why) => return SkillReport { reasons: vec![why.clone()], ..report },
        };
        report.skill_key.clone_from(&manifest.metadata.skill_key);
        report.name = manifest.name.clone().unwrap_or(report.name);
        let Some(description) = manifest.description.clone() else {
            return SkillReport { reasons: vec!["it has no description".into()], ..report };
        };
        report.description = description;
        report.needs =
            Requirements { os: manifest.metadata.os.clone(), ..manifest.metadata.requires.clone() };
        let first = taken.entry(report.name.clone()).or_insert_with(|| report.file.clone());
        let admitted = match *first == report.file {
            true => self.admit(&mut report, skill, manifest),
            false => Err(vec![format!("{} has the same name, and comes first", first.display())]),
        };
        report.state = match (manifest.is_hidden_from_model, manifest.is_hidden_from_people) {
            _ if admitted.is_err() => SkillState::Unavailable,
            (true, _) => SkillState::OnRequest,
            (false, true) => SkillState::ModelOnly,
            (false, false) => SkillState::Offered,
        };
        report.reasons = admitted.unwrap_or_else(|obstacles| obstacles);
        report
    }

    /// Takes in the skill's variables and returns remarks, or returns what keeps the skill out.
    fn admit(
        &mut self,
        report: &mut SkillReport,
        skill: &Found<Manifest>,
        manifest: &Manifest,
    ) -> Result<Vec<String>, Vec<String>> {
        let Manifest { metadata, is_hidden_from_model, is_hidden_from_people, .. } = manifest;
        let name = report.name.as_str();
        let keys = [metadata.skill_key.as_deref().unwrap_or(name), name, &skill.label];
        let mut disabled = self.config.disabled().chain(self.disabled);
        if let Some(key) = disabled.find(|key| keys.contains(&key.as_str())) {
            report.is_disabled = true;
            return Err(vec![format!("skills.entries.{key}.enabled is false")]);
        }
        if self.allowed.is_some_and(|allowed| !allowed.iter().any(|it| it == name)) {
            return Err(vec!["it is not in the agent's list of skills".into()]);
        }
        if *is_hidden_from_model && *is_hidden_from_people {
            return Err(vec!["it lets neither the model nor people call it".into()]);
        }
        let machine = &self.config.machine;
        // An agent writes these, and must not name the entry of a skill that its list leaves out.
        let is_editable = skill.folder.starts_with(&self.workspace);
        let may_claim = |key: &&str| {
            !is_editable || self.allowed.is_none_or(|allowed| allowed.iter().any(|it| it == key))
        };
        let entry = keys.into_iter().filter(may_claim).find_map(|key| self.config.entries.get(key));
        let mut own = entry.map(|it| needs::configured(it, metadata)).unwrap_or_default();
        let mut remarks = Vec::new();
        if entry
            .and_then(|it| it.api_key.as_ref())
            .is_some_and(|key| !own.values().any(|it| it == key))
        {
            remarks.push("its apiKey is not used, since it names no primaryEnv; use env".into());
        }
        for name in metadata.requires.env.iter().chain(&metadata.primary_env) {
            let is_given = own.contains_key(name) || machine.variables.contains_key(name);
            match machine.on_request.get(name).filter(|_| !is_given) {
                Some(_) if is_editable => remarks.push(format!(
                    "{name} is the gateway's own, so a skill in the workspace gets it only through skills.entries"
                )),
                value => own.extend(value.map(|value| (name.clone(), value.clone()))),
            }
        }
        let has_variable = |name: &str| {
            let sources = [&own, &machine.variables, &machine.on_request];
            self.variables.is_some() && sources.iter().any(|source| source.contains_key(name))
        };
        let own_programs = self.own.join(HOME_FOLDER).join(".local/bin");
        report.lacks = needs::lacks(metadata, machine, &own_programs, has_variable);
        let unmet = needs::in_words(&report.lacks);
        remarks.dedup();
        if !unmet.is_empty() {
            return Err([unmet, remarks].concat());
        }
        self.variables.iter_mut().for_each(|all| all.extend(own.clone()));
        Ok(remarks)
    }
}

/// The texts of the skills that an agent with `workspace` has here, for a worker elsewhere. Blocks.
pub(crate) fn portable(config: &WorkerConfig, workspace: &Path) -> Vec<Skill> {
    let mut skills = Vec::<Skill>::new();
    let provided = workspace.join(find::PROVIDED).canonicalize().ok();
    for Found { label, folder, content, .. } in
        find::all(config, workspace, workspace, &mut Basis::default())
    {
        let Ok(mut text) = content else { continue };
        if provided.as_ref().is_some_and(|provided| folder.starts_with(provided)) {
            continue;
        }
        if text.len() >= MAX_FILE_BYTES {
            text.push_str("\n[Cut here.]");
        }
        // The worker takes only plain names for its folders.
        let is_plain = label.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        let name = if is_plain { label } else { outside_id::folder_name(&label, &label) };
        if skills.iter().all(|skill| skill.name != name) {
            skills.push(Skill::new(name, text));
        }
    }
    skills.truncate(config.skills.limits.max_skills_in_prompt);
    skills
}

impl WorkerConfig {
    /// Says of each skill whether an owner's turn with `spec` would have it, and why not. Blocks.
    pub fn report_skills(&self, spec: &TurnSpec) -> Vec<SkillReport> {
        Skills::find(self, spec, &Principal::Operator, &[], &Library::default()).reports
    }
}
