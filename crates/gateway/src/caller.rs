use cheliped_admission::Requester;
use cheliped_protocol::wire::{Error, Scope};
use cheliped_types::Principal;
use tokio_util::sync::CancellationToken;

/// Who makes a request, as far as the gateway has verified.
pub(crate) struct Caller {
    pub(crate) scopes: Vec<Scope>,
    pub(crate) requester: Requester,
    pub(crate) text: TextMode,
    /// A program that acts for the operator, by its own account, rather than a person's client.
    pub(crate) is_backend: bool,
    /// A browser chat, whose replies never go out to a channel.
    pub(crate) is_webchat: bool,
    /// Nobody is left to hear the answer.
    pub(crate) gone: CancellationToken,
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
    pub(crate) fn host(text: TextMode) -> Self {
        Self {
            scopes: vec![Scope::ADMIN],
            requester: Requester::of(Principal::Operator).admin(true),
            text,
            is_backend: true,
            is_webchat: false,
            gone: CancellationToken::new(),
        }
    }

    /// Somebody who writes on a channel.
    pub(crate) fn sender(requester: Requester, scope: Option<Scope>) -> Self {
        let scopes = Vec::from_iter(scope);
        Self { scopes, requester, is_backend: false, ..Self::host(TextMode::Chat) }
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
