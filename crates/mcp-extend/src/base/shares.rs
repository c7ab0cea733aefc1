//! Divides something scarce among those who compete for it.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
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

#[derive(Debug, Default)]
struct Holding {
    total: usize,
    /// By serial number.
    grants: BTreeMap<u64, Grant>,
}

#[derive(Debug)]
struct Grant {
    amount: usize,
    /// Which of the party's tenants has it.
    connection: Option<u64>,
    /// Ends the work that holds it.
    holder: Cancellation,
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
        let serial = state.add(tenant, amount, holder);
        drop(state);
        for work in displaced {
            work.cancel(Reason::Displaced);
        }
        Ok(Permit { shares: self.clone(), party: tenant.party().clone(), serial })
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

        let mut chosen = Vec::new();
        for (party, holding) in larger {
            if missing == 0 {
                break;
            }
            let mut left = holding.total;
            for (serial, grant) in holding.in_order_of_loss(&holding.by_connection(), 0) {
                if missing == 0 || left <= wanted {
                    break;
                }
                (missing, left) = (missing.saturating_sub(grant.amount), left - grant.amount);
                chosen.push((party.clone(), serial));
            }
        }
        if let Some((party, holding)) = own.filter(|_| missing > 0 && tenant.connection().is_some())
        {
            let mut held = holding.by_connection();
            let wanted = held.get(&tenant.connection()).unwrap_or(&0) + amount;
            for (serial, grant) in holding.in_order_of_loss(&held, wanted) {
                let left = held.entry(grant.connection).or_default();
                if missing > 0 && *left > wanted {
                    (missing, *left) = (missing.saturating_sub(grant.amount), *left - grant.amount);
                    chosen.push((party.clone(), serial));
                }
            }
        }
        let free = |(party, serial)| self.remove(&party, serial);
        (missing == 0).then(|| chosen.into_iter().filter_map(free).collect())
    }

    fn add(&mut self, tenant: &Tenant, amount: usize, holder: &Cancellation) -> u64 {
        let holding = self.parties.entry(tenant.party().clone()).or_default();
        self.next_serial += 1;
        self.total += amount;
        holding.total += amount;
        let grant = Grant { amount, connection: tenant.connection(), holder: holder.clone() };
        holding.grants.insert(self.next_serial, grant);
        self.next_serial
    }

    fn remove(&mut self, party: &Party, serial: u64) -> Option<Cancellation> {
        let holding = self.parties.get_mut(party)?;
        let Grant { amount, holder, .. } = holding.grants.remove(&serial)?;
        self.total -= amount;
        holding.total -= amount;
        if holding.grants.is_empty() {
            self.parties.remove(party);
        }
        Some(holder)
    }
}

impl Holding {
    /// How much each of the party's tenants holds.
    fn by_connection(&self) -> HashMap<Option<u64>, usize> {
        let mut held = HashMap::default();
        for grant in self.grants.values() {
            *held.entry(grant.connection).or_default() += grant.amount;
        }
        held
    }

    /// The grants of the tenants that have `held` more than `floor`: those of the largest first, and
    /// of these the newest.
    fn in_order_of_loss(
        &self,
        held: &HashMap<Option<u64>, usize>,
        floor: usize,
    ) -> Vec<(u64, &Grant)> {
        let newest_first = self.grants.iter().rev().map(|(serial, grant)| (*serial, grant));
        let mut grants: Vec<_> =
            newest_first.filter(|(_, grant)| held[&grant.connection] > floor).collect();
        grants.sort_by_key(|(_, grant)| Reverse(held[&grant.connection]));
        grants
    }
}

/// A part of a tenant's share, which is given back on drop.
#[derive(Debug)]
pub(crate) struct Permit {
    shares: Shares,
    party: Party,
    serial: u64,
}

impl Drop for Permit {
    fn drop(&mut self) {
        lock(&self.shares.0.state).remove(&self.party, self.serial);
    }
}
