//! The switches in OpenClaw's `plugins` section. OpenClaw's memory, providers and channels are
//! plugins, and ours are built in.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::error::Mistake;
use crate::path::KeyPath;
use crate::reader;

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
pub(crate) struct Plugins {
    enabled: Option<bool>,
    allow: Vec<String>,
    deny: Vec<String>,
    slots: Slots,
    entries: BTreeMap<String, Entry>,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct Slots {
    memory: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct Entry {
    enabled: Option<bool>,
}

impl Plugins {
    /// Leaves the section's keys unread, so that each plugin that we lack is still judged.
    pub(crate) fn read(tree: &Value) -> Result<Self, Mistake> {
        match tree.get("plugins").filter(|section| !section.is_null()) {
            Some(section) => reader::parse(section, &["plugins"].into()).value,
            None => Ok(Self::default()),
        }
    }

    /// Returns the key that turns the plugin `id` off, if one does.
    pub(crate) fn turned_off_by(&self, id: &str) -> Option<KeyPath> {
        if self.enabled == Some(false) {
            Some(["plugins", "enabled"].into())
        } else if self.deny.iter().any(|denied| denied == id) {
            Some(["plugins", "deny"].into())
        } else {
            let is_off = self.entries.get(id)?.enabled == Some(false);
            is_off.then(|| ["plugins", "entries", id, "enabled"].into())
        }
    }

    /// Says whether a key in the environment may add the preset `name`.
    pub(crate) fn allows_preset(&self, name: &str) -> bool {
        let is_listed = self.allow.is_empty() || self.allow.iter().any(|allowed| allowed == name);
        is_listed && self.turned_off_by(name).is_none()
    }

    /// Says whether agents may have tools for their memory.
    pub(crate) fn allows_memory(&self) -> bool {
        let plugin = self.slots.memory.as_deref().unwrap_or("memory-core");
        plugin != "none" && self.turned_off_by(plugin).is_none()
    }
}
