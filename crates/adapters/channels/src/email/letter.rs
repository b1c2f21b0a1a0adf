//! From a mail to the inbox's message. No I/O.

use bytes::Bytes;
use cheliped_delivery::{Incoming, IncomingFile, Sender, Target};
use cheliped_http::html;
use cheliped_store::digest::digest;
use cheliped_types::text;
use mail_parser::{HeaderValue, Message, MessageParser, MessagePart, MimeHeaders, PartType};

use super::address::Address;
use super::thread::{self, Thread, is_message_id};
use super::{quote, vouch};

const MAX_TEXT_CHARS: usize = 1_000_000;
const MAX_QUOTED_CHARS: usize = 2000;
/// Headers that only a list or an answering machine sets.
const AUTOMATIC: [&str; 6] = [
    "list-id",
    "list-post",
    "list-unsubscribe",
    "x-autoreply",
    "x-autorespond",
    "x-failed-recipients",
];

/// A mail from a person whom the server vouches for.
pub(super) struct Letter {
    pub(super) message: Incoming,
    /// By their locators.
    pub(super) attachments: Vec<(String, Bytes)>,
}

/// Why a mail gets no answer.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unheard {
    #[error("it does not have exactly one sender with a plain address")]
    NoSender,
    #[error("it is automatic, or from a list")]
    Automatic,
    /// Anyone who has a signed mail of somebody else's can pass it on as it is.
    #[error("it is from {0}, and this address is in neither To nor Cc")]
    NotForUs(Address),
    #[error("no Authentication-Results header of authservId at its top vouches for {0}")]
    Unproved(Address),
}

/// Reads the mail `raw`, which has come to `us` through the server `authserv_id`.
pub(super) fn read(raw: &[u8], us: &Address, authserv_id: &str) -> Result<Letter, Unheard> {
    let mail = MessageParser::default().parse(raw).ok_or(Unheard::NoSender)?;
    let (from, name) = sender(&mail).ok_or(Unheard::NoSender)?;
    if is_automatic(&mail) || us.receives(&from) {
        return Err(Unheard::Automatic);
    }
    let mut recipients = mail.all_to().chain(mail.all_cc()).flat_map(|list| list.iter());
    if !recipients
        .any(|it| it.address().and_then(Address::parse).is_some_and(|to| us.receives(&to)))
    {
        return Err(Unheard::NotForUs(from));
    }
    if !headers(&mail, "authentication-results")
        .next()
        .is_some_and(|it| vouch::vouches(&it, authserv_id, &from))
    {
        return Err(Unheard::Unproved(from));
    }

    let id = mail.message_id().filter(|id| is_message_id(id)).map(String::from);
    let id = id.unwrap_or_else(|| {
        format!("{}@{}", digest(&[&String::from_utf8_lossy(raw)], 16), from.domain)
    });
    let answered = first_id(mail.references()).or(first_id(mail.in_reply_to()));
    let thread = Thread::new(answered.unwrap_or(&id), mail.subject().unwrap_or_default());
    let is_forward =
        ["fwd:", "fw:"].iter().any(|mark| thread.subject.to_lowercase().starts_with(mark));
    let (text, quoted) = match body(&mail) {
        body if answered.is_some() && !is_forward => quote::split(&body),
        body if body.starts_with('/') || thread.subject.is_empty() => (body, None),
        body => (format!("Subject: {}\n\n{body}", thread.subject).trim_end().into(), None),
    };

    let reply_to = Target::new(from.clone()).thread(thread.to_string());
    let mut message =
        Incoming::new(&id, reply_to, Sender::new(from, name), text::cut(&text, MAX_TEXT_CHARS));
    message.session_thread = Some(thread::session(&thread.root));
    message.quoted = quoted.map(|quoted| text::cut(&quoted, MAX_QUOTED_CHARS));
    let mut attachments = Vec::new();
    for (index, part) in mail.attachments().enumerate() {
        let kind = media_type(part);
        if kind.as_ref().is_some_and(|kind| kind.ends_with("-signature")) {
            continue;
        }
        let locator = format!("{id} {index}");
        let name = part.attachment_name().or(part.is_message().then_some("message.eml"));
        message.files.push(IncomingFile::new(&locator, name.map(Into::into), kind));
        attachments.push((locator, Bytes::copy_from_slice(part.contents())));
    }
    if message.text.is_empty() && message.files.is_empty() {
        message.text = "[An empty mail]".into();
    }
    Ok(Letter { message, attachments })
}

/// The values of the headers called `name`, from the top, whatever bytes they hold.
fn headers<'a>(mail: &'a Message<'_>, name: &'a str) -> impl Iterator<Item = String> {
    mail.headers().iter().filter(move |header| header.name().eq_ignore_ascii_case(name)).map(
        |header| {
            let value =
                mail.raw_message().get(header.offset_start as usize..header.offset_end as usize);
            String::from_utf8_lossy(value.unwrap_or_default()).trim().to_ascii_lowercase()
        },
    )
}

/// With two senders, the server may have checked another than the one that is read here.
fn sender(mail: &Message<'_>) -> Option<(Address, String)> {
    let [only] = mail.from().filter(|_| headers(mail, "from").count() == 1)?.as_list()? else {
        return None;
    };
    let address = Address::parse(only.address()?)?;
    Some((address.clone(), only.name().map_or(address.into(), Into::into)))
}

fn is_automatic(mail: &Message<'_>) -> bool {
    AUTOMATIC.iter().any(|name| headers(mail, name).next().is_some())
        || headers(mail, "auto-submitted").any(|value| !value.starts_with("no"))
        || headers(mail, "precedence")
            .any(|value| ["auto_reply", "bulk", "junk", "list"].contains(&&*value))
        || headers(mail, "return-path").any(|value| value == "<>")
        || media_type(mail.root_part()).is_some_and(|kind| kind == "multipart/report")
}

fn first_id<'a>(header: &'a HeaderValue<'_>) -> Option<&'a str> {
    header.as_text_list()?.iter().map(AsRef::as_ref).find(|id| is_message_id(id))
}

fn media_type(part: &MessagePart<'_>) -> Option<String> {
    let kind = part.content_type()?;
    Some(format!("{}/{}", kind.ctype(), kind.subtype()?).to_ascii_lowercase())
}

/// The plain text, unless the mail has words only as HTML.
fn body(mail: &Message<'_>) -> String {
    let text = |part: &MessagePart<'_>| match &part.body {
        PartType::Text(text) => text.replace("\r\n", "\n"),
        PartType::Html(page) => html::to_markdown(page, None),
        _ => String::new(),
    };
    let joined = |parts: Vec<String>| parts.join("\n").trim().to_owned();
    Some(joined(mail.text_bodies().map(text).collect()))
        .filter(|plain| !plain.is_empty())
        .unwrap_or_else(|| joined(mail.html_bodies().map(text).collect()))
}
