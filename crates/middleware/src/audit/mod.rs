//! A log of who called what and how it ended, in JSON lines. It holds no payloads unless asked.
//!
//! It suits a server's receiving chain, outside the layers whose refusals it should record. On a
//! sending chain it records what this side asks of its peer, such as a server's elicitations.
//!
//! ```
//! use mcp_extend::Server;
//! use mcp_extend_middleware::audit::Audit;
//!
//! let audit = Audit::to_stderr();
//! Server::builder("files", "1.0")
//!     .receiving("audit", audit.clone())
//!     .sending("audit", audit.notifications(false))
//!     .build()?;
//! # Ok::<(), mcp_extend::BuildError>(())
//! ```
//!
//! A request has a `start` line and an `end` line, also when it is cancelled. A notification has one.
//!
//! | Member | Holds |
//! | --- | --- |
//! | `v` | The version of this format: 1. |
//! | `time` | RFC 3339, in UTC. |
//! | `event` | `start`, `end`, `notification`, `task` when a call becomes one, or `authentication`. |
//! | `call` | A number that pairs `start` with `end`, from 1 in each run. |
//! | `direction` | `in`, `out`, or `local` for a subrequest. |
//! | `method`, `id`, `caller` | The last two only where there is one. |
//! | `tool`, `prompt` or `resource` | What the call is about. A URI lacks its query and credentials. |
//! | `task` | The id of the task that the call became, or is about. |
//! | `outcome` | On `end`: `complete`, another `resultType`, or `failed`. |
//! | `failure` | A JSON-RPC code, `tool_error`, or a word such as `timeout` or `cancelled`. |
//! | `refusedBy`, `rule` | The layer that refused the call, and its rule. A bad request has neither. |
//! | `asks` | With `input_required`: the methods that the client is asked to answer. |
//! | `address`, `count` | On `authentication`: the peer, if known, and the failures so far. |
//! | `durationMs` | On `end`. |
//! | `params`, `result`, `error` | Only with [`payloads`](Audit::payloads). |
//! | `paramsBase64`, `resultBase64`, `errorBase64` | In place of those, the JSON of a payload that is full of control codes. |
//! | `omitted` | `params`, `result` or `error`, where the line had to do without it. |
//!
//! A call is served only once its first line is written, and is refused if that fails or takes two
//! seconds. The `end` lines of calls in flight wait in memory until the log works again. Past 4 MiB
//! they wait without their payloads. A large payload is also left out if its call is cancelled or
//! refused while it waits to be redacted.

mod draft;
mod line;
mod log;
mod output;
mod record;
mod writer;

use std::{
    fmt,
    io::{self, Write},
    net::SocketAddr,
    path::Path,
    pin::pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use mcp_extend::{Call, Error, Middleware, Next, Reply, code};
use mcp_extend_tasks::TaskContext;
use tokio::time::Instant;

use self::{
    line::Line,
    log::Log,
    output::{Destination, IfUnwritten, LogFile, Unwritten},
    record::Record,
};
use crate::common::{lock, notes::Notes, observe};

/// Anybody can fail to authenticate, and must not be able to fill the disk by it.
const FAILED_AUTHENTICATIONS_PER_SECOND: u64 = 10;

/// The layer. Clones write to the same log. See the [module](self).
#[derive(Clone)]
#[must_use]
pub struct Audit {
    shared: Arc<Shared>,
    payloads: bool,
    notifications: bool,
}

struct Shared {
    log: Log,
    calls: AtomicU64,
    /// Has a token for each request in flight, but for the long-lived ones.
    in_flight: Arc<()>,
    /// Has a token for each request that is letting others add their lines before it is served.
    yielding: Arc<()>,
    failed_authentications: Mutex<Throttle>,
}

#[derive(Default)]
struct Throttle {
    second: Option<Instant>,
    in_this_second: u64,
    total: u64,
}

impl Audit {
    fn new(destination: Destination) -> Self {
        let (calls, in_flight, yielding, failed_authentications) = Default::default();
        let log = Log::new(destination);
        let shared = Shared { log, calls, in_flight, yielding, failed_authentications };
        Self { shared: Arc::new(shared), payloads: false, notifications: true }
    }

    /// Writes to `log`, on a thread of its own.
    pub fn to(log: impl Write + Send + 'static) -> Self {
        Self::new(Destination::Other(Box::new(log)))
    }

    /// Writes to standard error.
    pub fn to_stderr() -> Self {
        Self::to(io::stderr())
    }

    /// Appends to a file, and starts it anew when it is renamed or removed. On Unix, only its owner
    /// can read a new one.
    pub fn to_file(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        LogFile::open(path).map(|file| Self::new(Destination::File(file))).map_err(|cause| {
            io::Error::new(cause.kind(), format!("cannot open the audit log {path:?}: {cause}"))
        })
    }

    /// Whether to record params, results and errors. Off by default. The rules of a `Redact` on the
    /// same client or server apply to them.
    pub fn payloads(mut self, record: bool) -> Self {
        self.payloads = record;
        self
    }

    /// Whether to record notifications. On by default.
    pub fn notifications(mut self, record: bool) -> Self {
        self.notifications = record;
        self
    }

    /// Records a request that was turned away before it reached any chain, with its `address`. Call it
    /// from [`on_failed_authentication`](mcp_extend::Setup::on_failed_authentication).
    ///
    /// At most ten a second get a line. Each has `count`, the number of all so far.
    pub fn record_failed_authentication(&self, address: Option<SocketAddr>) {
        let mut throttle = lock(&self.shared.failed_authentications);
        if throttle.second.is_none_or(|start| start.elapsed() >= Duration::from_secs(1)) {
            (throttle.second, throttle.in_this_second) = (Some(Instant::now()), 0);
        }
        throttle.in_this_second += 1;
        throttle.total += 1;
        if throttle.in_this_second > FAILED_AUTHENTICATIONS_PER_SECOND {
            return;
        }
        let mut line = Line::of("authentication");
        line.text("direction", "in");
        line.text("outcome", "failed");
        line.text("failure", "unauthorized");
        if let Some(address) = address {
            line.text("address", &address.to_string());
        }
        line.number("count", throttle.total);
        self.shared.log.write(line, IfUnwritten::Drop);
    }
}

impl Middleware for Audit {
    async fn call(&self, mut call: Call, next: Next) -> Result<Reply, Error> {
        let Shared { log, calls, in_flight, yielding, .. } = &*self.shared;
        let token = (!call.is_notification() && !call.is_long_lived()).then(|| in_flight.clone());
        let has_company = || Arc::strong_count(in_flight) > 1 + usize::from(token.is_some());
        // A notification yields only so as not to overtake a request that does. While it yields, a
        // later request can overtake the notifications that wait behind it.
        let follows_yielding_request = || Arc::strong_count(yielding) > 1;
        if call.is_notification() && !self.notifications {
            if follows_yielding_request() {
                log::yield_in_order().await;
            }
            return next.run(call).await;
        }
        let record = Record::new(&call, calls.fetch_add(1, Ordering::Relaxed) + 1, self.payloads);
        if call.is_notification() {
            let start = record.start(log, &call).write().await?;
            start.wait(follows_yielding_request()).await.map_err(refusal)?;
            return next.run(call).await;
        }
        let (notes, cancellation) = (Notes::attach(&mut call), call.cancellation().clone());
        let task = call.watch_task();
        let (has_start, mut end) = (AtomicBool::new(true), None);
        let serve = async {
            let started = {
                let start = record.start(log, &call).write().await?;
                let token = has_company().then(|| yielding.clone());
                start.wait(token.is_some()).await
            };
            if let Err(unwritten) = started {
                has_start.store(unwritten.is_owed, Ordering::Relaxed);
                return Err(refusal(unwritten));
            }
            let mut work = pin!(next.run(call));
            tokio::select! {
                biased;
                outcome = &mut work => outcome,
                // The work may take days, or never end, so its id does not wait for the last line.
                Some(id) = task.created() => {
                    log.write(record.task(&id), IfUnwritten::Keep);
                    work.await
                }
            }
        };
        let outcome = observe::watch(serve, cancellation, |outcome| {
            if has_start.load(Ordering::Relaxed) {
                end = Some(record.end(log, outcome, &notes, task.id()));
            }
        })
        .await;
        // The work is done, so withholding its result would only lose it.
        if let Some(end) = end
            && let Ok(end) = end.write().await
            && let Err(Unwritten { cause, is_owed: false }) = end.wait(has_company()).await
        {
            tracing::error!(%cause, "the end of a call is missing from the audit log");
        }
        outcome
    }
}

fn refusal(Unwritten { cause, .. }: Unwritten) -> Error {
    tracing::error!(%cause, "a call was refused, since the audit log cannot be written");
    // The caller is told too, since the log of the process may be just as stuck.
    let message = match cause.kind() {
        io::ErrorKind::TimedOut => {
            "Refused, since nothing reads the server's audit log. Read it, or have it written to a file"
        }
        _ => "Refused, since the server's audit log cannot be written",
    };
    Error::new(code::INTERNAL_ERROR, message).refused_by("audit", "log")
}

impl fmt::Debug for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Audit").field("payloads", &self.payloads).finish_non_exhaustive()
    }
}
