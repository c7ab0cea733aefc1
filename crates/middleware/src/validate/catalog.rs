//! The tools that each caller sees. They are listed once for all its calls, and callers who see the
//! same list share one copy.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use mcp_extend::{Context, Error, Kind, Payload};
use moka::{policy::EvictionPolicy, sync::Cache};
use sha2::{Digest, Sha256};

use super::{
    schema::Schema,
    view::{Details, View},
};
use crate::common::{changes::Changes, fingerprint::Key, lock};

const MAX_BYTES: u64 = 32 << 20;
const MAX_VIEWS: u64 = 10_000;
const IDLE: Duration = Duration::from_secs(600);

pub(super) struct Tool {
    pub(super) input: Schema,
    pub(super) output: Option<Schema>,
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

#[derive(Default)]
struct Shared {
    view: Mutex<View>,
    /// Held while listing, so that a burst of calls lists once.
    turn: tokio::sync::Mutex<()>,
}

pub(super) struct Catalogs {
    views: Cache<Key, Arc<Shared>>,
    /// By their digests.
    catalogs: Cache<Key, Arc<Catalog>>,
    changes: Changes,
    remember: Duration,
}

impl Catalogs {
    pub(super) fn new(changes: Changes, remember: Duration) -> Self {
        let lru = EvictionPolicy::lru;
        let views = Cache::builder().max_capacity(MAX_VIEWS).eviction_policy(lru());
        let catalogs = Cache::builder()
            .max_capacity(MAX_BYTES)
            .weigher(|_, it: &Arc<Catalog>| (it.bytes + 1024).try_into().unwrap_or(u32::MAX))
            .eviction_policy(lru());
        let (views, catalogs) = (views.time_to_idle(IDLE), catalogs.time_to_idle(IDLE));
        Self { views: views.build(), catalogs: catalogs.build(), changes, remember }
    }

    /// The caller's tools. `doubted` is a catalog by which the call would be refused; in its place
    /// they are listed afresh, unless that has just been tried in vain.
    pub(super) async fn get(
        &self,
        cx: &Context,
        doubted: Option<&Catalog>,
    ) -> Result<Listed, Error> {
        let (key, details) = Details::of(cx, self.changes.generation(cx.method()));
        let shared = self.views.get_with(key, Arc::default);
        let is_doubted = |digest: &Key| doubted.is_some_and(|it| it.digest == *digest);
        let remembered = || {
            let view = lock(&shared.view);
            let digest = view.find(&details, self.remember)?;
            let is_usable = !is_doubted(&digest) || view.was_just_confirmed();
            let catalog = is_usable.then(|| self.catalogs.get(&digest))??;
            Some(Listed { catalog, is_fresh: false })
        };
        if let Some(listed) = remembered() {
            return Ok(listed);
        }
        let _turn = if self.remember.is_zero() { None } else { Some(shared.turn.lock().await) };
        if let Some(listed) = remembered() {
            return Ok(listed);
        }
        let catalog = self.intern(&Box::pin(cx.list(Kind::Tool)).await?);
        lock(&shared.view).record(details, catalog.digest, is_doubted(&catalog.digest));
        Ok(Listed { catalog, is_fresh: true })
    }

    /// A list that is known already keeps its compiled schemas.
    fn intern(&self, listed: &[Payload]) -> Arc<Catalog> {
        let hasher =
            listed.iter().fold(Sha256::new(), |it, tool| it.chain_update(&*tool.to_json()));
        let digest = hasher.finalize().into();
        self.catalogs.get_with(digest, || {
            // In reverse, so that of two with one name the first stays.
            let tools = listed.iter().rev().filter_map(|tool| {
                let output = Some(&tool["outputSchema"]).filter(|schema| !schema.is_null());
                let input = Schema::new(&tool["inputSchema"]);
                Some((
                    tool["name"].as_str()?.into(),
                    Tool { input, output: output.map(Schema::new) },
                ))
            });
            let bytes = listed.iter().map(Payload::json_len).sum();
            Arc::new(Catalog { tools: tools.collect(), digest, bytes })
        })
    }
}
