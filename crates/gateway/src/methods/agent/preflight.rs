//! Whether this caller may ask for this at all.

use cheliped_admission::Visibility;
use cheliped_agents::{Error, input};
use cheliped_protocol::wire::{AgentParams, Scope, SessionEffects};
use cheliped_types::{PromptMode, RunKey, RunSource};

use crate::caller::Caller;

/// A request that its caller has the authority for.
pub(super) struct Checked {
    pub(super) params: AgentParams,
    pub(super) key: RunKey,
    pub(super) visibility: Visibility,
}

pub(super) fn check(params: AgentParams, caller: &Caller) -> Result<Checked, Error> {
    let key = input::run_key(RunSource::Agent, &params.idempotency_key)?;
    let internal = params.session_effects == SessionEffects::Internal;
    let overrides_model = input::given(&params.provider).or(input::given(&params.model)).is_some();
    let backend_only = internal
        || params.suppress_prompt_persistence
        || key.id().starts_with("exec-approval-followup:");
    let faults = [
        (params.message.trim().is_empty(), "message must not be empty"),
        (params.cwd.as_ref().is_some_and(|cwd| cwd.is_relative()), "cwd must be an absolute path"),
        (
            params.cwd.is_some() && !caller.is_host(),
            "cwd can be set only by the application that embeds the gateway",
        ),
        (
            params.expected_existing_session_id.is_some() && !caller.is_backend,
            "expectedExistingSessionId is for backend clients only",
        ),
        (
            params.prompt_mode == PromptMode::None && !params.model_run,
            "promptMode \"none\" needs modelRun",
        ),
        (
            overrides_model && !caller.has(&Scope::ADMIN),
            "provider and model overrides need the scope operator.admin",
        ),
        (
            backend_only && !caller.is_backend,
            "internal effects, hidden prompts and approval follow-ups are for backend clients only",
        ),
    ];
    if let Some((_, fault)) = faults.into_iter().find(|(applies, _)| *applies) {
        return Err(Error::invalid(fault));
    }
    let visibility = if internal || params.model_run {
        Visibility::Internal
    } else if params.suppress_prompt_persistence {
        Visibility::AnswerOnly
    } else {
        Visibility::Full
    };
    Ok(Checked { params, key, visibility })
}
