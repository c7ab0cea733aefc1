//! The layers that bound or spare work.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    num::{NonZeroU64, NonZeroUsize},
    time::Duration,
};

use anyhow::Result;
use mcp_extend::{Builder, Server};
use mcp_extend_middleware::{cache, concurrency_limit, rate_limit, retry, size_limit, timeout};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Apply, Place, Section};

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct Millis(NonZeroU64);

impl From<Millis> for Duration {
    fn from(Millis(millis): Millis) -> Self {
        Self::from_millis(millis.get())
    }
}

/// The limits of one kind that are in force, by the names of their layers.
pub(super) type InForce<L> = RefCell<BTreeMap<String, L>>;

/// Has `layer` take over from the one of its name, and puts it in that one's place.
fn take_over<L: Clone>(
    layer: L,
    replace: fn(L, &L) -> L,
    all: &InForce<L>,
    place: &Place<'_>,
) -> L {
    let mut all = all.borrow_mut();
    let layer = layer.with(all.get(place.name), replace);
    if !place.is_trial {
        all.insert(place.name.to_owned(), layer.clone());
    }
    layer
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Timeout {
    limit_ms: Millis,
    #[serde(default)]
    methods: BTreeMap<String, Millis>,
}

impl Section for Timeout {
    fn add(&self, server: Builder<Server>, place: &Place<'_>) -> Result<Builder<Server>> {
        let layer = timeout::Timeout::new(self.limit_ms.into())
            .with(&self.methods, |layer, (method, &limit)| layer.method(method, limit.into()));
        Ok(server.receiving(place.name, layer))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SizeLimit {
    bytes: usize,
    #[serde(default)]
    methods: BTreeMap<String, usize>,
}

impl Section for SizeLimit {
    fn add(&self, server: Builder<Server>, place: &Place<'_>) -> Result<Builder<Server>> {
        let layer = size_limit::SizeLimit::new(self.bytes)
            .with(&self.methods, |layer, (method, &bytes)| layer.method(method, bytes));
        Ok(server.receiving(place.name, layer))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ConcurrencyLimit {
    slots: usize,
    #[serde(default)]
    per_caller: bool,
    queue: Option<usize>,
    #[serde(default)]
    exempt: Vec<String>,
}

impl Section for ConcurrencyLimit {
    fn add(&self, server: Builder<Server>, place: &Place<'_>) -> Result<Builder<Server>> {
        use concurrency_limit::ConcurrencyLimit as Layer;
        let layer = if self.per_caller { Layer::per_caller } else { Layer::new }(self.slots);
        let layer = layer.with(self.queue, Layer::queue).with(&self.exempt, Layer::exempt);
        let layer =
            take_over(layer, Layer::replacing, &place.config.lasting.concurrency_limits, place);
        Ok(server.receiving(place.name, layer))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RateLimit {
    calls: u32,
    period_ms: Millis,
    max_callers: Option<usize>,
    #[serde(default)]
    methods: BTreeMap<String, Rate>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Rate {
    calls: u32,
    period_ms: Millis,
}

impl Section for RateLimit {
    fn add(&self, server: Builder<Server>, place: &Place<'_>) -> Result<Builder<Server>> {
        let layer = rate_limit::RateLimit::new(self.calls, self.period_ms.into())
            .with(self.max_callers, rate_limit::RateLimit::max_callers)
            .with(&self.methods, |layer, (method, rate)| {
                layer.method(method, rate.calls, rate.period_ms.into())
            });
        let in_force = &place.config.lasting.rate_limits;
        let layer = take_over(layer, rate_limit::RateLimit::replacing, in_force, place);
        Ok(server.receiving(place.name, layer))
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Retry {
    attempts: Option<NonZeroUsize>,
    backoff_ms: Option<(Millis, Millis)>,
    tools: Vec<String>,
    methods: Vec<String>,
}

impl Section for Retry {
    fn add(&self, server: Builder<Server>, place: &Place<'_>) -> Result<Builder<Server>> {
        let layer = retry::Retry::new()
            .with(self.attempts.map(usize::from), retry::Retry::attempts)
            .with(self.backoff_ms, |layer, (first, longest)| {
                layer.backoff(first.into(), longest.into())
            })
            .with(&self.tools, retry::Retry::tool)
            .with(&self.methods, retry::Retry::method);
        Ok(server.receiving(place.name, layer))
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Cache {
    max_bytes: Option<u64>,
    default_ttl_ms: Option<Millis>,
    max_ttl_ms: Option<Millis>,
    methods: Vec<String>,
}

impl Section for Cache {
    fn add(&self, server: Builder<Server>, _: &Place<'_>) -> Result<Builder<Server>> {
        let cache = cache::Cache::new()
            .with(self.max_bytes, cache::Cache::max_bytes)
            .with(self.default_ttl_ms.map(Duration::from), cache::Cache::default_ttl)
            .with(self.max_ttl_ms.map(Duration::from), cache::Cache::max_ttl)
            .with(&self.methods, cache::Cache::method);
        Ok(server.extension(cache))
    }
}
