//! A task's state, and the steps from one to the next.
#![expect(deprecated, reason = "sampling and roots are deprecated, and still served")]

use std::time::{Duration, UNIX_EPOCH};

use chrono::{DateTime, SecondsFormat};
use mcp_extend::{
    Error, Payload, Request, code,
    method::{CreateMessage, Elicit},
    model::{CreateMessageResult, ElicitResult, ListRootsResult, TaskStatus},
};
use serde::{Deserialize, Serialize};

use super::Options;
use crate::{Task, millis};

/// The version of [`State`] as it is stored. Raise it with any change that an older program would
/// misread, or undo when it writes the record back.
const FORMAT: u32 = 1;

/// What a record's body holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct State {
    /// A body without it is of format 1.
    #[serde(default = "first_format")]
    format: u32,
    pub(super) task: Task,
    created_at: i64,
    updated_at: i64,
    /// How often input was asked for.
    round: u64,
    /// The answers to the latest round, under the handler's own keys.
    responses: Payload,
    /// The client wants the work to stop.
    pub(super) is_cancelling: bool,
    /// Another party changed something that the runner has yet to see.
    pub(super) is_signalled: bool,
}

/// How a task ends.
#[derive(Debug, Clone)]
pub(super) enum Ending {
    Completed(Payload),
    Failed(Payload),
    Cancelled,
}

impl Ending {
    /// A failure that is the server's, and not the tool's.
    pub(super) fn fault(message: &str) -> Self {
        Self::Failed(Error::new(code::INTERNAL_ERROR, message).into_wire())
    }
}

impl State {
    pub(super) fn new(options: &Options) -> Self {
        let now = now();
        let task = Task {
            task_id: random_id(),
            created_at: timestamp(now),
            last_updated_at: timestamp(now),
            ttl_ms: Some(millis(options.ttl).unsigned_abs()),
            poll_interval_ms: Some(millis(options.poll_interval).unsigned_abs()),
            ..Task::default()
        };
        Self {
            format: FORMAT,
            task,
            created_at: now,
            updated_at: now,
            round: 0,
            responses: Payload::object(),
            is_cancelling: false,
            is_signalled: false,
        }
    }

    /// Reads a record's body. One from a later release is refused, and so is left as it is.
    pub(super) fn parse(body: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }

        let state = serde_json::from_str::<Self>(body);
        let format = match &state {
            Ok(state) => Some(state.format),
            Err(_) => serde_json::from_str(body).ok().map(|Versioned { format }| format),
        };
        match format {
            Some(format) if format > FORMAT => Err(Error::new(
                code::INTERNAL_ERROR,
                format!(
                    "The task is stored in format {format}, and this server reads only up to {FORMAT}"
                ),
            )),
            _ => state.map_err(Error::internal),
        }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.task.status.is_terminal()
    }

    pub(super) fn expires_at(&self) -> i64 {
        self.created_at.saturating_add_unsigned(self.task.ttl_ms.unwrap_or(u64::MAX))
    }

    /// Dates a change. No two have the same time, so it tells which is later whatever the clocks do.
    pub(super) fn touch(&mut self) {
        self.updated_at = now().max(self.updated_at + 1);
        self.task.last_updated_at = timestamp(self.updated_at);
    }

    /// Opens a round. Its number goes into each key, because a handler may use one key again.
    pub(super) fn ask(&mut self, round: u64, requests: &Payload) {
        if round <= self.round {
            return;
        }
        let requests = requests.members().fold(Payload::object(), |all, (key, request)| {
            all.with(&format!("{round}-{key}"), request.clone())
        });
        self.round = round;
        self.responses = Payload::object();
        self.task.status = TaskStatus::InputRequired;
        self.task.input_requests = Some(requests);
    }

    /// Takes the answers to open requests, and ignores the others.
    pub(super) fn answer(&mut self, responses: &Payload) -> Result<(), Error> {
        let Some(open) = &mut self.task.input_requests else { return Ok(()) };
        for (key, response) in responses.members() {
            let (Some(request), Some((_, own_key))) = (open.remove(&key), key.split_once('-'))
            else {
                continue;
            };
            check_response(&request, response).map_err(|cause| {
                Error::invalid_params(format!("The response {key:?} is invalid: {cause}"))
            })?;
            self.responses.set(own_key, response.clone());
        }
        if open.members().len() == 0 {
            self.task.input_requests = None;
            self.task.status = TaskStatus::Working;
            self.is_signalled = true;
        }
        Ok(())
    }

    /// The answers to a round, once all are there.
    pub(super) fn responses(&self, round: u64) -> Option<&Payload> {
        (self.round == round && self.task.status == TaskStatus::Working).then_some(&self.responses)
    }

    /// Ends the task, and keeps it for `ttl` from now.
    pub(super) fn finish(&mut self, ending: Ending, ttl: Duration) {
        let task = &mut self.task;
        (task.status_message, task.input_requests) = (None, None);
        task.ttl_ms = Some(((now() - self.created_at).max(0) + millis(ttl)).unsigned_abs());
        task.status = match ending {
            Ending::Completed(result) => {
                task.result = Some(result);
                TaskStatus::Completed
            }
            Ending::Failed(error) => {
                task.status_message = error["message"].as_str().map(String::from);
                task.error = Some(error);
                TaskStatus::Failed
            }
            Ending::Cancelled => TaskStatus::Cancelled,
        };
        self.responses = Payload::object();
        self.is_signalled = false;
    }
}

fn first_format() -> u32 {
    1
}

/// Refusing a malformed answer lets the client try again, where the handler would fail the task.
fn check_response(request: &Payload, response: &Payload) -> Result<(), Error> {
    match request["method"].as_str().as_deref() {
        _ if !response.is_object() => Err(Error::invalid_params("it must be an object")),
        Some(Elicit::METHOD) => response.decode::<ElicitResult>().map(drop),
        Some(CreateMessage::METHOD) => response.decode::<CreateMessageResult>().map(drop),
        _ => response.decode::<ListRootsResult>().map(drop),
    }
}

/// 128 bits from a cryptographic generator, in hex.
pub(super) fn random_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}

pub(super) fn now() -> i64 {
    millis(UNIX_EPOCH.elapsed().unwrap_or_default())
}

fn timestamp(millis: i64) -> String {
    let time = DateTime::from_timestamp_millis(millis).unwrap_or_default();
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}
