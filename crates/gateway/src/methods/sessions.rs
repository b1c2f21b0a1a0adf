//! `sessions.list`, `.usage`, `.patch`, `.reset`, `.delete` and `.compact`.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_admission::{Draft, RunRequest, Visibility};
use cheliped_agents::input::given;
use cheliped_agents::{Eraser, Error, SessionChange, Sessions, Settings, Tasks, input};
use cheliped_protocol::wire::{
    Archived, Patch, ResetReason, Scope, SessionCompacted, SessionDeleted, SessionUpdated,
    SessionsCompactParams, SessionsDeleteParams, SessionsList, SessionsListParams,
    SessionsPatchParams, SessionsResetParams, SessionsUsage, SessionsUsageParams,
};
use cheliped_sessions::{SessionEntry, SessionKey, SessionQuery};
use cheliped_types::{RunKey, RunSource, Task, Timestamp, TurnSpec, UserMessage};

use super::describe::Previews;
use super::{Handle, wait};
use crate::caller::Caller;
use crate::present;

pub(crate) struct SessionMethods {
    pub(super) settings: Arc<Settings>,
    pub(super) sessions: Arc<Sessions>,
    pub(super) tasks: Arc<Tasks>,
    pub(super) eraser: Arc<Eraser>,
}

#[async_trait]
impl Handle<SessionsListParams> for SessionMethods {
    async fn handle(&self, params: SessionsListParams, _: &Caller) -> Result<SessionsList, Error> {
        if params.limit == Some(0) {
            return Err(Error::invalid("invalid sessions.list params: limit must be at least 1"));
        }
        let now = self.sessions.now();
        let mut query = SessionQuery::first(params.limit.unwrap_or(100).min(1000));
        query.offset = params.offset;
        query.agent = given(&params.agent_id).map(|name| {
            self.settings.roster.get(name).map_or(name, |agent| agent.id.as_str()).to_owned()
        });
        query.label = given(&params.label).map(Into::into);
        query.search = given(&params.search).map(str::to_lowercase);
        if let Some(parent) = given(&params.spawned_by) {
            query.spawned_by = Some(self.sessions.find(parent, None).await?.1);
        }
        query.updated_since =
            params.active_minutes.map(|minutes| now - Duration::from_mins(minutes.into()));
        let usual = if params.deleted { Archived::All } else { Archived::Only(false) };
        query.archived = match params.archived.unwrap_or(usual) {
            Archived::Only(archived) => Some(archived),
            _ => None,
        };
        let bare = [("global", params.include_global), ("unknown", params.include_unknown)];
        query.exclude = bare
            .into_iter()
            .filter(|(_, included)| !included)
            .map(|(rest, _)| rest.into())
            .collect();

        let agent = query.agent.as_deref().unwrap_or(self.settings.roster.first().as_str());
        let defaults = present::resolved(
            self.settings.roster.get(agent).ok().and_then(|agent| agent.model(None)),
        );
        let page = if params.deleted {
            self.sessions.list_deleted(query).await?
        } else {
            self.sessions.store.list_sessions(query).await?
        };
        let previews = Previews {
            title: params.include_derived_titles,
            last_message: params.include_last_message,
        };
        let mut rows = Vec::new();
        for (key, entry) in page.sessions {
            let row = present::session_row(&self.settings, &key, entry);
            rows.push(self.with_previews(&key, row, previews).await?);
        }
        let next = Some(params.offset.saturating_add(rows.len())).filter(|&next| next < page.total);
        Ok(SessionsList::new(now, rows.len(), page.total, next, defaults, rows)
            .has_more(next.is_some()))
    }
}

#[async_trait]
impl Handle<SessionsUsageParams> for SessionMethods {
    async fn handle(
        &self,
        params: SessionsUsageParams,
        _: &Caller,
    ) -> Result<SessionsUsage, Error> {
        cheliped_inspect::usage(&self.settings, &self.sessions, params).await
    }
}

#[async_trait]
impl Handle<SessionsPatchParams> for SessionMethods {
    async fn handle(
        &self,
        params: SessionsPatchParams,
        caller: &Caller,
    ) -> Result<SessionUpdated, Error> {
        if params.send_policy.is_some()
            || params.verbose_level.is_some()
            || params.reasoning_level.is_some()
        {
            caller.require(Scope::ADMIN)?;
        }
        let (agent, key) = self.sessions.find(&params.key, given(&params.agent_id)).await?;
        let label =
            checked(&params.label, |label| Ok(input::name("label", label)?.trim().to_owned()))?;
        let model = checked(&params.model, |model| self.settings.model(agent, model))?;
        let verbose = checked(&params.verbose_level, |level| {
            one_of("verboseLevel", level, ["off", "on", "full"])
        })?;
        let reasoning = checked(&params.reasoning_level, |level| {
            one_of("reasoningLevel", level, ["off", "on", "stream"])
        })?;
        let usage = checked(&params.response_usage, |mode| {
            one_of(
                "responseUsage",
                if mode == "on" { "tokens" } else { mode },
                ["off", "tokens", "full"],
            )
        })?;
        if given(&params.elevated_level).is_some_and(|level| level != "off") {
            return Err(Error::invalid(
                "no session can be elevated; tools.exec in the config decides how commands run",
            ));
        }
        if params.archived == Some(true) && self.settings.roster.is_main(&key) {
            return Err(Error::invalid("the main session cannot be archived"));
        }

        self.update(&key, SessionChange::Patch, |draft| {
            check_expected(draft.session().entry(), &params.expected_session_id)?;
            let now = draft.session().now();
            let entry = draft.session_mut().entry_mut();
            apply(&mut entry.label, &label);
            apply(&mut entry.model, &model);
            apply(&mut entry.thinking_level, &params.thinking_level);
            apply(&mut entry.fast_mode, &params.fast_mode);
            apply(&mut entry.verbose_level, &verbose);
            apply(&mut entry.reasoning_level, &reasoning);
            apply(&mut entry.response_usage, &usage);
            apply(&mut entry.send_policy, &params.send_policy);
            mark(&mut entry.pinned_at, params.pinned, now);
            mark(&mut entry.archived_at, params.archived, now);
            Ok(())
        })
        .await
    }
}

#[async_trait]
impl Handle<SessionsResetParams> for SessionMethods {
    async fn handle(
        &self,
        params: SessionsResetParams,
        _: &Caller,
    ) -> Result<SessionUpdated, Error> {
        let (_, key) = self.sessions.find(&params.key, given(&params.agent_id)).await?;
        let is_new = params.reason == Some(ResetReason::New);
        let change = if is_new { SessionChange::New } else { SessionChange::Reset };
        let reset = self.update(&key, change, |draft| {
            self.sessions.start_anew(draft);
            Ok(())
        });
        let updated = reset.await?;
        self.tasks.abandon(&key).await;
        Ok(updated)
    }
}

#[async_trait]
impl Handle<SessionsDeleteParams> for SessionMethods {
    async fn handle(
        &self,
        params: SessionsDeleteParams,
        _: &Caller,
    ) -> Result<SessionDeleted, Error> {
        let key = match params.key.parse::<SessionKey>() {
            // What an agent leaves behind when it is taken out of the config can still be deleted.
            Ok(key) if self.settings.roster.get(key.agent()).is_err() => key,
            _ => match self.sessions.find(&params.key, given(&params.agent_id)).await? {
                (_, key)
                    if self.settings.roster.is_main(&key)
                        && params.delete_transcript != Some(true) =>
                {
                    return Err(Error::invalid(
                        "the main session cannot be deleted; reset it, or erase it with deleteTranscript (--erase)",
                    ));
                }
                (_, key) => key,
            },
        };
        let check = |draft: &Draft| {
            let Some(entry) = draft.session().entry() else { return Ok(()) };
            check_expected(Some(entry), &params.expected_session_id)?;
            if params.expected_session_updated_at.is_some_and(|at| at != entry.updated_at) {
                return Err(Error::invalid(
                    "the session has changed since expectedSessionUpdatedAt",
                ));
            }
            if params.archived_only && entry.archived_at.is_none() {
                return Err(Error::invalid("archivedOnly is set, and the session is not archived"));
            }
            Ok(())
        };
        if params.delete_transcript == Some(true) {
            let existed = Box::pin(self.eraser.erase(&key, check)).await?;
            return Ok(SessionDeleted::new(key.wire_name(), []).deleted(existed));
        }

        self.sessions.remember_deleted(&key).await?;
        let remove = |draft: &mut Draft| {
            check(draft)?;
            Ok::<_, Error>(draft.session().entry().is_some().then(|| draft.remove_entry()))
        };
        let kept = self.sessions.ledger.transact(&key, remove).await?.map(|()| key.to_string());
        if kept.is_some() {
            self.sessions.changed(&key, SessionChange::Delete);
            self.tasks.abandon(&key).await;
        }
        let is_deleted = kept.is_some();
        Ok(SessionDeleted::new(key.wire_name(), Vec::from_iter(kept)).deleted(is_deleted))
    }
}

#[async_trait]
impl Handle<SessionsCompactParams> for SessionMethods {
    async fn handle(
        &self,
        params: SessionsCompactParams,
        caller: &Caller,
    ) -> Result<SessionCompacted, Error> {
        let (_, key) = self.sessions.find(&params.key, given(&params.agent_id)).await?;
        let request = RunRequest::new(
            RunKey::new(RunSource::Compact, &uuid::Uuid::new_v4().to_string()),
            UserMessage::new("/compact"),
        )
        .spec(TurnSpec::new().task(Task::Compact(String::new())))
        .requester(caller.requester.clone())
        .timeout_ms(self.settings.timeout_ms(None))
        .visibility(Visibility::Command)
        .automated(true);
        let admit = |draft: &mut Draft| {
            let Some(entry) = draft.session().entry() else { return Ok(None) };
            let mut request = request.clone();
            // The memory flush of a guest's session belongs in the guest's folder.
            request.requester.principal = entry.principal.clone().or(request.requester.principal);
            Ok::<_, Error>(Some(draft.admit(request)?))
        };
        if self.sessions.ledger.transact(&key, admit).await?.is_none() {
            return Ok(SessionCompacted::new(key.wire_name()));
        }
        let (_, ending) = wait::ended(&self.sessions.ledger, caller, &request.key).await?;
        match ending.outcome.problem() {
            Some(problem) => Err(Error::Unavailable(problem)),
            None => Ok(SessionCompacted::new(key.wire_name()).compacted(ending.compactions > 0)),
        }
    }
}

impl SessionMethods {
    async fn update(
        &self,
        key: &SessionKey,
        reason: SessionChange,
        change: impl Fn(&mut Draft) -> Result<(), Error> + Sync,
    ) -> Result<SessionUpdated, Error> {
        let updated = self.sessions.ledger.transact(key, |draft| {
            change(draft)?;
            Ok::<_, Error>(draft.session_mut().entry_mut().clone())
        });
        let entry = updated.await?;
        self.sessions.changed(key, reason);
        let resolved = present::next_model(&self.settings, key, &entry);
        Ok(SessionUpdated::new(
            key.wire_name(),
            present::session_info(&self.settings, key, entry),
            resolved,
        ))
    }
}

fn check_expected(entry: Option<&SessionEntry>, expected: &Option<String>) -> Result<(), Error> {
    match given(expected) {
        Some(id) if entry.is_none_or(|entry| entry.session_id != id) => {
            Err(Error::invalid("the session is not in the conversation expectedSessionId"))
        }
        _ => Ok(()),
    }
}

fn checked<T>(
    patch: &Patch<String>,
    check: impl Fn(&str) -> Result<T, Error>,
) -> Result<Patch<T>, Error> {
    patch.as_ref().map(|value| value.as_deref().map(check).transpose()).transpose()
}

fn one_of(field: &str, value: &str, allowed: [&str; 3]) -> Result<String, Error> {
    let found = allowed.into_iter().find(|word| word.eq_ignore_ascii_case(value.trim()));
    found
        .map(Into::into)
        .ok_or_else(|| Error::invalid(format!("{field} must be one of {}", allowed.join(", "))))
}

fn apply<T: Clone>(field: &mut Option<T>, patch: &Patch<T>) {
    if let Some(value) = patch {
        field.clone_from(value);
    }
}

fn mark(since: &mut Option<Timestamp>, wanted: Option<bool>, now: Timestamp) {
    if let Some(wanted) = wanted {
        *since = wanted.then(|| since.unwrap_or(now));
    }
}
