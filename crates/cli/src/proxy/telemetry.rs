//! Export by OTLP over HTTP, as the standard `OTEL_*` environment variables say.

use std::{env, time::Duration};

use anyhow::Context;
use bytes::Bytes;
use http::{Request, Response};
use opentelemetry::global;
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{MetricExporter, SpanExporter, WithHttpConfig};
use opentelemetry_sdk::{Resource, metrics::SdkMeterProvider, trace::SdkTracerProvider};
use tokio::runtime::Handle;

#[derive(Default)]
pub(super) struct Telemetry {
    traces: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
}

impl Telemetry {
    /// Installs the global providers, which the layers then find.
    pub(super) fn install(traces: bool, metrics: bool) -> anyhow::Result<Self> {
        let mut telemetry = Self::default();
        if traces {
            let exporter = SpanExporter::builder().with_http().with_http_client(OnRuntime::new()?);
            let exporter = exporter.build().context("cannot export traces")?;
            let provider = SdkTracerProvider::builder().with_batch_exporter(exporter);
            let provider = telemetry.traces.insert(provider.with_resource(resource()).build());
            global::set_tracer_provider(provider.clone());
        }
        if metrics {
            let exporter =
                MetricExporter::builder().with_http().with_http_client(OnRuntime::new()?);
            let exporter = exporter.build().context("cannot export metrics")?;
            let provider = SdkMeterProvider::builder().with_periodic_exporter(exporter);
            let provider = telemetry.metrics.insert(provider.with_resource(resource()).build());
            global::set_meter_provider(provider.clone());
        }
        Ok(telemetry)
    }

    pub(super) async fn flush(self) {
        let flush = move || {
            let traces = self.traces.map(|provider| provider.shutdown());
            let metrics = self.metrics.map(|provider| provider.shutdown());
            for error in traces.into_iter().chain(metrics).filter_map(Result::err) {
                tracing::warn!(%error, "the last telemetry was not exported");
            }
        };
        let _ = tokio::task::spawn_blocking(flush).await;
    }
}

fn resource() -> Resource {
    match env::var_os("OTEL_SERVICE_NAME") {
        Some(_) => Resource::builder().build(),
        None => Resource::builder().with_service_name("mcp-extend").build(),
    }
}

/// The exporters have threads of their own, and reqwest needs the runtime's.
#[derive(Debug)]
struct OnRuntime(reqwest::Client, Handle);

impl OnRuntime {
    fn new() -> reqwest::Result<Self> {
        let client = reqwest::Client::builder().timeout(Duration::from_secs(10)).build()?;
        Ok(Self(client, Handle::current()))
    }
}

#[async_trait::async_trait]
impl HttpClient for OnRuntime {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let client = self.0.clone();
        self.1.spawn(async move { client.send_bytes(request).await }).await?
    }
}
