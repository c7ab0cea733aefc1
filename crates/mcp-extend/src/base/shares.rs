//! Divides something scarce among those who compete for it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use foldhash::HashMap;

use crate::base::{Caller, Cancellation, Error, Reason, code, lock};

/// Who a share of something scarce belongs to: a [`Caller`], or else an anonymous session or
/// connection. See [`Context::tenant`](crate::Context::tenant).
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Tenant {
    caller: Option<Caller>,
    connection: Option<u64>,
}

impl Tenant {
    /// Anonymous requests whose connection is not known are all one tenant.
    pub(crate) fn new(caller: Option<&Caller>, connection: Option<u64>) -> Self {
        Self { caller: caller.cloned(), connection: connection.filter(|_| caller.is_none()) }
    }
}

/// A limit with max-min fairness. One tenant may use all of it while nobody else wants any. Once it
/// is reached, the tenant that holds the most gives way to one that holds less, newest permit first.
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
    tenants: HashMap<Tenant, Holding>,
}

#[derive(Debug, Default)]
struct Holding {
    total: usize,
    /// By serial number: the amount, and the way to end the work that holds it.
    permits: BTreeMap<u64, (usize, Cancellation)>,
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
        Ok(Permit { shares: self.clone(), tenant: tenant.clone(), serial })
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
        let wanted = self.tenants.get(tenant).map_or(0, |holding| holding.total) + amount;
        let mut larger: Vec<_> =
            self.tenants.iter().filter(|(_, holding)| holding.total > wanted).collect();
        larger.sort_unstable_by_key(|(_, holding)| std::cmp::Reverse(holding.total));

        let mut chosen = Vec::new();
        for (other, holding) in larger {
            let mut left = holding.total;
            for (serial, (amount, _)) in holding.permits.iter().rev() {
                if missing == 0 || left <= wanted {
                    break;
                }
                (missing, left) = (missing.saturating_sub(*amount), left - amount);
                chosen.push((other.clone(), *serial));
            }
        }
        let free = |(other, serial)| self.remove(&other, serial);
        (missing == 0).then(|| chosen.into_iter().filter_map(free).collect())
    }

    fn add(&mut self, tenant: &Tenant, amount: usize, holder: &Cancellation) -> u64 {
        let holding = self.tenants.entry(tenant.clone()).or_default();
        self.next_serial += 1;
        self.total += amount;
        holding.total += amount;
        holding.permits.insert(self.next_serial, (amount, holder.clone()));
        self.next_serial
    }

    fn remove(&mut self, tenant: &Tenant, serial: u64) -> Option<Cancellation> {
        let holding = self.tenants.get_mut(tenant)?;
        let (amount, holder) = holding.permits.remove(&serial)?;
        self.total -= amount;
        holding.total -= amount;
        if holding.permits.is_empty() {
            self.tenants.remove(tenant);
        }
        Some(holder)
    }
}

/// A part of a tenant's share, which is given back on drop.
#[derive(Debug)]
pub(crate) struct Permit {
    shares: Shares,
    tenant: Tenant,
    serial: u64,
}

impl Drop for Permit {
    fn drop(&mut self) {
        lock(&self.shares.0.state).remove(&self.tenant, self.serial);
    }
}
