//! Traces and metrics.

use mcp_extend_middleware::{metrics::Metrics, trace::Trace};
use opentelemetry::trace::SpanKind;
use opentelemetry_sdk::{
    metrics::{
        InMemoryMetricExporter, SdkMeterProvider,
        data::{AggregatedMetrics, MetricData},
    },
    trace::{InMemorySpanExporter, SdkTracerProvider},
};

use crate::support::*;

#[tokio::test]
async fn one_trace_spans_client_server_and_subrequest() {
    for way in Way::ALL {
        let exporter = InMemorySpanExporter::default();
        let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
        let trace = Trace::with_provider(&provider);
        let server = tools().receiving("trace", trace.clone()).build().unwrap();
        let client = way.connect(client().sending("trace", trace), &server).await;
        call(&client, "nested").await.unwrap();
        read(&client, "db://ann:hunter2@host/table?key=hunter2").await.unwrap_err();

        let spans = exporter.get_finished_spans().unwrap();
        let find = |name: &str, kind: SpanKind| {
            spans.iter().find(|span| span.name == name && span.span_kind == kind).unwrap()
        };
        let served = find("tools/call nested", SpanKind::Server);
        let sent = find("tools/call nested", SpanKind::Client);
        assert_eq!(served.span_context.trace_id(), sent.span_context.trace_id());
        assert_eq!(served.parent_span_id, sent.span_context.span_id());
        assert_eq!(
            find("tools/list", SpanKind::Internal).parent_span_id,
            served.span_context.span_id()
        );
        let failed = format!("{:?}", find("resources/read", SpanKind::Server).attributes);
        assert!(failed.contains("error.type") && failed.contains("db://host/table\""), "{failed}");
    }
}

#[tokio::test]
async fn metrics_have_bounded_labels() {
    let exporter = InMemoryMetricExporter::default();
    let provider = SdkMeterProvider::builder().with_periodic_exporter(exporter.clone()).build();
    let server = tools().receiving("metrics", Metrics::with_provider(&provider).max_names(1));
    let client = Way::STATELESS[1].connect(client(), &server.build().unwrap()).await;
    for tool in ["junk-1", "junk-2", "quick", "quick", "quick", "nested"] {
        let _ = call(&client, tool).await;
    }
    provider.force_flush().unwrap();
    let exported = exporter.get_finished_metrics().unwrap();
    let metric = exported[0].scope_metrics().flat_map(|scope| scope.metrics()).next().unwrap();
    assert_eq!(metric.name(), "mcp.server.operation.duration");
    let AggregatedMetrics::F64(MetricData::Histogram(histogram)) = metric.data() else {
        panic!("{metric:?}")
    };
    let tools = histogram.data_points().filter_map(|point| {
        let tool = point.attributes().find(|label| label.key.as_str() == "gen_ai.tool.name")?;
        Some(format!("{} {}", tool.value, point.count()))
    });
    let mut tools: Vec<_> = tools.collect();
    tools.sort();
    assert_eq!(tools, ["_OTHER 1", "_OTHER 2", "quick 3"]);
}
