//! Why runs and model calls fail.

record! {
    /// Why a run has no answer.
    #[derive(thiserror::Error)]
    #[error("{message}")]
    pub struct Failure {
        /// The class of the cause.
        kind: FailureKind,
        /// The cause, and the remedy if there is one. Fit to show to the user.
        message: String,
    }
}

words! {
    /// The class of a [`Failure`].
    pub enum FailureKind {
        /// The provider has no key, or rejects it.
        Auth = "auth",
        /// The key has been revoked, or its account disabled.
        AuthPermanent = "auth_permanent",
        /// The provider wants to be paid.
        Billing = "billing",
        /// The provider is limiting the rate of requests.
        RateLimit = "rate_limit",
        /// The provider has no capacity.
        Overloaded = "overloaded",
        /// The provider took too long.
        Timeout = "timeout",
        /// The provider cannot be reached.
        Unreachable = "unreachable",
        /// The provider failed, or its response broke off.
        ServerError = "server_error",
        /// There is no such model or provider.
        ModelNotFound = "model_not_found",
        /// The provider rejects the request's form.
        Format = "format",
        /// The conversation does not fit the model.
        ContextOverflow = "context_overflow",
        /// The model gave neither text nor a tool call.
        EmptyResponse = "empty_response",
        /// The provider declined to answer.
        Refusal = "refusal",
        /// The model's answer does not fit the schema or the tool choice, even after corrections.
        InvalidOutput = "invalid_output",
        /// The run reached one of its bounds.
        Limit = "limit",
        /// A budget has no room for the next model call.
        Budget = "budget",
        /// The run was cut off too many times, or its executor panicked.
        Crashed = "crashed",
        /// A cause that fits no other class.
        Unknown = "unknown",
    }
}
