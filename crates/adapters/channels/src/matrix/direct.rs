//! Direct chats. Matrix has only rooms, and a list in which each user notes those that are direct.
//! Such a room counts only for as long as nobody else is in it or invited to it.

use std::collections::BTreeMap;

use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::Matrix;
use super::api::{ApiError, unless_refused};
use super::event::Event;

/// The rooms of each person, oldest first.
type Directory = BTreeMap<String, Vec<String>>;

#[derive(Deserialize)]
struct Members {
    chunk: Vec<Event>,
}

#[derive(Deserialize)]
pub(super) struct Room {
    pub(super) room_id: String,
}

impl Matrix {
    /// Whether `room` is a direct chat with `person`.
    pub(super) async fn is_direct_chat(&self, room: &str, person: &str) -> Result<bool, ApiError> {
        let is_listed = self
            .directory()
            .await?
            .get(person)
            .is_some_and(|rooms| rooms.iter().any(|it| it == room));
        Ok(is_listed && self.is_alone_with(room, person).await?)
    }

    /// A room that only `person` reads: the `preferred` one, else their newest, else a new one.
    pub(super) async fn direct_room(
        &self,
        person: &str,
        preferred: Option<&str>,
    ) -> Result<String, ApiError> {
        if let Some(room) = preferred
            && self.is_alone_with(room, person).await?
        {
            return Ok(room.into());
        }
        for room in self.directory().await?.remove(person).into_iter().flatten().rev() {
            if self.is_alone_with(&room, person).await? {
                return Ok(room);
            }
        }
        let wish =
            json!({ "is_direct": true, "preset": "trusted_private_chat", "invite": [person] });
        let Room { room_id } = self.api.write(Method::POST, &["createRoom"], &wish).await?;
        self.note_direct_chat(&room_id, person).await?;
        Ok(room_id)
    }

    pub(super) async fn note_direct_chat(&self, room: &str, person: &str) -> Result<(), ApiError> {
        let _one_at_a_time = self.listing.lock().await;
        let mut directory = self.directory().await?;
        let rooms = directory.entry(person.into()).or_default();
        rooms.retain(|other| other != room);
        rooms.push(room.into());
        let path = ["user", self.api.me().await?, "account_data", "m.direct"];
        self.api.write::<IgnoredAny>(Method::PUT, &path, &directory).await.map(drop)
    }

    async fn directory(&self) -> Result<Directory, ApiError> {
        let path = ["user", self.api.me().await?, "account_data", "m.direct"];
        Ok(unless_refused(self.api.get(&path, &[]).await)?.unwrap_or_default())
    }

    async fn is_alone_with(&self, room: &str, person: &str) -> Result<bool, ApiError> {
        let members =
            self.api.get(&["rooms", room, "members"], &[("not_membership", "leave")]).await;
        let Some(Members { chunk }) = unless_refused(members)? else { return Ok(false) };
        let present = chunk
            .iter()
            .filter(|it| matches!(it.content.membership.as_deref(), Some("join" | "invite")));
        let present = Vec::from_iter(present.filter_map(|it| it.state_key.as_deref()));
        Ok(present.len() == 2
            && present.contains(&person)
            && present.contains(&self.api.me().await?))
    }
}
