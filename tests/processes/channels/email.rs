//! Email against Postfix and Dovecot.

use async_trait::async_trait;
use bytes::Bytes;
use cheliped::channels::Email;
use cheliped::delivery::{
    Channel, Content, Inbound, InboundError, Inbox, InboxError, Incoming, Markup, Outgoing,
    OutgoingFile,
};
use cheliped::protocol::{Attachment, Route};
use cheliped::wire::SessionsListParams;
use cheliped_testkit::RecordingInbox;
use cheliped_testkit::conformance::{self, Platform, Trouble};
use mail_parser::MimeHeaders;
use parking_lot::Mutex;
use serde_json::{Value, json};
use xtask::mail::{AUTHSERV_ID, Mail, USERS};

use super::post_office::{AGENT, post, received, settings, texts, write};
use super::relay::{Relay, Spoil};
use super::{Gateway, until};

fn email(mail: &Mail, more: Value) -> Email {
    Email::from_config(&serde_json::from_value(with(settings(mail), more)).unwrap()).unwrap()
}

fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap());
    base
}

/// An inbox that fetches each message's files while it takes the message, as the gateway's does.
struct Desk {
    email: Email,
    inner: RecordingInbox,
    files: Mutex<Vec<Bytes>>,
}

#[async_trait]
impl Inbox for Desk {
    async fn accept(&self, message: Incoming) -> Result<(), InboxError> {
        for file in &message.files {
            let bytes = self.email.download(file, 1 << 20).await.unwrap();
            self.files.lock().push(bytes);
        }
        self.inner.accept(message).await
    }

    fn connected(&self) {
        self.inner.connected();
    }

    async fn cursor(&self) -> Result<Option<String>, InboxError> {
        self.inner.cursor().await
    }

    async fn set_cursor(&self, cursor: &str) -> Result<(), InboxError> {
        self.inner.set_cursor(cursor).await
    }
}

impl Desk {
    fn new(mail: &Mail) -> Self {
        Self {
            email: email(mail, json!({})),
            inner: RecordingInbox::default(),
            files: Mutex::default(),
        }
    }

    /// All that arrives over a new connection, during which `act` is done.
    async fn hear(&self, mail: &Mail, act: impl Future<Output = ()>) -> Vec<Incoming> {
        let converse = async {
            self.inner.connection().await;
            act.await;
            received(mail, "agent").await;
            write(mail, "ann", &format!("{}@example.net", fastrand::u64(..)), "\nover").await;
            let is_over = async || {
                self.inner.waiting().last().is_some_and(|it| it.text == "over").then_some(())
            };
            until("the last mail", is_over).await;
            // The mail after it shows that this one's place is stored.
            let place = self.inner.cursor().await.unwrap();
            post(mail, "ann@example.net", b"Subject: nobody's\n\n.x").await;
            until("the place", async || {
                (self.inner.cursor().await.unwrap() != place).then_some(())
            })
            .await;
        };
        tokio::select! {
            error = self.email.receive(self) => panic!("{error}"),
            () = converse => {}
        }
        let mut heard = Vec::new();
        while !self.inner.waiting().is_empty() {
            heard.push(self.inner.next().await);
        }
        heard.pop();
        heard
    }
}

struct Correspondent<'a> {
    mail: &'a Mail,
    relay: Relay,
}

#[async_trait]
impl Platform for Correspondent<'_> {
    fn route(&self) -> Route {
        Route::new("email").to("ann@example.net".to_owned())
    }

    async fn shown(&self) -> Vec<String> {
        texts(self.mail, "ann").await
    }

    async fn upset(&self, trouble: Trouble) -> bool {
        trouble != Trouble::RateLimit && self.relay.trouble.lock().replace(trouble).is_none()
    }

    async fn say(&self, text: &str) -> bool {
        write(
            self.mail,
            "ann",
            "1@example.net",
            &format!("Content-Type: text/plain; charset=utf-8\n\n{text}"),
        )
        .await;
        true
    }
}

#[tokio::test]
#[ignore = "needs Postfix and Dovecot; run `cargo xtask channels`"]
async fn it_conforms() {
    let mail = Mail::start().unwrap();
    let spoil = |trouble, bytes: &str| match trouble {
        Trouble::NoSuchChat => {
            bytes.starts_with("RCPT").then(|| Spoil::Replace(bytes.replace("ann", "nobody")))
        }
        _ => bytes.ends_with(".\r\n").then_some(Spoil::LoseAnswer),
    };
    let relay = Relay::start(mail.smtp, spoil).await;
    let channel = email(&mail, json!({ "smtp": format!("smtp://127.0.0.1:{}", relay.port) }));
    // SMTP names no wait, and a mail cannot be changed.
    assert_eq!(
        conformance::channel(&channel, &Correspondent { mail: &mail, relay }).await,
        ["rate limit", "editing"]
    );

    assert_eq!(email(&mail, json!({})).probe().await, Some(Ok(())));
    let untrusted =
        email(&mail, json!({ "imap": format!("imaps://localhost:{}", mail.imaps) })).probe().await;
    assert!(
        matches!(&untrusted, Some(Err(InboundError::Failed(why))) if why.contains("certificate")),
        "{untrusted:?}"
    );
    let refused = email(&mail, json!({ "password": "wrong" })).probe().await;
    assert!(
        matches!(refused, Some(Err(InboundError::Misconfigured { setting: "password", .. }))),
        "{refused:?}"
    );
}

#[tokio::test]
#[ignore = "needs Postfix and Dovecot; run `cargo xtask channels`"]
async fn only_a_person_whom_the_server_vouches_for_is_heard() {
    let mail = Mail::start().unwrap();
    write(&mail, "ann", "old@example.net", "\nfrom before the first start").await;
    received(&mail, "agent").await;
    let claim =
        format!("Authentication-Results: {AUTHSERV_ID}; dmarc=pass header.from=example.net");
    let act = async {
        let forged = [
            format!("From: ann@example.net\nTo: {AGENT}"),
            format!("{claim}\nFrom: ann@example.net\nTo: {AGENT}"),
            format!("From: eve@example.org\nFrom: ann@example.net\nTo: {AGENT}"),
            format!("From: eve@example.org, ann@example.net\nTo: {AGENT}"),
        ];
        for head in forged {
            post(&mail, "eve@example.org", format!("{head}\n\nforged").as_bytes()).await;
        }
        post(&mail, "ann@example.net", b"From: ann@example.net\nTo: eve@example.org\n\npassed on")
            .await;
        for header in [
            "Auto-Submitted: auto-replied",
            "List-Id: <news.example.net>",
            "Precedence: bulk",
            "X-Autoreply: yes",
        ] {
            write(&mail, "ann", "auto@example.net", &format!("{header}\n\nautomatic")).await;
        }
        post(&mail, "ann@example.net", b"From: Ann L <Ann@Example.NET>\nCc: agent+x@example.com\nReply-To: eve@example.org\nAuto-Submitted: no\n\nreal").await;
    };
    let [only] = <[_; 1]>::try_from(Desk::new(&mail).hear(&mail, act).await).unwrap();
    assert_eq!(
        [only.text, only.sender.name, only.sender.id, only.reply_to.to],
        ["real", "Ann L", "ann@example.net", "ann@example.net"]
    );
}

/// The server that has made the header is not the one under test, so the mail is put into the Maildir.
#[tokio::test]
#[ignore = "needs Postfix and Dovecot; run `cargo xtask channels`"]
async fn authentication_results_are_read_as_servers_write_them() {
    let results = [
        (
            true,
            "mx.example.com;\n dkim=pass header.i=@example.net header.s=a header.b=\"x;y\";\n spf=pass (a; b) smtp.mailfrom=ann@example.net",
        ),
        (true, "MX.example.com 1; dmarc=pass (p=none dis=none) header.from=Example.NET"),
        (true, "mx.example.com; auth=pass smtp.auth=ann@example.net"),
        (false, "mx.example.com; auth=pass smtp.auth=eve@example.net"),
        (false, "mx.example.org; dmarc=pass header.from=example.net"),
        (false, "mx.example.com; spf=pass smtp.mailfrom=ann@example.net"),
        (false, "mx.example.com; dkim=pass header.d=example.net.example.org"),
        (false, "mx.example.com; dkim=pass header.d=example.org; dkim=fail header.d=example.net"),
        (
            false,
            "mx.example.com; dkim=pass header.d=example.net; dmarc=fail header.from=example.net",
        ),
        (
            false,
            "mx.example.com; spf=pass smtp.mailfrom=\"; dmarc=pass header.from=example.net \"@example.org",
        ),
        (false, "mx.example.com; spf=fail (by (nested); dmarc=pass header.from=example.net )"),
    ];
    let mail = Mail::start().unwrap();
    let act = async {
        for (index, (_, header)) in results.iter().enumerate() {
            let [draft, file] = ["tmp", "new"]
                .map(|folder| mail.maildir("agent").join(format!("{folder}/1.{index:02}")));
            std::fs::write(&draft, format!("Authentication-Results: {header}\nFrom: ann@example.net\nTo: {AGENT}\n\n{index}")).unwrap();
            std::fs::rename(draft, file).unwrap();
        }
    };
    let mut heard =
        Vec::from_iter(Desk::new(&mail).hear(&mail, act).await.into_iter().map(|it| it.text));
    heard.sort();
    assert_eq!(
        heard,
        Vec::from_iter(
            (0..results.len()).filter(|index| results[*index].0).map(|index| index.to_string())
        )
    );
}

#[tokio::test]
#[ignore = "needs Postfix and Dovecot; run `cargo xtask channels`"]
async fn mail_is_read_as_programs_write_it() {
    let reply = "Subject: Re: AW: Lunch\nIn-Reply-To: <2@example.net>\nReferences: <1@example.net> <2@example.net>";
    let html = "Content-Type: text/html; charset=utf-8";
    let cases = [
        ("Subject: Lunch\n\nAt noon?".to_owned(), "Subject: Lunch\n\nAt noon?", None),
        (format!("{reply}\n\nYes.\n\nOn 5 May, Agent <\n{AGENT}> wrote:\n\n> Noon?\n>"), "Yes.", Some("> Noon?")),
        (format!("{reply}\n\nYes.\n\n> On 5 May, Agent <{AGENT}> wrote:\n>\n> Noon?"), "Yes.", Some("> Noon?")),
        (format!("{reply}\n\nYes.\n________________________________\nFrom: Agent\nSent: Monday\n\nNoon?"), "Yes.", Some("Noon?")),
        (format!("{reply}\n\n> Noon?\nYes.\n> Where?\nHere."), "> Noon?\nYes.\n> Where?\nHere.", None),
        (format!("{reply}\n\nTranslate this:\n> Bonjour"), "Translate this:\n> Bonjour", None),
        (
            format!("{reply}\n{html}\n\n<style>p{{}}</style><p>See <a href='https://example.com/'>this</a> &amp; that<div>On 5 May, {AGENT} wrote:</div><blockquote>Noon?<br>Or one?</blockquote>"),
            "See [this](https://example.com/) & that",
            Some("> Noon?\n> Or one?"),
        ),
        ("Subject: =?iso-8859-1?q?Gr=FC=DFe?=\nContent-Type: text/plain; charset=shift_jis\nContent-Transfer-Encoding: base64\n\nikk=".into(), "Subject: Grüße\n\n蟹", None),
        ("Subject: Anything\n\n/status".into(), "/status", None),
        (
            "Content-Type: multipart/mixed; boundary=b\n\n--b\n\nSum this.\n--b\nContent-Type: text/csv\nContent-Disposition: attachment; filename=a.csv\nContent-Transfer-Encoding: base64\n\nMSwy\n--b--".into(),
            "Sum this.",
            None,
        ),
    ];
    let mail = Mail::start().unwrap();
    let (desk, id) = (Desk::new(&mail), |index: usize| format!("{}@example.net", index + 1));
    let act = async {
        for (index, (rest, ..)) in cases.iter().enumerate() {
            write(&mail, "ann", &id(index), rest).await;
        }
    };
    let heard = desk.hear(&mail, act).await;
    let find = |index| heard.iter().find(|it| it.id == id(index)).unwrap();
    for (index, (_, text, quoted)) in cases.iter().enumerate() {
        let message = find(index);
        assert_eq!((&*message.text, message.quoted.is_some()), (*text, quoted.is_some()));
        assert!(message.quoted.as_deref().unwrap_or_default().contains(quoted.unwrap_or_default()));
        assert_eq!(message.session_thread == find(0).session_thread, index < 7, "{text}");
        assert_eq!(message.reply_to == find(0).reply_to, index < 7, "{text}");
    }
    assert_eq!(
        (find(9).files[0].name.as_deref(), &desk.files.lock()[..]),
        (Some("a.csv"), &[Bytes::from("1,2")][..])
    );

    let route = Route::new("email")
        .to("ann@example.net".to_owned())
        .thread_id(find(1).reply_to.thread_id.clone());
    let mut file = OutgoingFile::new(
        &Attachment::new("b", "image/png", 3_u64).name("map.png".to_owned()),
        "png",
    );
    file.caption = Some(("**Here** <script>\n.\n[x](javascript:x)".into(), Markup::Source));
    let sent = desk.email.send(&Outgoing::new("key", route, Content::File(file))).await.unwrap();
    let [answer] = <[_; 1]>::try_from(received(&mail, "ann").await).unwrap();
    assert_eq!(
        (answer.subject(), answer.in_reply_to().as_text()),
        (Some("Re: Lunch"), Some("1@example.net"))
    );
    assert_eq!(answer.header_raw("Auto-Submitted").map(str::trim), Some("auto-replied"));
    assert_eq!(
        answer.body_html(0).unwrap().replace(['\r', '\n'], ""),
        "<p><strong>Here</strong> &lt;script&gt;<br />.<br />x</p>"
    );
    assert_eq!(
        answer.attachment(0).map(|it| (it.attachment_name(), it.contents())),
        Some((Some("map.png"), &b"png"[..]))
    );

    let bare = format!("In-Reply-To: <{sent}>\n\nThanks");
    let [thanks] =
        <[_; 1]>::try_from(desk.hear(&mail, write(&mail, "ann", "last@example.net", &bare)).await)
            .unwrap();
    assert_eq!(
        thanks.session_thread,
        find(0).session_thread,
        "a program that names only the mail that it answers"
    );
}

#[tokio::test]
#[ignore = "needs Postfix and Dovecot; run `cargo xtask channels`"]
async fn renumbering_loses_and_repeats_nothing() {
    let mail = Mail::start().unwrap();
    write(&mail, "ann", "0@example.net", "\nunread, from before the first start").await;
    received(&mail, "agent").await;
    // Arrivals are timed by the second.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    let desk = Desk::new(&mail);
    assert_eq!(desk.hear(&mail, write(&mail, "ann", "1@example.net", "\none")).await.len(), 1);
    write(&mail, "ann", "2@example.net", "\ntwo").await;
    received(&mail, "agent").await;
    let before = desk.cursor().await.unwrap().unwrap();
    mail.renumber("agent").unwrap();

    let heard = desk.hear(&mail, write(&mail, "ann", "3@example.net", "\nthree")).await;
    assert_eq!(Vec::from_iter(heard.into_iter().map(|it| it.text)), ["two", "three"]);
    let validity = |cursor: &str| serde_json::from_str::<Value>(cursor).unwrap()["validity"].take();
    assert_ne!(validity(&before), validity(&desk.cursor().await.unwrap().unwrap()));
}

#[tokio::test]
#[ignore = "needs Postfix and Dovecot; run `cargo xtask channels`"]
async fn over_starttls_a_thread_is_a_session_and_nobody_is_the_owner() {
    let mail = Mail::start().unwrap();
    let servers = json!({ "imap": format!("imap://localhost:{}", mail.imap), "smtp": format!("smtp://localhost:{}", mail.smtp), "allowFrom": ["Ann@example.net"] });
    let certificate = mail.certificate().display().to_string();
    let mut gateway = Gateway::start(
        json!({ "email": with(settings(&mail), servers) }),
        &[("SSL_CERT_FILE", &certificate)],
    )
    .await;
    let answer = async |id, rest| {
        let before = texts(&mail, "ann").await.len();
        write(&mail, "ann", id, rest).await;
        until("an answer", async || texts(&mail, "ann").await.get(before).cloned()).await
    };
    assert_eq!(answer("1@example.net", "Subject: A\n\none").await, "re one");
    assert_eq!(
        answer("2@example.net", "Subject: Re: A\nIn-Reply-To: <1@example.net>\n\ntwo").await,
        "re two"
    );
    assert_eq!(answer("3@example.net", "Subject: B\n\nthree").await, "re three");
    let sessions = gateway.client.insist(0, SessionsListParams::new()).await.sessions;
    assert_eq!(sessions.len(), 2, "{sessions:?}");
    let refusal = answer("4@example.net", "\n/approve 1234 allow-once\n\n-- \nAnn").await;
    assert!(
        refusal.starts_with("Nothing was decided") && refusal.contains("operator.approvals"),
        "{refusal}"
    );
}

#[tokio::test]
#[ignore = "needs Postfix and Dovecot; run `cargo xtask channels`"]
async fn over_tls_kills_lose_and_double_nothing() {
    let (mail, people) = (Mail::start().unwrap(), &USERS[1..]);
    let allowed = Vec::from_iter(people.iter().map(|user| format!("{user}@example.net")));
    let servers = json!({ "imap": format!("imaps://localhost:{}", mail.imaps), "smtp": format!("smtps://localhost:{}", mail.smtps), "allowFrom": allowed });
    let certificate = mail.certificate().display().to_string();
    let mut gateway = Gateway::start(
        json!({ "email": with(settings(&mail), servers) }),
        &[("SSL_CERT_FILE", &certificate)],
    )
    .await;
    let ask = async |number: usize, text: &str| {
        let rest = format!(
            "Subject: Re: Talk\nIn-Reply-To: <thread-{}@example.net>\n\n{text}",
            number % 20
        );
        write(&mail, people[number % people.len()], &format!("{number}@example.net"), &rest).await;
    };
    let answers = async || {
        futures::future::join_all(people.iter().map(|user| texts(&mail, user))).await.concat()
    };
    gateway.weather_kills(ask, answers).await;
}
