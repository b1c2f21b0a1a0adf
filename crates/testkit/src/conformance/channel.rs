use std::time::Duration;

use async_trait::async_trait;
use cheliped_delivery::{Channel, Content, Markup, Outgoing, SendError};
use cheliped_types::Route;

use crate::RecordingInbox;

const TIMEOUT: Duration = Duration::from_secs(20);
const AWKWARD: &str = "1 < 2 && <b>3</b> > 2 &amp; *x* _y_ `z` 你好 🦀";

/// The other end of a [`Channel`] under test: a stand-in for its platform, with one empty chat.
#[async_trait]
pub trait Platform: Send + Sync {
    /// The chat that the suite sends to.
    fn route(&self) -> Route;

    /// What a reader sees of each of the account's messages in it, in order.
    async fn shown(&self) -> Vec<String>;

    /// Makes the next send meet `trouble`. `false` if it cannot.
    async fn upset(&self, trouble: Trouble) -> bool {
        let _ = trouble;
        false
    }

    /// Has a person write `text` in the chat, for [`receive`](cheliped_delivery::Inbound::receive)
    /// to get, and offers it again for as long as it is not acknowledged. `false` if it cannot.
    async fn say(&self, text: &str) -> bool {
        let _ = text;
        false
    }
}

/// What can go wrong with a send.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trouble {
    /// The send is refused, with a wait of seven seconds.
    RateLimit,
    /// The send is refused, because the chat does not exist.
    NoSuchChat,
    /// The send is taken, and the connection drops before the answer.
    LostAnswer,
}

/// Checks a [`Channel`] against `platform`. Returns the names of the cases that were skipped,
/// because the channel or the platform lacks what they need.
#[must_use = "a skipped case has not passed: compare the list with what you expect"]
pub async fn channel(channel: &dyn Channel, platform: &dyn Platform) -> Vec<&'static str> {
    let mut rig = Rig { channel, platform, sent: 0 };
    rig.text_stays_text().await;
    rig.full_messages_are_taken().await;
    let optional = [
        ("rate limit", rig.a_rate_limit_has_its_wait().await),
        ("missing chat", rig.a_missing_chat_is_permanent().await),
        ("lost answer", rig.a_lost_answer_is_unknown().await),
        ("editing", rig.edits_replace_and_repeat().await),
        ("receiving", rig.a_refused_message_comes_again().await),
    ];
    optional.into_iter().filter_map(|(name, ran)| ran.is_none().then_some(name)).collect()
}

struct Rig<'a> {
    channel: &'a dyn Channel,
    platform: &'a dyn Platform,
    sent: usize,
}

impl Rig<'_> {
    fn message(&mut self, text: &str, markup: Markup) -> Outgoing {
        self.sent += 1;
        Outgoing::new(
            format!("conformance#{}", self.sent),
            self.platform.route(),
            Content::Text(text.into(), markup),
        )
    }

    async fn send(&mut self, text: &str, markup: Markup) -> Result<String, SendError> {
        self.channel.send(&self.message(text, markup)).await
    }

    async fn last(&self) -> String {
        self.platform.shown().await.pop().unwrap_or_default()
    }

    async fn text_stays_text(&mut self) {
        let route = self.platform.route();
        let to = route.to.unwrap();
        assert_eq!(self.channel.target(&to).unwrap().to, to, "a target reads as itself");
        let ids = [
            self.send("first", Markup::Plain).await.unwrap(),
            self.send(AWKWARD, Markup::Plain).await.unwrap(),
        ];
        assert!(
            !ids[0].is_empty() && ids[0] != ids[1],
            "each message has an id of its own: {ids:?}"
        );
        assert_eq!(self.platform.shown().await, ["first", AWKWARD]);
    }

    async fn full_messages_are_taken(&mut self) {
        let format = self.channel.info().format;
        let before = self.platform.shown().await.len();
        let chunks = format.chunks(&format!("**{}**", "🦀&".repeat(format.max_units.min(10_000))));
        for chunk in &chunks {
            self.send(&chunk.text, format.markup).await.unwrap();
        }
        let shown = self.platform.shown().await[before..].concat();
        assert_eq!(shown.matches('🦀').count(), format.max_units.min(10_000));
        assert!(!shown.contains("&amp;"), "an escape shows");
    }

    async fn troubled(&mut self, trouble: Trouble) -> Option<(SendError, usize)> {
        let before = self.platform.shown().await.len();
        self.platform.upset(trouble).await.then_some(())?;
        let error = self.send("troubled", Markup::Plain).await.unwrap_err();
        Some((error, self.platform.shown().await.len() - before))
    }

    async fn a_missing_chat_is_permanent(&mut self) -> Option<()> {
        let outcome = self.troubled(Trouble::NoSuchChat).await?;
        assert!(matches!(outcome, (SendError::Permanent(_), 0)), "{outcome:?}");
        Some(())
    }

    async fn a_rate_limit_has_its_wait(&mut self) -> Option<()> {
        let outcome = self.troubled(Trouble::RateLimit).await?;
        assert!(
            matches!(outcome, (SendError::RateLimited(wait) | SendError::AccountLimited(wait), 0) if wait == Duration::from_secs(7)),
            "{outcome:?}"
        );
        Some(())
    }

    async fn a_lost_answer_is_unknown(&mut self) -> Option<()> {
        let outcome = self.troubled(Trouble::LostAnswer).await?;
        assert!(
            matches!(outcome, (SendError::Unknown(_), 1)),
            "it is reported, and not sent again: {outcome:?}"
        );
        if !self.channel.info().deduplicates_for.is_zero() {
            let before = self.platform.shown().await;
            self.sent -= 1;
            self.send("troubled", Markup::Plain).await.unwrap();
            assert_eq!(self.platform.shown().await, before, "the same key is not shown twice");
        }
        Some(())
    }

    async fn edits_replace_and_repeat(&mut self) -> Option<()> {
        let editor = self.channel.editor()?;
        let before = self.platform.shown().await;
        let id = self.send("draft", Markup::Plain).await.unwrap();
        for _ in 0..2 {
            editor.edit(&id, &self.message(AWKWARD, Markup::Plain)).await.unwrap();
            assert_eq!(self.last().await, AWKWARD);
        }
        editor.delete(&self.platform.route(), &id).await.unwrap();
        assert_eq!(self.platform.shown().await, before);
        Some(())
    }

    async fn a_refused_message_comes_again(&mut self) -> Option<()> {
        let inbound = self.channel.inbound()?;
        let inbox = RecordingInbox::default();
        inbox.refuse(1);
        let receive = async {
            loop {
                inbound.receive(&inbox).await;
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        let converse = async {
            inbox.connection().await;
            self.platform.say(AWKWARD).await.then_some(())?;
            let message = inbox.next().await;
            assert_eq!(
                (message.text.as_str(), Some(message.reply_to.to)),
                (AWKWARD, self.platform.route().to)
            );
            assert!(!message.id.is_empty() && !message.sender.id.is_empty());
            Some(())
        };
        let both = async {
            tokio::select! {
                ran = converse => ran,
                never = receive => never,
            }
        };
        let ran = tokio::time::timeout(TIMEOUT, both).await;
        assert!(ran.is_ok(), "it did not connect, or lost the message that the inbox refused");
        ran.ok()?
    }
}
