//! What a turn in this process may ask of the gateway.

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_admission::{Draft, LedgerError};
use cheliped_delivery::Progress;
use cheliped_protocol::{
    ApprovalRequest, Attachment, Message, ModelRef, ToolCall, TurnEvent, Usage,
};
use cheliped_sessions::{Log, SystemEvent, TranscriptEntry};
use cheliped_worker::{
    Allowance, Approval, Host, HostError, Notifier, OutputFile, ToolError, ToolOutput, ToolSpec,
};

use crate::approvals;
use crate::budget::Tab;
use crate::core::Shared;
use crate::tasks::Spawn;
use crate::tools::{self, Calling};

pub(crate) struct LocalHost<'a> {
    pub(crate) shared: &'a Shared,
    pub(crate) calling: Calling<'a>,
    pub(crate) tab: Tab<'a>,
    /// Where the streamed text is previewed, if anywhere.
    pub(crate) preview: Option<&'a Progress>,
}

fn host_error(error: LedgerError) -> HostError {
    match error {
        LedgerError::Fenced => HostError::Fenced,
        other => HostError::Unavailable(other.into()),
    }
}

#[async_trait]
impl Host for LocalHost<'_> {
    async fn transcript(&self, range: Range<u64>) -> Result<Vec<TranscriptEntry>, HostError> {
        let attempt = self.calling.attempt;
        let read = || self.shared.store.transcript(&attempt.run().session, range.clone());
        attempt.patiently(read).await.map_err(host_error)
    }

    async fn record(&self, messages: &[Message]) -> Result<Log, HostError> {
        self.calling.attempt.record(messages).await.map_err(host_error)
    }

    async fn has_steering(&self) -> Result<bool, HostError> {
        self.calling.attempt.has_steering().await.map_err(host_error)
    }

    async fn take_steering(&self) -> Result<Log, HostError> {
        self.calling.attempt.take_steering().await.map_err(host_error)
    }

    async fn blob(&self, key: &str) -> Result<Option<Bytes>, HostError> {
        self.calling.attempt.patiently(|| self.shared.store.blob(key)).await.map_err(host_error)
    }

    async fn put_file(&self, file: &OutputFile) -> Result<Attachment, HostError> {
        self.calling.attempt.patiently(|| self.shared.put_file(file)).await.map_err(host_error)
    }

    fn tools(&self) -> &[ToolSpec] {
        &self.shared.tools
    }

    async fn call_tool(&self, call: &ToolCall) -> Result<ToolOutput, ToolError> {
        tools::call(&*self.shared.core().await?, &self.calling, call).await
    }

    async fn start_task(&self, call: &ToolCall) -> Result<ToolOutput, ToolError> {
        let run = Spawn::call(&self.calling, call)?
            .start(&*self.shared.core().await?, &self.calling)
            .await?;
        Ok(format!("Started in the background, as {}. Do not wait or repeat it: its result comes as a new turn.", run.session).into())
    }

    async fn approval(&self, request: &ApprovalRequest) -> Result<Approval, HostError> {
        let attempt = self.calling.attempt;
        attempt
            .patiently(|| approvals::ask(self.shared, attempt, request))
            .await
            .map_err(host_error)
    }

    fn notifier(&self) -> Notifier {
        let (core, session) =
            (self.shared.core.clone(), self.calling.attempt.run().session.clone());
        let runtime = tokio::runtime::Handle::current();
        Notifier::new(move |text| {
            let Some(core) = core.get().and_then(std::sync::Weak::upgrade) else { return };
            let session = session.clone();
            runtime.spawn(async move {
                let push = |draft: &mut Draft| {
                    if draft.session().entry().is_some() {
                        let event = SystemEvent::new(&text, draft.session().now());
                        draft.session_mut().events_mut().push(event);
                    }
                    Ok::<_, LedgerError>(())
                };
                if let Err(error) = core.ledger.transact(&session, push).await {
                    tracing::warn!(%session, %error, "cannot leave a notice");
                }
            });
        })
    }

    async fn models(&self) -> Result<Vec<ModelRef>, HostError> {
        let Calling { attempt, agent, .. } = self.calling;
        let entry = attempt.current_entry().await.map_err(host_error)?;
        Ok(agent.models(&attempt.run().request.spec, entry.as_ref()))
    }

    async fn reserve(&self, most: Usage) -> Result<Allowance, HostError> {
        self.calling.attempt.patiently(|| self.tab.reserve(most)).await.map_err(host_error)
    }

    async fn settle(&self, used: Usage) -> Result<(), HostError> {
        self.tab.count(used);
        self.calling.attempt.patiently(|| self.tab.settle(used)).await.map_err(host_error)
    }

    fn emit(&self, event: TurnEvent) {
        match (self.preview, &event) {
            (Some(preview), TurnEvent::ResponseStarted) => preview.restart(),
            (Some(preview), TurnEvent::Text(text)) => preview.push(text),
            _ => {}
        }
        self.shared.live.progress(self.calling.attempt.run(), event);
    }
}
