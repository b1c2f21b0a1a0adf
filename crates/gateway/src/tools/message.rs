//! The `message` tool.

use cheliped_delivery::{Address, Delivery, DeliveryState, RouteError, reply};
use cheliped_protocol::wire::DeliveryStatus;
use cheliped_types::{ReplyPayload, Route, ToolCall, ToolResult};
use cheliped_worker::{ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Calling, GatewayTool, Setup};
use crate::channels::{attach_files, delivery_status};
use crate::core::Core;
use crate::methods::input::given;
use crate::methods::send::await_delivery;
use crate::methods::store_failed;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Message {
    message: Option<String>,
    /// A workspace file or an https address.
    #[serde(alias = "path", alias = "filePath", alias = "mediaUrl")]
    media: Option<String>,
    /// This chat by default.
    #[serde(alias = "to")]
    target: Option<String>,
    channel: Option<String>,
    account_id: Option<String>,
    thread_id: Option<String>,
    #[schemars(skip)]
    reply_to: Option<String>,
    #[schemars(skip)]
    action: Option<String>,
}

impl Message {
    /// Without a chat of its `own` it has to name one: the session's last may be somebody else's.
    fn route(&self, core: &Core, own: Option<&Route>) -> Result<Route, RouteError> {
        let [channel, to, account_id, thread_id] =
            [&self.channel, &self.target, &self.account_id, &self.thread_id]
                .map(|part| given(part).map(str::to_owned));
        let address =
            Address::new().channel(channel).to(to).account_id(account_id).thread_id(thread_id);
        core.courier.accounts().resolve(&address, own)
    }
}

/// If `call` has left a message for the run's `own` chat, whether the channel has confirmed it.
pub(crate) fn sent_to(
    core: &Core,
    own: &Route,
    call: &ToolCall,
    result: &ToolResult,
) -> Option<bool> {
    let route =
        serde_json::from_str::<Message>(&call.arguments).ok()?.route(core, Some(own)).ok()?;
    let status = serde_json::from_str::<DeliveryStatus>(&result.text).ok()?.status;
    (route == *own && ["sent", "queued"].contains(&status.as_str())).then(|| status == "sent")
}

impl GatewayTool for Message {
    const NAME: &str = "message";
    const DESCRIPTION: &str =
        "Sends a message to a chat now. If it was your whole answer, end the turn with NO_REPLY.";

    fn is_useful(setup: Setup<'_>) -> bool {
        setup.has_gateway_tools && setup.has_channels
    }

    async fn run(self, core: &Core, calling: &Calling<'_>) -> Result<ToolOutput, ToolError> {
        if given(&self.action).is_some_and(|action| action != "send") {
            return Err(ToolError::new("the only action is send"));
        }
        let run = calling.attempt.run();
        let own = run.request.lineage().find_map(|request| request.deliver_to.as_ref());
        let route = self.route(core, own);
        if !calling.principal.is_owner() && (own.is_none() || route.as_ref().ok() != own) {
            return Err(ToolError::new(
                "this turn may write only to its own chat; leave the target out",
            ));
        }
        let route = route?;
        let reach = &core.config.tools.message.cross_context;
        if let Some(own) = own.filter(|own| own.to != route.to || own.channel != route.channel) {
            let (is_allowed, key) = match own.channel == route.channel {
                true => (reach.allow_within_provider != Some(false), "allowWithinProvider"),
                false => (reach.allow_across_providers, "allowAcrossProviders"),
            };
            if !is_allowed {
                return Err(ToolError::new(format!(
                    "this turn may not write to that chat (tools.message.crossContext.{key})"
                )));
            }
        }

        let mut payload =
            ReplyPayload::new(self.message.unwrap_or_default()).reply_to_id(self.reply_to);
        let mut addresses = reply::apply_directives(&mut payload);
        addresses.extend(given(&self.media).map(Into::into));
        let context =
            core.worker.tool_context(run.key(), &run.session, calling.principal, calling.spec);
        let problems = attach_files(core, &context, &mut payload, addresses).await;
        if let Some(problem) = problems
            .into_iter()
            .next()
            .or(payload.is_empty().then(|| "give a message or media".into()))
        {
            return Err(ToolError::new(format!("nothing was sent: {problem}")));
        }
        let answered = run.request.message_id.clone().filter(|_| own == Some(&route));
        if own == Some(&route) {
            calling.said.lock().push(payload.text.clone());
            core.courier.withdraw_preview(&run.request.delivery_key(0), &route).await;
        }
        let key = format!("tool:{}", uuid::Uuid::new_v4());
        let delivery = Delivery::pending(&key, route, payload, core.clock.now())
            .agent(run.session.agent().to_owned())
            .sessions(run.session_names())
            .answers(Vec::from_iter(answered));
        core.courier.enqueue(delivery).await.map_err(|error| {
            ToolError::new(format!("it may or may not be sent: {}", store_failed(error)))
        })?;
        let delivery = await_delivery(core, &key).await?;
        if let Some(failed) = delivery.as_ref().filter(|it| it.state == DeliveryState::Failed) {
            calling.said.lock().retain(|said| !failed.payload.text.ends_with(said));
        }
        Ok(serde_json::to_string(&delivery_status(delivery.as_ref()))?.into())
    }
}
