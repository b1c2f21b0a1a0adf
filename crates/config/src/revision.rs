//! The digest by which a reload tells whether a channel must be constructed anew.

use serde_json::Value;

use crate::path::KeyPath;

/// Returns a digest of an account's resolved `settings`, secrets included, without the keys that
/// its channel left `unread`.
pub(crate) fn digest(settings: &Value, unread: &[KeyPath]) -> String {
    let mut read = settings.clone();
    for path in unread {
        path.remove(&mut read);
    }
    // Any crate in the build can make objects keep the order in which their keys were written.
    read.sort_all_objects();
    cheliped_store::digest::digest(&[&read.to_string()], 32)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_keys_that_the_channel_reads_count() {
        let unread = [KeyPath::from(["allowFrom"]), KeyPath::from(["intents", "presence"])];
        let of = |token: &str, sender: &str| {
            let intents = json!({ "presence": sender });
            digest(&json!({ "token": token, "allowFrom": [sender], "intents": intents }), &unread)
        };
        assert_eq!(of("one", "ann"), of("one", "bob"));
        assert_ne!(of("one", "ann"), of("two", "ann"));
    }
}
