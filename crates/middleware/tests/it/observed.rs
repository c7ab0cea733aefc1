//! What spans and metrics say of a call's end and of its transport.

use std::{
    fs,
    sync::{Arc, Mutex},
};

use mcp_extend::{Call, Context, Layer, Next};
use mcp_extend_middleware::{metrics::Metrics, spans::Spans, trace::Trace};
use opentelemetry::trace::Status;
use opentelemetry_sdk::{
    metrics::{
        InMemoryMetricExporter, SdkMeterProvider,
        data::{AggregatedMetrics, MetricData},
    },
    trace::{InMemorySpanExporter, SdkTracerProvider},
};
use tokio::sync::oneshot;

use crate::support::*;

/// The labels, as `key=value`, of the data point for `method`.
fn labels(
    provider: &SdkMeterProvider,
    exporter: &InMemoryMetricExporter,
    method: &str,
) -> Vec<String> {
    provider.force_flush().unwrap();
    let exported = exporter.get_finished_metrics().unwrap();
    let metric = exported[0].scope_metrics().flat_map(|scope| scope.metrics()).next().unwrap();
    let AggregatedMetrics::F64(MetricData::Histogram(histogram)) = metric.data() else {
        panic!("{metric:?}")
    };
    let mut points = histogram.data_points().map(|point| {
        Vec::from_iter(point.attributes().map(|label| format!("{}={}", label.key, label.value)))
    });
    points.find(|labels| labels.contains(&format!("mcp.method.name={method}"))).unwrap()
}

#[tokio::test]
async fn metrics_have_the_status_code_and_the_recommended_labels() {
    let exporter = InMemoryMetricExporter::default();
    let provider = SdkMeterProvider::builder().with_periodic_exporter(exporter.clone()).build();
    let server = tools().receiving("metrics", Metrics::with_provider(&provider)).build().unwrap();
    call(&Way::STATELESS[1].connect(client(), &server).await, "unknown").await.unwrap_err();
    let labels = labels(&provider, &exporter, "tools/call");
    for expected in [
        "rpc.response.status_code=-32602",
        "error.type=-32602",
        "gen_ai.operation.name=execute_tool",
        "network.transport=tcp",
        "network.protocol.name=http",
        "network.protocol.version=1.1",
    ] {
        assert!(labels.iter().any(|label| label == expected), "{expected} not in {labels:?}");
    }
}

#[tokio::test]
async fn a_listen_stream_that_its_client_closes_is_no_error() {
    for way in Way::STATELESS {
        let (spans, points) = (InMemorySpanExporter::default(), InMemoryMetricExporter::default());
        let tracer = SdkTracerProvider::builder().with_simple_exporter(spans.clone()).build();
        let meter = SdkMeterProvider::builder().with_periodic_exporter(points.clone()).build();
        // The sender is dropped with the outermost layer, and so after the others.
        let (alive, ended) = oneshot::channel::<()>();
        let alive = Mutex::new(Some(alive));
        let outermost = move |call: Call, next: Next| {
            let alive = alive.lock().unwrap().take();
            async move {
                let _alive = alive;
                next.run(call).await
            }
        };
        let server = tools()
            .receiving("outermost", Layer::new(outermost).only_named("subscriptions/listen"))
            .receiving("trace", Trace::with_provider(&tracer))
            .receiving("metrics", Metrics::with_provider(&meter));
        let client = way.connect(client(), &server.build().unwrap()).await;
        drop(client.listen(json!({"toolsListChanged": true})).await.unwrap());
        ended.await.unwrap_err();

        let spans = spans.get_finished_spans().unwrap();
        let span = spans.iter().find(|span| span.name == "subscriptions/listen").unwrap();
        assert_eq!(span.status, Status::Unset);
        let labels = labels(&meter, &points, "subscriptions/listen");
        assert!(!labels.iter().any(|label| label.starts_with("error.type")), "{labels:?}");
    }
}

#[tokio::test]
async fn a_handlers_log_line_names_its_call_and_nothing_of_the_payload() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_writer(Arc::new(log.reopen().unwrap()));
    let subscriber = subscriber.with_ansi(false).with_max_level(tracing::Level::DEBUG).finish();
    let _current = tracing::subscriber::set_default(subscriber);
    let server = server().receiving("spans", Spans::new()).tool(
        "say",
        "",
        |_: mcp_extend::Payload, _: Context| async {
            tokio::task::yield_now().await;
            tracing::info!("from the handler");
            Ok("hunter2".to_owned())
        },
    );
    let client = PIPE.connect_as("ann", client(), &server.build().unwrap()).await;
    client.call_tool("say", json!({"key": "hunter2"})).await.unwrap();
    call(&client, "two\nlines").await.unwrap_err();

    let log = fs::read_to_string(log.path()).unwrap();
    for parts in [
        ["from the handler", r#"method="tools/call""#, r#"tool="say" caller="ann""#],
        ["the call ended", r#"tool="two\nlines""#, r#"error="-32602""#],
    ] {
        assert!(log.lines().any(|line| parts.iter().all(|part| line.contains(part))), "{log}");
    }
    assert!(!log.contains("hunter2"), "{log}");
}
