//! The upstream's definitions, so that finding one does not cost a listing.
//!
//! They come from the lists that callers ask for, or else from one listing that all lookups share.
//! A change notification and a restart drop them, and a caller's listing replaces them, so what is
//! found here is never older than what a caller has been told.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use tokio::{
    sync::OnceCell,
    time::{Instant, timeout},
};

use crate::{
    base::{Error, Payload, key, lock},
    call::{Context, is_call_tag, provider::KnownOnly},
    protocol::Kind,
};

/// How long a definition is trusted, since an upstream may change its lists without saying so.
const LIFETIME: Duration = Duration::from_secs(60);
/// A name that is not listed may have been added since. It causes a listing at most this often.
const MISS_INTERVAL: Duration = Duration::from_secs(2);
/// How long a lookup waits for a listing if it has an expired definition to fall back on.
const REFRESH_WAIT: Duration = Duration::from_secs(1);
const MAX_VIEWS: usize = 64;

/// A list, and the selector of the callers who see it that way.
type ViewKey = (Kind, String);

#[derive(Default)]
pub(super) struct Catalog(Mutex<State>);

#[derive(Default)]
struct State {
    views: HashMap<ViewKey, Arc<View>>,
    /// Counts the changes, so that a list that was on its way during one is not kept.
    generation: u64,
}

struct View {
    made: Instant,
    list: OnceCell<Arc<List>>,
    /// The list of the view that this one replaced. It is too old, but no change was announced.
    expired: Option<Arc<List>>,
}

/// Pages as they came. They are parsed only when a definition is looked up.
struct List {
    kind: Kind,
    pages: Vec<Payload>,
    /// The cursor of the page that no caller has asked for yet.
    next_cursor: Option<String>,
    by_id: OnceLock<HashMap<String, Payload>>,
}

impl List {
    fn get(&self, id: &str) -> Option<Payload> {
        let index = || {
            let entries = self.pages.iter().flat_map(Payload::items);
            let named = |it: &Payload| Some((it[self.kind.id_key()].as_str()?.into(), it.clone()));
            entries.filter_map(named).collect()
        };
        self.by_id.get_or_init(index).get(id).cloned()
    }
}

/// A caller's request for one page.
pub(super) struct Listing<'a> {
    catalog: &'a Catalog,
    key: ViewKey,
    cursor: Option<String>,
    generation: u64,
}

impl Listing<'_> {
    pub(super) fn record(self, page: &Payload) {
        let Self { catalog, key, cursor, generation } = self;
        let mut state = lock(&catalog.0);
        let earlier = state.views.remove(&key);
        let earlier = earlier.as_ref().and_then(|view| view.list.get());
        let mut pages = match earlier.filter(|list| list.next_cursor == cursor) {
            _ if state.generation != generation => return,
            _ if cursor.is_none() => Vec::new(),
            Some(list) => list.pages.clone(),
            None => return,
        };
        let kind = key.0;
        pages.push(page[kind.list_key()].share_text());
        let next_cursor = page["nextCursor"].as_str().map(String::from);
        let list = Arc::new(List { kind, pages, next_cursor, by_id: OnceLock::new() });
        state.insert(key, OnceCell::new_with(Some(list)), None);
    }
}

impl State {
    fn insert(
        &mut self,
        key: ViewKey,
        list: OnceCell<Arc<List>>,
        expired: Option<Arc<List>>,
    ) -> Arc<View> {
        if self.views.len() >= MAX_VIEWS {
            let oldest =
                self.views.iter().min_by_key(|(_, view)| view.made).map(|(key, _)| key.clone());
            oldest.and_then(|key| self.views.remove(&key));
        }
        let view = Arc::new(View { made: Instant::now(), list, expired });
        self.views.insert(key, view.clone());
        view
    }
}

impl Catalog {
    pub(super) fn forget(&self) {
        let mut state = lock(&self.0);
        state.views.clear();
        state.generation += 1;
    }

    pub(super) fn watch_listing(&self, kind: Kind, cx: &Context) -> Listing<'_> {
        let cursor = cx.params()["cursor"].as_str().map(String::from);
        Listing {
            catalog: self,
            key: (kind, selector(cx)),
            cursor,
            generation: lock(&self.0).generation,
        }
    }

    pub(super) async fn find<F: Future<Output = Result<Vec<Payload>, Error>>>(
        &self,
        kind: Kind,
        id: &str,
        cx: &Context,
        list: impl Fn() -> F,
    ) -> Result<Option<Payload>, Error> {
        let key = (kind, selector(cx));
        let view = loop {
            let seen = lock(&self.0).views.get(&key).cloned();
            let known =
                seen.as_ref().and_then(|view| Some((view.list.get()?, view.made.elapsed())));
            let found = known.and_then(|(list, _)| list.get(id));
            let is_current = known.is_some_and(|(list, age)| match found {
                Some(_) => age < LIFETIME,
                None => age < MISS_INTERVAL && list.next_cursor.is_none(),
            });
            if is_current || cx.extensions().get::<KnownOnly>().is_some() {
                return Ok(found);
            }
            let (expired, mut state) = (known.map(|(list, _)| list.clone()), lock(&self.0));
            match state.views.get(&key) {
                Some(view) if !view.list.initialized() => break view.clone(),
                // Another lookup has listed meanwhile.
                Some(view)
                    if !seen.is_some_and(|seen| Arc::ptr_eq(&seen, view)) || expired.is_none() => {}
                _ => break state.insert(key.clone(), OnceCell::new(), expired),
            }
        };
        let fetch = || async {
            let pages = vec![list().await?.into()];
            Ok::<_, Error>(Arc::new(List {
                kind,
                pages,
                next_cursor: None,
                by_id: OnceLock::new(),
            }))
        };
        let fetched = view.list.get_or_try_init(fetch);
        match view.expired.as_ref().and_then(|list| list.get(id)) {
            // A busy or failing upstream must not cost a call whose definition we have.
            Some(expired) => match Box::pin(timeout(REFRESH_WAIT, fetched)).await {
                Ok(Ok(list)) => Ok(list.get(id)),
                _ => Ok(Some(expired)),
            },
            None => Ok(fetched.await?.get(id)),
        }
    }
}

/// All that the upstream may choose a list by: the caller's capabilities, and each `_meta` entry that
/// is not about one call. Callers share a list only if the upstream could not tell them apart.
fn selector(cx: &Context) -> String {
    let mut selector = cx.peer().capabilities().to_json().into_owned();
    for (name, value) in cx.meta().members().filter(|(name, _)| may_select(name)) {
        selector.extend(["\0", &name, "\0", &value.to_json()]);
    }
    selector
}

fn may_select(name: &str) -> bool {
    if name.starts_with("io.modelcontextprotocol/") {
        let related_task = "io.modelcontextprotocol/related-task";
        return ![&*key::VERSION, &key::CLIENT_CAPABILITIES, &key::LOG_LEVEL, related_task]
            .contains(&name);
    }
    name != "baggage" && !is_call_tag(name)
}
