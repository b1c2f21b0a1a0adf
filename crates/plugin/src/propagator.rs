use tracing::Span;

/// Carries a distributed trace across the queue, and to remote workers.
///
/// A run may start much later than its request, and on another node. So the gateway stores the
/// caller's W3C `traceparent` with the run, and makes it the parent of each attempt's span.
pub trait Propagator: Send + Sync + 'static {
    /// The `traceparent` of the current span, if that is part of a trace.
    fn current(&self) -> Option<String>;

    /// Makes `span`, which has not been entered yet, a child of `traceparent`. A value that cannot
    /// be read is ignored.
    fn set_parent(&self, span: &Span, traceparent: &str);
}
