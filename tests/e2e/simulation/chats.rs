//! People on a chat channel whose sends fail, hang and lose their answers.

use std::time::Duration;

use cheliped::admission::{Outcome, RunStore};
use cheliped::delivery::{
    Account, ChannelInfo, DeliveryState, Format, Markup, Mention, Outbox, Part, SendError,
};
use cheliped::protocol::{Principal, RunKey};
use cheliped::worker::{ModelRequest, PromptMessage};
use cheliped_testkit::{Fate, RecordingChannel};
use fastrand::Rng;
use serde_json::json;
use tokio::time::sleep;

use super::cluster::Cluster;
use crate::channels::in_room;
use crate::world::{from, pass, secs};

/// The first is the owner, and the others are guests.
const PEOPLE: [&str; 3] = ["ada", "ben", "cy"];
const ROOM: &str = "hall";

pub(super) fn platform(rng: &mut Rng) -> RecordingChannel {
    let mut info = ChannelInfo::new("chat", Format::new(Markup::Plain, 64_usize));
    (info.deduplicates_for, info.debounce) = (secs(120 * rng.u64(..2)), secs(rng.u64(..2)));
    let channel = RecordingChannel::with_info(info);
    channel.plan((0..30).map(|_| match rng.u8(..20) {
        0 => Fate::Refused(SendError::Permanent("blocked".into())),
        1 => Fate::Refused(SendError::RateLimited(secs(7))),
        2..5 => Fate::Refused(SendError::Retryable("refused".into())),
        5 => Fate::AnswerLost,
        6 => Fate::Hangs,
        _ => Fate::Taken,
    }));
    channel
}

/// The prefix makes each reply several messages long.
pub(super) fn account(channel: &RecordingChannel) -> Account {
    Account::new(
        channel.clone(),
        "default",
        from(
            json!({ "allowFrom": PEOPLE, "groups": { ROOM: {} }, "responsePrefix": "word ".repeat(20) }),
        ),
    )
}

/// Returns the keys of the runs that the messages must have become.
pub(super) async fn write(cluster: &Cluster, seed: u64) -> Vec<RunKey> {
    let (mut rng, mut keys) = (Rng::with_seed(seed ^ 6), Vec::new());
    for number in 0..4 {
        sleep(Duration::from_millis(rng.u64(..60_000))).await;
        let person = PEOPLE[rng.usize(..PEOPLE.len())];
        // No more than the queue takes, since nobody may push another's message out.
        let chat = if number < 3 && rng.bool() { ROOM } else { person };
        let calls = [0, 1, 1, 9][rng.usize(..4)];
        let question = format!("c{number}-{person}@{chat} {calls} {}", rng.u8(..5));
        let mut message = cluster.channel.message(person, &question);
        if chat == ROOM {
            message = in_room(message, ROOM, Mention::Us);
        }
        keys.push(RunKey::new("channel", &format!("chat/default:{chat}:{}", message.id)));
        (0..rng.u8(1..=2)).for_each(|_| cluster.channel.post(message.clone()));
    }
    keys
}

/// Who has asked the question with `id`, and in which chat, unless it was a client.
fn asker(id: &str) -> Option<(&str, &str)> {
    id.split_once('-')?.1.split(['/', ' ', '.', '"']).next()?.split_once('@')
}

/// What `request` shows a guest that is not theirs to see.
pub(super) fn leak(request: &ModelRequest) -> Option<String> {
    let question = request.messages.iter().rfind(|it| matches!(it, PromptMessage::User(_)))?.text();
    let (_, chat) = asker(question.lines().last()?).filter(|(person, _)| *person != PEOPLE[0])?;
    let is_foreign = |message: &&PromptMessage| match message {
        PromptMessage::User(input) if input.text.ends_with("is left out here.]") => false,
        PromptMessage::User(input) => {
            input.text.lines().last().and_then(asker).is_none_or(|(_, other)| other != chat)
        }
        // In a room, the owner's words are for all, and the owner's tool calls are not.
        PromptMessage::Assistant(response) => response
            .tool_calls()
            .any(|call| asker(&call.arguments).is_none_or(|(person, _)| person == PEOPLE[0])),
        PromptMessage::ToolResult(_) => false,
    };
    let foreign = request.messages.iter().find(is_foreign)?;
    Some(format!("guarantee 8: {question:?} was shown {foreign:?}"))
}

/// Whether `principal` is whoever has asked for `deed`.
pub(super) fn is_author(principal: &Principal, deed: &str) -> bool {
    let person = principal.person().map(|person| person.id.as_str());
    let asked_by = asker(deed).map(|(person, _)| person);
    person == asked_by && principal.is_owner() == asked_by.is_none_or(|person| person == PEOPLE[0])
}

/// Returns a line for each reply, which starts with its final state.
pub(super) async fn check(cluster: &Cluster, keys: &[RunKey]) -> Vec<String> {
    let is_done = async || {
        let mut is_done = cluster.channel.unacknowledged() == 0;
        for key in keys {
            is_done &= cluster.disk.run(key).await.unwrap().is_some_and(|run| !run.is_open());
        }
        for state in [DeliveryState::Pending, DeliveryState::Sending] {
            is_done &= cluster.disk.list_deliveries(state, 1).await.unwrap().is_empty();
        }
        is_done
    };
    let wait = async {
        while !is_done().await {
            pass(10).await;
        }
    };
    tokio::time::timeout(secs(6 * 3600), wait)
        .await
        .expect("guarantee 6: a message is lost, or a reply stays open");

    let (shown, mut lines) = (
        PEOPLE
            .iter()
            .chain([&ROOM])
            .flat_map(|chat| cluster.channel.messages(chat))
            .collect::<Vec<_>>(),
        Vec::new(),
    );
    for key in keys {
        let run = cluster.disk.run(key).await.unwrap().unwrap();
        let (ending, delivery) = (
            run.ending().unwrap(),
            cluster.disk.delivery(&run.request.delivery_key(0)).await.unwrap(),
        );
        let is_owed =
            ending.merged_into.is_none() && !matches!(ending.outcome, Outcome::Aborted(_));
        assert_eq!(delivery.is_some(), is_owed, "guarantee 6: {key}");
        let Some(delivery) = delivery.map(|row| row.value) else { continue };
        assert_eq!(
            delivery.state == DeliveryState::Sent,
            delivery.receipts().count() == delivery.parts.len(),
            "{delivery:?}"
        );
        let mut places = Vec::new();
        for (index, part) in delivery.parts.iter().enumerate() {
            let found: Vec<_> = (0..shown.len())
                .filter(|&place| shown[place].key == format!("{}/{index}", delivery.key))
                .collect();
            let allowed = match part {
                Part::Sent(_) => 1..=1,
                Part::Due => 0..=0,
                _ => 0..=1,
            };
            assert!(
                allowed.contains(&found.len()),
                "guarantee 6: part {index} of {delivery:?} shows {} times",
                found.len()
            );
            places.extend(found);
        }
        assert!(places.len() > 1 || delivery.state != DeliveryState::Sent);
        assert!(places.is_sorted(), "guarantee 6: the parts of {key} are out of order");
        lines.push(format!("reply-{} {key}", delivery.state));
    }
    lines
}
