//! Traces, metrics and the audit log.

use std::io;

use mcp_extend::{Payload, testing::Wire};
use mcp_extend_middleware::{audit::Audit, metrics::Metrics, trace::Trace};
use opentelemetry::trace::SpanKind;
use opentelemetry_sdk::{
    metrics::{
        InMemoryMetricExporter, SdkMeterProvider,
        data::{AggregatedMetrics, MetricData},
    },
    trace::{InMemorySpanExporter, SdkTracerProvider},
};
use tokio::sync::mpsc;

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

/// A log that breaks when its reader is dropped.
struct Lines(mpsc::UnboundedSender<String>);

impl io::Write for Lines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.send(String::from_utf8_lossy(line).into()).map_err(io::Error::other)?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn the_audit_log_has_each_start_and_end_and_no_payload() {
    for way in Way::ALL {
        let (log, mut lines) = mpsc::unbounded_channel();
        let server = tools().receiving("audit", Audit::to(Lines(log))).build().unwrap();
        let client = way.connect_as("ann", client(), &server).await;
        client.call_tool("quick", json!({"key": "hunter2"})).await.unwrap();
        drop(occupy(&client).await);
        let mut seen = Vec::new();
        while seen.len() < 4 {
            let line = lines.recv().await.unwrap();
            assert!(!line.contains("hunter2") && !line.contains("done"), "{line}");
            seen.extend(Payload::parse(&line).ok().filter(|line| line["method"] == "tools/call"));
        }
        let seen = Payload::from(seen);
        assert_eq!(column(&seen, "caller"), ["ann"; 4]);
        assert_eq!(column(&seen, "tool"), ["quick", "quick", "stuck", "stuck"]);
        assert_eq!(column(&seen, "outcome"), ["", "complete", "", "failed"]);
        drop(lines);
        call(&client, "quick").await.expect_err("a call that cannot be recorded is not served");
    }
}

#[tokio::test]
async fn a_payload_is_appended_as_one_clean_line() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "earlier\n").unwrap();
    let audit = Audit::to_file(&file).unwrap().payloads(true);
    let server = server().receiving("audit", audit).build().unwrap();
    let mut wire = Wire::new(&server);
    wire.send("{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\",\"params\":{\"a\":\r\"\u{9b}\"}}")
        .await
        .unwrap();
    wire.receive().await.unwrap();
    let log = std::fs::read_to_string(&file).unwrap();
    assert!(
        log.starts_with("earlier\n{\"v\":1,") && log.contains(r#""params":{"a":"\u009b"}"#),
        "{log}"
    );
    assert_eq!(log.lines().count(), 3);
}

#[tokio::test]
async fn the_audit_log_learns_how_a_listen_stream_ended() {
    let (log, mut lines) = mpsc::unbounded_channel();
    let audit = mcp_extend::Layer::new(Audit::to(Lines(log))).only_named("subscriptions/listen");
    let client = PIPE.connect(client(), &tools().receiving("audit", audit).build().unwrap()).await;
    let listening = client.listen(json!({"toolsListChanged": true})).await.unwrap();
    assert!(lines.recv().await.unwrap().contains(r#""event":"start""#));
    drop(listening);
    assert!(lines.recv().await.unwrap().contains(r#""failure":"cancelled""#));
}
