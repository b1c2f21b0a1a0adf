//! A token, and whether its platform takes it.

use cheliped_delivery::{InboundError, SendError};
use cheliped_types::Token;
use tokio::sync::watch;

use crate::InvalidSetting;

/// The secret under `key`, which has to be there and to fit in a header.
pub(crate) fn required(key: &'static str, token: Option<&Token>) -> Result<Token, InvalidSetting> {
    (token.map(|token| token.expose().trim()))
        .filter(|text| !text.is_empty() && text.bytes().all(|byte| matches!(byte, b' '..=b'~')))
        .map(Token::new)
        .ok_or(InvalidSetting { key, expected: "a secret from the app's settings" })
}

#[derive(Debug)]
pub(crate) struct Credential {
    token: Token,
    /// The credential's key in the configuration.
    setting: &'static str,
    /// What the platform said, if it refused the token when last asked.
    refusal: watch::Sender<Option<String>>,
}

impl Credential {
    pub(crate) fn new(setting: &'static str, token: Token) -> Self {
        Self { token, setting, refusal: watch::Sender::default() }
    }

    pub(crate) fn expose(&self) -> &str {
        self.token.expose().trim()
    }

    pub(crate) fn is_good(&self) -> bool {
        self.refusal.borrow().is_none()
    }

    pub(crate) fn accepted(&self) {
        self.refusal.send_if_modified(|refusal| refusal.take().is_some());
    }

    /// Notes the refusal. The message is not to blame, so it may be tried again.
    pub(crate) fn refused(&self, problem: String) -> SendError {
        self.refusal.send_replace(Some(problem.clone()));
        SendError::Retryable(problem)
    }

    /// Waits until any call is refused. Receiving ends on that, for its next start tries the token
    /// again: nothing else would, while deliveries wait.
    pub(crate) async fn refusal(&self) -> InboundError {
        let mut refusals = self.refusal.subscribe();
        let refusal = refusals.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        InboundError::misconfigured(self.setting, refusal.unwrap_or_default())
    }

    /// What the failure of a call with this token means for receiving.
    pub(crate) fn explain(&self, error: impl Into<SendError>) -> InboundError {
        match (error.into(), self.refusal.borrow().clone()) {
            (SendError::RateLimited(wait) | SendError::AccountLimited(wait), _) => {
                InboundError::RateLimited(wait)
            }
            (_, Some(problem)) => InboundError::misconfigured(self.setting, problem),
            (error, None) => InboundError::Failed(error.to_string()),
        }
    }
}
