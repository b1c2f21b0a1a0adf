//! Rooms, people and threads, as people write them and as routes hold them.
//!
//! A route to a room has the root of a thread as its thread. A route to a person has the room of
//! the direct chat there, and after a space the root, since a person may have several such rooms.

use cheliped_delivery::{InvalidTarget, SendError, Target};
use cheliped_types::Route;

pub(super) fn target(to: &str) -> Result<Target, InvalidTarget> {
    let id = ["matrix:", "room:", "channel:", "user:"]
        .iter()
        .fold(to.trim(), |to, prefix| to.strip_prefix(prefix).unwrap_or(to));
    let is_id = id.starts_with('!') || (id.starts_with(['@', '#']) && id.contains(':'));
    if !is_id || id.len() < 2 || id.contains(char::is_whitespace) {
        return Err(InvalidTarget::expected(
            "@user:server, #alias:server or a room's id, which starts with !",
        ));
    }
    Ok(Target::new(id))
}

/// Where a message in `room` is answered, if that is the direct chat with `person`.
pub(super) fn reply_target(room: &str, person: Option<&str>, root: Option<&str>) -> Target {
    match person {
        Some(person) => {
            Target::new(person).thread(root.map_or(room.into(), |root| format!("{room} {root}")))
        }
        None => Target::new(room).thread(root.map(Into::into)),
    }
}

pub(super) struct Place<'a> {
    pub(super) to: &'a str,
    /// The room, if the route names it by its id.
    pub(super) room: Option<&'a str>,
    /// The first event of the thread.
    pub(super) root: Option<&'a str>,
}

impl<'a> Place<'a> {
    pub(super) fn of(route: &'a Route) -> Result<Self, SendError> {
        let to = route.to.as_deref().unwrap_or_default();
        target(to).map_err(|error| SendError::Permanent(error.to_string()))?;
        let parts = || route.thread_id.iter().flat_map(|thread| thread.split(' '));
        let room = [to]
            .into_iter()
            .chain(parts().filter(|_| to.starts_with('@')))
            .find(|it| it.starts_with('!'));
        Ok(Self { to, room, root: parts().find(|it| it.starts_with('$')) })
    }
}
