//! Whom a text addresses, and commands without the bot's name.

use cheliped_delivery::Mention;
use serde::Deserialize;

/// The bot, as `getMe` describes it.
#[derive(Deserialize)]
pub(super) struct Bot {
    pub(super) id: i64,
    username: String,
    #[serde(default)]
    pub(super) has_topics_enabled: bool,
}

/// A marked stretch of a text, in UTF-16 units.
#[derive(Deserialize)]
pub(super) struct Entity {
    #[serde(rename = "type")]
    kind: EntityKind,
    offset: usize,
    length: usize,
    user: Option<Mentioned>,
    /// Where it leads, if the text does not show that.
    pub(super) url: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum EntityKind {
    Mention,
    TextMention,
    BotCommand,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Mentioned {
    id: i64,
}

impl Bot {
    /// Whom `text` addresses, and the text with its command as a bare `/name`. A command for another
    /// bot has no text.
    pub(super) fn read(
        &self,
        text: &str,
        entities: &[Entity],
        answers_us: bool,
    ) -> (Mention, String) {
        match Command::at_start(self.without_our_name(text)) {
            Some(Command { bot: Some(bot), .. }) if !self.is_named(bot) => {
                (Mention::Others, String::new())
            }
            command => {
                let named =
                    Vec::from_iter(entities.iter().filter_map(|it| self.is_meant(it, text)));
                let mention = match (answers_us || named.contains(&true), named.is_empty()) {
                    (true, _) => Mention::Us,
                    (false, true) => Mention::Nobody,
                    (false, false) => Mention::Others,
                };
                (mention, command.map_or_else(|| text.into(), |it| [it.name, it.rest].concat()))
            }
        }
    }

    pub(super) fn is_named(&self, name: &str) -> bool {
        name.eq_ignore_ascii_case(&self.username)
    }

    /// Whether `entity` names this bot, if it names anyone.
    fn is_meant(&self, entity: &Entity, text: &str) -> Option<bool> {
        match entity.kind {
            EntityKind::TextMention => Some(entity.user.as_ref()?.id == self.id),
            EntityKind::Mention | EntityKind::BotCommand => {
                let units =
                    Vec::from_iter(text.encode_utf16().skip(entity.offset).take(entity.length));
                Some(self.is_named(String::from_utf16_lossy(&units).split_once('@')?.1))
            }
            EntityKind::Other => None,
        }
    }

    fn without_our_name<'a>(&self, text: &'a str) -> &'a str {
        match text.strip_prefix('@').and_then(|text| text.split_once(char::is_whitespace)) {
            Some((name, rest)) if self.is_named(name) => rest.trim_start(),
            _ => text,
        }
    }
}

/// `/name@bot rest`.
struct Command<'a> {
    name: &'a str,
    bot: Option<&'a str>,
    rest: &'a str,
}

impl<'a> Command<'a> {
    fn at_start(text: &'a str) -> Option<Self> {
        let end = text.find(|c: char| c.is_whitespace() || c == ':').unwrap_or(text.len());
        let (word, rest) = text.split_at_checked(end)?;
        let (name, bot) =
            word.split_once('@').map_or((word, None), |(name, bot)| (name, Some(bot)));
        let letters = name.strip_prefix('/').filter(|letters| !letters.is_empty())?;
        let is_word = letters.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
        is_word.then_some(Self { name, bot, rest })
    }
}
