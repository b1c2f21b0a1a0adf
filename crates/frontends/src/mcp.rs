//! An MCP server whose tools are agents. It keeps no session, so any node serves any request.

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::ORIGIN;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, Uri};
use axum::response::Response;
use axum::routing::any;
use axum::{Json, Router};
use cheliped_app::{Conversation, Ending, Input};
use futures::StreamExt;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ErrorCode,
    Implementation, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam,
    ResourceContents, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::attended::Attended;
use crate::files::{self, Inliner};
use crate::frontends::foreign_origin;
use crate::steps::{Step, Steps};
use crate::visit::{self, Visit};
use crate::{Frontends, Refusal};

const MAX_BODY_BYTES: usize = 4 << 20;

type Service = StreamableHttpService<Agents, NeverSessionManager>;

#[derive(Clone)]
struct Agents;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Question {
    message: String,
    conversation: Option<String>,
}

impl Frontends {
    /// An MCP server at `/mcp`, with a tool for each agent that the caller may ask.
    pub fn mcp(&self) -> Router {
        // Origins are checked before, and the login stands in for a list of hosts.
        let mut config = StreamableHttpServerConfig::default().disable_allowed_hosts();
        (config.legacy_session_mode, config.max_request_body_bytes) = (false, MAX_BODY_BYTES);
        let service = Service::new(|| Ok(Agents), Arc::default(), config);
        self.with_cors(
            Router::new().route("/mcp", any(serve)).with_state((self.clone(), Arc::new(service))),
        )
    }
}

async fn serve(
    State((frontends, service)): State<(Frontends, Arc<Service>)>,
    request: Request,
) -> Response {
    let (mut head, body) = request.into_parts();
    let admitted = async {
        if head
            .headers
            .get(ORIGIN)
            .is_some_and(|origin| !is_address(origin) && !frontends.is_listed(origin))
        {
            return Err(foreign_origin());
        }
        let visit = frontends.admit(&head).await?;
        let body = visit.read(body, MAX_BODY_BYTES).await?;
        if !body.is_empty() {
            visit::parse::<IgnoredAny>(&body)?;
        }
        Ok((visit, body))
    };
    match admitted.await {
        Ok((visit, body)) => {
            head.extensions.insert(visit.clone());
            let response = service.handle(Request::from_parts(head, Body::from(body))).await;
            // The request is open until its client has read the response.
            response.map(|body| {
                Body::from_stream(Body::new(body).into_data_stream().inspect(move |_| _ = &visit))
            })
        }
        Err(refusal) => {
            let code = if refusal.status == StatusCode::BAD_REQUEST {
                ErrorCode::PARSE_ERROR
            } else {
                ErrorCode::INVALID_REQUEST
            };
            let error = ErrorData::new(code, refusal.message.clone(), None);
            refusal.respond(Json(json!({ "jsonrpc": "2.0", "id": null, "error": error })))
        }
    }
}

/// Any site can point a name of its own at this server, so MCP lets only an address count as its own.
fn is_address(origin: &HeaderValue) -> bool {
    let origin = Uri::try_from(origin.as_bytes()).unwrap_or_default();
    origin.host().is_some_and(|host| {
        host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    })
}

fn visit_of(context: &RequestContext<RoleServer>) -> Result<Visit, ErrorData> {
    let visit = context.extensions.get::<Parts>().and_then(|head| head.extensions.get::<Visit>());
    visit.cloned().ok_or_else(|| ErrorData::internal_error("the request has no caller", None))
}

/// The names of the caller's tools, and their agents.
async fn tools(visit: &Visit) -> Result<Vec<(String, Option<String>)>, ErrorData> {
    let agents =
        visit.agents().await.map_err(|refusal| ErrorData::internal_error(refusal.message, None))?;
    let named = agents.into_iter().map(|agent| (format!("ask_{agent}"), Some(agent)));
    Ok(named.chain((!visit.is_owner()).then(|| ("ask".into(), None))).collect())
}

impl ServerHandler for Agents {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("cheliped", cheliped_gateway::VERSION))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let properties = json!({
            "message": { "type": "string", "description": "What to tell or ask the agent." },
            "conversation": { "type": "string", "description": "A name that you choose. Calls with the same name continue one conversation. Without it, the call stands alone." },
        });
        let schema = rmcp::model::object(
            json!({ "type": "object", "properties": properties, "required": ["message"] }),
        );
        let tools = tools(&visit_of(&context)?).await?.into_iter().map(|(name, agent)| {
            let whom = agent.map_or_else(|| "the agent".into(), |agent| format!("the agent {agent}"));
            let description = format!("Sends a message to {whom}, which works with its own tools and memory, and returns its answer.");
            Tool::new(name, description, schema.clone())
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let mut visit = visit_of(&context)?;
        let tool = tools(&visit).await?.into_iter().find(|(name, _)| *name == call.name);
        (_, visit.agent) =
            tool.ok_or_else(|| ErrorData::invalid_params("there is no such tool", None))?;
        let asked = ask(&visit, call.arguments.unwrap_or_default().into(), &context);
        let asked = context.ct.run_until_cancelled(asked).await;
        Ok(match asked.ok_or_else(|| ErrorData::internal_error("the call was cancelled", None))? {
            Ok(content) => CallToolResult::success(content),
            Err(refusal) => CallToolResult::error(vec![ContentBlock::text(refusal.message)]),
        }
        .into())
    }
}

async fn ask(
    visit: &Visit,
    arguments: Value,
    context: &RequestContext<RoleServer>,
) -> Result<Vec<ContentBlock>, Refusal> {
    let question =
        Question::deserialize(arguments).map_err(|error| Refusal::invalid("arguments", error))?;
    let input = visit.sign(Input::text(question.message));
    let (conversation, input) = match &question.conversation {
        Some(name) => (visit.conversation("mcp", name).await?, input),
        None => (visit.scratch().await?, input.unrecorded()),
    };
    let mut attended = Attended::send(conversation.clone(), input).await?;
    // The caller is a model, so no approval is put to it.
    let mut steps = Steps::new(&attended.run, &visit.caller.clone().may_approve(false), &[]);
    let mut responses = 0.0;
    loop {
        match steps.next().await? {
            Step::Response(response) => {
                let (Some(token), Some(call)) =
                    (context.meta.get_progress_token(), response.calls.first())
                else {
                    continue;
                };
                responses += 1.0;
                let progress = ProgressNotificationParam::new(token, responses)
                    .with_message(format!("Using {}", call.name));
                let _ = context.peer.notify_progress(progress).await;
            }
            Step::Pause(_) => {
                let why = "the agent has called a tool of its client, which MCP cannot pass on";
                return Err(Refusal::new(StatusCode::CONFLICT, why));
            }
            Step::End(ending) => {
                attended.let_go();
                return answer(&conversation, &ending).await;
            }
            Step::Text(_) | Step::Reset | Step::Result(_) => {}
        }
    }
}

async fn answer(
    conversation: &Conversation,
    ending: &Ending,
) -> Result<Vec<ContentBlock>, Refusal> {
    Refusal::of_ending(ending).map_or(Ok(()), Err)?;
    let mut content = vec![ContentBlock::text(ending.text())];
    content.extend(
        ending
            .cut_by()
            .map(|reason| ContentBlock::text(format!("[The answer is cut off: {reason}.]"))),
    );
    let mut inliner = Inliner::new(conversation);
    for file in files::of_reply(ending) {
        content.push(match inliner.base64(file).await {
            Ok(data) if file.is_image() => ContentBlock::image(data, &file.mime_type),
            Ok(data) => ContentBlock::resource(
                ResourceContents::blob(data, format!("media://{}", file.blob))
                    .with_mime_type(&file.mime_type),
            ),
            Err(why) => ContentBlock::text(why),
        });
    }
    Ok(content)
}
