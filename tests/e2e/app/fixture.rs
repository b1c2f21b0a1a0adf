//! The story of the fixtures that hold a tenant's data, and what a later release must make of them.

use cheliped::admission::RunQuery;
use cheliped::app::File;
use cheliped::gateway::Store;
use cheliped::types::{ClientTool, FailureKind};
use cheliped::worker::ModelError;
use cheliped_testkit::TestClock;

use super::*;
use crate::formats::until;
use crate::models::picture;

/// Where the story leaves the keys of the calls that it has started.
const KEYS: &str = "test/call-keys";

/// The model refuses images, and answers `later` with `late_reply`.
async fn start(
    store: Arc<dyn Store>,
    clock: Arc<TestClock>,
    stall: FnTool<Work>,
    late_reply: Reply,
) -> App {
    let script = move |request: &ModelRequest| match &request.messages[0] {
        _ if request.output_schema.is_some() => Reply::text(r#"{"value":7}"#),
        PromptMessage::User(input) if !input.images.is_empty() => {
            Reply::failure(FailureKind::Format)
        }
        PromptMessage::User(input) if input.text == "later" => late_reply.clone(),
        _ => at_once(request),
    };
    let parts = Parts { store, clock, ..parts(json!({})).script(script) };
    App::start(parts, |builder| builder.tool(stall.idempotent())).await
}

fn question() -> Input {
    Input::text("How many?").file(File::new("list.bin", vec![0, 255])).key("count").temperature(0.5)
}

/// Returns the gateway, still at work, so that a copy of the store is what a crash would leave.
pub(crate) async fn play(store: Arc<dyn Store>, clock: Arc<TestClock>) -> Gateway {
    let (started, mut stalled) = tokio::sync::mpsc::unbounded_channel();
    let stall = tool_fn("stall", "Works.", move |_, cx: ToolContext| {
        started.send(cx.call_key().to_string()).unwrap();
        std::future::pending::<Result<String, ToolError>>()
    });
    let mut limited = ModelError::new(FailureKind::RateLimit, "slow down");
    limited.retry_after = Some(secs(300));
    let app = start(store.clone(), clock, stall, Reply::default().fail(limited)).await;
    let ann = app.ann();
    let begin = async |chat, tool: &str| {
        let input = Input::text(calls(json!([[tool, {}], ["context", {}]]))).context(&["pro"]);
        ann.conversation(chat).send(input).await.unwrap()
    };
    let needs_approval = |event: &RunEvent| matches!(event, RunEvent::ApprovalNeeded(_));

    assert_eq!(ann.conversation("typed").ask::<u8>(question()).await.unwrap(), 7);
    let denied = begin("denied", "refund").await;
    read_until(&mut denied.events(), needs_approval).await;
    let reviewer = Reviewer::new("sam").reason("Too much.");
    ann.deny(&ann.approvals().await.unwrap()[0].id, reviewer).await.unwrap();
    denied.reply().await.unwrap();

    let gif = picture(4, image::ImageFormat::Gif);
    say(&ann.conversation("repaired"), Input::text("look").file(gif)).await;
    ann.conversation("postponed").send("later").await.unwrap();
    let is_postponed = async || {
        let runs = store.list_runs(RunQuery::open(9)).await.unwrap();
        runs.iter().find_map(|run| run.postponed_ms)
    };
    until("the outage", is_postponed).await;
    read_until(&mut begin("asking", "refund").await.events(), needs_approval).await;
    let is_deferred = |event: &RunEvent| matches!(event, RunEvent::CallDeferred(_));
    read_until(&mut begin("waiting", "wait").await.events(), is_deferred).await;
    let tool = ClientTool::new("pick", "Asks the page.", serde_json::Map::new());
    let input = Input::text(calls(json!([["pick", {}]]))).client_tool(tool).client_id("m-1");
    read_until(&mut ann.conversation("page").send(input).await.unwrap().events(), is_deferred)
        .await;
    begin("stalled", "stall").await;
    let keys = [app.desk.keys().remove(0), stalled.recv().await.unwrap()];
    store.put_blob(KEYS, serde_json::to_vec(&keys).unwrap().into(), None).await.unwrap();
    app.gateway
}

pub(crate) async fn check(store: Arc<dyn Store>, clock: Arc<TestClock>) {
    let keys = store.blob(KEYS).await.unwrap().unwrap();
    let [deferred, interrupted]: [String; 2] = serde_json::from_slice(&keys).unwrap();
    let stall = tool_fn("stall", "Works.", async |_, cx| Ok(cx.call_key().to_string()));
    let app = start(store, clock, stall, Reply::text("at last")).await;
    let ann = app.ann();
    let reply = async |chat| {
        let run = messages(&ann.conversation(chat)).await.remove(0).run.unwrap();
        app.reply(&run).await
    };

    let typed = ann.conversation("typed");
    assert_eq!(typed.ask::<u8>(question()).await.unwrap(), 7);
    let [asked, _] = messages(&typed).await.try_into().unwrap();
    assert_eq!(typed.file(&asked.files[0].blob).await.unwrap()[..], [0, 255]);
    let denied = messages(&ann.conversation("denied")).await;
    let decision = denied.into_iter().find_map(|message| message.decision).unwrap();
    assert!(!decision.is_allowed);
    assert_eq!([decision.by.unwrap(), decision.reason.unwrap()], ["sam", "Too much."]);

    let tenant = app.gateway.tenant("acme");
    let [approval] = tenant.approvals().await.unwrap().try_into().unwrap();
    tenant.approve(&approval.id, Reviewer::new("sam")).await.unwrap();
    app.gateway.resolve(&deferred, "paid").await.unwrap();
    for (chat, result) in [("asking", "took 0"), ("waiting", "paid"), ("stalled", &interrupted)] {
        assert_eq!(reply(chat).await, format!("{result}\nann has pro"));
    }

    let asked = messages(&ann.conversation("page")).await.remove(0);
    assert_eq!(asked.client_id.as_deref(), Some("m-1"));
    let waits = ann.run(&asked.run.unwrap()).await.unwrap().waits().await.unwrap();
    ann.resolve(waits.calls[0].key.as_ref().unwrap().as_str(), "blue").await.unwrap();
    assert_eq!(reply("page").await, "blue");

    assert_eq!(reply("postponed").await, "at last");
    let asked = app.parts.model.requests().len();
    assert_eq!(say(&ann.conversation("repaired"), "again").await, "re again");
    assert_eq!(app.parts.model.requests().len(), asked + 1);

    assert_eq!(ann.conversations(None, 9).await.unwrap().items.len(), 8);
    tenant.erase().await.unwrap();
    assert!(ann.export().recv().await.unwrap().is_none());
}
