//! A support service for many shops: a typed classification, events that resume, a refund behind an
//! approval, a wait for a webhook, an export and an erase. It then plays a customer against itself.

use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequestParts, Path, State};
use axum::http::{HeaderMap, StatusCode, request::Parts};
use axum::response::{IntoResponse, Response, Sse, sse};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use cheliped::types::ToolChoice;
use cheliped::worker::{BoxError, ModelRequest, PromptMessage};
use cheliped::{AgentDefinition, Gateway, Input, ReplyError, Reviewer, User, sqlite::Sqlite};
use cheliped::{ToolContext, ToolError, ToolOutput, tool_fn};
use cheliped_testkit::{Reply, ScriptedModel};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

const WEEK: Duration = Duration::from_hours(7 * 24);

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
enum Topic {
    Billing,
    Shipping,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Refund {
    /// The amount, in cents.
    cents: u32,
}

/// Stands for a bank, which pays once for each key and later calls the webhook with it.
type Bank = mpsc::UnboundedSender<(String, String)>;

async fn refund(bank: Bank, args: Refund, cx: ToolContext) -> Result<ToolOutput, ToolError> {
    let customer = cx.user().ok_or_else(|| ToolError::new("only a customer gets a refund"))?;
    let Topic::Billing = cx.context()? else { return Err(ToolError::new("not a billing ticket")) };
    bank.send((cx.call_key().to_string(), format!("{} cents to {}", args.cents, customer.id)))?;
    Ok(ToolOutput::deferred(WEEK))
}

async fn start(bank: Bank, folder: &std::path::Path) -> Result<Gateway, BoxError> {
    let refund =
        tool_fn("refund", "Refunds a payment.", move |args, cx| refund(bank.clone(), args, cx));
    let builder = Gateway::builder()
        .store(Sqlite::open(folder.join("support.db")).await?)
        .model("demo", ScriptedModel::new(script))
        .tool(refund.idempotent().needs_approval("A refund moves money.", WEEK))
        .agents(async |request| {
            // A real service reads the shop's prompt, API key and caps from its database here.
            let role = format!("You answer for the shop {}.", request.tenant);
            Ok(Some(AgentDefinition::new().instructions(role)))
        });
    Ok(builder.retention(52 * WEEK).start().await?)
}

/// The logged-in customer. A real service verifies a cookie or a token here.
struct Customer(User);

impl FromRequestParts<Gateway> for Customer {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, gateway: &Gateway) -> Result<Self, Problem> {
        let login = header(&parts.headers, "x-login").and_then(|login| login.split_once('/'));
        let (shop, id) = login.ok_or(Problem(StatusCode::UNAUTHORIZED, "log in".into()))?;
        Ok(Self(gateway.user(shop, id)))
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

struct Problem(StatusCode, String);

impl<E: Into<ReplyError>> From<E> for Problem {
    fn from(error: E) -> Self {
        let error = error.into();
        let status = match &error {
            ReplyError::Wait(error) => StatusCode::from_u16(error.http_status()).ok(),
            _ => None,
        };
        Self(status.unwrap_or(StatusCode::BAD_GATEWAY), error.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

/// Returns the id of the run. A retry with the same request id gets the same run.
async fn write(
    Customer(user): Customer,
    Path((ticket, request)): Path<(String, String)>,
    text: String,
) -> Result<String, Problem> {
    let triage = Input::text(&text).key(format!("triage {request}")).tool_choice(ToolChoice::None);
    let topic: Topic = user.conversation(&format!("triage {ticket}")).ask(triage).await?;
    let input = Input::text(text).key(format!("answer {request}")).context(&topic);
    Ok(user.conversation(&format!("ticket {ticket}")).send(input).await?.id().into())
}

async fn events(
    Customer(user): Customer,
    Path(run): Path<String>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Problem> {
    let events = user.run(&run).await?.events_after(header(&headers, "last-event-id"))?;
    Ok(Sse::new(
        events
            .map_err(axum::Error::new)
            .and_then(async |item| sse::Event::default().id(item.cursor).json_data(item.event)),
    ))
}

async fn export(Customer(user): Customer) -> Body {
    let lines = user.export().map(|item| Ok::<_, BoxError>(serde_json::to_string(&item?)? + "\n"));
    Body::from_stream(lines)
}

fn routes(gateway: Gateway) -> Router {
    let erase = async |Customer(user): Customer| user.erase().await.map_err(Problem::from);
    // A real service puts these three behind its staff's login and its bank's signature.
    let approvals = async |State(gateway): State<Gateway>, Path(shop): Path<String>| {
        gateway.tenant(&shop).approvals().await.map(Json).map_err(Problem::from)
    };
    let approve = async |State(gateway): State<Gateway>,
                         Path((shop, id)): Path<(String, String)>| {
        let by = Reviewer::new("staff-1").reason("It was charged twice.");
        gateway.tenant(&shop).approve(&id, by).await.map_err(Problem::from)
    };
    let paid = async |State(gateway): State<Gateway>, Path(key): Path<String>, receipt: String| {
        gateway.resolve(&key, receipt).await.map_err(Problem::from)
    };
    Router::new()
        .route("/tickets/{ticket}/{request}", post(write))
        .route("/runs/{run}", get(events))
        .route("/me", delete(erase).get(export))
        .route("/staff/{shop}", get(approvals))
        .route("/staff/{shop}/{approval}", post(approve))
        .route("/bank/{key}", post(paid))
        .with_state(gateway)
}

/// Stands for a model, so that the example needs no key.
fn script(request: &ModelRequest) -> Reply {
    match request.messages.last() {
        _ if request.output_schema.is_some() => Reply::text(r#"{"value":"Billing"}"#),
        Some(PromptMessage::ToolResult(result)) => Reply::text(format!("Done: {}.", result.text)),
        _ => Reply::default().call("refund", r#"{"cents":1999}"#),
    }
}

/// Reads events up to the first that has `wanted`, hangs up, and returns that event's id.
async fn read_until(mut events: reqwest::Response, wanted: &str) -> Result<String, BoxError> {
    let mut text = String::new();
    while !(text.contains(wanted) && text.ends_with("\n\n")) {
        text += str::from_utf8(&events.chunk().await?.ok_or("the events have ended")?)?;
    }
    Ok(text.lines().rev().find_map(|line| line.strip_prefix("id: ")).ok_or("no id")?.into())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (folder, (bank, mut payments)) = (tempfile::tempdir()?, mpsc::unbounded_channel());
    let gateway = start(bank, folder.path()).await?;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let base = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, routes(gateway.clone())).into_future());

    let client = cheliped_http::builder(&base.parse()?).await?.build()?;
    let call = |login: &str, method: reqwest::Method, path: &str| {
        client.request(method, format!("{base}{path}")).header("x-login", login)
    };
    let get = |path: &str| call("acme/cus_1", reqwest::Method::GET, path);
    let post = |path: &str| call("acme/cus_1", reqwest::Method::POST, path);

    let run = post("/tickets/1001/r1").body("I was charged twice.").send().await?.text().await?;
    let run = format!("/runs/{run}");
    let cursor = read_until(get(&run).send().await?, "approvalNeeded").await?;
    assert_eq!(call("acme/cus_2", reqwest::Method::GET, &run).send().await?.status(), 404);

    let waiting = get("/staff/acme").send().await?.text().await?;
    let [approval]: [cheliped::app::Approval; 1] = serde_json::from_str(&waiting)?;
    assert_eq!(approval.arguments::<Refund>()?.cents, 1999);
    post(&format!("/staff/acme/{}", approval.id)).send().await?.error_for_status()?;
    let (key, receipt) = payments.recv().await.ok_or("nothing was paid")?;
    post(&format!("/bank/{key}")).body(receipt).send().await?.error_for_status()?;

    let rest = get(&run).header("last-event-id", cursor).send().await?.text().await?;
    println!("{rest}");
    assert!(rest.contains("Done: 1999 cents to cus_1.") && !rest.contains("I was charged twice."));
    assert!(get("/me").send().await?.text().await?.contains("staff-1"));
    call("acme/cus_1", reqwest::Method::DELETE, "/me").send().await?.error_for_status()?;
    assert_eq!(get("/me").send().await?.text().await?, "");
    gateway.shutdown(Duration::from_secs(5)).await;
    Ok(())
}
