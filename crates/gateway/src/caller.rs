use cheliped_admission::Requester;
use cheliped_agents::{Error, Reviewer};
use cheliped_protocol::wire::Scope;
use cheliped_types::Principal;
use tokio_util::sync::CancellationToken;

/// Who makes a request, as far as the gateway has verified.
pub(crate) struct Caller {
    pub(crate) scopes: Vec<Scope>,
    pub(crate) requester: Requester,
    pub(crate) text: TextMode,
    /// True for a program that says it acts for the operator, rather than a person's client.
    pub(crate) is_backend: bool,
    /// True for a browser chat, whose replies never go out to a channel.
    pub(crate) is_webchat: bool,
    /// Cancelled when nobody is left to hear the answer.
    pub(crate) gone: CancellationToken,
    /// Cancelled when the gateway's drain is over, so that waits give up.
    pub(crate) closing: CancellationToken,
}

/// How a caller's messages and their replies are read.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum TextMode {
    /// A message may be a command or a stop word, and a reply may hold directives.
    Chat,
    /// Both are only text. A program may be passing on what its own users write.
    Verbatim,
}

impl Caller {
    /// The application that embeds the gateway.
    pub(crate) fn host(text: TextMode, closing: CancellationToken) -> Self {
        Self {
            scopes: vec![Scope::ADMIN],
            requester: Requester::of(Principal::Operator).admin(true),
            text,
            is_backend: true,
            is_webchat: false,
            gone: CancellationToken::new(),
            closing,
        }
    }

    pub(crate) fn is_host(&self) -> bool {
        self.requester.connection.is_none()
    }

    pub(crate) fn has(&self, scope: &Scope) -> bool {
        scope.is_within(&self.scopes)
    }

    pub(crate) fn require(&self, scope: Scope) -> Result<(), Error> {
        if self.has(&scope) { Ok(()) } else { Err(Error::Forbidden(scope.to_string())) }
    }

    /// Who a decision on an approval is recorded under. Fails if the caller may not decide.
    pub(crate) fn reviewer(&self) -> Result<Reviewer, Error> {
        self.require(Scope::APPROVALS)?;
        let device = self.requester.device.as_ref().map(|id| format!("device:{id}"));
        Ok(Reviewer::new(device.unwrap_or_else(|| "operator".into())))
    }

    /// Returns once a wait has to be given up, with the reason.
    pub(crate) async fn interrupted(&self) -> Error {
        tokio::select! {
            biased;
            () = self.closing.cancelled() => Error::Stopping,
            () = self.gone.cancelled() => Error::Unavailable("the connection is closed".into()),
        }
    }
}
