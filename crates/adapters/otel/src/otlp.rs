//! Exporting spans by OTLP, as protobuf over HTTP.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_http::LazyClient;
use cheliped_plugin::BoxError;
use opentelemetry::trace::TracerProvider;
use opentelemetry_http::{HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use reqwest::header::{CONNECTION, HeaderValue};
use tracing::{Level, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::registry::LookupSpan;

const TIMEOUT: Duration = Duration::from_secs(10);

/// Sends spans to a collector, in batches and from a thread of its own. Dropping it sends the rest, and
/// blocks meanwhile.
#[derive(Debug)]
pub struct Otlp(SdkTracerProvider);

impl Otlp {
    /// An exporter that follows OpenTelemetry's variables, such as `OTEL_EXPORTER_OTLP_ENDPOINT`. The
    /// service is called `service` unless `OTEL_SERVICE_NAME` is set.
    ///
    /// # Errors
    ///
    /// Fails if a variable has a wrong value.
    pub fn from_env(service: &'static str) -> Result<Self, BoxError> {
        let client = Client(LazyClient::default());
        let exporter = SpanExporter::builder().with_http().with_http_client(client).build()?;
        let resource = match std::env::var_os("OTEL_SERVICE_NAME") {
            Some(_) => Resource::builder(),
            None => Resource::builder().with_service_name(service),
        };
        let provider = SdkTracerProvider::builder().with_resource(resource.build());
        Ok(Self(provider.with_batch_exporter(exporter).build()))
    }

    /// The layer that exports Cheliped's spans, and those of other crates from the level `info` up. It
    /// exports no log lines, which may quote what was said.
    pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        let is_exported = |span: &Metadata<'_>| {
            span.is_span()
                && (span.target().starts_with("cheliped") || *span.level() <= Level::INFO)
        };
        let layer = tracing_opentelemetry::layer().with_tracer(self.0.tracer("cheliped"));
        layer.with_location(false).with_threads(false).with_filter(filter_fn(is_exported))
    }
}

impl Drop for Otlp {
    fn drop(&mut self) {
        if let Err(error) = self.0.shutdown() {
            tracing::warn!(%error, "the last spans may not have been exported");
        }
    }
}

/// The exporter's own clients would bring a second TLS provider.
#[derive(Debug)]
struct Client(LazyClient);

#[async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let mut request = reqwest::Request::try_from(request)?;
        *request.timeout_mut() = Some(TIMEOUT);
        // A connection could not outlive the runtime below.
        request.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        let send = async {
            let response = self.0.get(request.url()).await?.execute(request).await?;
            let mut answer = Response::new(Bytes::new());
            *answer.status_mut() = response.status();
            *answer.headers_mut() = response.headers().clone();
            Ok(answer)
        };
        // This runs on the exporter's thread, which has no runtime and outlives the application's.
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(send)
    }
}
