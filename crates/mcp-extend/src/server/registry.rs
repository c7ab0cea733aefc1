use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use foldhash::HashMap;

use super::{
    Entry,
    entry::CheckedEntry,
    listing::invalid_cursor,
    routing::{subject, unknown},
};
use crate::{
    base::{Error, Payload},
    call::{Call, Context, Manifest, Notifier, Provider, Reply},
    config::{Owner, Problem},
    protocol::{
        Kind, Message, Request, Revision, Revisions,
        method::{CallTool, GetPrompt, ReadResource},
    },
};

/// A server's own tools, prompts, resources and templates. Each change is told to its listeners.
///
/// Capabilities are frozen by `build()`. To start without any entry of a kind and add some later,
/// declare it: `.capability("tools", json!({"listChanged": true}))`.
#[derive(Clone)]
pub struct Registry(Arc<Shared>);

struct Shared {
    by_kind: RwLock<[Entries; 4]>,
    notifier: Notifier,
    /// The server's, for each revision, once it is built.
    capabilities: OnceLock<Vec<Payload>>,
}

/// The entries of one kind.
#[derive(Default)]
struct Entries {
    /// By serial number, which is the cursor: a change between pages neither skips nor repeats.
    in_order: BTreeMap<u64, Arc<CheckedEntry>>,
    by_id: HashMap<String, (u64, Arc<CheckedEntry>)>,
    next_serial: u64,
}

impl Entries {
    fn put(&mut self, entry: CheckedEntry) {
        let serial = self.by_id.get(&entry.id).map_or(self.next_serial, |(serial, _)| *serial);
        self.next_serial += 1;
        let entry = Arc::new(entry);
        self.in_order.insert(serial, entry.clone());
        self.by_id.insert(entry.id.clone(), (serial, entry));
    }
}

impl Registry {
    pub(crate) fn new(notifier: Notifier) -> Self {
        Self(Arc::new(Shared {
            by_kind: RwLock::default(),
            notifier,
            capabilities: OnceLock::new(),
        }))
    }

    pub(crate) fn freeze(&self, capabilities: Vec<Payload>) {
        let _ = self.0.capabilities.set(capabilities);
    }

    fn read(&self) -> RwLockReadGuard<'_, [Entries; 4]> {
        self.0.by_kind.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, [Entries; 4]> {
        self.0.by_kind.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds an entry. Fails if its name is taken, or its kind is not advertised.
    pub fn add(&self, entry: Entry) -> Result<(), Error> {
        self.change(entry, false)
    }

    /// Adds an entry, or puts it in the place of the one with its name.
    pub fn replace(&self, entry: Entry) -> Result<(), Error> {
        self.change(entry, true)
    }

    /// Removes an entry by name, URI or URI template. Calls in flight finish. Tells whether it was there.
    pub fn remove(&self, kind: Kind, id: &str) -> bool {
        let removed = {
            let entries = &mut self.write()[kind as usize];
            entries.by_id.remove(id).and_then(|(serial, _)| entries.in_order.remove(&serial))
        };
        removed.inspect(|_| self.announce(kind)).is_some()
    }

    fn change(&self, entry: Entry, may_replace: bool) -> Result<(), Error> {
        let (kind, capability) = (entry.kind, entry.kind.capability());
        if self.0.capabilities.get().is_some_and(|all| {
            all.iter().all(|capabilities| capabilities.get(capability).is_none())
        }) {
            return Err(Error::not_allowed(format!(
                "the server does not advertise `{capability}`; add a {kind} before `build()`, or declare the capability"
            )));
        }
        let entry = entry
            .finish(Owner::Application, Revisions::ALL)
            .and_then(|entry| self.put(entry, may_replace));
        entry
            .map(|()| self.announce(kind))
            .map_err(|problem| Error::not_allowed(problem.to_string()))
    }

    pub(crate) fn register(
        &self,
        entry: Entry,
        owner: Owner,
        revisions: Revisions,
    ) -> Result<(), Box<Problem>> {
        self.put(entry.finish(owner, revisions)?, false)
    }

    fn put(&self, entry: CheckedEntry, may_replace: bool) -> Result<(), Box<Problem>> {
        let mut by_kind = self.write();
        let entries = &mut by_kind[entry.kind as usize];
        let present = entries.by_id.get(&entry.id).map(|(_, present)| present.clone());
        if let Some(first) = present.as_ref().filter(|_| !may_replace) {
            let CheckedEntry { kind, id, owner, .. } = entry;
            return Err(Box::new(Problem::DuplicateEntry {
                kind,
                id,
                first: first.owner.clone(),
                second: owner,
            }));
        }
        entries.put(entry);
        // Before the replaced entry goes, since that drops the user's closure.
        drop(by_kind);
        Ok(())
    }

    fn announce(&self, kind: Kind) {
        self.0.notifier.broadcast(&Message::raw(kind.changed_method(), Payload::absent()), true);
    }

    pub(super) fn has_any(&self, kind: Kind) -> bool {
        !self.read()[kind as usize].by_id.is_empty()
    }

    pub(super) fn get(
        &self,
        kind: Kind,
        id: &str,
        revision: Revision,
    ) -> Option<Arc<CheckedEntry>> {
        let by_kind = self.read();
        let (_, entry) = by_kind[kind as usize].by_id.get(id)?;
        entry.revisions.contains(revision).then(|| entry.clone())
    }

    /// Like `get`, but a URI may also match a template; the first registered wins.
    pub(super) fn resolve(
        &self,
        kind: Kind,
        id: &str,
        revision: Revision,
    ) -> Option<Arc<CheckedEntry>> {
        self.get(kind, id, revision).or_else(|| {
            let by_kind = (kind == Kind::Resource).then(|| self.read())?;
            let mut templates = by_kind[Kind::Template as usize].in_order.values();
            templates.find(|entry| entry.revisions.contains(revision) && entry.matches(id)).cloned()
        })
    }

    pub(crate) fn definitions(&self) -> Vec<(Kind, Payload, Owner)> {
        let by_kind = self.read();
        let entries = by_kind.iter().flat_map(|entries| entries.in_order.values());
        entries.map(|entry| (entry.kind, entry.definition.clone(), entry.owner.clone())).collect()
    }

    pub(crate) fn capabilities(&self, revision: Revision) -> Payload {
        let mut capabilities = Payload::object();
        for (kind, entries) in Kind::ALL.into_iter().zip(self.read().iter()) {
            let on =
                || entries.in_order.values().filter(|entry| entry.revisions.contains(revision));
            if on().next().is_some() {
                capabilities.entry(kind.capability()).set("listChanged", true);
            }
            if on().any(|entry| entry.completes()) {
                capabilities.entry("completions");
            }
        }
        if let Some(resources) = capabilities.get_mut("resources") {
            resources.set("subscribe", true);
        }
        capabilities
    }

    fn page(&self, kind: Kind, cx: &Context) -> Result<Reply, Error> {
        let by_kind = self.read();
        let entries = &by_kind[kind as usize];
        let from = match cx.params()["cursor"].as_str() {
            Some(cursor) => cursor
                .parse()
                .ok()
                .filter(|serial| *serial < entries.next_serial)
                .ok_or_else(invalid_cursor)?,
            None => 0,
        };
        let mut rest = entries
            .in_order
            .range(from..)
            .filter(|(_, entry)| entry.revisions.contains(cx.revision()));
        let page = rest
            .by_ref()
            .take(cx.endpoint().limits.page_size)
            .map(|(_, entry)| entry.definition.share_text());
        let mut result = Payload::object().with(kind.list_key(), page.collect::<Payload>());
        if let Some((serial, _)) = rest.next() {
            result.set("nextCursor", serial.to_string());
        }
        // Here and not only after the chain, so that a caching layer sees the hint.
        let hint = cx.endpoint().cache_hint;
        if !hint.ttl.is_zero() {
            hint.fill(&mut result, cx.method());
        }
        Ok(Reply::trusted(result))
    }
}

impl Provider for Registry {
    fn manifest(&self, revision: Revision) -> Option<Manifest> {
        Some(Manifest::new("registry", self.capabilities(revision)))
    }

    async fn call(&self, call: Call) -> Result<Reply, Error> {
        let kind = match call.method() {
            CallTool::METHOD => Kind::Tool,
            GetPrompt::METHOD => Kind::Prompt,
            ReadResource::METHOD => Kind::Resource,
            method => {
                return self.page(
                    Kind::listed_by(method).ok_or_else(|| Error::method_not_found(method))?,
                    &call,
                );
            }
        };
        let id = subject(kind, call.params())?;
        let entry = self.resolve(kind, &id, call.revision()).ok_or_else(|| unknown(kind, &id))?;
        entry.call(call.into_context()).await
    }

    async fn find(&self, kind: Kind, id: &str, cx: &Context) -> Result<Option<Payload>, Error> {
        Ok(self.get(kind, id, cx.revision()).map(|entry| entry.definition.clone()))
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry").finish_non_exhaustive()
    }
}
