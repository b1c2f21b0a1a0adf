//! Joins the spans of runs to the OpenTelemetry traces of their callers.
//!
//! Give [`OpenTelemetry`] to the gateway's builder as its propagator, in an application whose `tracing`
//! subscriber has a layer of `tracing-opentelemetry` 0.34. The feature `otlp` has such a layer, with
//! an exporter.

#[cfg(feature = "otlp")]
mod otlp;

use std::collections::HashMap;

use cheliped_plugin::Propagator;
use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_sdk::propagation::TraceContextPropagator;
#[cfg(feature = "otlp")]
pub use otlp::Otlp;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

const HEADER: &str = "traceparent";

/// The [`Propagator`] for `tracing-opentelemetry`.
#[derive(Debug, Clone, Copy, Default)]
#[expect(clippy::exhaustive_structs, reason = "it is named as a value")]
pub struct OpenTelemetry;

impl Propagator for OpenTelemetry {
    fn current(&self) -> Option<String> {
        let mut headers = HashMap::new();
        TraceContextPropagator::new().inject_context(&Span::current().context(), &mut headers);
        headers.remove(HEADER)
    }

    fn set_parent(&self, span: &Span, traceparent: &str) {
        let headers = HashMap::from([(HEADER.to_owned(), traceparent.to_owned())]);
        // It fails only if the span is filtered out, or there is no such layer.
        let _ = span.set_parent(
            TraceContextPropagator::new().extract_with_context(&Context::new(), &headers),
        );
    }
}
