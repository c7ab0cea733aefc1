//! The tools that each caller sees.

use std::{collections::HashMap, sync::Arc, time::Duration};

use mcp_extend::{Context, Error, Kind, Payload};
use moka::policy::EvictionPolicy;
use tokio::time::Instant;

use super::schema::Schema;
use crate::common::{
    changes::Changes,
    fingerprint::{Fingerprint, Key},
};

pub(super) struct Tool {
    pub(super) input: Schema,
    pub(super) output: Option<Schema>,
}

struct Catalog {
    tools: HashMap<String, Arc<Tool>>,
    bytes: usize,
    listed: Instant,
}

pub(super) struct Catalogs {
    catalogs: moka::sync::Cache<Key, Arc<Catalog>>,
    changes: Changes,
    remember: Duration,
}

impl Catalogs {
    pub(super) fn new(changes: Changes, remember: Duration) -> Self {
        let catalogs = moka::sync::Cache::builder()
            .max_capacity(32 << 20)
            .weigher(|_, it: &Arc<Catalog>| (it.bytes + 1024).try_into().unwrap_or(u32::MAX))
            .eviction_policy(EvictionPolicy::lru())
            .time_to_idle(Duration::from_secs(600))
            .build();
        Self { catalogs, changes, remember }
    }

    fn key(&self, cx: &Context) -> Key {
        Fingerprint::new(cx, self.changes.generation(cx.method())).finish()
    }

    pub(super) fn recall(&self, cx: &Context, name: &str) -> Option<Arc<Tool>> {
        let catalog = self.catalogs.get(&self.key(cx))?;
        catalog.tools.get(name).filter(|_| catalog.listed.elapsed() < self.remember).cloned()
    }

    pub(super) async fn fetch(&self, cx: &Context, name: &str) -> Result<Option<Arc<Tool>>, Error> {
        let key = self.key(cx);
        let listed = cx.list(Kind::Tool).await?;
        // In reverse, so that of two with one name the first stays.
        let tools = listed.iter().rev().filter_map(|tool| {
            let output = Some(&tool["outputSchema"]).filter(|schema| !schema.is_null());
            let schemas =
                Tool { input: Schema::new(&tool["inputSchema"]), output: output.map(Schema::new) };
            Some((tool["name"].as_str()?.into_owned(), Arc::new(schemas)))
        });
        let bytes = listed.iter().map(Payload::json_len).sum();
        let catalog = Catalog { tools: tools.collect(), bytes, listed: Instant::now() };
        let tool = catalog.tools.get(name).cloned();
        self.catalogs.insert(key, Arc::new(catalog));
        Ok(tool)
    }
}
