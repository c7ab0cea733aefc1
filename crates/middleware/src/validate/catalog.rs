//! The tools that each caller sees. They are listed once for all its calls, and callers who see the
//! same list share one copy.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use mcp_extend::{
    Call, Error, Kind, Next, Payload, Reply, Request, is_call_tag, method::ListTools,
};
use moka::{policy::EvictionPolicy, sync::Cache};
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::schema::Schema;
use crate::common::{
    changes::Changes,
    fingerprint::{Fingerprint, Key},
    lock,
};

const MAX_BYTES: u64 = 32 << 20;
const MAX_VIEWS: u64 = 10_000;
const IDLE: Duration = Duration::from_secs(600);

/// How long a list that was read again before a refusal, and had not changed, stands undoubted.
const CONFIRMED_FOR: Duration = Duration::from_secs(1);

pub(super) struct Tool {
    pub(super) input: Arc<Schema>,
    pub(super) output: Option<Arc<Schema>>,
}

pub(super) struct Catalog {
    pub(super) tools: HashMap<String, Tool>,
    digest: Key,
    bytes: usize,
}

/// A catalog as one call got it.
pub(super) struct Listed {
    pub(super) catalog: Arc<Catalog>,
    /// It was listed for this very call.
    pub(super) is_fresh: bool,
}

/// What is known of the list for one caller with one set of headers and `_meta`, until the tools change.
#[derive(Default)]
struct View {
    latest: Mutex<Option<Listing>>,
    /// Held while listing, so that a burst of calls lists once.
    turn: tokio::sync::Mutex<()>,
}

struct Listing {
    /// Weak, so that only `Catalogs::catalogs` decides how much memory catalogs take.
    catalog: Weak<Catalog>,
    time: Instant,
    /// It was read again before a refusal, and had not changed.
    is_confirmed: bool,
}

/// In the typed map of a list that is made for a check. It collects the tools as they pass the layer
/// that checks, before any layer further out can rename them.
#[derive(Clone)]
struct Seen {
    /// The address of that layer's `Catalogs`. A mounted server may have such a layer too.
    by: usize,
    pages: Arc<Mutex<Vec<Payload>>>,
}

pub(super) struct Catalogs {
    views: Cache<Key, Arc<View>>,
    /// By their digests.
    catalogs: Cache<Key, Arc<Catalog>>,
    changes: Changes,
    remember: Duration,
    /// The application's own headers and `_meta` keys that choose no list.
    per_call: Vec<String>,
}

impl Catalogs {
    pub(super) fn new(changes: Changes, remember: Duration, per_call: Vec<String>) -> Self {
        let lru = EvictionPolicy::lru;
        let views = Cache::builder().max_capacity(MAX_VIEWS).eviction_policy(lru());
        let catalogs = Cache::builder()
            .max_capacity(MAX_BYTES)
            .weigher(|_, it: &Arc<Catalog>| (it.bytes + 1024).try_into().unwrap_or(u32::MAX))
            .eviction_policy(lru());
        let (views, catalogs) = (views.time_to_idle(IDLE), catalogs.time_to_idle(IDLE));
        Self { views: views.build(), catalogs: catalogs.build(), changes, remember, per_call }
    }

    /// The caller's tools. `doubted` is a catalog by which the call would be refused; in its place
    /// they are listed afresh, unless that has just been tried in vain.
    pub(super) async fn get(&self, cx: &Call, doubted: Option<&Catalog>) -> Result<Listed, Error> {
        let is_per_call = |name: &str| {
            is_call_tag(name) || self.per_call.iter().any(|it| it.eq_ignore_ascii_case(name))
        };
        let generation = self.changes.generation(ListTools::METHOD);
        let key = Fingerprint::new(cx, generation, is_per_call).finish();
        let view = self.views.get_with(key, Arc::default);
        let is_doubted = |catalog: &Catalog| doubted.is_some_and(|it| it.digest == catalog.digest);
        let remembered = || {
            let latest = lock(&view.latest);
            let listing = latest.as_ref()?;
            let (catalog, age) = (listing.catalog.upgrade()?, listing.time.elapsed());
            let is_sure = !is_doubted(&catalog) || (listing.is_confirmed && age < CONFIRMED_FOR);
            (is_sure && age < self.remember).then_some(Listed { catalog, is_fresh: false })
        };
        if let Some(listed) = remembered() {
            return Ok(listed);
        }
        let _turn = if self.remember.is_zero() { None } else { Some(view.turn.lock().await) };
        if let Some(listed) = remembered() {
            return Ok(listed);
        }
        let catalog = self.intern(&Box::pin(self.list(cx)).await?);
        *lock(&view.latest) = Some(Listing {
            catalog: Arc::downgrade(&catalog),
            time: Instant::now(),
            is_confirmed: is_doubted(&catalog),
        });
        Ok(Listed { catalog, is_fresh: true })
    }

    /// The tools as this layer's place in the chain has them, and then those that others add.
    async fn list(&self, call: &Call) -> Result<Vec<Payload>, Error> {
        let (seen, mut probe) = (Seen { by: self.address(), pages: Arc::default() }, call.clone());
        probe.extensions_mut().insert(seen.clone());
        let listed = probe.list(Kind::Tool).await?;
        let seen = std::mem::take(&mut *lock(&seen.pages));
        let mut names = HashSet::new();
        let is_new = |tool: &Payload| names.insert(tool["name"].as_str().map(String::from));
        Ok(seen.iter().flat_map(Payload::iter_items).chain(listed).filter(is_new).collect())
    }

    /// Stands around `tools/list`.
    pub(super) async fn observe(&self, call: Call, next: Next) -> Result<Reply, Error> {
        let seen = call.extensions().get::<Seen>().filter(|it| it.by == self.address()).cloned();
        let reply = next.run(call).await?;
        if let Some(seen) = seen {
            lock(&seen.pages).push(reply["tools"].clone());
        }
        Ok(reply)
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// A list that is known already keeps its compiled schemas.
    fn intern(&self, listed: &[Payload]) -> Arc<Catalog> {
        let hasher =
            listed.iter().fold(Sha256::new(), |it, tool| it.chain_update(&*tool.to_json()));
        let digest = hasher.finalize().into();
        self.catalogs.get_with(digest, || {
            let tools = listed.iter().filter_map(|tool| {
                let output = Some(&tool["outputSchema"]).filter(|schema| !schema.is_null());
                let input = Schema::new(&tool["inputSchema"]).into();
                Some((
                    tool["name"].as_str()?.into(),
                    Tool { input, output: output.map(|it| Schema::new(it).into()) },
                ))
            });
            let bytes = listed
                .iter()
                .map(|tool| tool.json_len() + size_of::<(String, Tool, Schema)>())
                .sum();
            Arc::new(Catalog { tools: tools.collect(), digest, bytes })
        })
    }
}
