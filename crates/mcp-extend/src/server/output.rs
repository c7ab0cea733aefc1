//! What the handlers of tools, prompts and resources may return.

use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::{
    handler::server::{prompt::IntoGetPromptResult, tool::IntoCallToolResult},
    model::{CallToolResponse, ReadResourceResult, ResourceContents, ServerResult},
};

use crate::base::{Error, Payload};

/// What a tool may return: whatever an `rmcp` tool may, such as a `String`, a `CallToolResult`, or
/// `rmcp::Json<T>` for structured content.
#[diagnostic::on_unimplemented(note = "return a `String`, a `CallToolResult` or `rmcp::Json<T>`")]
pub trait ToolOutput: IntoCallToolResult + 'static {}

impl<T: IntoCallToolResult + 'static> ToolOutput for T {}

/// What a prompt may return: whatever an `rmcp` prompt may, such as a `Vec<PromptMessage>` or a
/// `GetPromptResult`.
#[diagnostic::on_unimplemented(note = "return a `Vec<PromptMessage>` or a `GetPromptResult`")]
pub trait PromptOutput: IntoGetPromptResult + 'static {}

impl<T: IntoGetPromptResult + 'static> PromptOutput for T {}

/// What a resource may return: text, bytes, or `rmcp`'s full result.
#[diagnostic::on_unimplemented(note = "return a `String`, a `Vec<u8>` or a `ReadResourceResult`")]
pub trait ResourceOutput: 'static {
    /// The result of `resources/read`. `contents` has the `uri` and the entry's `mimeType` already.
    fn into_result(self, contents: Payload) -> Result<Payload, Error>;
}

impl ResourceOutput for String {
    fn into_result(self, contents: Payload) -> Result<Payload, Error> {
        Ok(Payload::object().with("contents", vec![contents.with("text", self)]))
    }
}

impl ResourceOutput for Vec<u8> {
    fn into_result(self, contents: Payload) -> Result<Payload, Error> {
        Ok(Payload::object()
            .with("contents", vec![contents.with("blob", BASE64_STANDARD.encode(self))]))
    }
}

impl ResourceOutput for Vec<ResourceContents> {
    fn into_result(self, contents: Payload) -> Result<Payload, Error> {
        ReadResourceResult::new(self).into_result(contents)
    }
}

impl ResourceOutput for ReadResourceResult {
    fn into_result(self, _: Payload) -> Result<Payload, Error> {
        Payload::encode(&self)
    }
}

/// A whole result, as it is.
impl ResourceOutput for Payload {
    fn into_result(self, _: Payload) -> Result<Payload, Error> {
        self.into_body()
    }
}

pub(super) fn tool_result(output: impl ToolOutput) -> Result<Payload, Error> {
    match output.into_call_tool_result()? {
        CallToolResponse::Complete(result) => Payload::encode(&result),
        other => Payload::encode(&ServerResult::from(other)),
    }
}

pub(super) fn prompt_result(output: impl PromptOutput) -> Result<Payload, Error> {
    Payload::encode(&ServerResult::from(output.into_get_prompt_result()?))
}
