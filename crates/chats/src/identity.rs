//! Telling a repeat of a message from a new one, and from an edit.

use std::time::Duration;

use cheliped_agents::Sessions;
use cheliped_delivery::{Account, Incoming, OnConflict};
use cheliped_sessions::outside_id::key_part;
use cheliped_store::StoreError;
use cheliped_store::digest::digest;
use cheliped_types::{RunKey, RunSource};

/// Platforms also report a reaction or a pin as an edit. Only the original's run tells those from a
/// change of the text, and it is kept for a day.
const EDITS_WITHIN: Duration = Duration::from_hours(23);

/// The key that drops repeats of `message`. It names all that scopes the message's id. `None` for
/// an edit that changes nothing, comes too late, or is a bot's.
pub(crate) async fn key(
    sessions: &Sessions,
    account: &Account,
    message: &Incoming,
) -> Result<Option<RunKey>, StoreError> {
    let scope = account.channel().inbound().and_then(|inbound| inbound.id_scope());
    let scope = scope.map(|scope| format!("/{}", key_part(&scope))).unwrap_or_default();
    let [chat, id] = [&message.reply_to.to, &message.id].map(|part| key_part(part));
    let id = format!("{}{scope}:{chat}:{id}", account.name());
    let original = RunKey::new(RunSource::Channel, &id);
    let Some(written_at) = message.edited else { return Ok(Some(original)) };
    if message.sender.is_bot || sessions.now().since(written_at) > EDITS_WITHIN {
        return Ok(None);
    }
    let unchanged = fingerprint(&original, message, OnConflict::TellChat);
    let stored = sessions.store.run(&original).await?;
    let is_changed = stored.is_none_or(|run| run.request.fingerprint != unchanged);
    Ok(is_changed.then(|| RunKey::new(RunSource::Channel, &format!("{id}:{unchanged}"))))
}

/// A platform may report one message in several events, not all with its files. A sender who hears
/// of a conflict repeats the very same request.
pub(crate) fn fingerprint(key: &RunKey, message: &Incoming, on_conflict: OnConflict) -> String {
    let Incoming { sender, text, files, .. } = message;
    let files = files.iter().filter(|_| on_conflict == OnConflict::Return);
    let parts = [key.as_str(), &sender.id, text].into_iter();
    digest(&Vec::from_iter(parts.chain(files.map(|file| file.locator.as_str()))), 16)
}
