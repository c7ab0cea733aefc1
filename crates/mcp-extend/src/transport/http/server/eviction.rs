//! Which session gives way when there are as many as there may be.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use foldhash::HashMap;
use tokio::time::Instant;

use super::session::Session;
use crate::base::{Party, Tenant};

/// How many sessions are looked at. Whoever has many of all will have many of these.
pub(super) const SAMPLE: usize = 128;
/// A client that has had its `initialize` answered comes back within this time.
const HANDSHAKE: Duration = Duration::from_secs(1);

/// What a session is doing. Those that are doing less go first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Activity {
    /// It has had nothing but its `initialize`.
    Unused,
    Idle,
    /// It has calls, whose responses nobody reads.
    Running,
    /// Its `initialize` has only just been answered.
    Opening,
    /// A client is reading one of its responses.
    Attended,
}

/// Chooses among the sessions of the caller who has the most, counting the `new` one. The anonymous
/// sessions of one machine count as one caller's.
///
/// A session that a client is reading goes only for a caller, or an anonymous connection, that would
/// still have fewer. So whoever opens sessions without end loses their own, or is refused.
pub(super) fn choose<'a>(sample: &'a [Arc<Session>], new: &Session) -> Option<&'a Arc<Session>> {
    let mut by_caller: HashMap<&Party, usize> = HashMap::default();
    let mut by_opener: HashMap<&Tenant, usize> = HashMap::default();
    for session in sample.iter().map(|session| &**session).chain([new]) {
        *by_caller.entry(session.opener.party()).or_default() += 1;
        *by_opener.entry(&session.opener).or_default() += 1;
    }
    let held = |it: &Session| (by_caller[it.opener.party()], by_opener[&it.opener]);

    let mut states: Vec<(Activity, Instant)> = sample.iter().map(|it| it.activity()).collect();
    let is_opening = |(activity, since): &(Activity, Instant)| {
        *activity == Activity::Unused && since.elapsed() < HANDSHAKE
    };
    // Sessions in the middle of a handshake are spared, unless they are so many as to be a flood.
    if states.iter().filter(|state| is_opening(state)).count() <= (sample.len() / 2).max(8) {
        for (activity, _) in states.iter_mut().filter(|state| is_opening(state)) {
            *activity = Activity::Opening;
        }
    }

    let (own_callers, own_openers) = held(new);
    let ranked = sample.iter().zip(states).filter_map(|(session, (activity, since))| {
        let (callers, openers) = held(session);
        let is_anothers = session.opener.party() != new.opener.party();
        let may_go = match activity {
            Activity::Attended if !is_anothers => openers > own_openers,
            Activity::Attended => callers > own_callers,
            _ => callers >= own_callers,
        };
        let openers = if activity == Activity::Attended { openers } else { 0 };
        may_go.then_some((
            (Reverse(callers), is_anothers, activity, Reverse(openers), since),
            session,
        ))
    });
    ranked.min_by_key(|(rank, _)| *rank).map(|(_, session)| session)
}
