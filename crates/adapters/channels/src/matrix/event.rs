//! A room's events, and what those of a person say.

use cheliped_delivery::{IncomingFile, Mention};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

pub(super) const MEMBER: &str = "m.room.member";
pub(super) const ENCRYPTED: &str = "m.room.encrypted";
/// The kinds of event that a person writes.
pub(super) const WRITTEN: [&str; 4] =
    ["m.room.message", "m.sticker", "m.poll.start", "org.matrix.msc3381.poll.start"];

#[derive(Deserialize)]
pub(super) struct Event {
    pub(super) r#type: String,
    /// The events that come with an invitation have none, and no time.
    #[serde(default)]
    pub(super) event_id: String,
    #[serde(default)]
    pub(super) origin_server_ts: i64,
    pub(super) sender: String,
    pub(super) state_key: Option<String>,
    #[serde(default, deserialize_with = "unchecked")]
    pub(super) content: Content,
    #[serde(default, deserialize_with = "unchecked")]
    pub(super) unsigned: Unsigned,
}

/// A server passes on whatever a client sends, and one odd event must not block all the others.
fn unchecked<'de, D: Deserializer<'de>, T: Default + serde::de::DeserializeOwned>(
    input: D,
) -> Result<T, D::Error> {
    let json = Box::<RawValue>::deserialize(input)?;
    Ok(serde_json::from_str(json.get()).unwrap_or_default())
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Unsigned {
    pub(super) prev_content: Content,
    pub(super) redacted_because: Option<serde::de::IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Content {
    pub(super) membership: Option<String>,
    pub(super) is_direct: bool,
    msgtype: String,
    body: String,
    formatted_body: String,
    url: Option<String>,
    filename: Option<String>,
    #[serde(deserialize_with = "unchecked")]
    info: Info,
    geo_uri: Option<String>,
    #[serde(rename = "m.poll", alias = "org.matrix.msc3381.poll.start")]
    poll: Option<serde::de::IgnoredAny>,
    /// A poll as text, for clients that know none.
    #[serde(rename = "org.matrix.msc1767.text")]
    fallback: Option<String>,
    #[serde(rename = "m.text")]
    texts: Vec<Text>,
    #[serde(rename = "m.mentions")]
    mentions: Option<Mentions>,
    #[serde(rename = "m.relates_to", deserialize_with = "unchecked")]
    relation: Relation,
    #[serde(rename = "m.new_content")]
    pub(super) new_content: Option<Box<Content>>,
}

#[derive(Default, Deserialize)]
struct Info {
    mimetype: Option<String>,
}

#[derive(Deserialize)]
struct Text {
    body: String,
}

#[derive(Deserialize)]
struct Mentions {
    #[serde(default)]
    user_ids: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Relation {
    rel_type: String,
    event_id: Option<String>,
    /// The reply is only there for clients that know no threads.
    is_falling_back: bool,
    #[serde(rename = "m.in_reply_to")]
    in_reply_to: Option<Box<Relation>>,
}

impl Content {
    fn related(&self, kind: &str) -> Option<&str> {
        self.relation.event_id.as_deref().filter(|_| self.relation.rel_type == kind)
    }

    pub(super) fn thread_root(&self) -> Option<&str> {
        self.related("m.thread")
    }

    /// The event that this one is the new text of.
    pub(super) fn replaces(&self) -> Option<&str> {
        self.related("m.replace")
    }

    pub(super) fn answers(&self) -> Option<&str> {
        self.relation
            .in_reply_to
            .as_ref()
            .filter(|_| !self.relation.is_falling_back)?
            .event_id
            .as_deref()
    }

    /// Programs send notices, so that they do not answer each other.
    pub(super) fn is_notice(&self) -> bool {
        self.msgtype == "m.notice"
    }

    pub(super) fn file(&self) -> Option<IncomingFile> {
        let name = self.filename.as_ref().or((!self.msgtype.is_empty()).then_some(&self.body));
        Some(IncomingFile::new(self.url.as_ref()?, name.cloned(), self.info.mimetype.clone()))
    }

    pub(super) fn words(&self) -> String {
        // Older clients start a reply with what it answers.
        let is_quoting = self.relation.in_reply_to.is_some() && self.body.starts_with("> ");
        let body =
            self.body.split_once("\n\n").filter(|_| is_quoting).map_or(&*self.body, |(_, own)| own);
        let poll = self.fallback.as_ref().or(self.texts.first().map(|text| &text.body));
        match (self.msgtype.as_str(), &self.url, &self.geo_uri) {
            _ if self.poll.is_some() => format!("[Poll]\n{}", poll.map_or(body, String::as_str)),
            ("", Some(_), _) => format!("[Sticker {body}]"),
            // Without a name beside it, the body is the file's name and no caption.
            (_, Some(_), _) if self.filename.as_ref().is_none_or(|name| name == body) => {
                String::new()
            }
            ("m.location", _, Some(place)) => format!("[Location {place}: {body}]"),
            ("m.emote", ..) => format!("*{body}*"),
            _ if body.trim().is_empty() => "[A message of a kind that cannot be read here]".into(),
            _ => body.into(),
        }
    }

    /// Whom the text names. Older clients show that only by a link or an id.
    pub(super) fn mention(&self, me: &str) -> Mention {
        let link = format!("matrix.to/#/{me}\"");
        let is_typed =
            self.body.split([' ', '\n', ',']).any(|word| word.trim_end_matches(':') == me);
        match &self.mentions {
            Some(Mentions { user_ids }) if user_ids.iter().any(|id| id == me) => Mention::Us,
            _ if is_typed => Mention::Us,
            None if self.formatted_body.replace("%40", "@").replace("%3A", ":").contains(&link) => {
                Mention::Us
            }
            Some(Mentions { user_ids }) if !user_ids.is_empty() => Mention::Others,
            _ => Mention::Nobody,
        }
    }
}
