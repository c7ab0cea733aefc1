use std::{
    collections::{HashSet, VecDeque},
    hash::{BuildHasher, RandomState},
};

const REMEMBERED: usize = 10_000;

/// The ids that were seen last. It keeps 128-bit keyed hashes, because a server chooses the length.
#[derive(Default)]
pub(super) struct Recent {
    hashers: [RandomState; 2],
    order: VecDeque<[u64; 2]>,
    members: HashSet<[u64; 2]>,
}

impl Recent {
    /// Takes note of `id`, and tells whether it is new.
    pub(super) fn insert(&mut self, id: &str) -> bool {
        let hash = self.hashers.each_ref().map(|hasher| hasher.hash_one(id));
        if !self.members.insert(hash) {
            return false;
        }
        self.order.push_back(hash);
        if self.order.len() > REMEMBERED
            && let Some(oldest) = self.order.pop_front()
        {
            self.members.remove(&oldest);
        }
        true
    }
}
