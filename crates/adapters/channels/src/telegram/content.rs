//! What a message holds, of whatever kind, as words and files.

use std::collections::BTreeMap;

use cheliped_delivery::IncomingFile;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::address::{Bot, Entity};
use super::rich::RichMessage;

/// How the fields start by which Telegram reports an event, and not what somebody wrote.
const SERVICE_FIELDS: &str = "boost_added channel_chat_created chat_background_set chat_owner_ \
    chat_shared checklist_tasks_ community_chat_ connected_website delete_chat_photo \
    direct_message_price_changed forum_topic_ general_forum_topic_ gift giveaway_completed \
    giveaway_created group_chat_created left_chat_member managed_bot_created \
    message_auto_delete_timer_changed migrate_ new_chat_ paid_message_price_changed passport_data \
    pinned_message poll_option_ proximity_alert_triggered refunded_payment successful_payment \
    suggested_post_ supergroup_chat_created unique_gift users_shared video_chat_ web_app_data \
    write_access_allowed";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Content {
    #[serde(alias = "caption")]
    text: String,
    #[serde(alias = "caption_entities")]
    pub(super) entities: Vec<Entity>,
    rich_message: Option<RichMessage>,
    photo: Vec<PhotoSize>,
    live_photo: Option<LivePhoto>,
    animation: Option<File>,
    audio: Option<File>,
    document: Option<File>,
    video: Option<File>,
    video_note: Option<File>,
    voice: Option<File>,
    sticker: Option<Sticker>,
    location: Option<Location>,
    venue: Option<Card>,
    contact: Option<Contact>,
    dice: Option<Dice>,
    poll: Option<List>,
    checklist: Option<List>,
    game: Option<Card>,
    invoice: Option<Card>,
    story: Option<IgnoredAny>,
    paid_media: Option<IgnoredAny>,
    #[serde(alias = "giveaway_winners")]
    giveaway: Option<IgnoredAny>,
}

/// What a person sees of a message.
#[derive(Default)]
pub(super) struct Shown {
    /// What the sender wrote.
    pub(super) words: String,
    /// A line for each part that has no words of its own.
    pub(super) descriptions: Vec<String>,
    pub(super) files: Vec<IncomingFile>,
    /// Whether rich text names the bot. Plain text does so by its entities.
    pub(super) mentions_us: bool,
}

#[derive(Deserialize)]
pub(super) struct PhotoSize {
    file_id: String,
    width: u32,
    height: u32,
}

#[derive(Deserialize)]
struct LivePhoto {
    #[serde(default)]
    photo: Vec<PhotoSize>,
}

#[derive(Deserialize)]
pub(super) struct File {
    file_id: String,
    file_name: Option<String>,
    mime_type: Option<String>,
}

#[derive(Deserialize)]
struct Sticker {
    file_id: String,
    emoji: Option<String>,
    is_animated: bool,
    is_video: bool,
}

#[derive(Deserialize)]
pub(super) struct Location {
    latitude: f64,
    longitude: f64,
}

#[derive(Deserialize)]
struct Card {
    title: String,
    #[serde(default, alias = "address")]
    description: String,
}

#[derive(Deserialize)]
struct Contact {
    phone_number: String,
    first_name: String,
    #[serde(default)]
    last_name: String,
}

#[derive(Deserialize)]
struct Dice {
    emoji: String,
    value: u32,
}

#[derive(Deserialize)]
struct List {
    #[serde(alias = "question")]
    title: String,
    #[serde(alias = "options")]
    tasks: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    text: String,
    #[serde(default)]
    completion_date: i64,
}

impl Content {
    /// The content of the message `json`, or `None` for a service message.
    pub(super) fn of(json: &RawValue) -> Option<Self> {
        let content = serde_json::from_str::<Self>(json.get());
        let content =
            content.inspect_err(|error| tracing::warn!(%error, "cannot read a Telegram message"));
        let content = content.unwrap_or_default();
        let is_service = |field: &String| {
            field != "suggested_post_info"
                && SERVICE_FIELDS.split(' ').any(|start| field.starts_with(start))
        };
        let fields = || serde_json::from_str::<BTreeMap<String, IgnoredAny>>(json.get());
        (!content.text.is_empty() || !fields().ok()?.keys().any(is_service)).then_some(content)
    }

    pub(super) fn shown(&self, bot: &Bot) -> Shown {
        let mut shown = Shown { words: self.text.clone(), ..Shown::default() };
        if let Some(rich) = &self.rich_message {
            rich.show(bot, &mut shown);
        }
        shown.files.extend(self.file());
        shown.descriptions.extend(self.description());
        let links =
            self.entities.iter().filter_map(|it| Some(format!("[Link: {}]", it.url.as_ref()?)));
        shown.descriptions.extend(links);
        if shown.text().is_none() && shown.files.is_empty() {
            shown.descriptions.push("[A message of a kind that cannot be read here]".into());
        }
        shown
    }

    /// Words for a kind of message that has none.
    fn description(&self) -> Option<String> {
        let card =
            |kind, Card { title, description }: &Card| format!("[{kind}: {title}, {description}]");
        Some(match self {
            Self { sticker: Some(Sticker { emoji: Some(emoji), .. }), .. } => {
                format!("[Sticker {emoji}]")
            }
            Self { sticker: Some(_), .. } => "[Sticker]".into(),
            Self { location: Some(place), venue: Some(venue), .. } => card(place.label(), venue),
            Self { location: Some(place), .. } => format!("[{}]", place.label()),
            Self { contact: Some(Contact { first_name, last_name, phone_number }), .. } => {
                format!("[Contact: {}, {phone_number}]", format!("{first_name} {last_name}").trim())
            }
            Self { dice: Some(Dice { emoji, value }), .. } => format!("[Dice {emoji}: {value}]"),
            Self { poll: Some(poll), .. } => poll.label("Poll"),
            Self { checklist: Some(list), .. } => list.label("Checklist"),
            Self { game: Some(game), .. } => card("Game".into(), game),
            Self { invoice: Some(invoice), .. } => card("Invoice".into(), invoice),
            Self { story: Some(_), .. } => "[A story, which bots are not shown]".into(),
            Self { paid_media: Some(_), .. } => "[Paid media]".into(),
            Self { giveaway: Some(_), .. } => "[A giveaway]".into(),
            _ => return None,
        })
    }

    /// A message has one at most. An animation is given a second time, as a document.
    fn file(&self) -> Option<IncomingFile> {
        let still = self.sticker.as_ref().filter(|it| !it.is_animated && !it.is_video);
        let others = [
            &self.animation,
            &self.audio,
            &self.document,
            &self.video,
            &self.video_note,
            &self.voice,
        ];
        largest(&self.photo)
            .or_else(|| largest(&self.live_photo.as_ref()?.photo))
            .or(still.map(|it| IncomingFile::new(&it.file_id, None, Some("image/webp".into()))))
            .or(others.into_iter().find_map(Option::as_ref).map(File::incoming))
    }
}

impl Shown {
    pub(super) fn text(&self) -> Option<String> {
        let lines = [&self.words].into_iter().chain(&self.descriptions).filter(|it| !it.is_empty());
        lines.cloned().reduce(|text, line| format!("{text}\n{line}"))
    }
}

pub(super) fn largest(sizes: &[PhotoSize]) -> Option<IncomingFile> {
    let photo = sizes.iter().max_by_key(|size| (size.width, size.height))?;
    Some(IncomingFile::new(&photo.file_id, None, Some("image/jpeg".into())))
}

impl File {
    pub(super) fn incoming(&self) -> IncomingFile {
        IncomingFile::new(&self.file_id, self.file_name.clone(), self.mime_type.clone())
    }
}

impl Location {
    pub(super) fn label(&self) -> String {
        format!("Location {}, {}", self.latitude, self.longitude)
    }
}

impl List {
    fn label(&self, kind: &str) -> String {
        let line = |item: &Item| {
            format!("\n- {}{}", item.text, if item.completion_date > 0 { " (done)" } else { "" })
        };
        format!("[{kind}: {}]{}", self.title, self.tasks.iter().map(line).collect::<String>())
    }
}
