//! The methods, which translate between the wire's types and the agents' services.
//!
//! Each group of methods holds the services that it needs, and implements [`Handle`] for each of its
//! methods. [`Api::new`] lists them all.

mod abort;
mod action;
mod agent;
mod approvals;
mod channels;
mod chat;
mod create;
#[cfg(feature = "cron")]
mod cron;
mod describe;
mod devices;
mod heartbeat;
pub(crate) mod history;
mod inspect;
mod runs;
mod send;
mod sessions;
mod spending;
mod system;
mod table;
mod uploads;
pub(crate) mod wait;

use std::sync::Arc;

use cheliped_agents::Services;
use cheliped_chats::Commands;
use cheliped_delivery::Receiver;
use cheliped_protocol::wire;

pub(crate) use self::agent::AgentMethods;
pub(crate) use self::devices::DeviceMethods;
use self::table::Handle;
pub(crate) use self::table::Methods;
use self::table::Size::{Page, Small};
#[cfg(feature = "server")]
pub(crate) use self::table::{Size, authorized, read_params};

/// What a gateway answers under one configuration. A request keeps the one that it began with.
pub(crate) struct Api<G: Sync> {
    pub(crate) methods: Methods<G>,
    /// The handle and the server take the steps of `agent` one by one.
    pub(crate) agent: Arc<AgentMethods>,
    /// The handshake reports the gateway's health.
    #[cfg(feature = "server")]
    pub(crate) system: Arc<system::SystemMethods>,
}

impl<G: Clone + Sync + 'static> Api<G> {
    /// Adds the built-in methods to an application's own `methods`.
    pub(crate) fn new(
        mut methods: Methods<G>,
        services: &Services,
        receiver: &Receiver,
        devices: &Arc<DeviceMethods>,
    ) -> Self {
        inspect::add(&mut methods, services);

        let system = Arc::new(system::SystemMethods {
            settings: services.settings.clone(),
            sessions: services.sessions.clone(),
            heartbeats: services.heartbeats.clone(),
            receiver: receiver.clone(),
        });
        methods.add::<wire::HealthParams>(&system, Small);
        methods.add::<wire::StatusParams>(&system, Small);
        methods.add::<wire::AgentsListParams>(&system, Small);
        methods.add::<wire::ModelsListParams>(&system, Small);
        methods.add::<wire::SystemEventParams>(&system, Small);
        methods.add::<wire::WakeParams>(&system, Small);
        methods.add::<wire::LastHeartbeatParams>(&system, Small);
        methods.add::<wire::HeartbeatsListParams>(&system, Small);
        methods.add::<wire::SetHeartbeatsParams>(&system, Small);

        let chat = Arc::new(chat::ChatMethods {
            settings: services.settings.clone(),
            sessions: services.sessions.clone(),
            submitter: services.submitter.clone(),
            tasks: services.tasks.clone(),
            commands: Commands::new(services),
        });
        methods.add::<wire::ChatSendParams>(&chat, Small);
        methods.add::<wire::ChatAbortParams>(&chat, Small);
        methods.add::<wire::ChatHistoryParams>(&chat, Page);
        methods.add::<wire::ChatStartupParams>(&chat, Page);
        methods.add::<wire::SessionsGetParams>(&chat, Page);
        methods.add::<wire::SessionsCreateParams>(&chat, Small);

        let agent = Arc::new(agent::AgentMethods {
            settings: services.settings.clone(),
            sessions: services.sessions.clone(),
            submitter: services.submitter.clone(),
            outbound: services.outbound.clone(),
            commands: Commands::new(services),
        });
        methods.add::<wire::AgentParams>(&agent, Small);
        methods.add::<wire::AgentWaitParams>(&agent, Small);

        let sessions = Arc::new(sessions::SessionMethods {
            settings: services.settings.clone(),
            sessions: services.sessions.clone(),
            tasks: services.tasks.clone(),
            eraser: services.eraser.clone(),
        });
        methods.add::<wire::SessionsListParams>(&sessions, Page);
        methods.add::<wire::SessionsUsageParams>(&sessions, Page);
        methods.add::<wire::SessionsDescribeParams>(&sessions, Small);
        methods.add::<wire::SessionsPatchParams>(&sessions, Small);
        methods.add::<wire::SessionsResetParams>(&sessions, Small);
        methods.add::<wire::SessionsDeleteParams>(&sessions, Small);
        methods.add::<wire::SessionsCompactParams>(&sessions, Small);

        let runs = Arc::new(runs::RunMethods {
            sessions: services.sessions.clone(),
            tasks: services.tasks.clone(),
        });
        methods.add::<wire::RunsListParams>(&runs, Page);
        methods.add::<wire::RunsGetParams>(&runs, Page);
        methods.add::<wire::RunsAbortParams>(&runs, Small);

        let spending = Arc::new(spending::SpendingMethods {
            settings: services.settings.clone(),
            meter: services.meter.clone(),
        });
        methods.add::<wire::SpendingParams>(&spending, Small);

        let send = Arc::new(send::SendMethods {
            settings: services.settings.clone(),
            sessions: services.sessions.clone(),
            outbound: services.outbound.clone(),
        });
        methods.add::<wire::SendParams>(&send, Small);
        methods.add::<wire::MessageActionParams>(&send, Small);
        methods.add::<wire::OutboxListParams>(&send, Page);
        methods.add::<wire::OutboxRetryParams>(&send, Small);

        let channels = Arc::new(channels::ChannelMethods {
            settings: services.settings.clone(),
            sessions: services.sessions.clone(),
            access: services.access.clone(),
            revoker: services.revoker.clone(),
            courier: services.outbound.courier.clone(),
            receiver: receiver.clone(),
        });
        methods.add::<wire::ChannelsStatusParams>(&channels, Small);
        methods.add::<wire::PairingListParams>(&channels, Small);
        methods.add::<wire::PairingApproveParams>(&channels, Small);
        methods.add::<wire::PairingDismissParams>(&channels, Small);
        methods.add::<wire::PairingRevokeParams>(&channels, Small);

        let approvals =
            Arc::new(approvals::ApprovalMethods { approvals: services.approvals.clone() });
        methods.add::<wire::ApprovalListParams>(&approvals, Small);
        methods.add::<wire::ApprovalGetParams>(&approvals, Small);
        methods.add::<wire::ApprovalRequestParams>(&approvals, Small);
        methods.add::<wire::ApprovalWaitParams>(&approvals, Small);
        methods.add::<wire::ApprovalResolveParams>(&approvals, Small);

        methods.add::<wire::PresenceParams>(devices, Small);
        methods.add::<wire::DevicePairListParams>(devices, Small);
        methods.add::<wire::DevicePairApproveParams>(devices, Small);
        methods.add::<wire::DevicePairRejectParams>(devices, Small);
        methods.add::<wire::DevicePairRemoveParams>(devices, Small);
        methods.add::<wire::DeviceTokenRevokeParams>(devices, Small);

        #[cfg(feature = "cron")]
        {
            let cron = Arc::new(cron::CronMethods { scheduler: services.scheduler.clone() });
            methods.add::<wire::CronStatusParams>(&cron, Small);
            methods.add::<wire::CronListParams>(&cron, Page);
            methods.add::<wire::CronGetParams>(&cron, Small);
            methods.add::<wire::CronRunsParams>(&cron, Page);
            methods.add::<wire::CronAddParams>(&cron, Small);
            methods.add::<wire::CronUpdateParams>(&cron, Small);
            methods.add::<wire::CronRemoveParams>(&cron, Small);
            methods.add::<wire::CronRunParams>(&cron, Small);
            methods.add::<wire::CronScratchGetParams>(&cron, Small);
            methods.add::<wire::CronScratchSetParams>(&cron, Small);
        }

        Self {
            methods,
            agent,
            #[cfg(feature = "server")]
            system,
        }
    }
}
