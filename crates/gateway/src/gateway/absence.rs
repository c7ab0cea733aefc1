//! What happens when a member does not answer: it is left out, tried again, and announced.

use std::{
    collections::HashSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use mcp_extend::{
    Call, Caller, Cancellation, Context, Error, Kind, Message, Notification, Payload, Reason,
    method::{PromptsChanged, ResourcesChanged, ToolsChanged},
};
use moka::sync::Cache;
use tokio::time::{Instant, sleep, timeout};

use super::{
    lock,
    source::{Pages, Source},
};

/// Without a connection nothing tells that a caller has gone. One who stays has a listen stream,
/// which goes on trying by itself.
const STATELESS_WATCH: Duration = Duration::from_secs(600);
const MAX_LATE_LISTS: u64 = 256;

/// Each list's key in a listen filter, and the notification that it has changed.
pub(super) const LIST_CHANGES: [(&str, &str); 3] = [
    ("toolsListChanged", ToolsChanged::METHOD),
    ("promptsListChanged", PromptsChanged::METHOD),
    ("resourcesListChanged", ResourcesChanged::METHOD),
];

/// Those who are served by the same process or session of a member.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Audience {
    caller: Option<Caller>,
    connection: Option<u64>,
}

impl Audience {
    pub(super) fn of(cx: &Context) -> Self {
        let connection = cx.peer().connection_id().filter(|_| !cx.peer().is_sessionless());
        Self { caller: cx.caller().cloned(), connection }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Need {
    Opening,
    List(Kind),
}

pub(super) struct Absence {
    wait: Duration,
    /// Its latest answer took longer than the wait, or has not come.
    is_slow: AtomicBool,
    has_listed: AtomicBool,
    last_error: Mutex<Option<Error>>,
    /// Who is to be told when it can give what they missed.
    owed: Mutex<HashSet<(Audience, Need)>>,
    /// Lists that came after the wait. Without them a member that is always slow would never join.
    late_lists: Cache<(Audience, Kind), Pages>,
}

impl Absence {
    pub(super) fn new(wait: Duration) -> Self {
        Self {
            wait,
            is_slow: AtomicBool::new(false),
            has_listed: AtomicBool::new(false),
            last_error: Mutex::default(),
            owed: Mutex::default(),
            late_lists: Cache::new(MAX_LATE_LISTS),
        }
    }

    fn is_slow(&self) -> bool {
        self.is_slow.load(Ordering::Relaxed)
    }

    pub(super) fn wait(&self) -> Duration {
        if self.is_slow() { self.wait / 10 } else { self.wait }
    }

    /// The latest error of a member that has never listed its tools.
    pub(super) fn failure(&self) -> Option<Error> {
        lock(&self.last_error).clone().filter(|_| !self.has_listed.load(Ordering::Relaxed))
    }
}

impl Source {
    /// Its list, or else the last one that came too late for this caller.
    pub(super) async fn list(self: &Arc<Self>, kind: Kind, call: &Call) -> Option<Pages> {
        let pages = Box::pin(self.entries(kind, call));
        let pages = self.attempt(Need::List(kind), call, pages).await;
        let (absence, key) = (&self.absence, (Audience::of(call), kind));
        if pages.is_none() && absence.is_slow() {
            return absence.late_lists.get(&key);
        }
        absence.late_lists.invalidate(&key);
        absence.has_listed.fetch_or(pages.is_some() && kind == Kind::Tool, Ordering::Relaxed);
        pages
    }

    /// The outcome of `work`, if it succeeds in time. If not, the caller is told once it would.
    pub(super) async fn attempt<T>(
        self: &Arc<Self>,
        need: Need,
        cx: &Context,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Option<T> {
        let (absence, audience) = (&self.absence, Audience::of(cx));
        let is_owed = |need| lock(&absence.owed).contains(&(audience.clone(), need));
        if absence.is_slow() && (is_owed(Need::Opening) || is_owed(need)) {
            return None;
        }
        let outcome = timeout(absence.wait(), work).await;
        absence.is_slow.store(outcome.is_err(), Ordering::Relaxed);
        let error = match outcome.unwrap_or_else(|_| Err(Reason::TimedOut.into())) {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        let is_new = cx.cancellation().reason().is_none()
            && !is_owed(Need::Opening)
            && lock(&absence.owed).insert((audience.clone(), need));
        if is_new {
            tracing::warn!(upstream = self.name, %error, "going on without an upstream's answer");
            let kind = if let Need::List(kind) = need { kind } else { Kind::Tool };
            let mut probe = cx.subrequest(kind.list_method(), Payload::object());
            probe.set_cancellation(Cancellation::new());
            tokio::spawn(self.clone().watch(audience, need, probe));
        }
        *lock(&absence.last_error) = Some(error);
        None
    }

    async fn watch(self: Arc<Self>, audience: Audience, need: Need, probe: Call) {
        let patience = if audience.connection.is_some() { Duration::MAX } else { STATELESS_WATCH };
        let has_news = tokio::select! {
            outcome = timeout(patience, self.retry(need, &probe)) => outcome.unwrap_or(false),
            () = probe.closing() => false,
            () = probe.peer().closed(), if audience.connection.is_some() => false,
        };
        lock(&self.absence.owed).remove(&(audience, need));
        if has_news {
            tracing::info!(upstream = self.name, "an upstream has joined");
            announce(&probe).await;
        }
    }

    /// Tries until the member answers, and tells whether the caller has yet to see that answer.
    async fn retry(&self, need: Need, probe: &Call) -> bool {
        let mut pauses = pauses();
        loop {
            sleep(pauses.next().unwrap_or_default()).await;
            let started = Instant::now();
            let outcome = match need {
                Need::Opening => self.upstream.capabilities(probe).await.map(|_| true),
                Need::List(kind) => self.fetch_late(kind, probe).await,
            };
            if let Ok(has_news) = outcome {
                let is_slow = need != Need::Opening && started.elapsed() > self.absence.wait;
                self.absence.is_slow.store(is_slow, Ordering::Relaxed);
                return has_news;
            }
        }
    }

    async fn fetch_late(&self, kind: Kind, probe: &Call) -> Result<bool, Error> {
        let (lists, key) = (&self.absence.late_lists, (Audience::of(probe), kind));
        let outcome = self.entries(kind, probe).await;
        let Pages { entries, .. } = outcome.inspect_err(|_| lists.invalidate(&key))?;
        let has_news = lists.get(&key).is_none_or(|earlier| earlier.entries != entries);
        lists.insert(key, Pages { entries, ttl_ms: Some(0) });
        Ok(has_news)
    }
}

async fn announce(cx: &Context) {
    for (_, method) in LIST_CHANGES {
        let change = Message::raw(method, Payload::object());
        let sent = if cx.revision().has_handshake() {
            cx.peer().unrelated().send(change).await
        } else {
            cx.notifier().publish_message(&change)
        };
        if let Err(error) = sent {
            tracing::debug!(%error, "a list change was not announced");
        }
    }
}

/// The times between tries, without end.
pub(super) fn pauses() -> impl Iterator<Item = Duration> {
    let longer = |pause: &Duration| Some((*pause * 2).min(Duration::from_secs(10)));
    std::iter::successors(Some(Duration::from_millis(250)), longer)
}
