//! Export by OTLP over HTTP, as the standard `OTEL_*` environment variables say.

use std::{env, net::IpAddr, time::Duration};

use anyhow::Context;
use bytes::Bytes;
use http::{Request, Response};
use mcp_extend_gateway::operation::PrometheusExporter;
use opentelemetry::{Key, global};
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
    pub(super) fn install(
        traces: bool,
        metrics: bool,
        prometheus: Option<PrometheusExporter>,
    ) -> anyhow::Result<Self> {
        let mut telemetry = Self::default();
        if traces && is_exported("TRACES") {
            let exporter =
                SpanExporter::builder().with_http().with_http_client(OnRuntime::new("TRACES")?);
            let exporter =
                exporter.build().map_err(without_value).context("cannot export traces")?;
            let provider = SdkTracerProvider::builder().with_batch_exporter(exporter);
            let provider = telemetry.traces.insert(provider.with_resource(resource()).build());
            global::set_tracer_provider(provider.clone());
        }
        let pushes = metrics && is_exported("METRICS");
        let has_readers = pushes || prometheus.is_some();
        let mut provider = SdkMeterProvider::builder();
        if let Some(reader) = prometheus {
            provider = provider.with_reader(reader);
        }
        if pushes {
            let exporter =
                MetricExporter::builder().with_http().with_http_client(OnRuntime::new("METRICS")?);
            let exporter =
                exporter.build().map_err(without_value).context("cannot export metrics")?;
            provider = provider.with_periodic_exporter(exporter);
        }
        if has_readers {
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

/// The exporter quotes an endpoint that it cannot read, with any password in it.
fn without_value(error: impl std::fmt::Display) -> anyhow::Error {
    let text = error.to_string();
    anyhow::anyhow!("{}", text.split('\'').next().unwrap_or_default().trim_end())
}

/// The specification reads an empty variable as an unset one, and words in any letter case.
fn variable(name: &str) -> Option<String> {
    Some(env::var(name).ok()?.trim().to_ascii_lowercase()).filter(|value| !value.is_empty())
}

/// An exporter's setting for `TRACES` or `METRICS`, or else the one for both.
fn otlp_setting(signal: &str, setting: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_{signal}_{setting}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{setting}")))
}

fn is_exported(signal: &str) -> bool {
    if variable("OTEL_SDK_DISABLED").is_some_and(|value| value == "true") {
        return false;
    }
    let name = format!("OTEL_{signal}_EXPORTER");
    let exporters = variable(&name).unwrap_or_else(|| "otlp".to_owned());
    let mut is_exported = false;
    for exporter in exporters.split(',').map(str::trim) {
        match exporter {
            "otlp" => is_exported = true,
            "none" => {}
            // It is served over HTTP in any case.
            "prometheus" if signal == "METRICS" => {}
            _ => tracing::warn!("{name} names {exporter:?}, but the only exporter is `otlp`"),
        }
    }
    is_exported
}

fn resource() -> Resource {
    let detected = Resource::builder().build();
    let name = detected.get(&Key::new("service.name"));
    let name = name.map(|name| name.to_string()).unwrap_or_default();
    match name.is_empty() || name.starts_with("unknown_service") {
        true => Resource::builder().with_service_name("mcp-extend").build(),
        false => detected,
    }
}

/// The exporters have threads of their own, and reqwest needs the runtime's.
#[derive(Debug)]
struct OnRuntime {
    remote: reqwest::Client,
    /// For a collector on this machine, whose headers and spans must not go to a web proxy.
    local: reqwest::Client,
    runtime: Handle,
}

impl OnRuntime {
    fn new(signal: &str) -> reqwest::Result<Self> {
        let millis = otlp_setting(signal, "TIMEOUT").and_then(|millis| millis.parse().ok());
        let timeout = Duration::from_millis(millis.filter(|millis| *millis > 0).unwrap_or(10_000));
        let client = || reqwest::Client::builder().timeout(timeout);
        let (remote, local) = (client().build()?, client().no_proxy().build()?);
        Ok(Self { remote, local, runtime: Handle::current() })
    }
}

#[async_trait::async_trait]
impl HttpClient for OnRuntime {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let host = request.uri().host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host.eq_ignore_ascii_case("localhost")
            || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        let client = if is_local { &self.local } else { &self.remote }.clone();
        self.runtime.spawn(async move { client.send_bytes(request).await }).await?
    }
}
