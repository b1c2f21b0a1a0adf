//! The clients, the model and the tool.

use std::sync::Arc;
use std::time::Duration;

use cheliped::admission::RunStore;
use cheliped::protocol::{FailureKind, Message, QueueMode, RunKey};
use cheliped::sessions::SessionStore;
use cheliped::wire::*;
use cheliped::worker::{ModelRequest, PromptMessage};
use cheliped::{Tool, ToolContext, ToolError, ToolOutput};
use cheliped_testkit::Reply;
use fastrand::Rng;
use tokio::time::sleep;

use super::cluster::Cluster;
use crate::world::secs;

pub(super) const SESSIONS: [&str; 2] = ["agent:main:a", "agent:main:b"];

/// A question is `<id> <tool calls> <seconds for each response>`, and nine calls stand for a failure.
pub(super) fn answer(request: &ModelRequest) -> Reply {
    let asked_at = request
        .messages
        .iter()
        .rposition(|message| matches!(message, PromptMessage::User(_)))
        .unwrap();
    let question = request.messages[asked_at].text();
    let [id, calls, seconds] = question.lines().last().unwrap().split(' ').collect::<Vec<_>>()[..]
    else {
        panic!("{question}")
    };
    let made = request.messages[asked_at..]
        .iter()
        .filter(|message| matches!(message, PromptMessage::ToolResult(_)))
        .count();
    let reply = Reply::text("Hm. ").pause(secs(seconds.parse().unwrap()));
    match calls.parse().unwrap() {
        9 => Reply::failure(FailureKind::Format),
        calls => match made..calls {
            rest if rest.is_empty() => reply.say(format!("Answer to {id}.")),
            rest => rest.take(2).fold(reply, |reply, step| {
                reply.call("act", format!(r#"{{"deed":"{id}/{step}"}}"#))
            }),
        },
    }
}

pub(super) struct Act(pub(super) Arc<Cluster>);

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct Deed {
    deed: String,
}

impl Tool for Act {
    const NAME: &str = "act";
    const DESCRIPTION: &str = "Does what must not be done twice.";
    type Args = Deed;

    async fn call(
        &self,
        Deed { deed }: Deed,
        context: &ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        let quoted = format!("\"{deed}\"");
        let is_stored = self.0.disk.transcript(&context.session, 0..u64::MAX).await?.iter().any(|entry| {
            matches!(&entry.message, Message::Assistant(response) if response.tool_calls().any(|call| call.arguments.contains(&quoted)))
        });
        if !super::chats::is_author(&context.principal, &deed) {
            let breach = format!("guarantee 8: {deed} was done as {:?}", context.principal);
            self.0.breaches.lock().push(breach);
        }
        let is_first = self.0.deeds.lock().insert(deed.clone());
        if !is_stored || !is_first {
            self.0
                .breaches
                .lock()
                .push(format!("guarantee 5: {deed} stored={is_stored} first={is_first}"));
        }
        sleep(secs(3)).await;
        Ok("done".into())
    }
}

/// Calls any node, again and again, until one gives an answer that is final.
async fn insist<M: Method + Clone>(
    cluster: &Cluster,
    rng: &mut Rng,
    params: M,
) -> Result<M::Output, Error> {
    loop {
        let process = cluster.nodes[rng.usize(..cluster.nodes.len())].borrow().clone();
        if let Some(process) = process {
            let result =
                process.died.run_until_cancelled(process.gateway.call(params.clone())).await;
            if let Some(result) = result
                .filter(|result| !result.as_ref().is_err_and(|error| error.retryable == Some(true)))
            {
                return result;
            }
        }
        sleep(Duration::from_millis(rng.u64(100..3000))).await;
    }
}

/// Asks, perhaps asks again under the same key, and waits to be told how the run ended.
async fn ask(cluster: &Cluster, rng: &mut Rng, id: String) -> (RunKey, AgentWaitResult) {
    let session = SESSIONS[rng.usize(..SESSIONS.len())];
    let question =
        format!("{id} {} {}", [0, 0, 1, 2, 3, 9][rng.usize(..6)], [0, 1, 5, 25][rng.usize(..4)]);
    let timeout = (rng.u8(..8) == 0).then_some(20);
    let modes = [
        QueueMode::Steer,
        QueueMode::Steer,
        QueueMode::Followup,
        QueueMode::Collect,
        QueueMode::Interrupt,
    ];
    let mode = modes.get(rng.usize(..8)).copied();
    let key = RunKey::new(if mode.is_some() { "chat" } else { "agent" }, &id);
    for _ in 0..rng.u8(1..=2) {
        let acked = match mode {
            Some(_) => {
                insist(cluster, rng, ChatSendParams::new(session, &question, &id).queue_mode(mode))
                    .await
                    .map(drop)
            }
            None => insist(
                cluster,
                rng,
                AgentParams::new(&question, &id).session_key(session.to_owned()).timeout(timeout),
            )
            .await
            .map(drop),
        };
        assert!(
            acked.as_ref().err().is_none_or(|error| error.code == ErrorCode::Unavailable),
            "{acked:?}"
        );
        assert!(
            cluster.disk.run(&key).await.unwrap().is_some(),
            "guarantee 1: {key} was acknowledged and is not stored"
        );
        sleep(secs(rng.u64(..20))).await;
    }
    (key, insist(cluster, rng, AgentWaitParams::new(id).timeout_ms(7_200_000)).await.unwrap())
}

async fn meddle(cluster: &Cluster, rng: &mut Rng) {
    let session = SESSIONS[rng.usize(..SESSIONS.len())];
    match rng.u8(..5) {
        0 => insist(cluster, rng, SessionsResetParams::new(session)).await.map(drop),
        1 => insist(cluster, rng, SessionsDeleteParams::new(session).delete_transcript(false))
            .await
            .map(drop),
        2 => insist(cluster, rng, SessionsPatchParams::new(session).pinned(true)).await.map(drop),
        _ => insist(cluster, rng, ChatAbortParams::new(session)).await.map(drop),
    }
    .unwrap();
}

/// Returns what each client was told.
pub(super) async fn run(cluster: &Cluster, seed: u64) -> Vec<(RunKey, AgentWaitResult)> {
    let mut rng = Rng::with_seed(seed);
    let clients = (0..14).map(|number| {
        let mut rng = rng.fork();
        async move {
            sleep(Duration::from_millis(rng.u64(..150_000))).await;
            if number < 2 {
                meddle(cluster, &mut rng).await;
                return None;
            }
            Some(ask(cluster, &mut rng, format!("q{number}")).await)
        }
    });
    let all = tokio::time::timeout(secs(6 * 3600), futures::future::join_all(clients)).await;
    all.expect("guarantee 4: a client waits for ever").into_iter().flatten().collect()
}
