//! The `message` tool.

use cheliped_delivery::{Address, Delivery, DeliveryState, RouteError, reply};
use cheliped_types::{Arrival, ReplyPayload, Route, SentMessage, ToolEffect};
use cheliped_worker::{ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{GatewayTool, Tools, TurnKind};
use crate::error::Error;
use crate::input::given;
use crate::settings::Settings;
use crate::tasks::CallingRun;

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
    fn route(&self, tools: &Tools, own: Option<&Route>) -> Result<Route, RouteError> {
        let [channel, to, account_id, thread_id] =
            [&self.channel, &self.target, &self.account_id, &self.thread_id]
                .map(|part| given(part).map(str::to_owned));
        let address =
            Address::new().channel(channel).to(to).account_id(account_id).thread_id(thread_id);
        tools.settings.accounts.resolve(&address, own)
    }
}

impl GatewayTool for Message {
    const NAME: &str = "message";
    const DESCRIPTION: &str =
        "Sends a message to a chat now. If it was your whole answer, end the turn with NO_REPLY.";

    fn is_useful(settings: &Settings, _: TurnKind) -> bool {
        settings.has_message_tool()
    }

    async fn run(self, tools: &Tools, calling: &CallingRun<'_>) -> Result<ToolOutput, ToolError> {
        if given(&self.action).is_some_and(|action| action != "send") {
            return Err(ToolError::new("the only action is send"));
        }
        let run = calling.attempt.run();
        let own = run.request.lineage().find_map(|request| request.deliver_to.as_ref());
        let route = self.route(tools, own);
        if !calling.principal.is_owner() && (own.is_none() || route.as_ref().ok() != own) {
            return Err(ToolError::new(
                "this turn may write only to its own chat; leave the target out",
            ));
        }
        let route = route?;
        let reach = &tools.settings.config.tools.message.cross_context;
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
        let context = tools.settings.worker.tool_context(
            run.key(),
            &run.session,
            calling.principal,
            calling.spec,
        );
        let problems = tools.outbound.attach_files(&context, &mut payload, addresses).await;
        if let Some(problem) = problems
            .into_iter()
            .next()
            .or(payload.is_empty().then(|| "give a message or media".into()))
        {
            return Err(ToolError::new(format!("nothing was sent: {problem}")));
        }
        let answered = run.request.message_id.clone().filter(|_| own == Some(&route));
        let said_here = (own == Some(&route)).then(|| payload.text.clone());
        if said_here.is_some() {
            tools.outbound.courier.withdraw_preview(&run.request.delivery_key(0), &route).await;
        }
        let key = format!("tool:{}", uuid::Uuid::new_v4());
        let delivery = Delivery::pending(&key, route, payload, tools.sessions.now())
            .agent(run.session.agent())
            .sessions(run.session_names())
            .answers(Vec::from_iter(answered));
        tools.outbound.courier.enqueue(delivery).await.map_err(|error| {
            ToolError::new(format!("it may or may not be sent: {}", Error::from(error)))
        })?;
        // The message is stored, so it is on its way even if the store cannot be read now.
        let delivery = tools.outbound.await_delivery(&key).await.ok().flatten();
        let (status, arrival) =
            match delivery.as_ref().map(|it| it.state).filter(|it| !it.is_open()) {
                None => ("queued", Some(Arrival::Queued)),
                Some(DeliveryState::Sent) => ("sent", Some(Arrival::Confirmed)),
                Some(DeliveryState::Unknown) => ("unknown", Some(Arrival::Unknown)),
                Some(other) => (other.as_str(), None),
            };
        let count = delivery.as_ref().map_or(0, |delivery| delivery.receipts().count());
        let error = delivery.and_then(|delivery| delivery.error);
        let result = json!({ "status": status, "resultCount": count, "error": error });
        let mut output = ToolOutput::from(result.to_string());
        let sent = said_here.zip(arrival).map(|(text, arrival)| SentMessage::new(text, arrival));
        output.effects.extend(sent.map(ToolEffect::Messaged));
        Ok(output)
    }
}
