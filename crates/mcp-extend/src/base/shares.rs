//! Divides something scarce among those who compete for it.

use std::{
    cell::OnceCell,
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use foldhash::HashMap;

use crate::base::{Cancellation, Error, Party, Reason, Tenant, code, lock};

/// A limit with max-min fairness. One tenant may use all of it while nobody else wants any. Once it
/// is reached, the party that holds the most gives way to one that holds less, newest permit first.
/// The tenants of one party do the same among themselves.
#[derive(Debug, Clone)]
pub(crate) struct Shares(Arc<Pool>);

#[derive(Debug)]
struct Pool {
    limit: usize,
    /// What is counted, for the refusal: "calls in flight".
    what: &'static str,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    total: usize,
    next_serial: u64,
    parties: HashMap<Party, Holding>,
}

/// Tells the tenants of one party apart.
type Connection = Option<u64>;

/// Who has a grant, and its serial number.
type Key = (Connection, u64);

/// What one party holds.
#[derive(Debug, Default)]
struct Holding {
    total: usize,
    grants: BTreeMap<Key, Grant>,
    /// Is made when the limit is first in the way, so that calls below the limit pay nothing for it.
    ranking: OnceCell<Box<Ranking>>,
}

#[derive(Debug)]
struct Grant {
    amount: usize,
    /// Ends the work that holds it.
    holder: Cancellation,
}

/// A party's tenants by how much they hold, so that a flood at the limit causes no search.
#[derive(Debug, Default)]
struct Ranking {
    of_tenants: HashMap<Connection, Rank>,
    in_order: BTreeSet<Rank>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    held: usize,
    newest: u64,
    tenant: Connection,
}

impl Shares {
    pub(crate) fn new(limit: usize, what: &'static str) -> Self {
        Self(Arc::new(Pool { limit, what, state: Mutex::default() }))
    }

    /// Takes `amount` for some work. If that work has to give way later, `holder` is cancelled with
    /// [`Reason::Displaced`].
    pub(crate) fn take(
        &self,
        tenant: &Tenant,
        amount: usize,
        holder: &Cancellation,
    ) -> Result<Permit, Error> {
        let Pool { limit, what, state } = &*self.0;
        let mut state = lock(state);
        let Some(displaced) = state.make_room(tenant, amount, *limit) else {
            return Err(Error::new(
                code::OVERLOADED,
                format!("Too many {what}: the limit is {limit}"),
            ));
        };
        let key = state.add(tenant, amount, holder);
        drop(state);
        for work in displaced {
            work.cancel(Reason::Displaced);
        }
        Ok(Permit { shares: self.clone(), party: tenant.party().clone(), key })
    }
}

impl State {
    /// Frees enough for `amount`, and gives the work that has to end for that. Frees nothing if
    /// `tenant` would then hold more than those who gave way did.
    fn make_room(
        &mut self,
        tenant: &Tenant,
        amount: usize,
        limit: usize,
    ) -> Option<Vec<Cancellation>> {
        let mut missing = (self.total + amount).saturating_sub(limit);
        if missing == 0 {
            return Some(Vec::new());
        }
        let own = self.parties.get_key_value(tenant.party());
        let wanted = own.map_or(0, |(_, holding)| holding.total) + amount;
        let mut larger: Vec<_> =
            self.parties.iter().filter(|(_, holding)| holding.total > wanted).collect();
        larger.sort_unstable_by_key(|(_, holding)| Reverse(holding.total));

        let of_others = larger.into_iter().flat_map(|(party, holding)| {
            down_to(wanted, holding.total, holding.in_order_of_loss(0)).map(move |it| (party, it))
        });
        let of_own = own.into_iter().flat_map(|(party, holding)| {
            let wanted = holding.ranking().held_by(tenant.connection()) + amount;
            holding.in_order_of_loss(wanted).map(move |it| (party, it))
        });
        let mut chosen = Vec::new();
        for (party, (key, grant)) in of_others.chain(of_own) {
            chosen.push((party.clone(), *key));
            missing = missing.saturating_sub(grant.amount);
            if missing == 0 {
                break;
            }
        }
        let free = |(party, key)| self.remove(&party, key);
        (missing == 0).then(|| chosen.into_iter().filter_map(free).collect())
    }

    fn add(&mut self, tenant: &Tenant, amount: usize, holder: &Cancellation) -> Key {
        let holding = self.parties.entry(tenant.party().clone()).or_default();
        self.next_serial += 1;
        self.total += amount;
        holding.total += amount;
        let key = (tenant.connection(), self.next_serial);
        holding.grants.insert(key, Grant { amount, holder: holder.clone() });
        if let Some(ranking) = holding.ranking.get_mut() {
            ranking.add(key, amount);
        }
        key
    }

    fn remove(&mut self, party: &Party, key @ (tenant, _): Key) -> Option<Cancellation> {
        let holding = self.parties.get_mut(party)?;
        let Grant { amount, holder } = holding.grants.remove(&key)?;
        self.total -= amount;
        holding.total -= amount;
        if holding.grants.is_empty() {
            self.parties.remove(party);
        } else if let Some(ranking) = holding.ranking.get_mut() {
            let left = ranking.remove(tenant) - amount;
            if let Some((newest, _)) = newest_first(&holding.grants, tenant).next() {
                ranking.add(*newest, left);
            }
        }
        Some(holder)
    }
}

impl Holding {
    fn ranking(&self) -> &Ranking {
        self.ranking.get_or_init(|| {
            let mut ranking = Box::<Ranking>::default();
            self.grants.iter().for_each(|(key, grant)| ranking.add(*key, grant.amount));
            ranking
        })
    }

    /// The grants that bring each tenant down to `floor`: those of the largest first, and of these
    /// the newest.
    fn in_order_of_loss(&self, floor: usize) -> impl Iterator<Item = (&Key, &Grant)> {
        let larger = self.ranking().in_order.iter().rev().take_while(move |it| it.held > floor);
        larger.flat_map(move |it| down_to(floor, it.held, newest_first(&self.grants, it.tenant)))
    }
}

impl Ranking {
    fn held_by(&self, tenant: Connection) -> usize {
        self.of_tenants.get(&tenant).map_or(0, |rank| rank.held)
    }

    /// Adds `amount` to what a tenant holds, whose newest grant this is.
    fn add(&mut self, (tenant, newest): Key, amount: usize) {
        let rank = Rank { held: self.remove(tenant) + amount, newest, tenant };
        self.of_tenants.insert(tenant, rank);
        self.in_order.insert(rank);
    }

    /// Takes a tenant out, and gives what it held.
    fn remove(&mut self, tenant: Connection) -> usize {
        let Some(rank) = self.of_tenants.remove(&tenant) else { return 0 };
        self.in_order.remove(&rank);
        rank.held
    }
}

fn newest_first(
    grants: &BTreeMap<Key, Grant>,
    tenant: Connection,
) -> impl Iterator<Item = (&Key, &Grant)> {
    grants.range((tenant, 0)..=(tenant, u64::MAX)).rev()
}

/// As many of `grants` as must go for `held` to come down to `floor`.
fn down_to<'a>(
    floor: usize,
    mut held: usize,
    grants: impl Iterator<Item = (&'a Key, &'a Grant)>,
) -> impl Iterator<Item = (&'a Key, &'a Grant)> {
    grants.take_while(move |(_, grant)| {
        let is_above = held > floor;
        held -= grant.amount;
        is_above
    })
}

/// A part of a tenant's share, which is given back on drop.
#[derive(Debug)]
pub(crate) struct Permit {
    shares: Shares,
    party: Party,
    key: Key,
}

impl Drop for Permit {
    fn drop(&mut self) {
        lock(&self.shares.0.state).remove(&self.party, self.key);
    }
}
