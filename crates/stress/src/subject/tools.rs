//! A native and a mounted tool that do as they are told, behind layers that keep a ledger.

use std::{
    collections::BTreeMap,
    future::pending,
    panic::resume_unwind,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU8, Ordering},
    },
    time::Duration,
};

use anyhow::ensure;
use mcp_extend::{
    Builder, Call, Context, Error, Next, Notification, Payload, Reason, Reply, Server,
    method::CallTool,
    model::ProgressNotificationParam,
    rmcp::{
        self, ErrorData, RoleServer, ServerHandler, handler::server::wrapper::Parameters, schemars,
        service::RequestContext, tool, tool_handler, tool_router,
    },
};
use serde::{Deserialize, Serialize};
use tokio::{task::yield_now, time::sleep};

use crate::gauges::Guard;

/// The codes of errors whose message is the job's token.
pub(crate) const FAILED: i32 = 1;
pub(crate) const OVERRAN: i32 = 2;
/// A notification whose handler waits to be released.
pub(crate) const NOTE: &str = "com.example/note";

pub(crate) const NAP: Duration = Duration::from_secs(3);

pub(super) enum Note {}

impl Notification for Note {
    const METHOD: &'static str = NOTE;
    type Params = Payload;
}

/// A tool's arguments. Its result is the token.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, schemars::JsonSchema)]
pub(crate) struct Job {
    pub(crate) token: usize,
    pub(crate) act: Act,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub(crate) enum Act {
    Echo,
    /// Lets other tasks run first.
    Yield,
    /// Takes a while.
    Nap,
    /// Reports progress first.
    Report,
    /// Reports progress, and answers with 8 MiB.
    Large,
    Fail,
    Panic,
    /// A layer panics on the way back.
    PanicInLayer,
    /// Never answers, and a layer gives up on it.
    Overrun,
    /// Reports progress and never answers. The client will cancel it.
    AwaitCancel,
    /// Reports progress and never answers.
    Stay,
    /// Reports progress, and answers a while after a shutdown has begun.
    Outlast,
}

impl Job {
    pub(crate) fn untracked(act: Act) -> Self {
        Self { token: u32::MAX as usize, act }
    }

    pub(crate) fn check_result(self, result: &Payload) -> anyhow::Result<()> {
        ensure!(result["content"][0]["text"] == *self.token.to_string(), "{self:?} got {result}");
        Ok(())
    }

    async fn run(self, cx: &Context, report: impl Future) -> Result<String, Error> {
        let _guard = Guard::new();
        if matches!(
            self.act,
            Act::Report | Act::Large | Act::AwaitCancel | Act::Stay | Act::Outlast
        ) {
            report.await;
        }
        match self.act {
            Act::Echo | Act::Report | Act::PanicInLayer => {}
            Act::Yield => {
                for _ in 0..=self.token % 4 {
                    yield_now().await;
                }
            }
            Act::Large => return Ok("x".repeat(8 << 20)),
            Act::Nap => sleep(NAP).await,
            Act::Fail => return Err(Error::new(FAILED, self.token.to_string())),
            Act::Panic => panic_quietly(),
            Act::Overrun | Act::AwaitCancel | Act::Stay => pending().await,
            Act::Outlast => {
                cx.closing().await;
                sleep(Duration::from_millis(100)).await;
            }
        }
        Ok(self.token.to_string())
    }
}

/// Skips the panic hook, which stays free to report the panics that nobody ordered.
fn panic_quietly() -> ! {
    resume_unwind(Box::new("as ordered"))
}

#[derive(Clone)]
struct Mounted;

#[tool_router]
impl Mounted {
    #[tool(description = "Does the job")]
    async fn mounted(
        &self,
        Parameters(job): Parameters<Job>,
        request: RequestContext<RoleServer>,
    ) -> Result<String, ErrorData> {
        let report = async {
            let token = request.meta.get_progress_token()?;
            request.peer.notify_progress(ProgressNotificationParam::new(token, 1.0)).await.ok()
        };
        let cx = request.extensions.get().expect("a mounted handler is given the context");
        let outcome = request.ct.run_until_cancelled(job.run(cx, report)).await;
        Ok(outcome.unwrap_or_else(|| Err(Reason::Cancelled.into()))?)
    }
}

#[tool_handler]
impl ServerHandler for Mounted {}

pub(super) fn server(ledger: &Arc<Ledger>) -> Builder<Server> {
    let native =
        |job: Job, cx: Context| async move { job.run(&cx, cx.progress(1.0, None, None)).await };
    let (outer, inner) = (ledger.clone(), ledger.clone());
    Server::builder("subject", "1")
        .tool("native", "Does the job", native)
        .mount(Mounted)
        .receiving("outer", move |call: Call<CallTool>, next: Next<CallTool>| {
            outer.clone().follow(0, call, next)
        })
        .receiving("faults", faults)
        .receiving("inner", move |call: Call<CallTool>, next: Next<CallTool>| {
            inner.clone().follow(1, call, next)
        })
}

async fn faults(mut call: Call<CallTool>, next: Next<CallTool>) -> Result<Reply<CallTool>, Error> {
    let job: Job = call.params()["arguments"].decode()?;
    match job.act {
        Act::PanicInLayer => next.run(call).await.map(|_| panic_quietly()),
        Act::Overrun => {
            let attempt = call.cancellation().child();
            call.set_cancellation(attempt.clone());
            tokio::select! {
                outcome = next.run(call) => outcome,
                () = async { sleep(Duration::from_millis(1)).await; attempt.cancel(Reason::TimedOut) } => {
                    Err(Error::new(OVERRAN, job.token.to_string()))
                }
            }
        }
        _ => next.run(call).await,
    }
}

/// What the layers have seen.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Audit {
    /// The calls that a layer left early, by their reason.
    pub(crate) ended_early: BTreeMap<String, usize>,
    pub(crate) first_fault: Option<String>,
}

pub(super) struct Ledger {
    /// For each token, a bit for each layer that its call has left.
    left: Vec<AtomicU8>,
    audit: Mutex<Audit>,
}

impl Ledger {
    pub(super) fn new(tokens: usize) -> Arc<Self> {
        let left = (0..tokens).map(|_| AtomicU8::new(0)).collect();
        Arc::new(Self { left, audit: Mutex::default() })
    }

    pub(super) fn audit(&self) -> Audit {
        self.audit.lock().unwrap().clone()
    }

    async fn follow(
        self: Arc<Self>,
        layer: u8,
        call: Call<CallTool>,
        next: Next<CallTool>,
    ) -> Result<Reply<CallTool>, Error> {
        let job = call.params()["arguments"].decode()?;
        let _visit = Visit { ledger: self, layer, job, cx: (*call).clone(), _guard: Guard::new() };
        next.run(call).await
    }
}

struct Visit {
    ledger: Arc<Ledger>,
    layer: u8,
    job: Job,
    cx: Context,
    _guard: Guard,
}

impl Drop for Visit {
    fn drop(&mut self) {
        let (job, bit, reason) = (self.job, 1 << self.layer, self.cx.cancellation().reason());
        let Some(left) = self.ledger.left.get(job.token) else { return };
        let mut audit = self.ledger.audit.lock().unwrap();
        if left.fetch_or(bit, Ordering::Relaxed) & bit != 0 {
            audit.first_fault.get_or_insert(format!("{job:?} left a layer twice"));
        }
        // Over HTTP the end of a session may overtake a cancellation.
        let is_ordered = job.act == Act::AwaitCancel && self.cx.http().is_none();
        if (is_ordered && reason != Some(Reason::Cancelled))
            || (job.act == Act::Stay && reason.is_none())
        {
            audit
                .first_fault
                .get_or_insert(format!("{job:?} left a layer with the reason {reason:?}"));
        }
        if let (1, Some(reason)) = (self.layer, reason) {
            *audit.ended_early.entry(format!("{reason:?}")).or_default() += 1;
        }
    }
}
