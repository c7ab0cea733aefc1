//! Names from OpenTelemetry's semantic conventions for MCP.

use mcp_extend::{Context, Kind, method::CallTool};
use opentelemetry::{InstrumentationScope, KeyValue};

pub(crate) const METHOD: &str = "mcp.method.name";
pub(crate) const ERROR_TYPE: &str = "error.type";
pub(crate) const STATUS_CODE: &str = "rpc.response.status_code";

/// The attributes of both spans and metrics whose values no peer can choose.
pub(crate) fn fixed_attributes(cx: &Context) -> Vec<KeyValue> {
    let mut attributes = vec![KeyValue::new("mcp.protocol.version", cx.revision().as_str())];
    if cx.is::<CallTool>() {
        attributes.push(KeyValue::new("gen_ai.operation.name", "execute_tool"));
    }
    // A message that leaves has the HTTP request of the call that caused it, and not its own.
    if let Some(http) = cx.http().filter(|_| !cx.is_outgoing()) {
        let version = format!("{:?}", http.version);
        let version = version.trim_start_matches("HTTP/");
        let version = if version == "1.0" { version } else { version.trim_end_matches(".0") };
        attributes.extend([
            KeyValue::new("network.transport", if version == "3" { "quic" } else { "tcp" }),
            KeyValue::new("network.protocol.name", "http"),
            KeyValue::new("network.protocol.version", version.to_owned()),
        ]);
    }
    attributes
}

pub(crate) fn subject_key(kind: Kind) -> &'static str {
    match kind {
        Kind::Tool => "gen_ai.tool.name",
        Kind::Prompt => "gen_ai.prompt.name",
        _ => "mcp.resource.uri",
    }
}

pub(crate) fn scope() -> InstrumentationScope {
    InstrumentationScope::builder(env!("CARGO_PKG_NAME"))
        .with_version(env!("CARGO_PKG_VERSION"))
        .build()
}
