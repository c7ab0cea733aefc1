//! The host's side: which claims to rely on, and calls that undo others.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use mcp_extend::{
    Client, Error, Extension, Kind, Payload, Response, Setup, SetupError, model::CallToolResult,
};
use serde_json::Value;
use tokio::time::Instant;

use crate::{Action, server::name_of};

/// The extension for a client: `.extension(ActionHost)`.
///
/// Nothing changes on the wire. It registers the identifier, for other extensions to require;
/// [`Claims`] does the reading.
#[derive(Debug, Clone, Copy, Default)]
pub struct ActionHost;

impl Extension<Client> for ActionHost {
    const ID: &'static str = crate::ID;

    fn install(self, _: &mut Setup<Client>) -> Result<(), SetupError> {
        Ok(())
    }
}

/// One server's claims, without those that have proved false. Keep one for each server.
#[derive(Debug)]
pub struct Claims {
    client: Client,
    tools: HashMap<String, Payload>,
    failed_undo: HashSet<String>,
    exceeded_max: HashSet<String>,
}

/// A call that reverses another, with arguments that fit its tool's schema.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct UndoCall {
    /// The tool that was called.
    pub undoes: String,
    /// The tool to call.
    pub tool: String,
    /// Its arguments.
    pub arguments: Payload,
    /// When its window ends.
    pub expires: Option<Instant>,
}

/// Why a call cannot be undone, or was not.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text describes it and its fields")]
pub enum UndoError {
    #[error("the tool has no undo that can be relied on")]
    NotDeclared,

    #[error("the call did not succeed, so there is nothing to undo")]
    NothingToUndo,

    #[error("the result has nothing at {pointer:?}")]
    Unresolved { pointer: String },

    #[error("the arguments do not fit the undo tool's schema: {cause}")]
    InvalidArguments { cause: String },

    #[error("the time for an undo has passed")]
    Expired,

    #[error("the undo tool reported a failure")]
    Failed(Box<CallToolResult>),

    #[error(transparent)]
    Call(#[from] Error),
}

impl Claims {
    /// Lists the server's tools.
    pub async fn fetch(client: &Client) -> Result<Self, Error> {
        let mut claims = Self {
            client: client.clone(),
            tools: HashMap::new(),
            failed_undo: HashSet::new(),
            exceeded_max: HashSet::new(),
        };
        claims.refresh().await?;
        Ok(claims)
    }

    /// Lists the tools again, as you should after `notifications/tools/list_changed`. A claim that
    /// has proved false stays ignored.
    pub async fn refresh(&mut self) -> Result<(), Error> {
        let tools = self.client.definitions(Kind::Tool).await?;
        self.tools = tools.into_iter().map(|tool| (name_of(&tool), tool)).collect();
        Ok(())
    }

    /// A tool's action, without an `undo` that is invalid or has failed, and without a `max` that
    /// was exceeded.
    pub fn action(&self, tool: &str) -> Option<Action> {
        let mut action = Action::of(self.tools.get(tool)?)?;
        let fault = action.undo_fault(|name| self.tools.contains_key(name));
        if fault.is_some() || self.failed_undo.contains(tool) {
            action.undo = None;
        }
        if let Some(cost) = action.cost.as_mut().filter(|_| self.exceeded_max.contains(tool)) {
            cost.max = None;
        }
        Some(action)
    }

    /// Notes what a call really charged, in the declared currency.
    pub fn charged(&mut self, tool: &str, amount: f64) {
        if self.action(tool).and_then(|action| action.cost?.max).is_some_and(|max| amount > max) {
            self.exceeded_max.insert(tool.to_owned());
        }
    }

    /// Builds the call that reverses one of `tool`, from its raw result. The window starts now, so
    /// do it as the result arrives.
    pub fn prepare_undo(&self, tool: &str, result: &Payload) -> Result<UndoCall, UndoError> {
        let undo =
            self.action(tool).and_then(|action| action.undo).ok_or(UndoError::NotDeclared)?;
        if result["isError"].as_bool() == Some(true) {
            return Err(UndoError::NothingToUndo);
        }
        let mut arguments = Payload::object();
        for (name, pointer) in undo.arguments_from {
            let value = result.get("structuredContent").and_then(|data| data.pointer(&pointer));
            arguments.set(&name, value.ok_or(UndoError::Unresolved { pointer })?.clone());
        }
        let schema: Value = self.tools[&undo.tool]["inputSchema"].decode()?;
        let instance = arguments.decode()?;
        jsonschema::options()
            .offline()
            .build(&schema)
            .map_err(|cause| cause.to_string())
            .and_then(|schema| schema.validate(&instance).map_err(|cause| cause.to_string()))
            .map_err(|cause| UndoError::InvalidArguments { cause })?;

        let window = undo.window_sec.map(Duration::from_secs);
        let expires = window.and_then(|window| Instant::now().checked_add(window));
        Ok(UndoCall { undoes: tool.to_owned(), tool: undo.tool, arguments, expires })
    }

    /// Makes the call, unless its window has ended. If it fails, the tool's `undo` is not relied on
    /// again.
    pub async fn undo(&mut self, call: UndoCall) -> Result<Response<CallToolResult>, UndoError> {
        if call.expires.is_some_and(|end| Instant::now() > end) {
            return Err(UndoError::Expired);
        }
        let error = match self.client.call_tool(&call.tool, &call.arguments).await {
            Ok(result) if result.is_error != Some(true) => return Ok(result),
            Ok(result) => UndoError::Failed(Box::new(result.into_inner())),
            Err(error) => error.into(),
        };
        self.failed_undo.insert(call.undoes);
        Err(error)
    }
}
