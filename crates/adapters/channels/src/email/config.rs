//! A mailbox's settings, and their checks.

use cheliped_types::Token;
use serde::Deserialize;

use super::Email;
use super::address::Address;
use super::server::Server;
use crate::InvalidSetting;

/// The settings of one [`Email`] account.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct EmailConfig {
    /// The agent's address. Required.
    pub address: Option<String>,
    /// The name that its mail is from. The default is none.
    pub display_name: Option<String>,
    /// The login for both servers. The default is the address.
    pub username: Option<String>,
    /// The password for both servers. Required.
    pub password: Option<Token>,
    /// `imaps://host` for TLS on port 993, or `imap://host` for STARTTLS on port 143. Required.
    pub imap: Option<String>,
    /// `smtps://host` for TLS on port 465, or `smtp://host` for STARTTLS on port 587. Required.
    pub smtp: Option<String>,
    /// The folder that is read. The default is `INBOX`.
    pub mailbox: Option<String>,
    /// The name with which the receiving server starts its `Authentication-Results` header, such as
    /// `mx.google.com`. Required.
    pub authserv_id: Option<String>,
}

impl Email {
    /// The account that `config` describes. Nothing is connected until it is used.
    pub fn from_config(config: &EmailConfig) -> Result<Self, InvalidSetting> {
        let invalid = |key, expected| InvalidSetting { key, expected };
        let given = |text: &Option<String>| {
            text.as_deref().map(str::trim).filter(|it| !it.is_empty()).map(String::from)
        };
        let server = |text, scheme, ports| Server::parse(&given(text)?, scheme, ports);

        let address = given(&config.address).and_then(|it| Address::parse(&it));
        let address = address.ok_or(invalid("address", "an address such as agent@example.com"))?;
        let password = config.password.clone().filter(|it| !it.expose().is_empty());
        Ok(Self {
            name: given(&config.display_name),
            username: given(&config.username).unwrap_or_else(|| address.to_string()),
            password: password.ok_or(invalid("password", "the mailbox's password"))?,
            imap: server(&config.imap, "imap", [143, 993]).ok_or(invalid("imap", "imaps://host or imap://host, with or without a port"))?,
            smtp: server(&config.smtp, "smtp", [587, 465]).ok_or(invalid("smtp", "smtps://host or smtp://host, with or without a port"))?,
            mailbox: given(&config.mailbox).unwrap_or_else(|| "INBOX".into()),
            authserv_id: given(&config.authserv_id).ok_or(invalid(
                "authservId",
                "the first word of the Authentication-Results header in mail that this mailbox receives",
            ))?,
            attachments: Default::default(),
            address,
        })
    }
}
