//! Slack's Web API, and what its failures mean.

use std::time::Duration;

use cheliped_delivery::{InboundError, SendError};
use cheliped_http::LazyClient;
use cheliped_types::ChatType;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::credential::Credential;
use crate::memo::Memo;
use crate::recipient::Recipient;
use crate::transport::{self, Fault};

const MAX_ANSWER_BYTES: usize = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Api {
    pub(super) http: LazyClient,
    pub(super) root: String,
    pub(super) bot: Credential,
    /// Our conversation with each person.
    pub(super) direct_chats: Memo<String>,
    pub(super) chat_types: Memo<ChatType>,
    names: Memo<Option<String>>,
}

/// Who the bot is.
#[derive(Debug, Deserialize)]
pub(super) struct Identity {
    pub(super) user_id: String,
    pub(super) bot_id: Option<String>,
}

pub(super) enum ApiError {
    /// Slack will not do it, for the reason that this code names.
    Refused(String),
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
            ApiError::Refused(code) => Self::Permanent(format!("Slack refused: {code}")),
            ApiError::Other(error) => error,
        }
    }
}

impl ApiError {
    /// The same, of a step that shows nobody anything and so is safe to repeat.
    pub(super) fn harmless(self) -> Self {
        match self {
            Self::Other(SendError::Unknown(cause)) => SendError::Retryable(cause).into(),
            other => other,
        }
    }
}

#[derive(Deserialize)]
struct Verdict {
    ok: bool,
    #[serde(default)]
    error: String,
    /// The scope that is missing.
    needed: Option<String>,
}

#[derive(Deserialize)]
struct Conversation<T> {
    channel: T,
}

impl Api {
    pub(super) fn new(root: String, bot: Credential) -> Self {
        Self {
            http: LazyClient::default(),
            root,
            bot,
            direct_chats: Memo::new(),
            chat_types: Memo::new(),
            names: Memo::new(),
        }
    }

    /// Calls `method` as the bot.
    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        arguments: &[(&str, &str)],
    ) -> Result<T, ApiError> {
        self.call_with(&self.bot, method, arguments).await
    }

    async fn call_with<T: DeserializeOwned>(
        &self,
        token: &Credential,
        method: &str,
        arguments: &[(&str, &str)],
    ) -> Result<T, ApiError> {
        // Every method takes a form; only some take JSON.
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(arguments).finish();
        let request = (self.request(Method::POST, &format!("{}/{method}", self.root)).await?)
            .bearer_auth(token.expose())
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(form);
        let response = request.timeout(TIMEOUT).send().await?;
        let status = response.status();
        let wait = response.headers().get(RETRY_AFTER);
        let wait = wait.and_then(|wait| wait.to_str().ok()?.parse().ok());
        let limited = SendError::RateLimited(transport::wait(wait.map(Duration::from_secs)));
        let answered = format!("Slack answered {method} with {status}");
        match status {
            StatusCode::TOO_MANY_REQUESTS => return Err(limited.into()),
            _ if status.is_success() => {}
            _ if status.is_server_error() => return Err(SendError::Unknown(answered).into()),
            // Slack gives its own verdicts under 200, so something on the way turned us back.
            _ => return Err(SendError::Retryable(answered).into()),
        }

        let unclear = || SendError::Unknown(format!("Slack's answer to {method} cannot be read"));
        let body = transport::read(response, MAX_ANSWER_BYTES).await.ok().flatten();
        let body = body.ok_or_else(unclear)?;
        let Verdict { ok, error, needed } = transport::parse(&body).map_err(|_| unclear())?;
        if ok {
            token.accepted();
            return Ok(transport::parse(&body).map_err(|_| unclear())?);
        }
        Err(ApiError::Other(match error.as_str() {
            "account_inactive"
            | "invalid_auth"
            | "not_allowed_token_type"
            | "not_authed"
            | "team_disabled"
            | "token_expired"
            | "token_revoked"
            | "user_removed_from_team" => {
                token.refused(format!("Slack does not take the token: {error}"))
            }
            "rate_limited" | "ratelimited" => limited,
            "org_login_required"
            | "request_timeout"
            | "service_unavailable"
            | "team_added_to_org" => SendError::Retryable(format!("Slack is not ready: {error}")),
            // With these, a part of the call may have succeeded.
            "fatal_error" | "internal_error" => {
                SendError::Unknown(format!("Slack failed: {error}"))
            }
            _ => {
                let scope = needed.map(|scope| format!(" ({scope})")).unwrap_or_default();
                return Err(ApiError::Refused(error + &scope));
            }
        }))
    }

    pub(super) async fn request(
        &self,
        method: Method,
        url: &str,
    ) -> Result<RequestBuilder, SendError> {
        let url: Url = url.parse().map_err(|error| Fault::NotSent(format!("{error}")))?;
        Ok(self.http.get(&url).await.map_err(Fault::from)?.request(method, url))
    }

    /// Never fails for good: whatever is wrong, it is not the fault of a message.
    pub(super) async fn identity(&self) -> Result<Identity, SendError> {
        self.call("auth.test", &[]).await.map_err(|failure| match failure {
            ApiError::Refused(code) => self.bot.refused(format!("Slack refused: {code}")),
            ApiError::Other(error) => error,
        })
    }

    pub(super) async fn socket_url(&self, app: &Credential) -> Result<String, InboundError> {
        #[derive(Deserialize)]
        struct Opened {
            url: String,
        }
        // An earlier refusal must not be taken for the cause of this call's failure.
        app.accepted();
        match self.call_with(app, "apps.connections.open", &[]).await {
            Ok(Opened { url }) => Ok(url),
            Err(ApiError::Refused(code)) => {
                Err(app.explain(app.refused(format!("Slack refused: {code}"))))
            }
            Err(ApiError::Other(error)) => Err(app.explain(error)),
        }
    }

    /// The id of the conversation with `recipient`. Edits and files cannot go by a person's id.
    pub(super) async fn conversation(&self, recipient: Recipient<'_>) -> Result<String, ApiError> {
        #[derive(Deserialize)]
        struct Opened {
            id: String,
        }
        let Recipient::User(user) = recipient else { return Ok(recipient.id().into()) };
        let open = async {
            let opened = self.call("conversations.open", &[("users", user)]).await;
            opened.map(|Conversation { channel: Opened { id } }| id).map_err(ApiError::harmless)
        };
        self.direct_chats.get_or(user, open).await
    }

    pub(super) async fn chat_type(&self, channel: &str) -> Result<ChatType, ApiError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Kind {
            is_im: bool,
            is_mpim: bool,
        }
        let ask = async {
            let about: Conversation<Kind> =
                self.call("conversations.info", &[("channel", channel)]).await?;
            Ok(match about.channel {
                Kind { is_im: true, .. } => ChatType::Direct,
                Kind { is_mpim: true, .. } => ChatType::Group,
                Kind { .. } => ChatType::Channel,
            })
        };
        self.chat_types.get_or(channel, ask).await
    }

    /// What `user` is called, if Slack tells.
    pub(super) async fn name(&self, user: &str) -> Option<String> {
        #[derive(Deserialize)]
        struct About {
            user: User,
        }
        #[derive(Deserialize)]
        struct User {
            profile: Profile,
        }
        #[derive(Deserialize)]
        struct Profile {
            display_name: Option<String>,
            real_name: Option<String>,
        }
        let ask = async {
            match self.call("users.info", &[("user", user)]).await {
                Ok(About { user: User { profile } }) => {
                    Ok(profile.display_name.filter(|name| !name.is_empty()).or(profile.real_name))
                }
                Err(ApiError::Refused(_)) => Ok(None),
                Err(ApiError::Other(error)) => Err(error),
            }
        };
        self.names.get_or(user, ask).await.ok().flatten()
    }
}
