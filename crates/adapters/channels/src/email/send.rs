//! Writing a mail, and handing it to the SMTP server.

use std::time::Duration;

use cheliped_delivery::{Content, Markup, Outgoing, SendError};
use cheliped_types::text;
use mail_builder::MessageBuilder;
use mail_builder::headers::raw::Raw;
use mail_send::smtp::AssertReply;
use mail_send::smtp::message::Parameters;
use mail_send::{Credentials, Error, SmtpClient};
use tokio::time::timeout;

use super::Email;
use super::address::Address;
use super::server::{Security, Stream};
use super::thread::{self, Thread, is_message_id};
use crate::html;

/// For all that comes before the mail itself. It is less than a send may take, so that a server
/// which does not answer leaves no doubt.
const TIMEOUT: Duration = Duration::from_secs(20);
const QUIT_TIMEOUT: Duration = Duration::from_secs(1);
const START_MAIL_INPUT: u16 = 354;
const MAX_SUBJECT_CHARS: usize = 70;

impl Email {
    pub(super) async fn deliver(&self, message: &Outgoing) -> Result<String, SendError> {
        let to = message.route.to.as_deref().and_then(Address::parse);
        let to = to
            .ok_or_else(|| SendError::Permanent("the recipient is no mail address".into()))?
            .to_string();
        let thread = message.route.thread_id.as_deref().and_then(Thread::parse);
        let id = thread::message_id(&message.key, thread.as_ref(), &self.address);
        let mail = self.compose(message, &to, thread, &id).await?;

        let begin = async {
            let mut session = self.open_smtp().await?;
            let envelope = async {
                session.mail_from(&self.address.to_string(), &Parameters::default()).await?;
                session.rcpt_to(&to, &Parameters::default()).await?;
                session.cmd(b"DATA\r\n").await?.assert_code(START_MAIL_INPUT)
            };
            envelope.await.map_err(|error| refusal(error, SendError::Retryable))?;
            Ok::<_, SendError>(session)
        };
        let silent = |_| SendError::Retryable("the SMTP server does not answer".into());
        let mut session = timeout(TIMEOUT, begin).await.map_err(silent)??;
        let hand_over = async {
            session.write_message(&mail).await?;
            session.read().await?.assert_positive_completion()
        };
        hand_over.await.map_err(|error| refusal(error, SendError::Unknown))?;
        let _ = timeout(QUIT_TIMEOUT, session.quit()).await;
        Ok(id)
    }

    /// A session that has logged in. No failure here is the fault of a message.
    pub(super) async fn open_smtp(&self) -> Result<SmtpClient<Stream>, SendError> {
        let open = async {
            let mut session = SmtpClient { stream: self.smtp.connect().await?, timeout: TIMEOUT };
            session.read().await?.assert_positive_completion()?;
            if self.smtp.security == Security::StartTls {
                session.ehlo(&self.address.domain).await?;
                session.cmd(b"STARTTLS\r\n").await?.assert_positive_completion()?;
                session.stream = self.smtp.secure(session.stream).await?;
            }
            let offer = session.ehlo(&self.address.domain).await?;
            // A relay may take our mail without a login.
            if offer.auth_mechanisms != 0 {
                session
                    .authenticate(
                        Credentials::new(self.username.as_str(), self.password.expose()),
                        &offer,
                    )
                    .await?;
            }
            Ok(session)
        };
        let opened = timeout(TIMEOUT, open).await.unwrap_or(Err(Error::Timeout));
        opened.map_err(|error| {
            SendError::Retryable(format!("cannot log in to the SMTP server: {error}"))
        })
    }

    async fn compose(
        &self,
        message: &Outgoing,
        to: &str,
        thread: Option<Thread>,
        id: &str,
    ) -> Result<Vec<u8>, SendError> {
        let (text, markup) = match &message.content {
            Content::Text(text, markup) => (text.clone(), *markup),
            Content::Link(url) => (url.clone(), Markup::Plain),
            Content::File(file) => {
                file.caption.clone().unwrap_or((file.name.clone(), Markup::Plain))
            }
        };
        let from = mail_builder::headers::address::Address::new_address(
            self.name.clone(),
            self.address.to_string(),
        );
        let mut mail = MessageBuilder::new().from(from).to(to.to_owned()).message_id(id.to_owned());
        // Other machines do not answer a mail that says so.
        mail = match thread {
            Some(Thread { root, subject }) => {
                let answered =
                    message.reply_to_id.clone().filter(|id| is_message_id(id) && *id != root);
                let references = Vec::from_iter([root.clone()].into_iter().chain(answered.clone()));
                mail.subject(format!("Re: {subject}"))
                    .in_reply_to(answered.unwrap_or(root))
                    .references(references)
                    .header("Auto-Submitted", Raw::new("auto-replied"))
            }
            None => {
                let first =
                    text.trim().lines().next().unwrap_or_default().trim_matches(['#', '*', ' ']);
                mail.subject(text::preview(first, MAX_SUBJECT_CHARS))
                    .header("Auto-Submitted", Raw::new("auto-generated"))
            }
        };
        let content = message.content.clone();
        let write = move || {
            if markup == Markup::Source {
                mail = mail.html_body(html::render(&text));
            }
            if let Content::File(file) = content {
                mail = mail.attachment(
                    file.mime_type.replace(char::is_control, ""),
                    text::preview(&file.name, 255),
                    file.bytes.to_vec(),
                );
            }
            mail.text_body(text).write_to_vec()
        };
        let written =
            tokio::task::spawn_blocking(write).await.unwrap_or_else(|error| Err(error.into()));
        written.map_err(|error| SendError::Permanent(format!("cannot write the mail: {error}")))
    }
}

/// The server's own verdict, or else what a broken connection means at this step.
fn refusal(error: Error, broken: fn(String) -> SendError) -> SendError {
    match error {
        Error::UnexpectedReply(reply) => {
            let why = format!(
                "the SMTP server answered {}: {}",
                reply.code,
                text::preview(&reply.message, 300)
            );
            if reply.code >= 500 { SendError::Permanent(why) } else { SendError::Retryable(why) }
        }
        other => broken(format!("the SMTP connection failed: {other}")),
    }
}
