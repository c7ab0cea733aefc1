//! What the handlers of tools, prompts and resources may return.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::{
    ErrorData, Json,
    handler::server::{
        common::schema_for_output, prompt::IntoGetPromptResult, tool::IntoCallToolResult,
    },
    model::{
        CallToolResponse, CallToolResult, ContentBlock, InputRequiredResult, IntoContents,
        JsonObject, ReadResourceResult, ResourceContents, ServerResult,
    },
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    base::{Error, Payload},
    protocol::content,
};

/// What a tool may return: text, other content, a whole `CallToolResult`, or `rmcp::Json<T>` for
/// structured content with an `outputSchema`. The `Err` of a `Result` of those is a result with
/// `isError`, for the model to read. `K` only keeps the implementations apart, and is inferred.
#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    note = "return a `String`, a `&'static str`, a `CallToolResult` or `rmcp::Json<T>`"
)]
pub trait ToolOutput<K = ()>: 'static {
    /// The tool's `outputSchema`, if the type has one.
    fn schema() -> Option<Arc<JsonObject>> {
        None
    }

    /// Converts.
    fn into_response(self) -> Result<CallToolResponse, Error>;
}

#[diagnostic::do_not_recommend]
impl<T: IntoContents + 'static> ToolOutput<ContentBlock> for T {
    fn into_response(self) -> Result<CallToolResponse, Error> {
        Ok(self.into_call_tool_result()?)
    }
}

macro_rules! as_under_rmcp {
    ($($output:ty),*) => {$(
        impl ToolOutput for $output {
            fn into_response(self) -> Result<CallToolResponse, Error> {
                Ok(self.into_call_tool_result()?)
            }
        }
    )*};
}
as_under_rmcp!(CallToolResult, CallToolResponse, InputRequiredResult, ErrorData);

impl ToolOutput for &'static str {
    fn into_response(self) -> Result<CallToolResponse, Error> {
        self.to_owned().into_response()
    }
}

impl<T: Serialize + JsonSchema + 'static> ToolOutput for Json<T> {
    fn schema() -> Option<Arc<JsonObject>> {
        Some(schema_for_output::<T>())
    }

    fn into_response(self) -> Result<CallToolResponse, Error> {
        Ok(self.into_call_tool_result()?)
    }
}

impl<K, L, T: ToolOutput<K>, E: ToolOutput<L>> ToolOutput<(K, L)> for Result<T, E> {
    fn schema() -> Option<Arc<JsonObject>> {
        T::schema()
    }

    fn into_response(self) -> Result<CallToolResponse, Error> {
        match self {
            Ok(output) => output.into_response(),
            Err(failure) => Ok(Err::<(), _>(failure.into_response()?).into_call_tool_result()?),
        }
    }
}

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

impl ResourceOutput for &'static str {
    fn into_result(self, contents: Payload) -> Result<Payload, Error> {
        self.to_owned().into_result(contents)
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
        content::resource_result(self)
    }
}

/// A whole result, as it is.
impl ResourceOutput for Payload {
    fn into_result(self, _: Payload) -> Result<Payload, Error> {
        self.into_body()
    }
}

pub(super) fn tool_result<K>(output: impl ToolOutput<K>) -> Result<Payload, Error> {
    match output.into_response()? {
        CallToolResponse::Complete(result) => content::tool_result(result),
        other => Payload::encode(&ServerResult::from(other)),
    }
}

pub(super) fn prompt_result(output: impl PromptOutput) -> Result<Payload, Error> {
    Payload::encode(&ServerResult::from(output.into_get_prompt_result()?))
}
