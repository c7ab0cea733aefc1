//! Reads and changes tasks in the store, and tells listeners of each change.

use mcp_extend::{Caller, Context, Error, Notifier, Payload, code};

use super::{
    Options,
    reserve::{Reserve, Running},
    state::{State, now, random_id},
};
use crate::{
    Task,
    method::TaskChanged,
    store::{Admission, Quota, Record, Store},
};

pub(super) struct Ledger {
    pub(super) store: Box<dyn Store>,
    pub(super) options: Options,
    /// Stands for this server until it stops.
    pub(super) runner: String,
    pub(super) reserve: Reserve,
    notifier: Notifier,
}

impl Ledger {
    pub(super) fn new(store: Box<dyn Store>, options: Options, notifier: Notifier) -> Self {
        Self { store, options, runner: random_id(), reserve: Reserve::default(), notifier }
    }

    /// Stores a new task of the caller's, if its quota allows. Keep the result while the task runs.
    pub(super) async fn create(
        &self,
        state: &State,
        cx: &Context,
    ) -> Result<Option<Running>, Error> {
        let Options { lease, max_running: running, max_kept: kept, .. } = self.options;
        let record = record(state, owner(cx), self.runner.clone(), 0)?;
        let quota = Quota { running, kept };
        let (widened, held) =
            cx.caller().is_none().then(|| self.reserve.claim(cx.tenant(), quota)).unzip();
        let admission = self.store.insert(&record, lease, widened.unwrap_or(quota), now());
        let (what, limit) = match admission.await.map_err(Error::internal)? {
            Admission::Admitted => {
                if held.is_some() {
                    self.reserve.record(cx.tenant(), now());
                }
                return Ok(held);
            }
            Admission::TooManyRunning => ("unfinished", running),
            Admission::TooManyKept => ("unexpired", kept),
        };
        let message = format!("Too many {what} tasks: the limit for each caller is {limit}");
        Err(Error::new(code::OVERLOADED, message))
    }

    /// A task of the caller's. One that is another's is as absent as one that never was.
    pub(super) async fn find(&self, id: &str, cx: &Context) -> Result<Option<Task>, Error> {
        let record = self.record(id).await?.filter(|record| record.owner == owner(cx));
        record.map(|record| Ok(state(&record)?.task)).transpose()
    }

    /// An unexpired task, whoever owns it.
    pub(super) async fn read(&self, id: &str) -> Result<Option<State>, Error> {
        self.record(id).await?.as_ref().map(state).transpose()
    }

    /// Applies `change` to an unfinished task, again if another write came between.
    pub(super) async fn update(
        &self,
        id: &str,
        change: impl Fn(&mut State) -> Result<(), Error>,
    ) -> Result<(), Error> {
        while let Some(old) = self.record(id).await?.filter(|record| !record.is_finished) {
            let before = state(&old)?;
            let mut after = before.clone();
            change(&mut after)?;
            if after == before {
                break;
            }
            let is_news = after.task != before.task;
            if is_news {
                after.touch();
            }
            let new = record(&after, old.owner, old.runner, old.version + 1)?;
            if self.store.replace(&new).await.map_err(Error::internal)? {
                return if is_news {
                    self.notifier.publish::<TaskChanged>(after.task)
                } else {
                    Ok(())
                };
            }
        }
        Ok(())
    }

    /// Tells listeners how a task stands. Those who know already ignore it.
    pub(super) async fn announce(&self, id: &str) -> Result<(), Error> {
        let Some(state) = self.read(id).await? else { return Ok(()) };
        self.notifier.publish::<TaskChanged>(state.task)
    }

    /// Whether the store takes a small write to this task.
    pub(super) async fn is_writable(&self, id: &str) -> bool {
        let Ok(Some(mut record)) = self.record(id).await else { return false };
        record.version += 1;
        self.store.replace(&record).await.is_ok()
    }

    async fn record(&self, id: &str) -> Result<Option<Record>, Error> {
        // A store never sees what we could not have issued.
        if id.len() != self.runner.len() || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(None);
        }
        let record = self.store.get(id).await.map_err(Error::internal)?;
        Ok(record.filter(|record| record.expires_at > now()))
    }
}

/// As JSON, so that no id is taken for the anonymous caller and none holds a NUL.
fn owner(cx: &Context) -> String {
    cx.caller().map(Caller::id).map_or(Payload::null(), Payload::from).to_string()
}

fn state(record: &Record) -> Result<State, Error> {
    State::parse(&record.body)
}

fn record(state: &State, owner: String, runner: String, version: i64) -> Result<Record, Error> {
    Ok(Record {
        id: state.task.task_id.clone(),
        owner,
        runner,
        version,
        is_finished: state.is_finished(),
        is_signalled: state.is_signalled,
        expires_at: state.expires_at(),
        body: serde_json::to_string(state).map_err(Error::internal)?,
    })
}
