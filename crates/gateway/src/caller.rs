use cheliped_admission::Requester;
use cheliped_protocol::wire::{Error, Scope};
use tokio_util::sync::CancellationToken;

/// Who makes a request, as far as the gateway has verified.
pub(crate) struct Caller {
    pub(crate) scopes: Vec<Scope>,
    pub(crate) requester: Requester,
    /// A program that acts for the operator, by its own account, rather than a person's client.
    pub(crate) is_backend: bool,
    /// A browser chat, whose replies never go out to a channel.
    pub(crate) is_webchat: bool,
    /// Nobody is left to hear the answer.
    pub(crate) gone: CancellationToken,
}

impl Caller {
    /// The application that embeds the gateway.
    pub(crate) fn host() -> Self {
        Self {
            scopes: vec![Scope::ADMIN],
            requester: Requester::new().admin(true),
            is_backend: true,
            is_webchat: false,
            gone: CancellationToken::new(),
        }
    }

    /// Somebody who writes on a channel.
    pub(crate) fn sender(requester: Requester, scope: Option<Scope>) -> Self {
        Self { scopes: Vec::from_iter(scope), requester, is_backend: false, ..Self::host() }
    }

    pub(crate) fn is_host(&self) -> bool {
        self.requester.connection.is_none()
    }

    pub(crate) fn has(&self, scope: &Scope) -> bool {
        scope.is_within(&self.scopes)
    }

    pub(crate) fn require(&self, scope: Scope) -> Result<(), Error> {
        if self.has(&scope) { Ok(()) } else { Err(Error::missing_scope(scope)) }
    }
}
