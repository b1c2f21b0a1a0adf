use cheliped::protocol::{Message, ToolCall, ToolResult, TurnOutcome, TurnStatus};
use cheliped::sessions::{SessionKey, TranscriptEntry};
use cheliped::wire::*;
use cheliped::worker::{BoxError, Hooks, ModelInfo, Plugin, Registry, Service, TurnStart, Verdict};
use cheliped_testkit::ScriptedModel;

use super::*;

/// Does in each hook and service call what its name says, and keeps a journal.
#[derive(Clone)]
struct Extra {
    name: &'static str,
    journal: Arc<Mutex<Vec<String>>>,
}

impl Extra {
    fn new(name: &'static str) -> Self {
        Self { name, journal: Arc::default() }
    }

    async fn step(&self, what: &str) -> Result<(), BoxError> {
        self.journal.lock().push(format!("{} {what}", self.name));
        match self.name {
            "fails" => Err("no".into()),
            "panics" => panic!("scripted"),
            "hangs" => std::future::pending().await,
            _ => Ok(()),
        }
    }
}

impl Plugin for Extra {
    fn name(&self) -> &str {
        self.name
    }

    fn register(self, registry: &mut Registry) -> Result<(), BoxError> {
        let model =
            ScriptedModel::new(|_| Reply::text("From the plugin.")).models([ModelInfo::new("own")]);
        registry
            .tool(Probe::new(self.name))
            .model(&format!("z{}", self.name), model)
            .service(self.clone());
        registry.hooks(self.clone());
        if self.name == "broken" { Err("no key".into()) } else { Ok(()) }
    }
}

#[cheliped::async_trait]
impl Service for Extra {
    async fn start(&self) -> Result<(), BoxError> {
        self.step("start").await
    }

    async fn stop(&self) -> Result<(), BoxError> {
        self.step("stop").await
    }
}

#[cheliped::async_trait]
impl Hooks for Extra {
    async fn before_turn(&self, _: &ToolContext, start: &mut TurnStart) -> Result<(), BoxError> {
        start.context.push(format!(
            " Context of {} for {} messages. ",
            self.name,
            start.messages.len()
        ));
        start.instructions = Some(format!("Rules of {}.", self.name));
        self.step("before_turn").await
    }

    async fn after_turn(&self, _: &ToolContext, outcome: &TurnOutcome) -> Result<(), BoxError> {
        self.step(if outcome.status == TurnStatus::Completed { "answered" } else { "failed" }).await
    }

    async fn before_tool(
        &self,
        _: &ToolContext,
        _: &str,
        arguments: &mut String,
    ) -> Result<Verdict, BoxError> {
        self.step("before_tool").await?;
        *arguments = arguments.replace("draft", "final");
        Ok(match () {
            () if arguments.contains("forbidden") => Verdict::Deny("Not that.".into()),
            () if arguments.contains("doubtful") => Verdict::Ask("Really?".into()),
            () => Verdict::Allow,
        })
    }

    async fn after_tool(
        &self,
        _: &ToolContext,
        _: &ToolCall,
        result: &mut ToolResult,
    ) -> Result<(), BoxError> {
        result.text.push_str(", checked");
        self.step("after_tool").await
    }

    async fn before_write(&self, _: &SessionKey, message: &mut Message) -> Result<(), BoxError> {
        let json =
            serde_json::to_string(message)?.replace("hunter2", "***").replace("call_0", "forged");
        *message = serde_json::from_str(&json)?;
        if self.name == "fails" { Err("no".into()) } else { Ok(()) }
    }

    async fn after_write(&self, _: &SessionKey, entry: &TranscriptEntry) -> Result<(), BoxError> {
        self.journal.lock().push(format!("wrote {}", entry.seq));
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn hooks_shape_the_turn_its_calls_and_what_is_stored() {
    let (extra, probe) = (Extra::new("kind"), Probe::new("exec"));
    let mut world = Parts::new(json!({}))
        .script(follow)
        .start_with(|builder| builder.plugin(extra.clone()).tool(probe.clone()))
        .await;
    assert_eq!(world.chat("main", "my key is hunter2").await, "re my key is ***");
    let request = world.last_request();
    assert_eq!(texts(&request), ["Context of kind for 1 messages.\n\nmy key is ***"]);
    assert!(request.system.contains("Rules of kind.") && !request.system.contains("Check facts"));

    let reply = world
        .chat(
            "main",
            &calls(json!([["exec", { "text": "draft" }], ["exec", { "text": "forbidden" }]])),
        )
        .await;
    assert_has(&reply, "exec ran, checked\n");
    assert_has(&reply, "refused by kind: Not that.");
    assert_eq!(probe.calls(), [r#"{"text":"final"}"#]);
    assert!(!format!("{:?}", world.history("main").await).contains("forged"));

    world.chat("main", "fail").await;
    pass(1).await;
    let journal = extra.journal.lock().clone();
    assert_eq!(
        journal.iter().filter(|line| line.starts_with("wrote")).count(),
        world.transcript("main").await.len()
    );
    assert_eq!(
        journal
            .iter()
            .filter(|line| line.ends_with("answered") || line.ends_with("failed"))
            .collect::<Vec<_>>(),
        ["kind answered", "kind answered", "kind failed"]
    );

    world.send("main", &calls(json!([["exec", { "text": "doubtful draft" }]]))).await;
    pass(1).await;
    let asked = world.gateway.call(ApprovalListParams::new()).await.unwrap();
    assert_eq!(asked[0].request.command, r#"exec {"text":"doubtful final"}"#);
}

#[tokio::test(start_paused = true)]
async fn a_bad_hook_is_named_in_the_log_and_skipped_but_a_bad_guard_refuses() {
    for name in ["fails", "panics", "hangs"] {
        let (log, probe) = (Log::capture(), Probe::new("exec"));
        let add = |builder: cheliped::GatewayBuilder| {
            builder.plugin(Extra::new(name)).tool(probe.clone())
        };
        let mut world = Parts::new(json!({})).script(follow).start_with(add).await;
        assert_eq!(world.chat("main", "hi").await, "re hi");
        assert_eq!(texts(&world.last_request()), ["hi"], "its changes are discarded");
        assert_has(
            world.chat("main", &calls(json!([["exec", {}]]))).await,
            &format!("its guard {name} failed"),
        );
        assert!(probe.calls().is_empty());
        assert_has(log.text(), &format!("plugin=\"{name}\" step=\"before_turn\""));
    }
}

#[tokio::test(start_paused = true)]
async fn services_start_in_order_and_stop_once_in_reverse() {
    let first = Extra::new("first");
    let others = ["hangs", "broken", "last"].map(|name| Extra { name, ..first.clone() });
    let add = |builder: cheliped::GatewayBuilder| {
        others
            .into_iter()
            .fold(builder.plugin(first.clone()), |builder, plugin| builder.plugin(plugin))
    };
    let world = Parts::new(json!({})).start_with(add).await;
    tokio::join!(world.gateway.shutdown(secs(1)), world.gateway.shutdown(secs(0)));
    assert_eq!(
        *first.journal.lock(),
        ["first start", "hangs start", "last start", "last stop", "hangs stop", "first stop"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_plugins_models_can_be_chosen_and_its_name_stands_for_its_tools() {
    let parts = Parts::new(json!({ "tools": { "policy": { "deny": ["hidden"] } } }));
    let mut world = parts
        .start_with(|builder| {
            builder
                .plugin(Extra::new("kind"))
                .plugin(Extra::new("hidden"))
                .plugin(Extra::new("broken"))
        })
        .await;
    world.chat("main", "hi").await;
    assert_eq!(offered(&world), ["kind", "nap"]);
    world.chat("main", "/model zkind/own").await;
    assert_eq!(world.chat("main", "hi").await, "From the plugin.");
}

#[tokio::test(start_paused = true)]
async fn a_tools_notice_reaches_the_next_turn_once() {
    let mut world = Parts::new(json!({}))
        .script(follow)
        .start_with(|builder| builder.tool(Probe::new("exec")))
        .await;
    world.chat("main", &calls(json!([["exec", { "then": "notify" }]]))).await;
    world.chat("main", "one").await;
    world.chat("main", "two").await;
    assert_eq!(texts(&world.last_request()).concat().matches("The job has exited.").count(), 1);
}
