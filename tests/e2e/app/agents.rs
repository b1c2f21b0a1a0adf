use std::sync::atomic::{AtomicBool, Ordering};

use cheliped::admission::Outcome;
use cheliped::gateway::{Cap, Caps};
use cheliped::types::{FailureKind, Sampling};
use cheliped::worker::{ModelInfo, ToolSource, ToolSpec, Toolset};
use cheliped_testkit::ScriptedModel;

use super::*;

/// Offers each user a tool of their own name.
pub(super) struct Personal;

#[async_trait]
impl ToolSource for Personal {
    async fn toolset(&self, context: &ToolContext) -> Arc<Toolset> {
        let mut set = Toolset::default();
        set.tools.push(ToolSpec::of::<NoArgs>(&context.user().unwrap().id, "Is theirs."));
        set.into()
    }

    async fn call(&self, tool: &str, _: &str, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        Ok(format!("{tool} ran").into())
    }
}

#[tokio::test(start_paused = true)]
async fn each_turn_gets_the_agent_that_the_source_defines() {
    let own = ScriptedModel::new(at_once).models([ModelInfo::new("private")]);
    let key = own.clone();
    let source = move |request: AgentRequest| {
        let agent = AgentDefinition::new().instructions(format!("You are {}'s.", request.tenant));
        let key = key.clone();
        async move {
            Ok(match request.tenant.as_str() {
                "acme" if request.context::<Option<bool>>()? == Some(true) => {
                    Some(agent.model("mock", "wise"))
                }
                "acme" => Some(agent.only_tools(Vec::<String>::new())),
                "globex" => Some(
                    (agent.provider("mock", key).sampling(Sampling::new().temperature(0.3)))
                        .only_tools(["nap"])
                        .tool(tool_fn("own", "Is ours.", async |_: NoArgs, _| Ok("own ran")))
                        .tool_source("crm", Personal),
                ),
                _ => None,
            })
        }
    };
    let app = App::start(parts(json!({})), |builder| builder.agents(source)).await;
    let listed = calls(json!([["own", {}], ["crm__gil", {}]]));
    assert_eq!(
        say(&app.gateway.user("globex", "gil").conversation("c"), listed.as_str()).await,
        "own ran\ngil ran"
    );
    let request = own.requests().pop().unwrap();
    assert_eq!(
        Vec::from_iter(request.tools.iter().map(|it| &*it.name)),
        ["crm__gil", "nap", "own"]
    );
    assert_eq!((request.model.id.as_str(), request.sampling.temperature), ("private", Some(0.3)));
    assert!(
        request.system.starts_with("You are globex's.") && app.parts.model.requests().is_empty()
    );

    assert_has(say(&app.chat(), listed).await, "there is no tool of that name");
    assert_eq!((app.last_request().model.id.as_str(), app.last_request().tools.len()), ("main", 0));
    say(&app.chat(), Input::text("hi").context(&true)).await;
    assert_eq!(app.last_request().model.id, "wise");
    assert!(matches!(
        app.chat().send(Input::text("hi").context("yes")).await,
        Err(Error::Context(_))
    ));
    let unknown = app.gateway.user("initech", "ann").conversation("c").send("hi").await;
    assert!(matches!(unknown, Err(Error::UnknownTenant(tenant)) if tenant == "initech"));
}

#[tokio::test(start_paused = true)]
async fn a_tenants_bad_key_neither_cools_nor_borrows_the_gateways() {
    let source = async |request: AgentRequest| {
        let broken = ScriptedModel::new(|_| Reply::failure(FailureKind::Auth));
        Ok(Some(match request.tenant.as_str() {
            "globex" => AgentDefinition::new().provider("mock", broken),
            _ => AgentDefinition::new().model("mock", "main").model("mock", "wise"),
        }))
    };
    let app = App::start(parts(json!({})), |builder| builder.agents(source)).await;
    let run = app.gateway.user("globex", "gil").conversation("c").send("hi").await.unwrap();
    assert!(
        matches!(run.ending().await.unwrap().outcome, Outcome::Error(it) if it.kind == FailureKind::Auth)
    );
    assert_eq!(say(&app.chat(), "hi").await, "re hi");
    assert_eq!(
        Vec::from_iter(app.parts.model.requests().into_iter().map(|it| it.model.id)),
        ["main"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_source_that_is_down_refuses_new_input_and_delays_stored_input() {
    let is_down = Arc::new(AtomicBool::new(false));
    let seen = is_down.clone();
    let source = move |_| {
        let is_down = seen.load(Ordering::SeqCst);
        async move {
            if is_down {
                Err("no route to db.internal".into())
            } else {
                Ok(Some(AgentDefinition::new()))
            }
        }
    };
    let app = App::start(parts(json!({})), |builder| builder.agents(source)).await;
    app.chat().send("slow").await.unwrap();
    let stored = app.chat().send("next").await.unwrap();
    pass(1).await;
    is_down.store(true, Ordering::SeqCst);
    let refused = app.chat().send("refused").await.unwrap_err();
    assert!(refused.is_retryable() && !refused.to_string().contains("db.internal"));
    pass(60).await;
    is_down.store(false, Ordering::SeqCst);
    assert_eq!(stored.reply().await.unwrap(), "re next");
}

#[tokio::test(start_paused = true)]
async fn caps_hold_for_each_user_and_for_each_tenant() {
    let caps = |tokens: u64| Caps::new().daily(Cap::new().tokens(tokens));
    let source = move |_| async move {
        let agent = AgentDefinition::new().only_tools(["none"]);
        Ok(Some(agent.user_caps(caps(150_000)).tenant_caps(caps(250_000))))
    };
    let usage = cheliped::types::Usage::new(140_000_u64, 0_u64);
    let parts = Parts::new(json!({})).script(move |_| Reply::text("ok").usage(usage));
    let app = App::start(parts, |builder| builder.agents(source)).await;
    let ask = async |tenant, user, id| {
        let run = app.gateway.user(tenant, user).conversation(id).send("hi").await.unwrap();
        run.reply().await.unwrap_or_else(|error| error.to_string())
    };
    assert_eq!(ask("acme", "ann", "1").await, "ok");
    assert_has(ask("acme", "ann", "2").await, "the user's caps.daily.tokens");
    assert_eq!(ask("acme", "bob", "1").await, "ok");
    assert!(ask("acme", "cy", "1").await.ends_with("the tenant's caps.daily.tokens."));
    assert_eq!(ask("globex", "ann", "1").await, "ok");
    assert_eq!(app.ann().spending().await.unwrap().today.total(), 140_000);
    assert_eq!(app.gateway.tenant("acme").spending().await.unwrap().today.total(), 280_000);
    pass(24 * 3600).await;
    assert_eq!(ask("acme", "ann", "3").await, "ok");
}
