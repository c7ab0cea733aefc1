//! Names from OpenTelemetry's semantic conventions for MCP.

use mcp_extend::Kind;
use opentelemetry::InstrumentationScope;

pub(crate) const METHOD: &str = "mcp.method.name";
pub(crate) const PROTOCOL_VERSION: &str = "mcp.protocol.version";
pub(crate) const OPERATION: &str = "gen_ai.operation.name";
pub(crate) const EXECUTE_TOOL: &str = "execute_tool";
pub(crate) const ERROR_TYPE: &str = "error.type";
pub(crate) const STATUS_CODE: &str = "rpc.response.status_code";

pub(crate) fn subject_key(kind: Kind) -> &'static str {
    match kind {
        Kind::Tool => "gen_ai.tool.name",
        Kind::Prompt => "gen_ai.prompt.name",
        Kind::Resource | Kind::Template => "mcp.resource.uri",
    }
}

pub(crate) fn scope() -> InstrumentationScope {
    InstrumentationScope::builder(env!("CARGO_PKG_NAME"))
        .with_version(env!("CARGO_PKG_VERSION"))
        .build()
}
