//! Matrix against Synapse. One test holds all parts, since the server takes long to start.

use std::sync::Arc;

use async_trait::async_trait;
use cheliped::channels::Matrix;
use cheliped::delivery::{
    Channel, Content, Inbound, Incoming, IncomingFile, Markup, Mention, Outgoing, OutgoingFile,
};
use cheliped::protocol::{Attachment, ChatType, Route};
use cheliped_testkit::RecordingInbox;
use cheliped_testkit::conformance::{self, Platform, Trouble};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use xtask::synapse::Synapse;

use super::homeserver::{User, string};
use super::relay::{Relay, Spoil};
use super::{Gateway, until};

const NOTHING: Value = Value::Null;

#[tokio::test]
#[ignore = "needs Synapse; run `cargo xtask channels`"]
async fn on_synapse() {
    let server = Synapse::start().unwrap();
    let ann = User::register(&server, "ann").await;
    it_conforms(&server, &ann).await;
    every_kind_of_message_is_read(&server, &ann).await;
    a_gap_is_filled_and_history_is_not_answered(&server, &ann).await;
    a_direct_chat_stays_private(&server, &ann).await;
    the_access_policy_decides_on_invitations(&server, &ann).await;
    a_list_of_rooms_overrules_it(&server, &ann).await;
    kills_lose_and_double_nothing(&server, &ann).await;
}

/// A new bot that receives into a recording inbox.
struct Bot {
    user: User,
    matrix: Arc<Matrix>,
    inbox: Arc<RecordingInbox>,
    receiving: Option<JoinHandle<()>>,
}

impl Bot {
    async fn start(server: &Synapse, name: &str) -> Self {
        let user = User::register(server, name).await;
        let matrix = Arc::new(Matrix::new(&user.root, &user.token).unwrap());
        let mut bot = Self { user, matrix, inbox: Arc::default(), receiving: None };
        bot.resume();
        bot.inbox.connection().await;
        bot
    }

    fn resume(&mut self) {
        let (matrix, inbox) = (self.matrix.clone(), self.inbox.clone());
        self.receiving =
            Some(tokio::spawn(async move { panic!("{}", matrix.receive(&*inbox).await) }));
    }

    async fn next(&self) -> Incoming {
        until("a message", async || (!self.inbox.waiting().is_empty()).then_some(())).await;
        self.inbox.next().await
    }

    async fn send(&self, route: &Route, content: Content) {
        self.matrix
            .send(&Outgoing::new(fastrand::u64(..).to_string(), route.clone(), content))
            .await
            .unwrap();
    }
}

fn route_of(message: &Incoming) -> Route {
    Route::new("matrix")
        .to(message.reply_to.to.clone())
        .thread_id(message.reply_to.thread_id.clone())
}

fn plain(text: &str) -> Content {
    Content::Text(text.into(), Markup::Plain)
}

struct Chat<'a> {
    ann: &'a User,
    bot: &'a User,
    room: String,
    relay: Relay,
}

#[async_trait]
impl Platform for Chat<'_> {
    fn route(&self) -> Route {
        Route::new("matrix").to(self.room.clone())
    }

    async fn shown(&self) -> Vec<String> {
        self.ann.texts_of(self.bot, &self.room).await
    }

    async fn upset(&self, trouble: Trouble) -> bool {
        self.relay.trouble.lock().replace(trouble).is_none()
    }

    async fn say(&self, text: &str) -> bool {
        !self.ann.write(&self.room, text, NOTHING).await.is_empty()
    }
}

async fn it_conforms(server: &Synapse, ann: &User) {
    let spoil = |trouble, request: &str| {
        let room = request.strip_prefix("PUT /_matrix/client/v3/rooms/")?.split_once('/')?.0;
        let limited = json!({ "errcode": "M_LIMIT_EXCEEDED", "retry_after_ms": 7000 }).to_string();
        Some(match trouble {
            Trouble::RateLimit => Spoil::Answer(format!(
                "HTTP/1.1 429 No\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{limited}",
                limited.len()
            )),
            Trouble::NoSuchChat => Spoil::Replace(request.replace(room, "!nowhere:example.org")),
            _ => Spoil::LoseAnswer,
        })
    };
    let (bot, relay) =
        (User::register(server, "conforming").await, Relay::start(server.port, spoil).await);
    let room = ann.create(json!({ "invite": [bot.id] })).await;
    bot.call(Method::POST, &format!("rooms/{room}/join"), json!({})).await;
    let matrix = Matrix::new(&format!("http://127.0.0.1:{}", relay.port), &bot.token).unwrap();
    assert_eq!(conformance::channel(&matrix, &Chat { ann, bot: &bot, room, relay }).await, [""; 0]);

    let refusal = Matrix::new(&bot.root, "wrong").unwrap().probe().await.unwrap().unwrap_err();
    assert!(refusal.to_string().contains("does not take the token"), "{refusal}");
}

async fn every_kind_of_message_is_read(server: &Synapse, ann: &User) {
    let bot = Bot::start(server, "reader").await;
    let (me, room) = (&bot.user.id, ann.create(json!({ "invite": [bot.user.id] })).await);
    assert_eq!(ann.answer_of(&bot.user, &room).await, "join");
    let read =
        async |text: &str, more: Value| (ann.write(&room, text, more).await, bot.next().await);

    let (root, first) = read("hello", NOTHING).await;
    assert_eq!(
        (first.chat_type, first.mention, &first.rooms),
        (ChatType::Group, Mention::Nobody, &vec![room.clone()])
    );
    let (_, command) =
        read("reader: /new now", json!({ "m.mentions": { "user_ids": [me] } })).await;
    assert_eq!((&*command.text, command.mention), ("/new now", Mention::Us));
    let link = format!("<a href=\"https://matrix.to/#/{me}\">reader</a> hi");
    assert_eq!(read("reader hi", json!({ "formatted_body": link })).await.1.mention, Mention::Us);
    assert_eq!(
        read("Ann", json!({ "m.mentions": { "user_ids": [ann.id] } })).await.1.mention,
        Mention::Others
    );
    assert!(read("beep", json!({ "msgtype": "m.notice" })).await.1.sender.is_bot);
    assert_eq!(
        read("Home", json!({ "msgtype": "m.location", "geo_uri": "geo:1,2" })).await.1.text,
        "[Location geo:1,2: Home]"
    );
    assert_eq!(read("odd", json!({ "msgtype": "org.example.new", "info": 3 })).await.1.text, "odd");

    let (_, threaded) =
        read("inside", json!({ "m.relates_to": { "rel_type": "m.thread", "event_id": root } }))
            .await;
    assert_eq!(
        (threaded.mention, threaded.session_thread.as_ref()),
        (Mention::Thread, Some(&root))
    );
    bot.send(
        &route_of(&threaded),
        Content::Text(
            "**bold** <b>@room</b> ![x](https://example.com/x.png)".into(),
            Markup::Markdown,
        ),
    )
    .await;
    let answer = ann.shown_of(&bot.user, &room).await.pop().unwrap();
    let reply_to = |id: &str| json!({ "m.relates_to": { "m.in_reply_to": { "event_id": id } } });
    assert_eq!(read("astray", reply_to(&" ".repeat(25_000))).await.1.text, "astray");
    let mut prose = reply_to(&root);
    prose["m.mentions"] = json!({ "user_ids": [me] });
    assert_eq!(read("do not type: /new", prose).await.1.text, "do not type: /new");
    assert_eq!(
        (&answer["m.relates_to"]["event_id"], &answer["m.mentions"]),
        (&json!(root), &json!({}))
    );
    assert_eq!(
        answer["formatted_body"],
        r#"<p><strong>bold</strong> &lt;b&gt;@room&lt;/b&gt; <a href="https://example.com/x.png">x</a></p>"#
    );

    let file = json!({ "msgtype": "m.file", "url": ann.upload("claws").await, "filename": "a.txt", "info": { "mimetype": "text/plain" } });
    let (upload, captioned) = read("See this", file).await;
    assert_eq!((&*captioned.text, captioned.files[0].name.as_deref()), ("See this", Some("a.txt")));
    assert_eq!(bot.matrix.download(&captioned.files[0], 5).await.unwrap(), "claws");
    assert!(bot.matrix.download(&captioned.files[0], 4).await.is_err());
    let (_, reply) = read(
        "> <ann> See this\n\nand this?",
        json!({ "m.relates_to": { "m.in_reply_to": { "event_id": upload } } }),
    )
    .await;
    assert_eq!(
        (&*reply.text, reply.quoted.as_deref(), &reply.quoted_files),
        ("and this?", Some("See this"), &captioned.files)
    );

    let edit = json!({ "m.new_content": { "msgtype": "m.text", "body": "hello again" }, "m.relates_to": { "rel_type": "m.replace", "event_id": root } });
    let (_, edited) = read("* hello again", edit).await;
    assert_eq!((&edited.id, &*edited.text, edited.edited.is_some()), (&root, "hello again", true));
    let poll =
        json!({ "org.matrix.msc3381.poll.start": {}, "org.matrix.msc1767.text": "Lunch?\n1. Yes" });
    ann.put(&room, "org.matrix.msc3381.poll.start", poll).await;
    assert_eq!(bot.next().await.text, "[Poll]\nLunch?\n1. Yes");

    let mut chart = OutgoingFile::new(
        &Attachment::new("b", "image/png", 3_u64).name("chart.png".to_owned()),
        "png",
    );
    chart.caption = Some(("The chart".into(), Markup::Plain));
    bot.send(&route_of(&first), Content::File(chart)).await;
    let sent = ann.shown_of(&bot.user, &room).await.pop().unwrap();
    assert_eq!(
        [&sent["msgtype"], &sent["body"], &sent["filename"]],
        ["m.image", "The chart", "chart.png"]
    );
    let file = IncomingFile::new(string(&sent["url"]), None, None);
    assert_eq!(bot.matrix.download(&file, 9).await.unwrap(), "png");
    bot.receiving.unwrap().abort();
}

async fn a_gap_is_filled_and_history_is_not_answered(server: &Synapse, ann: &User) {
    let mut bot = Bot::start(server, "sleeper").await;
    let known = ann.chat_with(&bot.user).await;
    ann.write(&known, "hi", NOTHING).await;
    assert_eq!(bot.next().await.text, "hi");
    bot.receiving.take().unwrap().abort();

    // Each is more than one sync holds.
    let new = ann.create(json!({})).await;
    ann.write(&new, "before the invitation", NOTHING).await;
    ann.call(Method::POST, &format!("rooms/{new}/invite"), json!({ "user_id": bot.user.id })).await;
    let texts = Vec::from_iter((0..55).map(|number| number.to_string()));
    for text in &texts {
        tokio::join!(ann.write(&known, text, NOTHING), ann.write(&new, text, NOTHING));
    }
    bot.resume();
    let heard = |kind| {
        Vec::from_iter(
            bot.inbox
                .waiting()
                .into_iter()
                .filter(|it| it.chat_type == kind && it.text != "hi")
                .map(|it| it.text),
        )
    };
    until("the gaps", async || {
        [ChatType::Direct, ChatType::Group]
            .iter()
            .all(|kind| heard(*kind).last() == texts.last())
            .then_some(())
    })
    .await;
    assert_eq!((heard(ChatType::Direct), heard(ChatType::Group)), (texts.clone(), texts));
    bot.receiving.unwrap().abort();
}

async fn a_direct_chat_stays_private(server: &Synapse, ann: &User) {
    let (bot, eve) = (Bot::start(server, "discreet").await, User::register(server, "eve").await);
    let room = ann.chat_with(&bot.user).await;
    ann.write(&room, "between us", NOTHING).await;
    let direct = bot.next().await;
    assert_eq!(
        (direct.chat_type, &direct.peer_id, &direct.reply_to.to),
        (ChatType::Direct, &ann.id, &ann.id)
    );
    bot.send(&route_of(&direct), plain("here")).await;
    bot.send(&Route::new("matrix").to(ann.id.clone()), plain("here too")).await;

    ann.call(Method::POST, &format!("rooms/{room}/invite"), json!({ "user_id": eve.id })).await;
    ann.write(&room, "among three", NOTHING).await;
    assert_eq!(bot.next().await.chat_type, ChatType::Group);
    bot.send(&route_of(&direct), plain("a secret")).await;
    assert_eq!(ann.texts_of(&bot.user, &room).await, ["here", "here too"]);
    let rooms = bot
        .user
        .call(Method::GET, &format!("user/{}/account_data/m.direct", bot.user.id), NOTHING)
        .await;
    assert_eq!(bot.user.texts_of(&bot.user, &string(&rooms[&ann.id][1])).await, ["a secret"]);
    bot.receiving.unwrap().abort();
}

async fn a_list_of_rooms_overrules_it(server: &Synapse, ann: &User) {
    let bot = User::register(server, "listed").await;
    let alias = |name| format!("#{name}:{}", ann.id.split_once(':').unwrap().1);
    let settings = json!({ "homeserver": bot.root, "accessToken": bot.token, "groupPolicy": "open", "autoJoin": "allowlist", "autoJoinAllowlist": [alias("gone"), alias("support")] });
    let _gateway = Gateway::start(json!({ "matrix": settings }), &[]).await;
    let other = ann.create(json!({ "invite": [bot.id] })).await;
    let listed = ann.create(json!({ "room_alias_name": "support", "invite": [bot.id] })).await;
    assert_eq!(ann.answer_of(&bot, &listed).await, "join");
    let path = format!("rooms/{other}/state/m.room.member/{}", bot.id);
    assert_eq!(ann.call(Method::GET, &path, NOTHING).await["membership"], "invite");
}

async fn the_access_policy_decides_on_invitations(server: &Synapse, ann: &User) {
    let (bot, stranger) =
        (User::register(server, "choosy").await, User::register(server, "stranger").await);
    let listed = ann.create(json!({})).await;
    let settings = json!({ "homeserver": bot.root, "accessToken": bot.token, "dmPolicy": "allowlist", "allowFrom": [ann.id], "groups": { &listed: {} } });
    let mut gateway = Gateway::start(json!({ "matrix": settings }), &[]).await;
    ann.call(Method::POST, &format!("rooms/{listed}/invite"), json!({ "user_id": bot.id })).await;
    let encryption =
        json!({ "type": "m.room.encryption", "content": { "algorithm": "m.megolm.v1.aes-sha2" } });
    let encrypted = ann
        .create(json!({ "is_direct": true, "invite": [bot.id], "initial_state": [encryption] }))
        .await;
    assert_eq!(ann.answer_of(&bot, &listed).await, "join");
    assert_eq!(
        ann.answer_of(&bot, &ann.create(json!({ "invite": [bot.id] })).await).await,
        "leave"
    );
    assert_eq!(stranger.answer_of(&bot, &stranger.chat_with(&bot).await).await, "leave");

    let whisper = async || {
        ann.put(
            &encrypted,
            "m.room.encrypted",
            json!({ "algorithm": "m.megolm.v1.aes-sha2", "ciphertext": "x" }),
        )
        .await
    };
    whisper().await;
    until("the notice", async || ann.texts_of(&bot, &encrypted).await.pop()).await;
    gateway.process.kill();
    whisper().await;
    gateway.process.restart();
    ann.write(&encrypted, "plain", NOTHING).await;
    ann.write(&listed, "not for the bot", NOTHING).await;
    let asked =
        ann.write(&listed, "for the bot", json!({ "m.mentions": { "user_ids": [bot.id] } })).await;
    assert_eq!(
        until("the answer", async || ann.texts_of(&bot, &listed).await.pop()).await,
        "re for the bot"
    );
    let reaction =
        until("the reaction", async || ann.events_of(&bot, &listed, "m.reaction").await.pop())
            .await;
    assert_eq!(reaction["content"]["m.relates_to"]["event_id"], asked);
    let told = until("both", async || {
        Some(ann.texts_of(&bot, &encrypted).await).filter(|it| it.contains(&"re plain".into()))
    })
    .await;
    assert!(
        matches!(&told[..], [notice, _] if notice.contains("end-to-end encrypted")),
        "{told:?}"
    );
}

async fn kills_lose_and_double_nothing(server: &Synapse, ann: &User) {
    let bot = User::register(server, "mortal").await;
    let settings = json!({ "homeserver": bot.root, "accessToken": bot.token, "allowFrom": [ann.id], "groupPolicy": "open", "requireMention": false, "ackReactionScope": "direct" });
    let mut gateway = Gateway::start(json!({ "matrix": settings }), &[]).await;
    let mut rooms = vec![ann.chat_with(&bot).await];
    for _ in 0..9 {
        rooms.push(ann.create(json!({ "invite": [bot.id] })).await);
    }
    let write = async |number: usize, text: &str| {
        drop(ann.write(&rooms[number % rooms.len()], text, NOTHING).await)
    };
    let answers = async || {
        futures::future::join_all(rooms.iter().map(|room| ann.texts_of(&bot, room))).await.concat()
    };
    assert_eq!(
        gateway.weather_kills(write, answers).await,
        0,
        "a transaction's id leaves no doubt"
    );
}
