//! A log of who called what and how it ended, in JSON lines. It holds no payloads unless asked.
//!
//! It suits a server's receiving chain, outside the layers whose refusals it should record. On a
//! client's sending chain it records what the client asked for.
//!
//! ```
//! use mcp_extend::Server;
//! use mcp_extend_middleware::audit::Audit;
//!
//! Server::builder("files", "1.0").receiving("audit", Audit::to_stderr()).build()?;
//! # Ok::<(), mcp_extend::BuildError>(())
//! ```
//!
//! A request has a `start` line and an `end` line, also when it is cancelled. A notification has one.
//!
//! | Member | Holds |
//! | --- | --- |
//! | `v` | The version of this format: 1. |
//! | `time` | RFC 3339, in UTC. |
//! | `event` | `start`, `end` or `notification`. |
//! | `call` | A number that pairs `start` with `end`, from 1 in each run. |
//! | `direction` | `in`, `out`, or `local` for a subrequest. |
//! | `method`, `id`, `caller` | The last two only where there is one. |
//! | `tool`, `prompt` or `resource` | What the call is about. A URI lacks its query and credentials. |
//! | `outcome` | On `end`: `complete`, another `resultType`, or `failed`. |
//! | `failure` | A JSON-RPC code, `tool_error`, or a word such as `timeout` or `cancelled`. |
//! | `durationMs` | On `end`. |
//! | `params`, `result`, `error` | Only with [`payloads`](Audit::payloads). |
//!
//! Each line is written and flushed on the calling task, so a slow writer slows the calls. A call
//! whose first line cannot be written is not served.

use std::{
    fmt::{self, Write as _},
    fs::OpenOptions,
    io::{self, Write},
    path::Path,
    sync::{
        Arc, Mutex,
        atomic::{AtomicI64, Ordering},
    },
};

use chrono::{SecondsFormat, Utc};
use mcp_extend::{Call, Error, Middleware, Next, Payload, Reply};
use tokio::time::Instant;

use crate::common::{
    lock,
    observe::{self, Outcome},
};

/// The layer. Clones write to the same log. See the [module](self).
#[derive(Clone)]
#[must_use]
pub struct Audit {
    log: Arc<Mutex<dyn Write + Send>>,
    calls: Arc<AtomicI64>,
    payloads: bool,
}

impl Audit {
    /// Writes to `log`.
    pub fn to(log: impl Write + Send + 'static) -> Self {
        Self { log: Arc::new(Mutex::new(log)), calls: Arc::default(), payloads: false }
    }

    /// Writes to standard error.
    pub fn to_stderr() -> Self {
        Self::to(io::stderr())
    }

    /// Appends to a file. On Unix, only its owner can read a new one.
    pub fn to_file(path: impl AsRef<Path>) -> io::Result<Self> {
        let (mut options, path) = (OpenOptions::new(), path.as_ref());
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.create(true).append(true).open(path).map(Self::to).map_err(|cause| {
            io::Error::new(cause.kind(), format!("cannot open the audit log {path:?}: {cause}"))
        })
    }

    /// Whether to record params, results and errors, with any secrets in them. Off by default.
    pub fn payloads(mut self, record: bool) -> Self {
        self.payloads = record;
        self
    }

    fn describe(&self, call: &Call) -> Payload {
        let direction = match (call.is_subrequest(), call.is_outgoing()) {
            (true, _) => "local",
            (false, true) => "out",
            (false, false) => "in",
        };
        let mut entry = Payload::object()
            .with("call", self.calls.fetch_add(1, Ordering::Relaxed) + 1)
            .with("direction", direction)
            .with("method", observe::clip(call.method()));
        if let Some(id) = call.id().map(Payload::from) {
            entry.set("id", id.as_str().map_or(id.clone(), |id| observe::clip(&id).into()));
        }
        if let Some(caller) = call.caller() {
            entry.set("caller", caller.id());
        }
        if let Some((kind, subject)) = observe::subject(call) {
            entry.set(&kind.to_string(), subject);
        }
        entry
    }

    fn conclude(&self, entry: &mut Payload, outcome: Outcome<'_>) {
        match (observe::failure(outcome), outcome) {
            (None, Ok(reply)) => entry.set("outcome", observe::clip(&reply.result_type())),
            (failure, _) => {
                entry.set("outcome", "failed");
                entry.set("failure", &*failure.unwrap_or_default());
            }
        }
        match outcome {
            _ if !self.payloads => {}
            Ok(reply) => entry.set("result", Payload::clone(reply)),
            Err(error) => entry.set("error", error.clone().payload_mut().clone()),
        }
    }

    fn write(&self, event: &str, entry: &Payload) -> io::Result<()> {
        let time = Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true);
        let head = Payload::object().with("v", 1).with("time", time).with("event", event);
        let line = entry.members().fold(head, |line, (key, value)| line.with(&key, value.clone()));
        let line = one_line(&line.to_json());
        let mut log = lock(&self.log);
        log.write_all(line.as_bytes())?;
        log.flush()
    }
}

/// A payload keeps its sender's line breaks, and JSON allows some control codes in strings.
fn one_line(json: &str) -> String {
    let mut line = String::with_capacity(json.len() + 1);
    for character in json.chars() {
        match character {
            '\n' | '\r' | '\t' => {}
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' => {
                let _ = write!(line, "\\u{:04x}", u32::from(character));
            }
            _ => line.push(character),
        }
    }
    line + "\n"
}

impl Middleware for Audit {
    async fn call(&self, call: Call, next: Next) -> Result<Reply, Error> {
        let mut entry = self.describe(&call);
        let mut first = entry.clone();
        if self.payloads {
            first.set("params", call.params().clone());
        }
        self.write(if call.is_notification() { "notification" } else { "start" }, &first)
            .map_err(|cause| Error::internal(format!("cannot write the audit log: {cause}")))?;
        if call.is_notification() {
            return next.run(call).await;
        }
        let started = Instant::now();
        observe::run(call, next, |outcome| {
            entry.set("durationMs", started.elapsed().as_micros() as f64 / 1000.0);
            self.conclude(&mut entry, outcome);
            // The work is done, so withholding its result would only lose it.
            if let Err(cause) = self.write("end", &entry) {
                tracing::error!(%cause, "the end of a call is missing from the audit log");
            }
        })
        .await
    }
}

impl fmt::Debug for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Audit").field("payloads", &self.payloads).finish_non_exhaustive()
    }
}
