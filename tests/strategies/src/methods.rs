//! The protocol's methods, for tests that need each one's type.

/// Calls the macro `$callback` with the types `$more`, and with the parameters of every method that
/// needs no connection. The protocol's `wire::*` must be in scope.
#[macro_export]
macro_rules! with_methods {
    ($callback:ident $(, $more:ty)*) => {
        $callback! {
            $($more,)*
            HealthParams, StatusParams, AgentsListParams, ModelsListParams, SystemEventParams,
            WakeParams, LastHeartbeatParams, SetHeartbeatsParams, ChatSendParams, ChatAbortParams,
            ChatHistoryParams, AgentParams, AgentWaitParams, SessionsListParams,
            SessionsPatchParams, SessionsResetParams, SessionsDeleteParams, SessionsCompactParams,
            RunsListParams, CallsListParams, HeartbeatsListParams, RunsGetParams, RunsAbortParams, SpendingParams, SendParams,
            ChannelsStatusParams, PairingListParams, PairingApproveParams, PairingDismissParams,
            PairingRevokeParams, OutboxListParams, OutboxRetryParams, CronStatusParams,
            CronListParams, CronGetParams, CronRunsParams, CronAddParams, CronUpdateParams,
            CronRemoveParams, CronRunParams, CronScratchGetParams, CronScratchSetParams,
            ApprovalListParams, ApprovalGetParams, ApprovalRequestParams, ApprovalWaitParams,
            ApprovalResolveParams, DevicePairListParams, DevicePairApproveParams,
            DevicePairRejectParams, DevicePairRemoveParams, DeviceTokenRevokeParams,
            AgentIdentityParams, AgentFilesListParams, AgentFileGetParams, AgentFileSetParams,
            SkillsStatusParams, CommandsListParams, PresenceParams, QuestionListParams,
            NodeListParams, ChatStartupParams, ChatMetadataParams, SessionsDescribeParams,
            SessionsGetParams, SessionsUsageParams, SessionsCreateParams, MessageActionParams,
            ApprovalHistoryParams, PluginApprovalListParams, SystemApprovalListParams,
            SkillsSearchParams, SkillsLibraryParams, ProviderQuotasParams, GrantsListParams,
            GrantRevokeParams
        }
    };
}
