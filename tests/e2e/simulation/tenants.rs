//! Users of tenants, who all choose the same ids, with calls that are repeated, parallel, deferred and
//! approved.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use cheliped::admission::Outcome;
use cheliped::app::{Message, Role};
use cheliped::sessions::SessionStore;
use cheliped::worker::{ModelRequest, PromptMessage};
use cheliped::*;
use cheliped_testkit::Reply;
use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::cluster::Cluster;
use crate::world::{secs, words};

const USERS: [(&str, &str); 3] = [("acme", "ann"), ("acme", "bob"), ("globex", "ann")];
/// The name of each tool, and whether it is idempotent and parallel.
const TOOLS: [(&str, bool, bool); 7] = [
    ("once", false, false),
    ("again", true, false),
    ("beside", false, true),
    ("look", true, true),
    ("wait", true, true),
    ("order", false, false),
    ("refund", false, false),
];
const PATIENCE: Duration = Duration::from_hours(2);

/// What the world outside has seen, by deed.
#[derive(Default)]
pub(super) struct Outside {
    keys: Mutex<BTreeMap<String, Vec<String>>>,
    approved: Mutex<Vec<String>>,
    /// The deeds whose result the gateway has acknowledged.
    resolved: Mutex<Vec<String>>,
}

/// `<tenant>/<user>/<input>/<call>`.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Deed {
    deed: String,
}

pub(super) fn equip(cluster: &Arc<Cluster>, builder: GatewayBuilder) -> GatewayBuilder {
    let cluster = cluster.clone();
    builder.agents(move |request| {
        let agent =
            AgentDefinition::new().instructions(format!("{}/{}/", request.tenant, request.user));
        let agent = TOOLS.into_iter().fold(agent, |agent, (name, is_idempotent, is_parallel)| {
            let cluster = cluster.clone();
            let mut tool =
                tool_fn(name, "Acts.", move |args, cx| act(cluster.clone(), name, args, cx));
            tool = if is_idempotent { tool.idempotent() } else { tool };
            tool = if is_parallel { tool.parallel() } else { tool };
            agent.tool(if name == "refund" { tool.needs_approval("", PATIENCE) } else { tool })
        });
        async { Ok(Some(agent)) }
    })
}

/// An input is `<tenant>/<user>/<input>`, followed by the tools to call. `None` for an owner's turn.
pub(super) fn answer(cluster: &Cluster, request: &ModelRequest) -> Option<Reply> {
    let owner = request.system.lines().next().filter(|role| role.ends_with('/'))?;
    let is_foreign = |text: &String| {
        USERS.iter().any(|(t, u)| text.contains(&format!("{t}/{u}/"))) && !text.contains(owner)
    };
    let seen = request.messages.iter().map(PromptMessage::text).filter(is_foreign);
    cluster.breaches.lock().extend(seen.map(|text| format!("guarantee 8: {owner} saw {text}")));
    let reply = Reply::text("Hm. ").pause(secs(2));
    let input @ PromptMessage::User(_) = request.messages.last()? else {
        return Some(reply.say("Done."));
    };
    let input = words(input);
    let (id, tools) = input.split_once(' ')?;
    let call =
        |reply: Reply, (index, tool)| reply.call(tool, format!(r#"{{"deed":"{id}/{index}"}}"#));
    Some(tools.split(' ').enumerate().fold(reply, call))
}

async fn act(
    cluster: Arc<Cluster>,
    tool: &str,
    Deed { deed }: Deed,
    cx: ToolContext,
) -> Result<ToolOutput, ToolError> {
    let stored = serde_json::to_string(&cluster.disk.transcript(&cx.session, 0..u64::MAX).await?)?;
    let (user, key) = (cx.user().unwrap(), cx.call_key().to_string());
    let owner = format!("{}/{}/", user.tenant, user.id);
    let earlier = {
        let mut keys = cluster.outside.keys.lock();
        let is_anothers = keys.iter().any(|(other, keys)| *other != deed && keys.contains(&key));
        cluster
            .breaches
            .lock()
            .extend(is_anothers.then(|| format!("{deed} has another call's key")));
        let keys = keys.entry(deed.clone()).or_default();
        keys.push(key.clone());
        keys[..keys.len() - 1].to_vec()
    };
    let is_idempotent = TOOLS.iter().any(|&(name, is_idempotent, _)| name == tool && is_idempotent);
    let breaches = [
        (!deed.starts_with(&owner) || cx.context::<String>()? != owner, "8: it is another user's"),
        (!stored.contains(&deed), "5: it is not stored"),
        (!is_idempotent && !earlier.is_empty(), "5: it is repeated"),
        (earlier.iter().any(|earlier| *earlier != key), "5: its key has changed"),
        (
            tool == "refund" && !cluster.outside.approved.lock().contains(&deed),
            "5: it is not approved",
        ),
    ];
    let breaches = breaches.into_iter().filter(|(is_breach, _)| *is_breach);
    cluster
        .breaches
        .lock()
        .extend(breaches.map(|(_, why)| format!("{tool} {deed} breaks guarantee {why}")));
    let mut rng = Rng::with_seed(deed.bytes().map(u64::from).sum());
    let work = secs(rng.u64(1..8));
    if !matches!(tool, "wait" | "order") {
        sleep(work).await;
        return Ok(format!("did {deed}").into());
    }
    // The webhook may come before the tool has returned.
    tokio::spawn(async move {
        sleep(secs(rng.u64(..30))).await;
        let resolve = async |gateway: Gateway| gateway.resolve(&key, format!("did {deed}")).await;
        if insist(&cluster, &mut rng, resolve).await.is_ok() {
            cluster.outside.resolved.lock().push(deed);
        }
    });
    sleep(work).await;
    Ok(ToolOutput::deferred(PATIENCE))
}

/// Asks any node, again and again, until one gives an answer that is final.
async fn insist<T, F: Future<Output = Result<T, Error>>>(
    cluster: &Cluster,
    rng: &mut Rng,
    ask: impl Fn(Gateway) -> F,
) -> Result<T, Error> {
    loop {
        let process = cluster.nodes[rng.usize(..cluster.nodes.len())].borrow().clone();
        if let Some(process) = process
            && let Some(result) = process.died.run_until_cancelled(ask(process.gateway)).await
            && !result.as_ref().is_err_and(Error::is_retryable)
        {
            return result;
        }
        sleep(Duration::from_millis(rng.u64(100..3000))).await;
    }
}

/// What a client has made of a run's events, over all of its connections.
#[derive(Default)]
struct Client {
    cursor: Option<String>,
    messages: Vec<Message>,
    draft: String,
}

async fn follow(
    cluster: &Cluster,
    user: User,
    run: &str,
    client: &Mutex<Client>,
) -> Result<Outcome, Error> {
    let cursor = client.lock().cursor.clone();
    let mut events = user.run(run).await?.events_after(cursor.as_deref())?;
    loop {
        let next = events.recv().await?.unwrap();
        match next.event {
            RunEvent::End(ending) => return Ok(ending.outcome),
            RunEvent::ApprovalNeeded(approval) => {
                cluster.outside.approved.lock().push(approval.arguments::<Deed>().unwrap().deed);
                match user.approve(&approval.id, Reviewer::new("staff")).await {
                    // Its run has failed meanwhile.
                    Err(Error::NotFound(_)) => {}
                    other => other?,
                }
            }
            RunEvent::Message(message) => {
                let mut client = client.lock();
                if message.role == Role::Assistant {
                    assert!(
                        message.text.starts_with(&std::mem::take(&mut client.draft)),
                        "a wrong draft"
                    );
                }
                client.messages.push(message);
            }
            RunEvent::Text(text) => client.lock().draft += &text,
            RunEvent::TextReset => client.lock().draft.clear(),
            _ => {}
        }
        client.lock().cursor = Some(next.cursor.to_string());
    }
}

/// Sends one input, follows its run to the end, and returns a line that starts with how it ended.
async fn converse(
    cluster: &Cluster,
    mut rng: Rng,
    (tenant, id): (&str, &str),
    number: u8,
) -> String {
    sleep(secs(rng.u64(..100))).await;
    let owner = format!("{tenant}/{id}/");
    let tools = Vec::from_iter((0..rng.u8(1..=5)).map(|_| TOOLS[rng.usize(..TOOLS.len())].0));
    let input = Input::text(format!("{owner}{number} {}", tools.join(" ")));
    let input = input.key(number.to_string()).context(&owner);
    let chat = |gateway: Gateway| gateway.user(tenant, id).conversation("chat");
    let send = async |gateway| Ok(chat(gateway).send(input.clone()).await?.id().to_owned());
    let run = insist(cluster, &mut rng, send).await.unwrap();
    let (other_tenant, other) = USERS.into_iter().rfind(|other| *other != (tenant, id)).unwrap();
    let peek = async |gateway: Gateway| gateway.user(other_tenant, other).run(&run).await;
    assert!(insist(cluster, &mut rng, peek).await.is_err(), "guarantee 8: another user has {run}");

    let client = Mutex::default();
    let listen = |gateway: Gateway| follow(cluster, gateway.user(tenant, id), &run, &client);
    let outcome = insist(cluster, &mut rng, listen).await.unwrap();
    let history =
        insist(cluster, &mut rng, async |gateway| chat(gateway).history(None, 200).await).await;
    let mut stored = history.unwrap().items;
    stored.retain(|message| message.run.as_ref() == Some(&run) && message.role != Role::System);
    let Client { messages, draft, .. } = client.into_inner();
    assert_eq!((&messages, draft.as_str()), (&stored, ""), "the events of {run}");
    if outcome == Outcome::Ok {
        check_results(cluster, &stored);
    }
    format!(
        "User{} {owner}{number} {}",
        if outcome == Outcome::Ok { "Ok" } else { "Failed" },
        stored.len()
    )
}

/// Each call has one result, which is its own, and which is true.
fn check_results(cluster: &Cluster, stored: &[Message]) {
    for call in stored.iter().flat_map(|message| &message.calls) {
        let Deed { deed } = serde_json::from_str(&call.arguments).unwrap();
        let results = stored.iter().filter(|message| message.call_id.as_ref() == Some(&call.id));
        let [result] = Vec::from_iter(results)[..] else {
            panic!("guarantee 5: the results of {deed}")
        };
        let has_started = cluster.outside.keys.lock().contains_key(&deed);
        let is_idempotent = TOOLS.iter().any(|tool| tool.0 == call.name && tool.1);
        let is_true = match &result.text {
            text if cluster.outside.resolved.lock().contains(&deed) => {
                *text == format!("did {deed}")
            }
            text if text.contains("not run") => !has_started,
            text if text.contains("outcome unknown") => !is_idempotent,
            text => *text == format!("did {deed}"),
        };
        assert!(is_true, "guarantee 5: {} {deed} has the result {}", call.name, result.text);
    }
}

pub(super) async fn run(cluster: &Cluster, seed: u64) -> Vec<String> {
    let mut rng = Rng::with_seed(seed ^ 0x7e4a);
    let inputs = USERS.into_iter().flat_map(|user| [(user, 0), (user, 1)]);
    let clients = inputs.map(|(user, number)| converse(cluster, rng.fork(), user, number));
    let all = tokio::time::timeout(secs(6 * 3600), futures::future::join_all(clients)).await;
    let lines = all.expect("guarantee 4: a user waits for ever");
    assert_eq!(*cluster.breaches.lock(), [""; 0]);
    let repeats = cluster.outside.keys.lock().values().filter(|keys| keys.len() > 1).count();
    [lines, vec!["RepeatedCall".into(); repeats]].concat()
}
