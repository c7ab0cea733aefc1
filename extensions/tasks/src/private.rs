//! Keeps the tasks that another server makes with the callers who made them.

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
/// The owners of each caller's latest 100,000 tasks are kept in memory. A task with no known owner
/// is open only to callers without an identity.
#[derive(Debug)]
pub struct PrivateTasks<P> {
    provider: P,
    owners: Mutex<Owners>,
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
        Self { provider, owners: Mutex::default() }
    }

    fn is_reachable(&self, id: &Payload, cx: &Context) -> bool {
        let owners = lock(&self.owners);
        let owners = TaskKey::new(id, cx).and_then(|task| owners.by_task.get(&task));
        match cx.caller() {
            Some(caller) => owners.is_some_and(|owners| owners.contains(caller)),
            None => owners.is_none(),
        }
    }

    fn check(&self, cx: &Context) -> Result<(), Error> {
        let subject = is_about_tasks(cx).then(|| cx.params());
        let related = members(cx.params(), "_meta").flat_map(|meta| members(meta, RELATED_TASK));
        let mut ids = subject.into_iter().chain(related).flat_map(|it| members(it, TASK_ID));
        if ids.all(|id| self.is_reachable(id, cx)) {
            return Ok(());
        }
        Err(Error::invalid_params("Task not found").refused_by("tasks", "not the caller's task"))
    }

    /// Takes the tasks of others out of a listen filter.
    fn narrow(&self, call: &mut Call) {
        let cx = call.clone().into_context();
        let filters = call.params_mut().members_mut().filter(|(key, _)| is(key, "notifications"));
        for (key, ids) in filters.flat_map(|(_, filter)| filter.members_mut()) {
            if is(&key, TASK_IDS) {
                match ids.items_mut() {
                    Some(ids) => ids.retain(|id| self.is_reachable(id, &cx)),
                    None => *ids = Payload::null(),
                }
            }
        }
    }

    /// Serves a named caller's request, and notes the task that it may have made.
    async fn serve_named(&self, call: Call, caller: Caller) -> Result<Reply, Error> {
        let cx = call.clone().into_context();
        let reply = self.provider.call(call).await?;
        let task = if reply.result_type() == HANDLE { &*reply } else { &reply["task"] };
        if let Some(task) = TaskKey::new(&task[TASK_ID], &cx) {
            lock(&self.owners).add(task, &caller);
        }
        Ok(reply)
    }

    async fn list(&self, call: Call) -> Result<Reply, Error> {
        let cx = call.clone().into_context();
        let mut reply = self.provider.call(call).await?;
        if let Some(tasks) = reply.payload_mut().get_mut("tasks").and_then(Payload::items_mut) {
            tasks.retain(|task| self.is_reachable(&task[TASK_ID], &cx));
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
        self.check(&call)?;
        if call.is::<Listen>() {
            self.narrow(&mut call);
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
        self.provider.start().await
    }

    async fn shutdown(&self) {
        self.provider.shutdown().await;
    }
}

fn is_about_tasks(cx: &Context) -> bool {
    cx.method().starts_with("tasks/")
}

/// Every member that a server may read as `name`.
fn members<'a>(object: &'a Payload, name: &'a str) -> impl Iterator<Item = &'a Payload> {
    object.members().filter(move |(key, _)| is(key, name)).map(|(_, value)| value)
}

/// Some decoders ignore the case of keys, also where it is a letter outside ASCII that folds.
fn is(key: &str, name: &str) -> bool {
    let folded = key.chars().flat_map(char::to_lowercase).flat_map(char::to_uppercase);
    folded.eq(name.chars().map(|letter| letter.to_ascii_uppercase()))
}
