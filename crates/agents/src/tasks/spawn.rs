//! Starting a task.

use std::sync::Arc;

use cheliped_admission::{Attempt, Disclosure, Draft, Parent, Run, RunRequest, Visibility};
use cheliped_sessions::{Audience, SessionKey, SessionKind};
use cheliped_types::{
    Message, Principal, Provenance, ProvenanceKind, RunKey, RunSource, Task, ToolCall, TurnSpec,
    UserMessage, text,
};

use super::Tasks;
use crate::error::Error;
use crate::events::SessionChange;
use crate::roster::Agent;

/// How many runs may follow from one another with no person or schedule between them.
pub(crate) const MAX_HOPS: u32 = 25;
/// About 100,000 tokens.
const MAX_FORK_BYTES: usize = 400_000;

/// The run that calls a tool.
pub(crate) struct CallingRun<'a> {
    pub(crate) attempt: &'a Attempt,
    pub(crate) agent: &'a Agent,
    /// The run's spec, with what the request left open filled in.
    pub(crate) spec: &'a TurnSpec,
    pub(crate) principal: &'a Principal,
}

/// A task that has yet to be stored.
pub(crate) struct Spawn<'a> {
    pub(crate) agent: &'a Agent,
    pub(crate) request: RunRequest,
    /// If true, the task starts with a copy of the parent's conversation.
    pub(crate) forks: bool,
}

/// Input that `tool` brings from the session `from`.
pub(crate) fn inter_session(text: impl Into<String>, from: &SessionKey, tool: &str) -> UserMessage {
    let provenance =
        Provenance::new(ProvenanceKind::InterSession).source_session_key(from.to_string());
    UserMessage::new(text).provenance(provenance.source_tool(tool))
}

/// `request` of a job or a beat, as an ordinary turn in the session that it worked for.
pub(crate) fn at_home(request: RunRequest) -> RunRequest {
    request.discloses(Disclosure::All).needs_settling(false).lane(None)
}

/// A request that reports to the calling run's session, and has no more authority than that run.
pub(crate) fn child_request(
    calling: &CallingRun<'_>,
    label: &str,
    input: UserMessage,
) -> Result<RunRequest, Error> {
    let run = calling.attempt.run();
    let mut asked = RunRequest::clone(&run.request);
    let mut session = run.session.clone();
    if asked.visibility == Visibility::Internal {
        let why = "this run has no conversation that a result could come back to";
        // Its source will be done with it by then, so the result is an ordinary turn at its home.
        session = asked.home.take().ok_or_else(|| Error::invalid(why))?.session;
        asked = at_home(asked);
    }
    if run.request.hops >= MAX_HOPS {
        return Err(Error::invalid(format!(
            "{MAX_HOPS} runs have followed from one request; ask the user before going on"
        )));
    }
    asked.requester.principal = Some(calling.principal.clone());
    let requester = asked.requester.clone();
    asked.input = UserMessage::new("");
    asked.spec.files = Vec::new();
    let spec = TurnSpec::new().tools(calling.spec.tools.clone()).job(calling.spec.job.clone());
    let spec = spec.context(calling.spec.context.clone()).sandbox(calling.spec.sandbox);
    let spec = spec
        .needs_policy(calling.spec.needs_policy)
        .allowed_skills(run.request.spec.allowed_skills.clone());
    Ok(RunRequest::new(RunKey::new(RunSource::Task, &uuid::Uuid::new_v4().to_string()), input)
        .parent(Parent::new(session, Arc::new(asked), text::preview(label, 80)))
        .spec(spec)
        .requester(requester)
        .lane("subagent")
        .hops(run.request.hops + 1)
        .automated(true)
        .needs_settling(true))
}

impl<'a> Spawn<'a> {
    /// A task that runs `call` and nothing else.
    pub(crate) fn call(calling: &CallingRun<'a>, call: &ToolCall) -> Result<Self, Error> {
        let mut request = child_request(calling, &call.name, UserMessage::new(&call.name))?;
        request.spec.task = Task::Call(call.clone());
        request.spec.workspace = calling.spec.workspace.clone();
        Ok(Self { agent: calling.agent, request: request.timeout_ms(600_000), forks: false })
    }

    pub(crate) async fn start(
        mut self,
        tasks: &Tasks,
        calling: &CallingRun<'_>,
    ) -> Result<Run, Error> {
        self.request.traceparent = tasks.settings.worker.traceparent();
        let own = &calling.attempt.run().session;
        let parent = self.request.parent.as_ref().map_or(own, |parent| &parent.session);
        // A session runs one tool call at a time, so nothing can come between the count and the
        // commit.
        let most = tasks.settings.config.agents.defaults.subagents.children();
        if tasks.working(parent).await?.len() >= most {
            return Err(Error::invalid(format!(
                "this session has {most} tasks at work, which is agents.defaults.subagents.maxChildrenPerAgent"
            )));
        }
        let history = if self.forks { history(tasks, calling).await? } else { Vec::new() };
        let session = SessionKind::Subagent.key(&self.agent.id, self.request.key.id())?;
        let admit = |draft: &mut Draft| {
            let entry = draft.session_mut().entry_mut();
            entry.spawned_by = Some(parent.clone());
            entry.task = Some(self.request.key.clone());
            entry.principal.clone_from(&self.request.requester.principal);
            let principal = Some(calling.principal);
            for message in &history {
                draft.session_mut().append_for(principal, None, Audience::Models, message.clone());
            }
            Ok::<_, Error>(draft.admit(self.request.clone())?)
        };
        let run = tasks.sessions.ledger.transact(&session, admit).await?;
        tasks.sessions.changed(&session, SessionChange::Create);
        Ok(run)
    }
}

/// The calling run's conversation up to the call.
async fn history(tasks: &Tasks, calling: &CallingRun<'_>) -> Result<Vec<Message>, Error> {
    let run = calling.attempt.run();
    let mut messages =
        tasks.sessions.context_for(&run.session, run.key(), calling.principal).await?;
    messages.truncate(
        messages.iter().rposition(|message| matches!(message, Message::Assistant(_))).unwrap_or(0),
    );

    let fits = serde_json::to_vec(&messages).is_ok_and(|json| json.len() <= MAX_FORK_BYTES);
    let too_long =
        || Error::invalid("this conversation is too long to fork; put what it needs in the task");
    fits.then_some(messages).ok_or_else(too_long)
}
