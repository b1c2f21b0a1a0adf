//! `logs.tail`.

use std::path::PathBuf;

use cheliped::wire::{LogsTail, LogsTailParams};
use cheliped::{Error, GatewayBuilder};
use serde_json::json;

use super::{files, lines_from};

/// Has the gateway of `builder` answer from the log in `state_dir`.
pub(crate) fn serve(builder: GatewayBuilder, state_dir: &std::path::Path) -> GatewayBuilder {
    let [file, _] = files(state_dir);
    builder.method(move |params: LogsTailParams, _| {
        let file = file.clone();
        let read = tokio::task::spawn_blocking(move || tail(file, &params));
        async { read.await.map_err(|error| Error::Unavailable(error.to_string())) }
    })
}

fn tail(file: PathBuf, params: &LogsTailParams) -> LogsTail {
    let size = file.metadata().map_or(0, |file| file.len());
    let is_replaced = params.cursor.is_some_and(|cursor| cursor > size);
    let wanted = params.cursor.filter(|_| !is_replaced).unwrap_or(0);
    let earliest = size.saturating_sub(params.max_bytes.unwrap_or(250_000).min(1_000_000));
    let is_cut = earliest > wanted;
    // From the byte before, so that the line which is dropped is never a whole one.
    let mut cursor = if is_cut { earliest - 1 } else { wanted };
    let lines = lines_from(&file, &mut cursor);
    let dropped =
        lines.len().saturating_sub(params.limit.unwrap_or(500).min(5000)).max(is_cut.into());
    let lines = Vec::from_iter(lines.iter().skip(dropped).map(|line| as_json(line.trim_end())));
    LogsTail::new(file, cursor, size.max(cursor), lines).truncated(dropped > 0).reset(is_replaced)
}

/// Clients read a line's time and level from JSON. A message's further lines have neither.
fn as_json(line: &str) -> String {
    let parts = line
        .split_once(' ')
        .and_then(|(time, rest)| Some((time, rest.trim_start().split_once(' ')?)));
    match parts.filter(|(_, (level, _))| level.parse::<tracing::Level>().is_ok()) {
        Some((time, (level, message))) => {
            json!({ "time": time, "level": level.to_lowercase(), "message": message })
        }
        None => json!({ "message": line }),
    }
    .to_string()
}
