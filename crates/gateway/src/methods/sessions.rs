//! `sessions.list`, `.patch`, `.reset`, `.delete` and `.compact`.

use std::time::Duration;

use cheliped_admission::{Draft, RunRequest, Visibility};
use cheliped_protocol::wire::{
    Archived, ChangeReason, Error, Patch, Scope, SessionCompacted, SessionDeleted, SessionUpdated,
    SessionsCompactParams, SessionsDeleteParams, SessionsList, SessionsListParams,
    SessionsPatchParams, SessionsResetParams,
};
use cheliped_sessions::{SessionEntry, SessionKey, SessionQuery};
use cheliped_types::{RunKey, Task, Timestamp, TurnSpec, UserMessage};

use super::input::{self, given};
use super::refusal::Refusal;
use super::{Handler, commands, store_failed, wait};
use crate::caller::Caller;
use crate::core::Core;
use crate::{deleted, erase, present, tasks};

impl Handler for SessionsListParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<SessionsList, Error> {
        if self.limit == Some(0) {
            return Err(Error::invalid("invalid sessions.list params: limit must be at least 1"));
        }
        let now = core.clock.now();
        let mut query = SessionQuery::first(self.limit.unwrap_or(100).min(1000));
        query.offset = self.offset;
        query.agent = given(&self.agent_id)
            .map(|name| core.agents.get(name).map_or(name, |agent| agent.id.as_str()).to_owned());
        query.label = given(&self.label).map(Into::into);
        query.search = given(&self.search).map(str::to_lowercase);
        if let Some(parent) = given(&self.spawned_by) {
            query.spawned_by = Some(core.session(parent, None).await?.1);
        }
        query.updated_since =
            self.active_minutes.map(|minutes| now - Duration::from_mins(minutes.into()));
        let usual = if self.deleted { Archived::All } else { Archived::Only(false) };
        query.archived = match self.archived.unwrap_or(usual) {
            Archived::Only(archived) => Some(archived),
            _ => None,
        };
        let bare = [("global", self.include_global), ("unknown", self.include_unknown)];
        query.exclude = bare
            .into_iter()
            .filter(|(_, included)| !included)
            .map(|(rest, _)| rest.into())
            .collect();

        let agent = query.agent.as_deref().unwrap_or(core.agents.first().as_str());
        let defaults =
            present::resolved(core.agents.get(agent).ok().and_then(|agent| agent.model(None)));
        let page = if self.deleted {
            deleted::list(core, query).await
        } else {
            core.store.list_sessions(query).await
        };
        let page = page.map_err(store_failed)?;
        let rows: Vec<_> = page
            .sessions
            .into_iter()
            .map(|(key, entry)| present::session_row(core, &key, entry))
            .collect();
        let next = Some(self.offset.saturating_add(rows.len())).filter(|&next| next < page.total);
        Ok(SessionsList::new(now, rows.len(), page.total, next.is_some(), next, defaults, rows))
    }
}

impl Handler for SessionsPatchParams {
    async fn handle(self, core: &Core, caller: &Caller) -> Result<SessionUpdated, Error> {
        if self.send_policy.is_some()
            || self.verbose_level.is_some()
            || self.reasoning_level.is_some()
        {
            caller.require(Scope::ADMIN)?;
        }
        let (agent, key) = core.session(&self.key, given(&self.agent_id)).await?;
        let label =
            checked(&self.label, |label| Ok(input::name("label", label)?.trim().to_owned()))?;
        let model = checked(&self.model, |model| input::model(core, agent, model))?;
        let verbose = checked(&self.verbose_level, |level| {
            one_of("verboseLevel", level, ["off", "on", "full"])
        })?;
        let reasoning = checked(&self.reasoning_level, |level| {
            one_of("reasoningLevel", level, ["off", "on", "stream"])
        })?;
        if self.archived == Some(true) && core.agents.is_main(&key) {
            return Err(Error::invalid("the main session cannot be archived"));
        }

        update(core, &key, ChangeReason::Patch, |draft| {
            check_expected(draft.session().entry(), &self.expected_session_id)?;
            let now = draft.session().now();
            let entry = draft.session_mut().entry_mut();
            apply(&mut entry.label, &label);
            apply(&mut entry.model, &model);
            apply(&mut entry.thinking_level, &self.thinking_level);
            apply(&mut entry.fast_mode, &self.fast_mode);
            apply(&mut entry.verbose_level, &verbose);
            apply(&mut entry.reasoning_level, &reasoning);
            apply(&mut entry.send_policy, &self.send_policy);
            mark(&mut entry.pinned_at, self.pinned, now);
            mark(&mut entry.archived_at, self.archived, now);
            Ok(())
        })
        .await
    }
}

impl Handler for SessionsResetParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<SessionUpdated, Error> {
        let (_, key) = core.session(&self.key, given(&self.agent_id)).await?;
        let reset =
            update(core, &key, self.reason.map_or(ChangeReason::Reset, Into::into), |draft| {
                commands::start_anew(core, draft);
                Ok(())
            });
        let updated = reset.await?;
        tasks::abandon(core, &key).await;
        Ok(updated)
    }
}

impl Handler for SessionsDeleteParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<SessionDeleted, Error> {
        let key = match self.key.parse::<SessionKey>() {
            // What an agent leaves behind when it is taken out of the config can still be deleted.
            Ok(key) if core.agents.get(key.agent()).is_err() => key,
            _ => match core.session(&self.key, given(&self.agent_id)).await? {
                (_, key) if core.agents.is_main(&key) && self.delete_transcript != Some(true) => {
                    return Err(Error::invalid(
                        "the main session cannot be deleted; reset it, or erase it with deleteTranscript (--erase)",
                    ));
                }
                (_, key) => key,
            },
        };
        let check = |draft: &Draft| {
            let Some(entry) = draft.session().entry() else { return Ok(()) };
            check_expected(Some(entry), &self.expected_session_id)?;
            if self.expected_session_updated_at.is_some_and(|at| at != entry.updated_at) {
                return Err(Error::invalid(
                    "the session has changed since expectedSessionUpdatedAt",
                ));
            }
            if self.archived_only && entry.archived_at.is_none() {
                return Err(Error::invalid("archivedOnly is set, and the session is not archived"));
            }
            Ok(())
        };
        if self.delete_transcript == Some(true) {
            let existed = Box::pin(erase::erase(core, &key, check)).await?;
            return Ok(SessionDeleted::new(true, key.wire_name(), existed, []));
        }

        deleted::remember(core, &key).await.map_err(store_failed)?;
        let remove = |draft: &mut Draft| {
            check(draft)?;
            Ok::<_, Refusal>(draft.session().entry().is_some().then(|| draft.remove_entry()))
        };
        let kept = core.ledger.transact(&key, remove).await?.map(|()| key.to_string());
        if kept.is_some() {
            core.session_changed(&key, ChangeReason::Delete);
            tasks::abandon(core, &key).await;
        }
        Ok(SessionDeleted::new(true, key.wire_name(), kept.is_some(), Vec::from_iter(kept)))
    }
}

impl Handler for SessionsCompactParams {
    async fn handle(self, core: &Core, caller: &Caller) -> Result<SessionCompacted, Error> {
        let (_, key) = core.session(&self.key, given(&self.agent_id)).await?;
        let request = RunRequest::new(
            RunKey::new("compact", &uuid::Uuid::new_v4().to_string()),
            UserMessage::new("/compact"),
        )
        .spec(TurnSpec::new().task(Task::Compact(String::new())))
        .requester(caller.requester.clone())
        .timeout_ms(input::timeout_ms(core, None))
        .visibility(Visibility::Command)
        .automated(true);
        let admit = |draft: &mut Draft| {
            let Some(entry) = draft.session().entry() else { return Ok(None) };
            let mut request = request.clone();
            // The memory flush of a guest's session belongs in the guest's folder.
            request.requester.principal = entry.principal.clone().or(request.requester.principal);
            Ok::<_, Refusal>(Some(draft.admit(request)?))
        };
        if core.ledger.transact(&key, admit).await?.is_none() {
            return Ok(SessionCompacted::new(true, key.wire_name(), false));
        }
        let (_, ending) = wait::ended(core, caller, &request.key).await?;
        match ending.outcome.problem() {
            Some(problem) => Err(Error::unavailable(problem)),
            None => Ok(SessionCompacted::new(true, key.wire_name(), ending.compactions > 0)),
        }
    }
}

async fn update(
    core: &Core,
    key: &SessionKey,
    reason: ChangeReason,
    change: impl Fn(&mut Draft) -> Result<(), Error> + Sync,
) -> Result<SessionUpdated, Error> {
    let updated = core.ledger.transact(key, |draft| {
        change(draft)?;
        Ok::<_, Refusal>(draft.session_mut().entry_mut().clone())
    });
    let entry = updated.await?;
    core.session_changed(key, reason);
    let resolved = present::next_model(core, key, &entry);
    Ok(SessionUpdated::new(
        true,
        key.wire_name(),
        present::session_info(core, key, entry),
        resolved,
    ))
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
