//! Refuses a result that is too large. It never cuts one, since a cut result would break its
//! schema or mislead its reader.
//!
//! It suits a server's receiving chain and a client's sending chain, inside any layer that stores
//! results, such as a cache or tasks.
//!
//! ```
//! use mcp_extend::Server;
//! use mcp_extend_middleware::size_limit::SizeLimit;
//!
//! let limit = SizeLimit::new(1 << 20).method("tools/call", 64 << 10);
//! Server::builder("files", "1.0").receiving("size", limit).build()?;
//! # Ok::<(), mcp_extend::BuildError>(())
//! ```
//!
//! The size is that of the result's JSON. A tool's result becomes one with `isError`, which tells
//! the model that the tool ran and what the limit is. Any other becomes an error with `data.size`
//! and `data.limit`. An error that is too large keeps only its code.
//!
//! `initialize`, `server/discover` and subrequests are not measured. To bound what
//! is read from a peer at all, use [`Limits::message_size`](mcp_extend::Limits::message_size).

use std::collections::HashMap;

use mcp_extend::{Call, Error, Middleware, Next, Payload, Reply, code, method::CallTool};

use crate::common::{is_upkeep, notes::Notes, observe::rpc_code, tool_error};

/// The layer. See the [module](self).
#[derive(Debug, Clone)]
#[must_use]
pub struct SizeLimit {
    default: usize,
    methods: HashMap<String, usize>,
}

impl SizeLimit {
    /// Allows results of up to this many bytes.
    pub fn new(bytes: usize) -> Self {
        Self { default: bytes, methods: HashMap::new() }
    }

    /// Gives one method a limit of its own.
    pub fn method(mut self, method: impl Into<String>, bytes: usize) -> Self {
        self.methods.insert(method.into(), bytes);
        self
    }
}

impl Middleware for SizeLimit {
    async fn call(&self, call: Call, next: Next) -> Result<Reply, Error> {
        if is_upkeep(&call) || call.is_subrequest() {
            return next.run(call).await;
        }
        let limit = self.methods.get(call.method()).copied().unwrap_or(self.default);
        let is_tool = call.is::<CallTool>();
        let notes = Notes::of(&call);
        let outcome = next.run(call).await;
        let size = match &outcome {
            Ok(reply) => reply.json_len(),
            Err(error) if rpc_code(error).is_some() => error.payload().json_len(),
            Err(_) => 0,
        };
        if size <= limit {
            return outcome;
        }
        let excess = format!("was withheld: it has {size} bytes, and the limit is {limit}");
        let error = match outcome {
            Ok(_) if is_tool => {
                if let Some(notes) = notes {
                    notes.refused_by("size-limit", "bytes");
                }
                return Ok(tool_error(format!("The tool ran, but its result {excess}.")));
            }
            Ok(_) => Error::new(code::INTERNAL_ERROR, format!("The result {excess}")),
            Err(error) => Error::new(error.code(), format!("The error {excess}")),
        };
        let (size, limit) = (Payload::encode(&size)?, Payload::encode(&limit)?);
        let data = Payload::object().with("size", size).with("limit", limit);
        Err(error.with_data(data).refused_by("size-limit", "bytes"))
    }
}
