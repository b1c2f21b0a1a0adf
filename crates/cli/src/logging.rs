//! The log, and with the feature `otlp` the export of spans.

use std::sync::Mutex;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

use crate::log_file::LogFile;

/// Logs to standard error from `level` up, and to `file`. The last spans are exported when the
/// result is dropped.
pub(crate) fn start(level: LevelFilter, file: Option<LogFile>) -> anyhow::Result<impl Sized> {
    // Below warnings, the MCP library prints whatever servers send, secrets included.
    let filter =
        Targets::new().with_default(level).with_target("rmcp", level.min(LevelFilter::WARN));
    let log = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    // Without the lines of spans, which are many and only for debugging.
    let file = file.map(|file| {
        let log = tracing_subscriber::fmt::layer().with_writer(Mutex::new(file)).with_target(false);
        log.with_filter(filter.clone())
    });
    let subscriber = tracing_subscriber::registry()
        .with(file)
        .with(log.with_span_events(FmtSpan::CLOSE).with_filter(filter));
    let exporter = exporter()?;
    #[cfg(feature = "otlp")]
    let subscriber = subscriber.with(exporter.as_ref().map(cheliped::otel::Otlp::layer));
    // A binary of someone else's may have set up its own.
    let _ = subscriber.try_init();
    Ok(exporter)
}

#[cfg(feature = "otlp")]
fn has_endpoint() -> bool {
    let names = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"];
    names.into_iter().any(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty()))
}

#[cfg(feature = "otlp")]
fn exporter() -> anyhow::Result<Option<cheliped::otel::Otlp>> {
    let exporter = has_endpoint().then(|| cheliped::otel::Otlp::from_env("cheliped")).transpose();
    exporter.map_err(|error| anyhow::anyhow!("cannot export spans: {error}"))
}

#[cfg(not(feature = "otlp"))]
fn exporter() -> anyhow::Result<Option<()>> {
    Ok(None)
}
