//! Answers repeated reads from memory, for as long as their `ttlMs` allows.
//!
//! It suits a client, and a server or proxy in front of something slow. It is an extension, since it
//! works on both chains: it answers on one, and sees change notifications on the other. It is not
//! advertised.
//!
//! ```
//! use mcp_extend::Client;
//! use mcp_extend_middleware::cache::Cache;
//!
//! Client::builder("host", "1.0").extension(Cache::new().max_bytes(8 << 20)).build()?;
//! # Ok::<(), mcp_extend::BuildError>(())
//! ```
//!
//! **Kept** are complete results of the four lists, `resources/read`, `server/discover` and the
//! methods that you [name](Cache::method), whole. A hit states the `ttlMs` that is left. Errors,
//! `input_required`, requests that carry input or request state, and subrequests are never cached.
//!
//! **An entry serves** only a request with the same method, params, caller, scopes, claims,
//! connection, protocol version, capabilities, `_meta` and HTTP headers, apart from progress
//! tokens, log levels and trace ids. That holds for `public` results too. Anonymous callers on
//! stateless HTTP cannot be told apart, so for them only `public` results are kept. One client is
//! one caller: where it acts for several people, cache on the server that knows them.
//!
//! **A change notification** drops all entries about its subject: tools, prompts or resources. It
//! does so also when no caller listens for it. A result that was on its way at that moment is not
//! served again. On 2026-07-28 a server announces changes only to a client that
//! [listens](mcp_extend::Client::listen); for any other, `ttlMs` is all that it promises.
//!
//! A server adds its [`cache_lists`](mcp_extend::Builder::cache_lists) hint after all layers, so
//! its own cache sees only the hints of handlers and providers.

use std::{collections::HashSet, sync::Arc, time::Duration};

use mcp_extend::{
    Call, Client, Error, Extension, Kind, Layer, Middleware, Next, Payload, Reply, Request, Server,
    Setup, SetupError,
    method::{Discover, ReadResource},
};
use moka::policy::EvictionPolicy;
use tokio::time::Instant;

use crate::common::{
    changes::Changes,
    fingerprint::{Fingerprint, Key},
    is_input_round,
};

const ID: &str = "mcp-extend/cache";

/// The extension. Its layers are `mcp-extend/cache#results` and `#changes`. See the [module](self).
#[derive(Debug, Clone)]
#[must_use]
pub struct Cache {
    max_bytes: u64,
    default_ttl: Duration,
    max_ttl: Duration,
    methods: HashSet<String>,
}

impl Cache {
    /// A cache that keeps only what a result's own hints allow.
    pub fn new() -> Self {
        let lists = Kind::all().map(Kind::list_method);
        let methods = lists.chain([ReadResource::METHOD, Discover::METHOD]);
        Self {
            max_bytes: 32 << 20,
            default_ttl: Duration::ZERO,
            max_ttl: Duration::from_secs(3600),
            methods: methods.map(String::from).collect(),
        }
    }

    /// How much JSON to keep. The least recently used goes first. The default is 32 MiB.
    pub fn max_bytes(mut self, bytes: u64) -> Self {
        self.max_bytes = bytes;
        self
    }

    /// How long to keep a result without `ttlMs`, as servers before 2026-07-28 send them. By
    /// default it is not kept.
    pub fn default_ttl(mut self, ttl: Duration) -> Self {
        self.default_ttl = ttl;
        self
    }

    /// The longest that anything is kept. The default is one hour, and the most is a year.
    pub fn max_ttl(mut self, ttl: Duration) -> Self {
        self.max_ttl = ttl.min(Duration::from_secs(365 * 24 * 3600));
        self
    }

    /// Also caches a method that only reads, such as `skills/list`.
    pub fn method(mut self, method: impl Into<String>) -> Self {
        self.methods.insert(method.into());
        self
    }

    fn layer(mut self, changes: Changes) -> Layer {
        let entries = moka::sync::Cache::builder()
            .max_capacity(self.max_bytes)
            .weigher(|_, entry: &Arc<Entry>| entry.bytes.try_into().unwrap_or(u32::MAX))
            // Counting uses would favour the entries that a change has made unreachable.
            .eviction_policy(EvictionPolicy::lru())
            .time_to_live(self.max_ttl)
            .build();
        let methods = std::mem::take(&mut self.methods);
        let layer = Layer::new(Results { options: self, changes, entries });
        methods.into_iter().fold(layer, Layer::only_named)
    }

    fn ttl(&self, reply: &Reply) -> Duration {
        let stated = |ttl: &Payload| Duration::from_millis(ttl.as_f64().unwrap_or(0.0) as u64);
        reply.get("ttlMs").map_or(self.default_ttl, stated).min(self.max_ttl)
    }
}

impl Default for Cache {
    fn default() -> Self {
        Self::new()
    }
}

impl Extension<Server> for Cache {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        let changes = Changes::of_server(setup);
        setup.receiving("results", self.layer(changes));
        Ok(())
    }
}

impl Extension<Client> for Cache {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Client>) -> Result<(), SetupError> {
        let changes = Changes::of_client(setup);
        setup.sending("results", self.layer(changes));
        Ok(())
    }
}

struct Results {
    options: Cache,
    changes: Changes,
    entries: moka::sync::Cache<Key, Arc<Entry>>,
}

struct Entry {
    reply: Reply,
    expires: Instant,
    /// With the key and the table's own records.
    bytes: usize,
}

impl Results {
    fn key(&self, call: &Call) -> Key {
        let mut print = Fingerprint::new(call, self.changes.generation(call.method()), |_| false);
        print.add("method", call.method());
        for (name, value) in call.params().iter_members().filter(|(name, _)| name != "_meta") {
            print.add("param", &*name).add("value", &*value.to_json());
        }
        print.finish()
    }

    fn fresh(&self, key: &Key) -> Option<Reply> {
        let entry = self.entries.get(key)?;
        let left = entry.expires.saturating_duration_since(Instant::now());
        if left.is_zero() {
            self.entries.invalidate(key);
            return None;
        }
        let mut reply = entry.reply.clone();
        if reply.get("ttlMs").is_some() {
            reply.set_ttl(left);
        }
        Some(reply)
    }

    fn keep(&self, key: Key, reply: &Reply, ttl: Duration) {
        let bytes = reply.json_len() + 256;
        if bytes as u64 > self.options.max_bytes {
            return;
        }
        let entry = Entry { reply: reply.compacted(), expires: Instant::now() + ttl, bytes };
        self.entries.insert(key, Arc::new(entry));
    }
}

impl Middleware for Results {
    async fn call(&self, call: Call, next: Next) -> Result<Reply, Error> {
        if call.is_notification() || call.is_subrequest() || is_input_round(&call) {
            return next.run(call).await;
        }
        // Taken before the call, so that a change during it leaves its result out of reach.
        let key = self.key(&call);
        if let Some(reply) = self.fresh(&key) {
            return Ok(reply);
        }
        let is_known = call.caller().is_some() || call.peer().connection_id().is_some();
        let reply = next.run(call).await?;
        let ttl = self.options.ttl(&reply);
        let is_sound = reply.is_complete() && reply["isError"].as_bool() != Some(true);
        if is_sound && !ttl.is_zero() && (is_known || reply["cacheScope"] == "public") {
            self.keep(key, &reply, ttl);
        }
        Ok(reply)
    }
}
