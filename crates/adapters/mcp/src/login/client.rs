//! Who we are to an authority, and the tokens that it grants.

use std::time::Duration;

use cheliped_store::{Clock, SystemClock};
use cheliped_types::{Timestamp, Token};
use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse,
    BasicTokenType,
};
use oauth2::{
    AccessToken, AuthType, ClientId, ClientSecret, EndpointNotSet, EndpointSet, RefreshToken,
    Scope, StandardRevocableToken, TokenResponse, TokenUrl,
};
use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::LoginError;
use super::authority::Authority;
use super::request::{Web, json};
use crate::OAuthConfig;

const EXPIRY_MARGIN: Duration = Duration::from_secs(60);

/// An `oauth2` client that knows its token endpoint and no other.
pub(super) type OAuthClient = oauth2::Client<
    BasicErrorResponse,
    IssuedTokens,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointSet,
>;

/// A client's identity at an authority, in the form in which it is stored.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Client {
    id: String,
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

/// A token endpoint's answer. The standard type of `oauth2` would fail a login over a missing
/// `token_type` or a malformed `scope`, neither of which is used here.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct IssuedTokens {
    access_token: AccessToken,
    refresh_token: Option<RefreshToken>,
    expires_in: Option<u64>,
}

impl TokenResponse for IssuedTokens {
    type TokenType = BasicTokenType;

    fn access_token(&self) -> &AccessToken {
        &self.access_token
    }

    fn token_type(&self) -> &BasicTokenType {
        &BasicTokenType::Bearer
    }

    fn expires_in(&self) -> Option<Duration> {
        self.expires_in.map(Duration::from_secs)
    }

    fn refresh_token(&self) -> Option<&RefreshToken> {
        self.refresh_token.as_ref()
    }

    fn scopes(&self) -> Option<&Vec<Scope>> {
        None
    }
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

    /// Builds the `oauth2` client. Fails if the token endpoint is not a safe address.
    pub(super) fn oauth(&self, web: &Web) -> Result<OAuthClient, LoginError> {
        let auth = if self.secret_in_body { AuthType::RequestBody } else { AuthType::BasicAuth };
        let client = oauth2::Client::new(ClientId::new(self.id.clone()))
            .set_auth_type(auth)
            .set_token_uri(TokenUrl::from_url(web.checked(&self.token_endpoint)?));
        Ok(match &self.secret {
            Some(secret) => client.set_client_secret(ClientSecret::new(secret.expose().into())),
            None => client,
        })
    }

    /// What every form needs besides the fields of its grant: the resource (RFC 8707), and the
    /// client's id, which `oauth2` leaves out under basic authentication and some authorities want.
    pub(super) fn extra_params(&self) -> impl Iterator<Item = (&'static str, String)> + use<> {
        let is_basic = self.secret.is_some() && !self.secret_in_body;
        let id = is_basic.then(|| ("client_id", self.id.clone()));
        id.into_iter().chain([("resource", self.resource.clone())])
    }

    /// Trades the refresh token `refresh` for new tokens.
    pub(super) async fn refresh(&self, web: &Web, refresh: &Token) -> Result<Grant, LoginError> {
        let oauth = self.oauth(web)?;
        let refresh = RefreshToken::new(refresh.expose().into());
        let mut request = oauth.exchange_refresh_token(&refresh);
        for (name, value) in self.extra_params() {
            request = request.add_extra_param(name, value);
        }
        Ok(self.grant(&request.request_async(web).await?))
    }

    /// The stored form of tokens that have just been issued to this client.
    pub(super) fn grant(&self, issued: &IssuedTokens) -> Grant {
        let renew_at = |life: Duration| SystemClock.now() + (life - EXPIRY_MARGIN.min(life / 2));
        Grant {
            client: self.clone(),
            access: Token::new(issued.access_token().secret()),
            refresh: issued.refresh_token().map(|token| Token::new(token.secret())),
            renew_at: issued.expires_in().map(renew_at),
        }
    }
}
