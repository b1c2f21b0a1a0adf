//! Discord's REST API, and what its failures mean.

use std::time::Duration;

use bytes::Bytes;
use cheliped_delivery::{InboundError, SendError};
use cheliped_http::LazyClient;
use reqwest::header::{AUTHORIZATION, HeaderValue, RETRY_AFTER, USER_AGENT};
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::credential::Credential;
use crate::memo::Memo;
use crate::recipient::Recipient;
use crate::transport::{self, Fault, not_fetched};

const MAX_ANSWER_BYTES: usize = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);
pub(super) const FILE_TIMEOUT: Duration = Duration::from_secs(300);
/// Discord may block a client that does not name itself in this form.
const AGENT: &str = concat!("DiscordBot (cheliped, ", env!("CARGO_PKG_VERSION"), ")");

#[derive(Debug)]
pub(super) struct Api {
    pub(super) http: LazyClient,
    pub(super) root: String,
    pub(super) token: Credential,
    /// Our channel with each person.
    pub(super) direct_chats: Memo<String>,
    parents: Memo<Option<String>>,
    own_roles: Memo<Option<String>>,
}

/// Anything of which only the id matters.
#[derive(Deserialize)]
pub(super) struct Entity {
    pub(super) id: String,
}

pub(super) enum ApiError {
    /// Discord will not do it.
    Refused {
        code: u32,
        message: String,
    },
    Other(SendError),
}

impl From<SendError> for ApiError {
    fn from(error: SendError) -> Self {
        Self::Other(error)
    }
}

impl From<reqwest::Error> for ApiError {
    fn from(error: reqwest::Error) -> Self {
        Self::Other(Fault::from(error).into())
    }
}

impl From<ApiError> for SendError {
    fn from(failure: ApiError) -> Self {
        match failure {
            ApiError::Refused { code, message } => {
                Self::Permanent(format!("Discord refused: {message} ({code})"))
            }
            ApiError::Other(error) => error,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Complaint {
    code: Option<u32>,
    message: String,
    retry_after: Option<f64>,
    /// Whether a rate limit is the whole bot's, and not one route's.
    global: bool,
}

impl Api {
    pub(super) fn new(root: String, token: Credential) -> Self {
        Self {
            http: LazyClient::default(),
            root,
            token,
            direct_chats: Memo::new(),
            parents: Memo::new(),
            own_roles: Memo::new(),
        }
    }

    /// Calls `route`, with `json` as the body if there is any.
    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        json: Option<serde_json::Value>,
    ) -> Result<T, ApiError> {
        let request = self.request(method, route).await?;
        self.run(match json {
            Some(json) => request.json(&json),
            None => request,
        })
        .await
    }

    pub(super) async fn request(
        &self,
        method: Method,
        route: &str,
    ) -> Result<RequestBuilder, SendError> {
        let mut token = HeaderValue::try_from(format!("Bot {}", self.token.expose()))
            .map_err(|_| self.token.refused("the token holds a control character".into()))?;
        token.set_sensitive(true);
        let url: Url = format!("{}/{route}", self.root)
            .parse()
            .map_err(|error| Fault::NotSent(format!("{error}")))?;
        let request = self.http.get(&url).await.map_err(Fault::from)?.request(method, url);
        Ok(request.header(AUTHORIZATION, token).header(USER_AGENT, AGENT).timeout(TIMEOUT))
    }

    pub(super) async fn run<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<T, ApiError> {
        let response = request.send().await?;
        let status = response.status();
        let wait = response.headers().get(RETRY_AFTER);
        let wait = wait.and_then(|wait| wait.to_str().ok()?.parse().ok());
        let body = transport::read(response, MAX_ANSWER_BYTES).await;
        let body = body.ok().flatten().unwrap_or_default();
        if status.is_success() {
            self.token.accepted();
            let json: &[u8] = if status == StatusCode::NO_CONTENT { b"null" } else { &body };
            let unclear = |_| SendError::Unknown("Discord's answer cannot be read".into());
            return Ok(transport::parse(json).map_err(unclear)?);
        }

        let Complaint { code, message, retry_after, global } =
            serde_json::from_slice(&body).unwrap_or_default();
        let answered = format!("Discord answered with {status}");
        Err(ApiError::Other(match (status, code) {
            (StatusCode::TOO_MANY_REQUESTS, _) => {
                let wait = retry_after.or(wait).and_then(|it| Duration::try_from_secs_f64(it).ok());
                let limited =
                    if global { SendError::AccountLimited } else { SendError::RateLimited };
                limited(transport::wait(wait))
            }
            (StatusCode::UNAUTHORIZED, _) => {
                self.token.refused("Discord does not take the token".into())
            }
            _ if status.is_server_error() => SendError::Unknown(answered),
            (StatusCode::PAYLOAD_TOO_LARGE, _) => SendError::Permanent(answered),
            // We are opening direct messages too fast, or sending is paused for a time.
            (_, Some(40003 | 40004)) => SendError::Retryable(message),
            (_, Some(code)) => return Err(ApiError::Refused { code, message }),
            // Discord's own verdicts have a code, so something on the way turned us back.
            (_, None) => SendError::Retryable(answered),
        }))
    }

    /// The id of the channel that reaches `recipient`.
    pub(super) async fn channel(&self, recipient: Recipient<'_>) -> Result<String, SendError> {
        let Recipient::User(user) = recipient else { return Ok(recipient.id().into()) };
        let open = async {
            let body = json!({ "recipient_id": user });
            match self.call(Method::POST, "users/@me/channels", Some(body)).await {
                Ok(Entity { id }) => Ok(id),
                // Opening a channel shows nobody anything.
                Err(ApiError::Other(SendError::Unknown(cause))) => Err(SendError::Retryable(cause)),
                Err(failure) => Err(failure.into()),
            }
        };
        self.direct_chats.get_or(user, open).await
    }

    /// The channel that `channel` is a thread of. It is asked for, since a resumed session is not
    /// told about its servers again.
    pub(super) async fn parent(&self, channel: &str) -> Result<Option<String>, SendError> {
        #[derive(Deserialize)]
        struct About {
            r#type: u32,
            /// Of any other channel, its category.
            parent_id: Option<String>,
        }
        const THREADS: [u32; 3] = [10, 11, 12];
        let ask = async {
            let about: About = self.call(Method::GET, &format!("channels/{channel}"), None).await?;
            Ok(about.parent_id.filter(|_| THREADS.contains(&about.r#type)))
        };
        self.parents.get_or(channel, ask).await
    }

    /// The role that `guild` has made for the bot `me`. It has the bot's name, so people mention it.
    pub(super) async fn own_role(
        &self,
        guild: &str,
        me: &str,
    ) -> Result<Option<String>, SendError> {
        #[derive(Deserialize)]
        struct Role {
            id: String,
            tags: Option<Tags>,
        }
        #[derive(Deserialize)]
        struct Tags {
            bot_id: Option<String>,
        }
        let is_ours =
            |role: &Role| role.tags.as_ref().is_some_and(|it| it.bot_id.as_deref() == Some(me));
        let ask = async {
            match self.call::<Vec<Role>>(Method::GET, &format!("guilds/{guild}/roles"), None).await
            {
                Ok(roles) => Ok(roles.into_iter().find(is_ours).map(|role| role.id)),
                Err(ApiError::Refused { .. }) => Ok(None),
                Err(ApiError::Other(error)) => Err(error),
            }
        };
        self.own_roles.get_or(guild, ask).await
    }

    /// An attachment's address is signed, so the token stays at home.
    pub(super) async fn download(
        &self,
        url: &str,
        max_bytes: usize,
    ) -> Result<Bytes, InboundError> {
        let url = Url::parse(url).ok().filter(|url| self.is_discord(url));
        let url = url.ok_or_else(|| not_fetched("it is not on one of Discord's hosts"))?;
        let request =
            self.http.get(&url).await.map_err(not_fetched)?.get(url).timeout(FILE_TIMEOUT);
        let response = request.send().await.map_err(Fault::from).map_err(not_fetched)?;
        if !response.status().is_success() {
            return Err(not_fetched(response.status()));
        }
        let body = transport::read(response, max_bytes).await.map_err(not_fetched)?;
        body.ok_or_else(|| not_fetched(format_args!("it has more than {max_bytes} bytes")))
    }

    fn is_discord(&self, url: &Url) -> bool {
        let is_cdn = matches!(url.domain(), Some("cdn.discordapp.com" | "media.discordapp.net"));
        (is_cdn && url.scheme() == "https")
            || Url::parse(&self.root).is_ok_and(|root| root.origin() == url.origin())
    }
}
