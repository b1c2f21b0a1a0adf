//! Email, received by IMAP and sent by SMTP.

mod address;
mod config;
mod letter;
mod mailbox;
mod quote;
mod send;
mod server;
mod thread;
mod vouch;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_delivery::{
    Channel, ChannelInfo, Format, Inbound, InboundError, Inbox, IncomingFile, InvalidTarget,
    Markup, Outgoing, SendError, Target,
};
use cheliped_types::Token;
use parking_lot::Mutex;

use self::address::Address;
pub use self::config::EmailConfig;
use self::server::Server;

const MAX_UNITS: usize = 200_000;

/// One mailbox, and the server through which it sends.
///
/// A sender is heard only if the receiving server vouches for their address, and is an owner only if
/// the configuration names them one.
///
/// ```
/// use cheliped_channels::{Email, EmailConfig};
///
/// let mut config = EmailConfig::default();
/// config.address = Some("agent@example.com".into());
/// config.password = Some(cheliped_types::Token::new("app-password"));
/// config.imap = Some("imaps://mail.example.com".into());
/// config.smtp = Some("smtps://mail.example.com".into());
/// config.authserv_id = Some("mx.example.com".into());
/// let email = Email::from_config(&config)?;
/// # Ok::<(), cheliped_channels::InvalidSetting>(())
/// ```
#[derive(Debug)]
pub struct Email {
    address: Address,
    name: Option<String>,
    username: String,
    password: Token,
    imap: Server,
    smtp: Server,
    mailbox: String,
    authserv_id: String,
    /// The attachments of the mail that is being handed in, by their locators.
    attachments: Mutex<Vec<(String, Bytes)>>,
}

#[async_trait]
impl Channel for Email {
    fn info(&self) -> ChannelInfo {
        let mut info = ChannelInfo::new("email", Format::new(Markup::Source, MAX_UNITS));
        info.max_caption_units = MAX_UNITS;
        info.implies_owner = false;
        info.ignores_case = true;
        info
    }

    async fn send(&self, message: &Outgoing) -> Result<String, SendError> {
        self.deliver(message).await
    }

    fn target(&self, to: &str) -> Result<Target, InvalidTarget> {
        let address = Address::parse(to.trim().trim_start_matches("mailto:"));
        Ok(Target::new(
            address
                .ok_or_else(|| InvalidTarget::expected("one address, such as ann@example.com"))?,
        ))
    }

    fn is_direct(&self, _: &str) -> bool {
        true
    }

    fn inbound(&self) -> Option<&dyn Inbound> {
        Some(self)
    }
}

#[async_trait]
impl Inbound for Email {
    async fn receive(&self, inbox: &dyn Inbox) -> InboundError {
        let Err(error) = self.listen(inbox).await;
        error
    }

    async fn probe(&self) -> Option<Result<(), InboundError>> {
        let probe = async {
            self.open_mailbox().await?;
            let session = self.open_smtp().await;
            session.map(drop).map_err(|error| InboundError::Failed(error.to_string()))
        };
        Some(probe.await)
    }

    /// Works only while the file's mail is being accepted.
    async fn download(&self, file: &IncomingFile, max_bytes: usize) -> Result<Bytes, InboundError> {
        match self.attachments.lock().iter().find(|(locator, _)| *locator == file.locator) {
            Some((_, bytes)) if bytes.len() <= max_bytes => Ok(bytes.clone()),
            Some(_) => Err(InboundError::Failed(format!("the file has over {max_bytes} bytes"))),
            None => Err(InboundError::Failed("the file's mail is no longer at hand".into())),
        }
    }

    fn id_scope(&self) -> Option<String> {
        Some(self.address.to_string())
    }
}
