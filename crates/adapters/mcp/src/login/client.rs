//! Who we are to an authority, and the tokens that it grants.

use std::time::Duration;

use cheliped_store::{Clock, SystemClock};
use cheliped_types::Timestamp;
use cheliped_types::Token;
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::LoginError;
use super::authority::Authority;
use super::request::{Web, json};
use crate::OAuthConfig;

const EXPIRY_MARGIN: Duration = Duration::from_secs(60);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Client {
    pub(super) id: String,
    pub(super) secret: Option<Token>,
    secret_in_body: bool,
    token_endpoint: String,
    resource: String,
}

/// All that is needed to use a login and to renew it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Grant {
    pub(super) client: Client,
    pub(super) access: Token,
    pub(super) refresh: Option<Token>,
    pub(super) renew_at: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Registered {
    client_id: String,
    client_secret: Option<Token>,
    token_endpoint_auth_method: Option<String>,
}

impl Client {
    /// The client that the config names, if the authority takes it.
    pub(super) fn configured(authority: &Authority, oauth: &OAuthConfig) -> Option<Self> {
        let takes_document = authority.metadata.client_id_metadata_document_supported;
        let document = oauth.client_metadata_url.clone().filter(|_| takes_document);
        let registered = Registered {
            client_id: oauth.client_id.clone().or(document)?,
            client_secret: oauth.client_secret.clone(),
            token_endpoint_auth_method: None,
        };
        Some(Self::new(authority, registered))
    }

    /// Registers a new client for `grant_type` (RFC 7591).
    pub(super) async fn register(
        web: &Web,
        authority: &Authority,
        grant_type: &str,
        redirect: Option<&str>,
    ) -> Result<Self, LoginError> {
        let endpoint = authority.metadata.registration_endpoint.as_ref().ok_or_else(|| {
            LoginError::failed("the server registers no clients; set `oauth.clientId`")
        })?;
        let request = web.request(Method::POST, endpoint).await?.json(&serde_json::json!({
            "client_name": "Cheliped",
            "application_type": "native",
            "grant_types": [grant_type, "refresh_token"],
            "response_types": redirect.map(|_| "code").as_slice(),
            "redirect_uris": redirect.as_slice(),
            "token_endpoint_auth_method": "none",
        }));
        Ok(Self::new(authority, json(request).await?))
    }

    fn new(authority: &Authority, registered: Registered) -> Self {
        let supported = &authority.metadata.token_endpoint_auth_methods_supported;
        let method = registered.token_endpoint_auth_method;
        let methods = if method.is_some() { method.as_slice() } else { supported };
        Self {
            id: registered.client_id,
            secret: registered.client_secret,
            secret_in_body: methods.iter().any(|method| method == "client_secret_post"),
            token_endpoint: authority.metadata.token_endpoint.clone(),
            resource: authority.resource.clone(),
        }
    }

    pub(super) async fn post<T: DeserializeOwned>(
        &self,
        web: &Web,
        endpoint: &str,
        form: &[(&str, &str)],
    ) -> Result<T, LoginError> {
        let encoded =
            |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
        let mut request = web.request(Method::POST, endpoint).await?;
        let mut form = [form, &[("client_id", &self.id), ("resource", &self.resource)]].concat();
        match self.secret.as_ref().map(Token::expose) {
            Some(secret) if self.secret_in_body => form.push(("client_secret", secret)),
            Some(secret) => request = request.basic_auth(encoded(&self.id), Some(encoded(secret))),
            None => {}
        }
        json(request.form(&form)).await
    }

    /// Trades what `form` holds for tokens.
    pub(super) async fn redeem(
        &self,
        web: &Web,
        form: &[(&str, &str)],
    ) -> Result<Grant, LoginError> {
        #[derive(Deserialize)]
        struct Issued {
            access_token: Token,
            refresh_token: Option<Token>,
            expires_in: Option<u64>,
        }
        let issued: Issued = self.post(web, &self.token_endpoint, form).await?;
        let life = issued.expires_in.map(Duration::from_secs);
        Ok(Grant {
            client: self.clone(),
            access: issued.access_token,
            refresh: issued.refresh_token,
            renew_at: life.map(|life| SystemClock.now() + (life - EXPIRY_MARGIN.min(life / 2))),
        })
    }
}
