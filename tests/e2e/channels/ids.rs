//! No two outside ids share a session, an agent or a key.

use cheliped::delivery::{Channel, ChannelInfo, Inbound, InboundError, Inbox, Outgoing, SendError};
use cheliped::protocol::{AssistantMessage, Message};
use cheliped::sessions::{Audience, KeyForm, SessionDraft, SessionKey};
use cheliped::wire::*;

use super::*;

fn open() -> Value {
    json!({ "dmPolicy": "open", "allowFrom": ["ada", "*"] })
}

/// Stores a conversation as format 1 has it, under a key in lower case.
async fn store_folded(parts: &Parts, key: &str) {
    let key: SessionKey = key.parse().unwrap();
    let mut draft = SessionDraft::new(key, None, Default::default());
    draft.entry_mut().key_form = KeyForm::Folded;
    draft.append(
        None,
        Audience::All,
        Message::Assistant(AssistantMessage::from_text("from before")),
    );
    parts.store.write_session(draft.into_write()).await.unwrap();
}

fn is_shown(world: &World, text: &str) -> bool {
    texts(&world.last_request()).concat().contains(text)
}

#[tokio::test(start_paused = true)]
async fn senders_whose_ids_differ_in_any_byte_or_in_their_account_are_kept_apart() {
    let [first, second] = ["chat"; 2].map(RecordingChannel::new);
    let account = |channel: &RecordingChannel, id| Account::new(channel.clone(), id, from(open()));
    let add = |builder: cheliped::GatewayBuilder| {
        builder.channel(account(&first, "default")).channel(account(&second, "work"))
    };
    let world = Parts::new(json!({})).start_with(add).await;
    let long = "x".repeat(600);
    let senders =
        ["aB3x", "Ab3X", "ab3x", "ab3x ", "ab3x:thread:1", "work/ab3x", &long, &format!("{long}y")];
    for (channel, sender) in senders.iter().map(|it| (&first, *it)).chain([(&second, "ab3x")]) {
        let before = world.model_calls();
        say(channel, sender, "hello").await;
        assert_eq!(
            (world.model_calls(), world.last_request().messages.len()),
            (before + 1, 1),
            "{sender}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_session_with_a_folded_key_goes_to_the_first_spelling_that_comes_back() {
    let parts = Parts::new(json!({}));
    store_folded(&parts, "agent:main:chat:direct:ab3x").await;
    store_folded(&parts, "agent:main:user:ab3x").await;
    let channel = RecordingChannel::new("chat");
    let mut world = start(parts, &channel, open()).await;
    for key in ["CHAT:direct:AB3X", "USER:AB3X"] {
        assert_eq!(world.transcript(key).await, ["from before"], "reading takes nothing");
    }
    for (id, is_heir) in [("aB3x", true), ("Ab3X", false), ("ab3x", false), ("aB3x", true)] {
        say(&channel, id, "hello").await;
        assert_eq!(is_shown(&world, "from before"), is_heir, "{id}");
    }
    for (key, is_heir) in [("user:aB3x", true), ("user:Ab3X", false), ("user:aB3x", true)] {
        world.chat(key, "hello").await;
        assert_eq!(is_shown(&world, "from before"), is_heir, "{key}");
    }
    assert!(matches!(
        world.gateway.send("user:ab3x", "hello").await,
        Err(cheliped::Error::Invalid(_))
    ));
}

#[tokio::test(start_paused = true)]
async fn agents_that_would_share_sessions_are_refused_and_a_lookalike_reaches_none() {
    for names in [["Müller", "Möller"], ["株式会社", "Яндекс"], ["aB3x", "Ab3X"]] {
        let both = json!({ "agents": { "entries": { names[0]: {}, names[1]: {} } } });
        assert_has(Parts::new(both).builder().start().await.unwrap_err().to_string(), "rename one");

        let world = World::new(json!({ "agents": { "entries": { names[0]: {} } } })).await;
        let [own, other] = names.map(|name| json!({ "agentId": name }));
        world.agent("hello", own).await.unwrap();
        refused(world.agent("hi", other).await, ErrorCode::InvalidRequest);
        let key = format!("agent:{}:main", names[1]);
        assert!(world.gateway.send(&key, "hi").await.unwrap_err().is_invalid());
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeated_key_with_other_content_is_refused_on_every_path() {
    let (channel, world) = simple(json!({})).await;
    let run = |session: &str, text| {
        world.gateway.run(AgentParams::new(text, "ticket-1001").session_key(session.to_owned()))
    };
    let first = run("user:bob", "my IBAN").await.unwrap().reply().await.unwrap();
    assert_eq!(run("user:bob", "my IBAN").await.unwrap().reply().await.unwrap(), first);
    for (session, text) in [("user:ann", "my IBAN"), ("user:bob", "my parcel")] {
        assert!(matches!(run(session, text).await, Err(cheliped::Error::KeyConflict)));
    }

    let send = |text| {
        world.call::<SendParams>(json!({ "to": "cy", "message": text, "idempotencyKey": "k" }))
    };
    send("one").await.unwrap();
    send("one").await.unwrap();
    refused(send("two").await, ErrorCode::InvalidRequest);
    assert_eq!(channel.texts("cy"), ["one"]);

    let mut message = channel.message("ada", "one");
    for text in ["one", "one", "two"] {
        message.text = text.into();
        channel.post(message.clone());
        pass(2).await;
    }
    let replies = channel.texts("ada");
    assert_eq!((replies.len(), &*replies[0]), (2, "re one"));
    assert_has(&replies[1], "\"two\" was not taken");
}

/// A bot on the platform of a [`RecordingChannel`], which counts its messages by itself.
struct Bot(&'static str, RecordingChannel);

#[cheliped::async_trait]
impl Channel for Bot {
    fn info(&self) -> ChannelInfo {
        self.1.info()
    }

    async fn send(&self, message: &Outgoing) -> Result<String, SendError> {
        self.1.send(message).await
    }

    fn inbound(&self) -> Option<&dyn Inbound> {
        Some(self)
    }
}

#[cheliped::async_trait]
impl Inbound for Bot {
    async fn receive(&self, inbox: &dyn Inbox) -> InboundError {
        self.1.receive(inbox).await
    }

    fn id_scope(&self) -> Option<String> {
        Some(self.0.into())
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_bot_on_the_same_account_does_not_swallow_a_message_with_an_old_id() {
    let parts = Parts::new(json!({}));
    for (bot, answers) in [("first", 1), ("first", 0), ("second", 1)] {
        let channel = RecordingChannel::new("chat");
        let account = Account::new(Bot(bot, channel.clone()), "default", from(open()));
        let _world = parts.clone().start_with(|builder| builder.channel(account)).await;
        say(&channel, "ada", "hello").await;
        assert_eq!(channel.texts("ada").len(), answers, "{bot}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_paired_id_is_an_owner_only_on_its_own_account() {
    let channels = ["default", "work"].map(|account| (account, RecordingChannel::new("chat")));
    let add = |builder: cheliped::GatewayBuilder| {
        channels.iter().fold(builder, |builder, (id, channel)| {
            builder.channel(Account::new(channel.clone(), id, Default::default()))
        })
    };
    let world = Parts::new(json!({})).start_with(add).await;
    for (account, channel) in &channels {
        say(channel, "1", "hello").await;
        let request =
            world.gateway.call(PairingListParams::new()).await.unwrap().requests.remove(0);
        let approval = PairingApproveParams::new("chat", *account, request.request_id);
        world.gateway.call(approval).await.unwrap();
    }
    let status = world.gateway.call(ChannelsStatusParams::new()).await.unwrap();
    let owners = status.channel_accounts["chat"].iter().map(|account| account.owners.len());
    assert_eq!(Vec::from_iter(owners), [1, 0]);
}
