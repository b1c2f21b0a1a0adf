//! The senders and the devices that have been let in.

use std::collections::BTreeMap;
use std::path::Path;

use cheliped_protocol::wire::{DeviceInfo, PairedDevice, Scope, Token};
use cheliped_store::BoxError;
use cheliped_types::Timestamp;
use rusqlite::Row;
use serde::Deserialize;

use crate::database::Database;
use crate::disk::{names_in, read_json};
use crate::found::Found;
use crate::{ImportError, Kind};

const CHANNELS: [&str; 4] = ["discord", "matrix", "slack", "telegram"];
const ROLE: &str = "operator";

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct AllowFile {
    allow_from: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Issued {
    token: Token,
    scopes: Vec<Scope>,
    revoked_at_ms: Option<Timestamp>,
}

pub(crate) fn in_database(database: &Database) -> Result<Vec<Found>, BoxError> {
    let query = [
        "channel_key, account_id, entry",
        "channel_pairing_allow_entries",
        "ORDER BY sort_order, updated_at",
    ];
    let mut found = database.select(query, [], |row| {
        Ok(sender(&row.get::<_, String>(0)?, &row.get::<_, String>(1)?, row.get(2)?))
    })?;
    found.extend(database.select(
        ["*", "device_pairing_paired", "ORDER BY device_id"],
        [],
        device,
    )?);
    Ok(found)
}

/// `<channel>-allowFrom.json` and `<channel>-<account>-allowFrom.json`, if they are `current`.
pub(crate) fn in_files(folder: &Path, current: bool) -> Result<Vec<Found>, ImportError> {
    let mut found = Vec::new();
    for name in names_in(folder)? {
        let Some(place) = name.strip_suffix("-allowFrom.json").filter(|_| current) else {
            let why = "it is not read, unless the config names it";
            found.push(Found::left_out(Kind::Other, format!("credentials/{name}"), why));
            continue;
        };
        let (channel, account) = place.split_once('-').unwrap_or((place, "default"));
        let senders = read_json::<AllowFile>(&folder.join(&name))?.unwrap_or_default().allow_from;
        found.extend(senders.into_iter().map(|id| sender(channel, account, id)));
    }
    Ok(found)
}

fn sender(channel: &str, account: &str, sender: String) -> Found {
    let account = format!("{channel}/{account}");
    match CHANNELS.contains(&channel) {
        true => Found::Sender { account, sender },
        false => Found::left_out(
            Kind::Sender,
            format!("{sender} on {account}"),
            "the channel is not supported",
        ),
    }
}

/// A device gets the scopes of its token, which may be fewer than it was once approved for.
fn device(row: &Row<'_>) -> rusqlite::Result<Found> {
    let text = |column| row.get::<_, Option<String>>(column).map(Option::unwrap_or_default);
    let id = text("device_id")?;
    let tokens = serde_json::from_str::<BTreeMap<String, Issued>>(&text("tokens_json")?);
    let issued = tokens.ok().and_then(|mut tokens| tokens.remove(ROLE));
    let Some(Issued { token, scopes, .. }) = issued.filter(|it| it.revoked_at_ms.is_none()) else {
        return Ok(Found::left_out(Kind::Device, id, "it holds no valid token as an operator"));
    };
    let key = text("public_key")?;
    let client = text("client_id")?;
    let mode = text("client_mode")?;
    let info = DeviceInfo::new(id, key, client, mode, text("platform")?, ROLE, scopes)
        .display_name(row.get::<_, Option<String>>("display_name")?);
    let approval = PairedDevice::new(Timestamp::from_millis(row.get("approved_at_ms")?), info);
    Ok(Found::Device { approval: Box::new(approval), token })
}
