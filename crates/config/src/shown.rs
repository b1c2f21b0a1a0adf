//! What clients are shown of a config. A secret can have any name, above all in an adapter that is
//! not ours, so a text is shown only if its key is known to hold none.

use std::future::ready;
use std::path::Path;
use std::sync::Arc;

use cheliped_gateway::GatewayBuilder;
use cheliped_protocol::wire::{ConfigGetParams, ConfigLayout, ConfigSchemaParams, ConfigSnapshot};
use cheliped_store::digest::digest;
use serde_json::{Value, json};

/// OpenClaw's clients know this placeholder.
const HIDDEN: &str = "__OPENCLAW_REDACTED__";
/// The keys whose texts are shown, or whose lists' texts.
const PLAIN: &str = "accountId agentId alias allow allowAgents allowFrom allowedAgentIds allowedOrigins allowlist \
    alsoAllow api ask audience bind channel customBindHost deny dmPolicy dmScope drop emoji end every \
    fallbacks groupAllowFrom groupPolicy id input issuer kind mentionPatterns mode model name ownerAllowFrom \
    primary profile provider replyToMode root scope security skills start target thinkingDefault timezone to \
    trustedProxies userTimezone visibility workspace workspaceAccess";
/// The keys whose addresses are shown, unless those may carry credentials.
const ADDRESSES: [&str; 3] = ["baseUrl", "homeserver", "jwksUrl"];
/// Below these, the user chooses the keys, and even a number may be a secret.
const OPAQUE: [&str; 5] = ["env", "headers", "extraBody", "extra_body", "config"];

pub(crate) fn snapshot(file: &Path, exists: bool, mut tree: Value) -> ConfigSnapshot {
    hide("", &mut tree);
    let text = format!("{tree:#}");
    ConfigSnapshot::new(file, exists, tree, &text, digest(&[&text], 16))
}

/// Has the gateway of `builder` answer `config.get` and `config.schema`.
pub(crate) fn serve(builder: GatewayBuilder, shown: ConfigSnapshot) -> GatewayBuilder {
    let shown = Arc::new(shown);
    let config = shown.clone();
    builder
        .method(move |_: ConfigGetParams, _| ready(Ok(ConfigSnapshot::clone(&config))))
        .method(move |_: ConfigSchemaParams, _| ready(Ok(ConfigLayout::new(layout(&shown.config)))))
}

fn layout(value: &Value) -> Value {
    match value {
        Value::Object(members) => {
            let properties = members.iter().map(|(key, member)| (key, layout(member)));
            json!({ "type": "object", "properties": Value::from_iter(properties), "additionalProperties": false })
        }
        Value::Array(items) => {
            json!({ "type": "array", "items": layout(items.first().unwrap_or_default()) })
        }
        Value::Bool(_) => json!({ "type": "boolean" }),
        Value::Number(_) => json!({ "type": "number" }),
        Value::String(_) | Value::Null => json!({ "type": "string" }),
    }
}

fn hide(key: &str, value: &mut Value) {
    let lower = key.to_lowercase();
    let names_a_secret =
        ["key", "token", "secret", "password", "pin"].iter().any(|end| lower.ends_with(end));
    let is_shown = match value {
        Value::Object(members) if OPAQUE.contains(&key) => {
            return members.values_mut().for_each(|it| *it = HIDDEN.into());
        }
        Value::Object(members) => {
            return members.iter_mut().for_each(|(key, member)| hide(key, member));
        }
        Value::Array(items) => return items.iter_mut().for_each(|item| hide(key, item)),
        Value::String(address) if ADDRESSES.contains(&key) => is_bare(address),
        Value::String(_) => PLAIN.split_whitespace().any(|plain| plain == key),
        Value::Number(_) => !names_a_secret,
        Value::Bool(_) | Value::Null => true,
    };
    if !is_shown {
        *value = HIDDEN.into();
    }
}

/// Some services take their key as a long part of the path.
fn is_bare(address: &str) -> bool {
    !address.contains(['@', '?', '#']) && address.split('/').skip(3).all(|part| part.len() < 20)
}
