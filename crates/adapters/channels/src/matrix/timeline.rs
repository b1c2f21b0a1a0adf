//! The stream of events from the homeserver, with its gaps filled in.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::api::{Api, ApiError, unless_refused};
use super::event::{ENCRYPTED, Event, MEMBER, WRITTEN};

/// How long the server may hold a sync.
const POLL: Duration = Duration::from_secs(30);
const PAGE: &str = "100";
/// Of a longer gap in one room, only the end is read.
const MAX_PAGES: usize = 100;

#[derive(Deserialize)]
pub(super) struct Batch {
    pub(super) next_batch: String,
    #[serde(default)]
    pub(super) rooms: Rooms,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Rooms {
    pub(super) join: BTreeMap<String, Joined>,
    pub(super) invite: BTreeMap<String, Invited>,
}

#[derive(Deserialize)]
pub(super) struct Joined {
    #[serde(default)]
    pub(super) timeline: Timeline,
}

#[derive(Deserialize)]
pub(super) struct Invited {
    #[serde(default)]
    pub(super) invite_state: Timeline,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Timeline {
    pub(super) events: Vec<Event>,
    /// Whether events were left out before these.
    limited: bool,
    prev_batch: Option<String>,
}

#[derive(Deserialize)]
struct Page {
    /// Newest first.
    chunk: Vec<Event>,
    end: Option<String>,
}

fn types() -> Vec<&'static str> {
    [&WRITTEN[..], &[MEMBER, ENCRYPTED]].concat()
}

impl Api {
    /// What has happened `since`. Without that, only the invitations and the place to go on from.
    pub(super) async fn sync(&self, since: Option<&str>) -> Result<Batch, ApiError> {
        let nothing = json!({ "not_types": ["*"] });
        let timeline = json!({ "types": types(), "limit": if since.is_some() { 50 } else { 1 } });
        let room = json!({ "timeline": timeline, "state": nothing, "ephemeral": nothing, "account_data": nothing });
        let filter =
            json!({ "room": room, "presence": nothing, "account_data": nothing }).to_string();
        let wait = POLL.as_millis().to_string();
        let mut query = vec![("filter", filter.as_str())];
        query.extend(since.into_iter().flat_map(|since| [("since", since), ("timeout", &wait)]));
        self.run(self.client(Method::GET, &["sync"], &query).await?.timeout(2 * POLL)).await
    }

    /// All that is new in `room` for the user `me`, oldest first. In a room that was just joined,
    /// that starts at the invitation, and not at `since`.
    pub(super) async fn new_events(
        &self,
        room: &str,
        timeline: Timeline,
        since: &str,
        me: &str,
    ) -> Result<Vec<Event>, ApiError> {
        let Timeline { mut events, limited, prev_batch } = timeline;
        let mut from = prev_batch.filter(|_| limited);
        let filter = json!({ "types": types() }).to_string();
        let mut has_passed_since = false;
        for _ in 0..MAX_PAGES {
            if let Some(arrival) = events.iter().rposition(|event| event.is_arrival_of(me)) {
                return Ok(events.split_off(arrival + 1));
            }
            let has_joined = events.iter().any(|event| event.is_join_of(me));
            let start =
                from.take().or_else(|| (has_joined && !has_passed_since).then(|| since.into()));
            let Some(start) = start else { return Ok(events) };
            let mut query =
                vec![("dir", "b"), ("from", &start), ("limit", PAGE), ("filter", &filter)];
            query.extend((!has_joined).then_some(("to", since)));
            has_passed_since = has_joined;
            let page = unless_refused(self.get(&["rooms", room, "messages"], &query).await)?;
            let Some(Page { chunk, end }) = page else { return Ok(events) };
            from = end.filter(|end| *end != start);
            let is_new =
                |event: &Event| events.iter().all(|known| known.event_id != event.event_id);
            let earlier = Vec::from_iter(chunk.into_iter().rev().filter(is_new));
            events.splice(..0, earlier);
        }
        tracing::warn!(
            room,
            "too much was said in a Matrix room meanwhile, so its start is not read"
        );
        Ok(events)
    }
}

impl Event {
    /// The membership of `user` before and after, if this event is about that.
    fn membership_of(&self, user: &str) -> Option<(Option<&str>, &str)> {
        let is_about = self.r#type == MEMBER && self.state_key.as_deref() == Some(user);
        let after = self.content.membership.as_deref().filter(|_| is_about)?;
        Some((self.unsigned.prev_content.membership.as_deref(), after))
    }

    pub(super) fn is_invitation_of(&self, user: &str) -> bool {
        matches!(self.membership_of(user), Some((_, "invite")))
    }

    fn is_join_of(&self, user: &str) -> bool {
        matches!(self.membership_of(user), Some((before, "join")) if before != Some("join"))
    }

    /// Whether nothing before this event was meant for `user`.
    fn is_arrival_of(&self, user: &str) -> bool {
        let was_invited = matches!(self.membership_of(user), Some((Some("invite"), _)));
        self.is_invitation_of(user) || (self.is_join_of(user) && !was_invited)
    }
}
