//! The layers of `mcp-extend-middleware`.

use std::{io, time::Duration};

use mcp_extend::{Builder, Server, method::ToolsChanged, model::CacheScope};
use mcp_extend_middleware::{
    access::{Access, Rule},
    audit::Audit,
    cache::Cache,
    concurrency_limit::ConcurrencyLimit,
    metrics::Metrics,
    rate_limit::RateLimit,
    redact::Redact,
    retry::Retry,
    size_limit::SizeLimit,
    timeout::Timeout,
    tower::Tower,
    trace::Trace,
    validate::Validate,
};
use opentelemetry_sdk::{
    metrics::{ManualReader, SdkMeterProvider},
    trace::SdkTracerProvider,
};

use crate::{
    input,
    measure::{Meter, Outcome},
    rig::{self, connect, server},
};

/// A server for each layer. Each lets the call pass, after doing its work on it.
fn servers(
    traces: &SdkTracerProvider,
    metrics: &SdkMeterProvider,
) -> [(&'static str, Builder<Server>); 14] {
    let denied = input::names(10).into_iter().map(|name| Rule::deny().tool(&format!("{name}*")));
    let redact = Redact::new()
        .pattern(r"sk-[A-Za-z0-9]{20,}")
        .pattern(r"\b\d{3}-\d{2}-\d{4}\b")
        .key("password");
    let minute = Duration::from_secs(60);
    [
        ("None", server()),
        (
            "`Access`, ten rules",
            server().extension(denied.fold(Access::allow_by_default(), Access::rule)),
        ),
        ("`Audit`, to a sink", server().receiving("it", Audit::to(io::sink()))),
        ("`Cache`, which passes tool calls by", server().extension(Cache::new())),
        ("`ConcurrencyLimit`", server().receiving("it", ConcurrencyLimit::per_caller(8))),
        (
            "`Metrics`, recorded and not exported",
            server().receiving("it", Metrics::with_provider(metrics)),
        ),
        ("`RateLimit`", server().receiving("it", RateLimit::per_second(100_000_000))),
        ("`Redact`, two patterns and a key", server().extension(redact)),
        ("`Retry`", server().receiving("it", Retry::new().tool("echo"))),
        ("`SizeLimit`", server().receiving("it", SizeLimit::new(1 << 20))),
        ("`Timeout`", server().receiving("it", Timeout::new(minute))),
        (
            "`Tower`, around `Identity`",
            server().receiving("it", Tower::new(tower::layer::util::Identity::new())),
        ),
        (
            "`Trace`, recorded and not exported",
            server().receiving("it", Trace::with_provider(traces)),
        ),
        ("`Validate`", server().extension(Validate::new())),
    ]
}

/// Without a processor, the SDK would record no span.
#[derive(Debug)]
struct Discard;

impl opentelemetry_sdk::trace::SpanExporter for Discard {
    async fn export(
        &self,
        _: Vec<opentelemetry_sdk::trace::SpanData>,
    ) -> opentelemetry_sdk::error::OTelSdkResult {
        Ok(())
    }
}

pub async fn each(meter: Meter) -> Outcome {
    let traces = SdkTracerProvider::builder().with_simple_exporter(Discard).build();
    let metrics = SdkMeterProvider::builder().with_reader(ManualReader::builder().build()).build();
    for (size, bytes) in [("20 bytes", 20), ("64 KiB", 64 << 10)] {
        let mut cases = Vec::new();
        for (label, server) in servers(&traces, &metrics) {
            cases.push(connect(server, rig::client()).await?.echo(label, bytes));
        }
        meter.compare(&format!("A ready-made layer on the server, echoing {size}"), cases).await?;
    }
    Ok(())
}

pub async fn cache(meter: Meter) -> Outcome {
    let mut names = input::names(100);
    names.sort();
    let server =
        || rig::server_with(&names).cache_lists(Duration::from_secs(600), CacheScope::Public);
    let access = Access::allow_by_default().rule(Rule::deny().tool("admin_*"));
    let mut cases = Vec::new();
    for (label, server, client) in [
        ("None", server(), rig::client()),
        ("`Cache` on the server, a hit", server().extension(Cache::new()), rig::client()),
        ("`Cache` on the client, a hit", server(), rig::client().extension(Cache::new())),
        ("`Access` on the server", server().extension(access), rig::client()),
    ] {
        cases.push(connect(server, client).await?.list_tools(label, names.clone()));
    }
    let pair = connect(server().extension(Cache::new()), rig::client()).await?;
    let notifier = pair.server.notifier().clone();
    cases.push(pair.case("`Cache` on the server, a miss", async move |client| {
        notifier.publish::<ToolsChanged>(())?;
        rig::list_tools(client, &names).await
    }));
    meter.compare("A ready-made layer on a list of 100 tools", cases).await
}
