//! One version of the lock file, with what the server has been seen to list since it was read.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use mcp_extend::Payload;
use tokio::time::Instant;

use super::Lock;
use crate::common::{fingerprint::Key, lock, readable::readable};

/// How long calls rely on a caller's list, unless a change is announced or seen.
const REMEMBER: Duration = Duration::from_secs(10);
const REMEMBERED_BYTES: u64 = 8 << 20;
/// The most names that are kept in order to warn of each only once.
const MOST_WARNINGS: usize = 10_000;

pub(super) struct Pinned {
    tools: HashMap<String, Tool>,
    /// For each caller, which tools were listed as pinned, by [`Tool::index`].
    listings: moka::sync::Cache<Key, (Instant, Arc<[bool]>)>,
    warned: Mutex<HashSet<String>>,
}

pub(super) struct Tool {
    index: usize,
    definitions: Vec<Payload>,
    /// The text in which the server last gave one of them. Comparing text is far cheaper.
    known_text: Mutex<String>,
    /// The last list that had the tool had another definition.
    is_changed: AtomicBool,
}

impl Pinned {
    pub(super) fn new(lock: Lock) -> Self {
        let tools = lock.tools.into_iter().enumerate().map(|(index, (name, definitions))| {
            let (known_text, is_changed) = Default::default();
            (name, Tool { index, definitions, known_text, is_changed })
        });
        let listings = moka::sync::Cache::builder()
            .max_capacity(REMEMBERED_BYTES)
            .weigher(|_, (_, passed): &(_, Arc<[bool]>)| {
                (passed.len() + 256).try_into().unwrap_or(u32::MAX)
            })
            .time_to_live(REMEMBER)
            .build();
        Self { tools: tools.collect(), listings, warned: Mutex::default() }
    }

    pub(super) fn get(&self, name: &str) -> Option<&Tool> {
        self.tools.get(name)
    }

    /// Whether a listed definition is pinned. One that is not is noted, and logged once.
    pub(super) fn admits(&self, definition: &Payload) -> bool {
        let name = definition["name"].as_str().unwrap_or_default();
        let tool = self.get(&name);
        let is_pinned = tool.is_some_and(|tool| tool.has(definition));
        if let Some(tool) = tool {
            tool.is_changed.store(!is_pinned, Ordering::Relaxed);
        }
        if !is_pinned {
            let (name, mut warned) =
                (name.chars().take(256).collect::<String>(), lock(&self.warned));
            if warned.len() < MOST_WARNINGS && warned.insert(name.clone()) {
                let (name, state) =
                    (readable(&name.into()), tool.map_or("is new", |_| "has changed"));
                tracing::warn!("the tool {name} {state}, and is withheld until it is pinned");
            }
        }
        is_pinned
    }

    /// Whether a recent list of this caller's had the tool as pinned, and no later list differs.
    pub(super) fn vouches_for(&self, tool: &Tool, caller: &Key) -> bool {
        let listing = self.listings.get(caller).filter(|(listed, _)| listed.elapsed() < REMEMBER);
        !tool.is_changed() && listing.is_some_and(|(_, passed)| passed[tool.index])
    }

    pub(super) fn remember<'a>(&self, caller: Key, names: impl Iterator<Item = &'a str>) {
        let mut passed = vec![false; self.tools.len()];
        for tool in names.filter_map(|name| self.get(name)) {
            passed[tool.index] = true;
        }
        self.listings.insert(caller, (Instant::now(), passed.into()));
    }
}

impl Tool {
    pub(super) fn is_changed(&self) -> bool {
        self.is_changed.load(Ordering::Relaxed)
    }

    fn has(&self, definition: &Payload) -> bool {
        let (text, mut known_text) = (definition.to_json(), lock(&self.known_text));
        if *known_text == text {
            return true;
        }
        let is_pinned = self.definitions.contains(definition);
        if is_pinned {
            *known_text = text.into_owned();
        }
        is_pinned
    }
}
