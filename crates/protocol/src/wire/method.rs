//! The table of methods, and the JSON Schema that is made from it.

use schemars::generate::SchemaSettings;
use schemars::{Schema, json_schema};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::*;

/// The parameters of a method, which also stand for the method.
///
/// Implement this trait to define a method of your own. [`schema`] covers only the built-in methods.
///
/// ```
/// use cheliped_protocol::wire::{Method, Scope};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct CountOrders {
///     customer: String,
/// }
///
/// impl Method for CountOrders {
///     const NAME: &'static str = "orders.count";
///     const SCOPE: Option<Scope> = Some(Scope::READ);
///     type Output = u64;
/// }
/// ```
pub trait Method: Serialize + DeserializeOwned + Send + 'static {
    /// The method's name in a request frame.
    const NAME: &'static str;
    /// The scope without which the method is refused. Some parameters need more.
    const SCOPE: Option<Scope>;
    /// The payload of the method's response.
    type Output: Serialize + DeserializeOwned + Send + 'static;
}

macro_rules! methods {
    ($($(#[$cfg:meta])? $name:literal ($params:ty) -> $output:ty $(, needs $scope:ident)?;)*) => {
        $($(#[$cfg])? impl Method for $params {
            const NAME: &'static str = $name;
            const SCOPE: Option<Scope> = methods!(@scope $($scope)?);
            type Output = $output;
        })*

        /// The name of every method of the protocol.
        pub const METHODS: &[&str] = &[$($(#[$cfg])? $name),*];

        /// The JSON Schema of the protocol: its frames, its events, and under `methods` the
        /// parameters, result and scope of each method. `cron.*` needs the feature `cron`.
        pub fn schema() -> Schema {
            let mut generator = SchemaSettings::draft2020_12().into_generator();
            let methods = Map::from_iter([$($(#[$cfg])? ($name.to_owned(), json!({
                "params": generator.subschema_for::<$params>(),
                "result": generator.subschema_for::<$output>(),
                "scope": <$params>::SCOPE,
            })),)*]);
            let frames = [
                generator.subschema_for::<RequestFrame<Value>>(),
                generator.subschema_for::<ResponseFrame<Value>>(),
                generator.subschema_for::<EventFrame<Event>>(),
            ];
            json_schema!({
                "$schema": "https://json-schema.org/draft/2020-12/schema",
                "title": format!("Cheliped gateway protocol, version {VERSION}"),
                "oneOf": frames,
                "methods": methods,
                "$defs": generator.take_definitions(true),
            })
        }
    };
    (@scope) => { None };
    (@scope $scope:ident) => { Some(Scope::$scope) };
}

methods! {
    "connect"(ConnectParams) -> HelloOk;
    "health"(HealthParams) -> Health;
    "status"(StatusParams) -> Status, needs READ;
    "agents.list"(AgentsListParams) -> AgentsList, needs READ;
    "models.list"(ModelsListParams) -> ModelsList, needs READ;
    "agent.identity.get"(AgentIdentityParams) -> AgentIdentity, needs READ;
    "agents.files.list"(AgentFilesListParams) -> AgentFiles, needs READ;
    "agents.files.get"(AgentFileGetParams) -> AgentFileResult, needs READ;
    "agents.files.set"(AgentFileSetParams) -> AgentFileResult, needs ADMIN;
    "skills.status"(SkillsStatusParams) -> SkillsStatus, needs READ;
    "skills.search"(SkillsSearchParams) -> SkillsFound, needs READ;
    "skills.library.list"(SkillsLibraryParams) -> SkillsLibrary, needs READ;
    "usage.status"(ProviderQuotasParams) -> ProviderQuotas, needs READ;
    "commands.list"(CommandsListParams) -> CommandsList, needs READ;
    "system-presence"(PresenceParams) -> Vec<Presence>, needs READ;
    "question.list"(QuestionListParams) -> QuestionList, needs READ;
    "node.list"(NodeListParams) -> NodeList, needs READ;
    "system-event"(SystemEventParams) -> Done, needs ADMIN;
    "wake"(WakeParams) -> Done, needs WRITE;
    "last-heartbeat"(LastHeartbeatParams) -> Option<HeartbeatEvent>, needs READ;
    "heartbeats.list"(HeartbeatsListParams) -> HeartbeatsList, needs READ;
    "set-heartbeats"(SetHeartbeatsParams) -> HeartbeatsSet, needs ADMIN;
    "chat.send"(ChatSendParams) -> ChatSendResult, needs WRITE;
    "chat.abort"(ChatAbortParams) -> Aborted, needs WRITE;
    "chat.history"(ChatHistoryParams) -> ChatHistory, needs READ;
    "chat.startup"(ChatStartupParams) -> ChatHistory, needs READ;
    "chat.metadata"(ChatMetadataParams) -> ChatMetadata, needs READ;
    "agent"(AgentParams) -> AgentResponse, needs WRITE;
    "agent.wait"(AgentWaitParams) -> AgentWaitResult, needs WRITE;
    "sessions.list"(SessionsListParams) -> SessionsList, needs READ;
    "sessions.subscribe"(SessionsSubscribeParams) -> Subscribed, needs READ;
    "sessions.describe"(SessionsDescribeParams) -> SessionDescribed, needs READ;
    "sessions.get"(SessionsGetParams) -> SessionMessages, needs READ;
    "sessions.usage"(SessionsUsageParams) -> SessionsUsage, needs READ;
    "sessions.messages.subscribe"(MessagesSubscribeParams) -> MessagesSubscribed, needs READ;
    "sessions.messages.unsubscribe"(MessagesUnsubscribeParams) -> MessagesSubscribed, needs READ;
    "sessions.create"(SessionsCreateParams) -> SessionCreated, needs WRITE;
    "sessions.patch"(SessionsPatchParams) -> SessionUpdated, needs WRITE;
    "sessions.reset"(SessionsResetParams) -> SessionUpdated, needs ADMIN;
    "sessions.delete"(SessionsDeleteParams) -> SessionDeleted, needs ADMIN;
    "sessions.compact"(SessionsCompactParams) -> SessionCompacted, needs ADMIN;
    "runs.list"(RunsListParams) -> RunsList, needs ADMIN;
    "runs.get"(RunsGetParams) -> RunDetails, needs ADMIN;
    "runs.abort"(RunsAbortParams) -> Aborted, needs ADMIN;
    "calls.list"(CallsListParams) -> Vec<DeferredCallRow>, needs ADMIN;
    "usage.spending"(SpendingParams) -> SpendingReport, needs READ;
    "send"(SendParams) -> Sent, needs WRITE;
    "message.action"(MessageActionParams) -> ActionDone, needs WRITE;
    "channels.status"(ChannelsStatusParams) -> ChannelsStatus, needs READ;
    "channels.pairing.list"(PairingListParams) -> PairingList, needs PAIRING;
    "channels.pairing.approve"(PairingApproveParams) -> SenderResolved, needs PAIRING;
    "channels.pairing.dismiss"(PairingDismissParams) -> SenderResolved, needs PAIRING;
    "channels.pairing.revoke"(PairingRevokeParams) -> Done, needs PAIRING;
    "outbox.list"(OutboxListParams) -> Vec<OutboxRow>, needs ADMIN;
    "outbox.retry"(OutboxRetryParams) -> Done, needs ADMIN;
    #[cfg(feature = "cron")]
    "cron.status"(CronStatusParams) -> CronStatus, needs READ;
    #[cfg(feature = "cron")]
    "cron.list"(CronListParams) -> CronList, needs READ;
    #[cfg(feature = "cron")]
    "cron.get"(CronGetParams) -> CronJob, needs READ;
    #[cfg(feature = "cron")]
    "cron.runs"(CronRunsParams) -> CronRuns, needs READ;
    #[cfg(feature = "cron")]
    "cron.add"(CronAddParams) -> CronJob, needs ADMIN;
    #[cfg(feature = "cron")]
    "cron.update"(CronUpdateParams) -> CronJob, needs ADMIN;
    #[cfg(feature = "cron")]
    "cron.remove"(CronRemoveParams) -> CronRemoved, needs ADMIN;
    #[cfg(feature = "cron")]
    "cron.run"(CronRunParams) -> CronRunResult, needs ADMIN;
    #[cfg(feature = "cron")]
    "cron.scratch.get"(CronScratchGetParams) -> CronScratchState, needs ADMIN;
    #[cfg(feature = "cron")]
    "cron.scratch.set"(CronScratchSetParams) -> CronScratchSetResult, needs ADMIN;
    "exec.approval.list"(ApprovalListParams) -> Vec<PendingApproval>, needs APPROVALS;
    "exec.approval.get"(ApprovalGetParams) -> ApprovalDetails, needs APPROVALS;
    "exec.approval.request"(ApprovalRequestParams) -> ApprovalState, needs APPROVALS;
    "exec.approval.waitDecision"(ApprovalWaitParams) -> ApprovalState, needs APPROVALS;
    "exec.approval.resolve"(ApprovalResolveParams) -> Done, needs APPROVALS;
    "exec.approval.grants.list"(GrantsListParams) -> GrantsList, needs APPROVALS;
    "exec.approval.grants.revoke"(GrantRevokeParams) -> Done, needs APPROVALS;
    "approval.history"(ApprovalHistoryParams) -> ApprovalHistory, needs APPROVALS;
    "plugin.approval.list"(PluginApprovalListParams) -> Vec<PendingApproval>, needs APPROVALS;
    "openclaw.approval.list"(SystemApprovalListParams) -> Vec<PendingApproval>, needs APPROVALS;
    "device.pair.list"(DevicePairListParams) -> DeviceList, needs PAIRING;
    "device.pair.approve"(DevicePairApproveParams) -> DeviceApproved, needs PAIRING;
    "device.pair.reject"(DevicePairRejectParams) -> PairingResolved, needs PAIRING;
    "device.pair.remove"(DevicePairRemoveParams) -> DeviceRevoked, needs PAIRING;
    "device.token.revoke"(DeviceTokenRevokeParams) -> DeviceRevoked, needs PAIRING;
}

/// Adds to a struct's schema the `type` field that serde writes for it and schemars overlooks.
pub(super) fn tagged(tag: &'static str) -> impl FnMut(&mut Schema) {
    move |schema| {
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties.insert("type".into(), json!({ "const": tag }));
        }
        if let Some(Value::Array(required)) = schema.get_mut("required") {
            required.push("type".into());
        }
    }
}
