//! Keeps the tasks that another server makes with the callers who made them.

#[cfg(feature = "sqlite")]
mod stored;

use std::{
    collections::{HashMap, VecDeque},
    sync::Mutex,
};

use mcp_extend::{
    Call, Caller, Context, Error, Kind, Manifest, Payload, Provider, Reply, Revision,
    method::Listen,
};

use crate::{
    lock,
    wire::{HANDLE, TASK_ID, TASK_IDS},
};

/// In 2025-11-25, the `_meta` key with which a message joins a task.
const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
const TASKS_PER_CALLER: usize = 100_000;

/// Wraps a provider that makes its own tasks, so that each is known only to the [`Caller`] who made it.
///
/// An [`Upstream`](mcp_extend::Upstream) takes all of a proxy's callers for one client, so it cannot
/// keep their tasks apart itself. This covers the extension and the tasks of 2025-11-25. To anyone
/// else a task does not exist: it cannot be read, changed, listed or listened to.
///
/// The owners of each caller's latest 100,000 tasks are kept in memory, and with `storage` all are
/// kept in a database too. A task with no known owner is open only to callers without an identity.
#[derive(Debug)]
pub struct PrivateTasks<P> {
    provider: P,
    owners: Mutex<Owners>,
    #[cfg(feature = "sqlite")]
    stored: Option<stored::StoredOwners>,
}

#[derive(Debug, Default)]
struct Owners {
    by_task: HashMap<TaskKey, Vec<Caller>>,
    /// Oldest first.
    by_caller: HashMap<Caller, VecDeque<TaskKey>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct TaskKey {
    id: String,
    is_in_session: bool,
}

impl TaskKey {
    fn new(id: &Payload, cx: &Context) -> Option<Self> {
        Some(Self { id: id.as_str()?.into_owned(), is_in_session: cx.revision().has_handshake() })
    }
}

impl Owners {
    fn add(&mut self, task: TaskKey, caller: &Caller) {
        let owners = self.by_task.entry(task.clone()).or_default();
        // Sessions may each have a process of their own, and those may choose the same ids. Outside
        // a session a repeated id means that the earlier task is gone.
        if !task.is_in_session {
            owners.retain(|owner| owner == caller);
        }
        if owners.contains(caller) {
            return;
        }
        owners.push(caller.clone());

        let tasks = self.by_caller.entry(caller.clone()).or_default();
        tasks.push_back(task);
        if tasks.len() > TASKS_PER_CALLER
            && let Some(oldest) = tasks.pop_front()
            && let Some(owners) = self.by_task.get_mut(&oldest)
        {
            owners.retain(|owner| owner != caller);
            if owners.is_empty() {
                self.by_task.remove(&oldest);
            }
        }
    }
}

impl<P: Provider> PrivateTasks<P> {
    /// Wraps `provider`.
    pub fn new(provider: P) -> Self {
        Self {
            provider,
            owners: Mutex::default(),
            #[cfg(feature = "sqlite")]
            stored: None,
        }
    }

    /// Also keeps the owners in `storage`, so that they reach their tasks after a restart and through
    /// any replica. Each is kept for the task's `ttlMs` and 30 days. The tasks of 2025-11-25 are
    /// part of a session, and are not stored.
    #[cfg(feature = "sqlite")]
    #[must_use]
    pub fn storage(mut self, storage: crate::Storage) -> Self {
        self.stored = Some(stored::StoredOwners::new(storage, false));
        self
    }

    /// Like [`storage`](Self::storage), for a provider that may never make a task. The SQLite file
    /// at `path` is made for the first one, and the server runs even if it cannot be.
    ///
    /// It holds only ids of at least 16 bytes. A shorter one may come from a counter, and so be
    /// given to another caller's task after a restart.
    #[cfg(feature = "sqlite")]
    #[must_use]
    pub fn file_on_demand(mut self, path: impl Into<std::path::PathBuf>) -> Self {
        self.stored = Some(stored::StoredOwners::new(crate::Storage::sqlite(path), true));
        self
    }

    async fn is_reachable(&self, id: &Payload, cx: &Context) -> Result<bool, Error> {
        let Some(task) = TaskKey::new(id, cx) else { return Ok(cx.caller().is_none()) };
        let is_owner = |owners: &Vec<Caller>| cx.caller().is_some_and(|it| owners.contains(it));
        let verdict = lock(&self.owners).by_task.get(&task).map(is_owner);
        // Where the providers of two replicas may choose the same id, both records must agree.
        #[cfg(feature = "sqlite")]
        if let Some(stored) = self.stored.as_ref().filter(|_| !task.is_in_session)
            && verdict.is_none_or(|is_owner| is_owner && !stored.is_on_demand)
            && let Some(owner) = stored.get(&task.id).await?
        {
            return Ok(cx.caller().is_some_and(|caller| caller.id() == owner));
        }
        Ok(verdict.unwrap_or(cx.caller().is_none()))
    }

    /// Takes the tasks of others out of `items`.
    async fn retain_reachable(
        &self,
        items: &mut Vec<Payload>,
        id_of: fn(&Payload) -> &Payload,
        cx: &Context,
    ) -> Result<(), Error> {
        for item in std::mem::take(items) {
            if self.is_reachable(id_of(&item), cx).await? {
                items.push(item);
            }
        }
        Ok(())
    }

    async fn check(&self, ids: Vec<&Payload>, cx: &Context) -> Result<(), Error> {
        for id in ids {
            if !self.is_reachable(id, cx).await? {
                let error = Error::invalid_params("Task not found");
                return Err(error.refused_by("tasks", "not the caller's task"));
            }
        }
        Ok(())
    }

    /// Takes the tasks of others out of a listen filter.
    async fn narrow(&self, call: &mut Call) -> Result<(), Error> {
        let cx = call.clone().into_context();
        for ids in filtered_ids(call.params_mut()) {
            match ids.items_mut() {
                Some(ids) => self.retain_reachable(ids, |id| id, &cx).await?,
                None => *ids = Payload::null(),
            }
        }
        Ok(())
    }

    /// Serves a named caller's request, and notes the task that it may have made.
    async fn serve_named(&self, call: Call, caller: Caller) -> Result<Reply, Error> {
        let cx = call.clone().into_context();
        let reply = self.provider.call(call).await?;
        let task = if reply.result_type() == HANDLE { &*reply } else { &reply["task"] };
        let Some(key) = TaskKey::new(&task[TASK_ID], &cx) else { return Ok(reply) };
        lock(&self.owners).add(key.clone(), &caller);
        #[cfg(feature = "sqlite")]
        if let Some(stored) = self.stored.as_ref().filter(|_| !key.is_in_session) {
            let ttl_ms = task["ttlMs"].as_i64().and_then(|it| it.try_into().ok());
            let ttl = std::time::Duration::from_millis(ttl_ms.unwrap_or(0));
            // The work has begun, and its owner can still follow it through this process.
            if let Err(error) = Box::pin(stored.set(&key.id, &caller, ttl)).await {
                tracing::error!(%error, "the owner of a task could not be stored");
            }
        }
        Ok(reply)
    }

    async fn list(&self, call: Call) -> Result<Reply, Error> {
        let cx = call.clone().into_context();
        let mut reply = self.provider.call(call).await?;
        if let Some(tasks) = reply.payload_mut().get_mut("tasks").and_then(Payload::items_mut) {
            self.retain_reachable(tasks, |task| &task[TASK_ID], &cx).await?;
        }
        Ok(reply)
    }
}

impl<P: Provider> Provider for PrivateTasks<P> {
    fn manifest(&self, revision: Revision) -> Option<Manifest> {
        self.provider.manifest(revision)
    }

    async fn call(&self, mut call: Call) -> Result<Reply, Error> {
        // A notification may name a task that the caller itself runs for the server.
        if call.is_notification() {
            return self.provider.call(call).await;
        }
        let named = named_ids(&call);
        if !named.is_empty() {
            Box::pin(self.check(named, &call)).await?;
        }
        if call.is::<Listen>() {
            Box::pin(self.narrow(&mut call)).await?;
        }
        match call.caller().cloned() {
            _ if call.method() == "tasks/list" => Box::pin(self.list(call)).await,
            Some(caller) if !is_about_tasks(&call) => {
                Box::pin(self.serve_named(call, caller)).await
            }
            _ => self.provider.call(call).await,
        }
    }

    async fn find(&self, kind: Kind, id: &str, cx: &Context) -> Result<Option<Payload>, Error> {
        self.provider.find(kind, id, cx).await
    }

    async fn start(&self) -> Result<(), Error> {
        #[cfg(feature = "sqlite")]
        if let Some(stored) = self.stored.as_ref().filter(|it| !it.is_on_demand) {
            stored.open().await?;
        }
        self.provider.start().await
    }

    async fn shutdown(&self) {
        self.provider.shutdown().await;
    }
}

fn is_about_tasks(cx: &Context) -> bool {
    cx.method().starts_with("tasks/")
}

/// The tasks that a request is about, or joins.
fn named_ids(cx: &Context) -> Vec<&Payload> {
    let subject = is_about_tasks(cx).then(|| cx.params());
    let related = members(cx.params(), "_meta").flat_map(|meta| members(meta, RELATED_TASK));
    subject.into_iter().chain(related).flat_map(|it| members(it, TASK_ID)).collect()
}

/// The lists of tasks in the params of a listen request.
fn filtered_ids(params: &mut Payload) -> Vec<&mut Payload> {
    let filters = params.members_mut().filter(|(key, _)| is(key, "notifications"));
    let lists = filters.flat_map(|(_, filter)| filter.members_mut());
    lists.filter(|(key, _)| is(key, TASK_IDS)).map(|(_, ids)| ids).collect()
}

/// Every member that a server may read as `name`.
fn members<'a>(object: &'a Payload, name: &'a str) -> impl Iterator<Item = &'a Payload> {
    object.members().filter(move |(key, _)| is(key, name)).map(|(_, value)| value)
}

/// Some decoders ignore the case of keys, also where it is a letter outside ASCII that folds.
fn is(key: &str, name: &str) -> bool {
    if key.is_ascii() {
        return key.eq_ignore_ascii_case(name);
    }
    let folded = key.chars().flat_map(char::to_lowercase).flat_map(char::to_uppercase);
    folded.eq(name.chars().map(|letter| letter.to_ascii_uppercase()))
}
