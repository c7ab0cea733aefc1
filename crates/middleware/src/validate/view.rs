//! Which list of tools applies to a call.
//!
//! A server may choose the list by any header or `_meta` key, yet many of those differ with each
//! call and choose nothing. So a call with other details than before has the tools listed again, and
//! if the list is the same, those details count no longer.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    sync::LazyLock,
    time::Duration,
};

use mcp_extend::Context;
use tokio::time::Instant;

use crate::common::fingerprint::{self, Fingerprint, Key};

const MAX_DETAILS: usize = 64;
const MAX_LISTINGS: usize = 16;

/// How long a list that was read again before a refusal, and had not changed, stands undoubted.
const CONFIRMED_FOR: Duration = Duration::from_secs(1);

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// The hashes of the names and values of a call's headers and `_meta`, other than the protocol's.
pub(super) struct Details(Vec<(u64, u64)>);

impl Details {
    /// Also gives the key of the call's view, which covers all that always counts.
    pub(super) fn of(cx: &Context, generation: u64) -> (Key, Self) {
        let (mut print, mut details) = (Fingerprint::of_peer(cx, generation), Vec::new());
        fingerprint::for_each_selector(cx, |place, name, value| {
            let is_protocol =
                name.starts_with("io.modelcontextprotocol/") || name.starts_with("mcp-");
            if is_protocol || details.len() == MAX_DETAILS {
                print.add(place, name).add("value", value);
            } else {
                details.push((HASHER.hash_one((place, name)), HASHER.hash_one(value)));
            }
        });
        (print.finish(), Self(details))
    }

    /// The names that only one of the two has, or has with another value.
    fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = u64> {
        let ours = self.0.iter().filter(|detail| !other.0.contains(detail));
        let theirs = other.0.iter().filter(|detail| !self.0.contains(detail));
        ours.chain(theirs).map(|(name, _)| *name)
    }
}

struct Listing {
    details: Details,
    digest: Key,
    time: Instant,
}

/// What is known of the lists of one caller, until the tools change.
#[derive(Default)]
pub(super) struct View {
    /// Oldest first.
    listings: Vec<Listing>,
    /// The names of the details that have been seen to choose nothing.
    incidental: HashSet<u64>,
    confirmed: Option<Instant>,
}

impl View {
    fn applies(&self, listing: &Listing, details: &Details) -> bool {
        listing.details.differences(details).all(|name| self.incidental.contains(&name))
    }

    /// The digest of the list for a call with these details, if it is younger than `age`.
    pub(super) fn find(&self, details: &Details, age: Duration) -> Option<Key> {
        let listing = self.listings.iter().rfind(|listing| self.applies(listing, details))?;
        (listing.time.elapsed() < age).then_some(listing.digest)
    }

    pub(super) fn was_just_confirmed(&self) -> bool {
        self.confirmed.is_some_and(|time| time.elapsed() < CONFIRMED_FOR)
    }

    pub(super) fn record(&mut self, details: Details, digest: Key, is_confirmation: bool) {
        // A detail that was taken to choose nothing may be what made this list differ.
        let has_changed = |it: &Listing| it.digest != digest && self.applies(it, &details);
        if self.listings.iter().any(has_changed) || self.incidental.len() > MAX_DETAILS * 2 {
            self.incidental.clear();
            self.listings.clear();
        }
        if let Some(same) = self.listings.iter().position(|listing| listing.digest == digest) {
            self.incidental.extend(self.listings.remove(same).details.differences(&details));
        } else if self.listings.len() == MAX_LISTINGS {
            self.listings.remove(0);
        }
        let time = Instant::now();
        self.listings.push(Listing { details, digest, time });
        if is_confirmation {
            self.confirmed = Some(time);
        }
    }
}
