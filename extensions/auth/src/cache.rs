//! Tokens that have passed, so that each is checked once and not with every request.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, Weak},
    time::{Duration, SystemTime},
};

use mcp_extend::Caller;
use moka::policy::EvictionPolicy;
use tokio::time::Instant;

use crate::jwt::Key;

const CAPACITY_BYTES: u64 = 32 << 20;
/// About what an entry takes besides its token and claims.
const ENTRY_BYTES: usize = 512;
/// When an entry gives its memory back. Whether it still counts is decided at each use.
const RETENTION: Duration = Duration::from_secs(3600);

/// Entries are found by a hash with a secret key. A guess is therefore never compared with a real
/// token, and the time that a request takes tells nothing about one.
pub(crate) struct Cache {
    hasher: RandomState,
    entries: moka::sync::Cache<u64, Arc<Entry>>,
}

struct Entry {
    token: Box<[u8]>,
    caller: Caller,
    proof: Proof,
}

/// What a token was accepted on.
pub(crate) enum Proof {
    /// A signature, which counts while the issuer publishes the key.
    Signature(Weak<Key>),
    /// The word of the issuer or of the application's verifier, which may change.
    Answer { stale_at: Instant },
}

pub(crate) enum Lookup {
    Valid(Caller),
    /// The token has passed before, and must be checked again.
    Stale,
    Unknown,
}

impl Cache {
    pub(crate) fn new() -> Self {
        let entries = moka::sync::Cache::builder()
            .max_capacity(CAPACITY_BYTES)
            .weigher(|_, entry: &Arc<Entry>| {
                let bytes = ENTRY_BYTES + entry.token.len() + entry.caller.claims().json_len();
                bytes.try_into().unwrap_or(u32::MAX)
            })
            .eviction_policy(EvictionPolicy::lru())
            .time_to_live(RETENTION)
            .build();
        Self { hasher: RandomState::new(), entries }
    }

    pub(crate) fn get(&self, token: &[u8]) -> Lookup {
        let entry = self.entries.get(&self.hasher.hash_one(token));
        let Some(entry) = entry.filter(|entry| *entry.token == *token) else {
            return Lookup::Unknown;
        };
        let proof_holds = match &entry.proof {
            Proof::Signature(key) => key.strong_count() > 0,
            Proof::Answer { stale_at } => Instant::now() < *stale_at,
        };
        if proof_holds && entry.caller.expiry().is_some_and(|it| SystemTime::now() < it) {
            Lookup::Valid(entry.caller.clone())
        } else {
            Lookup::Stale
        }
    }

    pub(crate) fn insert(&self, token: &[u8], caller: Caller, proof: Proof) {
        let entry = Entry { token: token.into(), caller, proof };
        self.entries.insert(self.hasher.hash_one(token), Arc::new(entry));
    }

    pub(crate) fn remove(&self, token: &[u8]) {
        self.entries.invalidate(&self.hasher.hash_one(token));
    }
}
