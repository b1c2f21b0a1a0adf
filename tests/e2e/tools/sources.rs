use std::sync::atomic::{AtomicBool, Ordering};

use cheliped::worker::{BoxError, Exposure, LoginStep, Plugin, Registry, ToolSource, Toolset};

use super::*;

/// Has `send` and `erase` once somebody has logged in.
struct Mail {
    exposure: Exposure,
    is_logged_in: AtomicBool,
}

impl Plugin for Mail {
    fn name(&self) -> &str {
        "mail"
    }

    fn register(self, registry: &mut Registry) -> Result<(), BoxError> {
        registry.tool_source("My Mail", self);
        Ok(())
    }
}

#[cheliped::async_trait]
impl ToolSource for Mail {
    async fn toolset(&self, _: &ToolContext) -> Arc<Toolset> {
        let mut set = Toolset::default();
        (set.about, set.exposure, set.has_login) = ("For letters.".into(), self.exposure, true);
        if self.is_logged_in.load(Ordering::SeqCst) {
            set.tools = ["send", "erase"]
                .map(|name| ToolSpec::new(name, "Does it.", json!({ "type": "object" })))
                .into();
        } else {
            set.problem = Some("log in first".into());
        }
        set.into()
    }

    async fn call(&self, tool: &str, args: &str, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        Ok(format!("{tool} {args}").into())
    }

    async fn login(&self, step: LoginStep, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        self.is_logged_in.store(step == LoginStep::Check, Ordering::SeqCst);
        Ok(step.as_str().into())
    }
}

async fn start(exposure: Exposure, deny: &[&str]) -> World {
    let parts = Parts::new(json!({ "tools": { "policy": { "deny": deny } } })).script(follow);
    parts
        .start_with(|builder| {
            builder.plugin(Mail { exposure, is_logged_in: false.into() }).tool(Probe::new("exec"))
        })
        .await
}

#[tokio::test(start_paused = true)]
async fn a_login_changes_the_tools_within_the_turn() {
    let mut world = start(Exposure::Tools, &["*__erase"]).await;
    let reply = world
        .chat("main", &calls(json!([["my-mail_login_check", {}], ["my-mail__send", { "to": 1 }]])))
        .await;
    assert_eq!(reply, "check\nsend {\"to\":1}");
    assert_has(
        &texts(&world.parts.model.requests()[0])[0],
        "The tools of my-mail are unavailable: log in first",
    );
    assert_eq!(
        offered(&world),
        ["exec", "my-mail__send", "my-mail_login", "my-mail_login_check", "my-mail_logout", "nap"]
    );
    assert_eq!(&*world.last_request().tools[1].description, "For letters. Does it.");
}

#[tokio::test(start_paused = true)]
async fn as_a_command_it_is_under_the_same_policy() {
    let mut world = start(Exposure::Commands, &["*__erase"]).await;
    let lines = [
        json!(["my-mail", "", "auth", "check"]),
        json!(["my-mail", "{\"to\":1}", "send"]),
        json!(["my-mail", "", "erase"]),
        json!(["my-mail", "", "send", "--schema"]),
        json!(["my-mail", "", "--help"]),
    ];
    let reply = world
        .chat("main", &calls(lines.into_iter().map(|line| json!(["exec", line])).collect()))
        .await;
    for part in [
        "check\nsend {\"to\":1}\n",
        "unknown or forbidden",
        "\n{\"type\":\"object\"}\n",
        "send: Does it.",
        "auth logout",
    ] {
        assert_has(&reply, part);
    }
    assert!(!reply.contains("erase"));
    assert_eq!(offered(&world), ["exec", "nap"]);
    assert_has(world.last_request().system, "- my-mail: For letters.");

    let mut without_shell = start(Exposure::Commands, &["exec"]).await;
    without_shell.chat("main", "hi").await;
    assert_eq!(offered(&without_shell)[0], "my-mail_login");
}
