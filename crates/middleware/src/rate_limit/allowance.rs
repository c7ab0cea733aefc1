//! A token bucket that several sessions or connections can share without starving each other.

use std::{collections::VecDeque, time::Duration};

use mcp_extend::Tenant;
use tokio::time::Instant;

/// How many calls of one caller may be waiting for input, and go on without counting again.
const MAX_AWAITING_INPUT: u32 = 1024;

/// The most calls that are held back from one tenant for the others.
const MAX_HELD_BACK: u32 = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Quota {
    calls: u32,
    /// The time in which the allowance grows by one call.
    interval: Duration,
}

impl Quota {
    /// `None` for no calls.
    pub(super) fn new(calls: u32, period: Duration) -> Option<Self> {
        // A longer one could overflow the clock.
        let period = period.min(Duration::from_secs(u32::MAX.into()));
        Some(Self { calls, interval: period.checked_div(calls)?.max(Duration::from_nanos(1)) })
    }

    fn period(self) -> Duration {
        self.interval * self.calls
    }
}

#[derive(Debug)]
pub(super) struct Allowance {
    quota: Quota,
    /// When it will be whole again.
    whole_at: Instant,
    /// The anonymous tenants that made the latest calls, oldest first.
    latest: VecDeque<Tenant>,
    /// Until then, a tenant must leave as many calls to the others as it has among the `latest`.
    contested_until: Instant,
    /// Calls that were counted, and then asked for input. A round that a layer further out asked
    /// for is not among them, so its call is counted when it first gets here.
    awaiting_input: u32,
}

impl Allowance {
    pub(super) fn new(quota: Quota, now: Instant) -> Self {
        Self {
            quota,
            whole_at: now,
            latest: VecDeque::new(),
            contested_until: now,
            awaiting_input: 0,
        }
    }

    /// This allowance under another quota, with as many of its calls spent.
    pub(super) fn under(&self, quota: Quota, now: Instant) -> Self {
        let spent = (self.whole_at - now).as_nanos().div_ceil(self.quota.interval.as_nanos());
        let spent = u32::try_from(spent).unwrap_or(u32::MAX).min(quota.calls);
        let whole_at = now + quota.interval * spent;
        Self { whole_at, awaiting_input: self.awaiting_input, ..Self::new(quota, now) }
    }

    pub(super) fn is_whole(&self, now: Instant) -> bool {
        self.whole_at <= now
    }

    /// Counts a call, or tells how long it has to wait. An anonymous call comes with its `tenant`.
    pub(super) fn spend(&mut self, tenant: Option<Tenant>, now: Instant) -> Result<(), Duration> {
        let is_own = |other: &Tenant| tenant.as_ref() == Some(other);
        if !self.wait(is_own, now).is_zero() {
            if !self.latest.iter().all(is_own) {
                // Longer than any wait that a refusal can name.
                self.contested_until = now + self.quota.period() * 2;
            }
            return Err(self.wait(is_own, now));
        }
        self.whole_at = self.whole_at.max(now) + self.quota.interval;
        self.latest.extend(tenant);
        if self.latest.len() > (self.quota.calls / 2).clamp(1, MAX_HELD_BACK) as usize {
            self.latest.pop_front();
        }
        Ok(())
    }

    fn wait(&self, is_own: impl Fn(&Tenant) -> bool, now: Instant) -> Duration {
        let wait_for = |calls: u32| match self.quota.calls.checked_sub(calls) {
            Some(spare) => (self.whole_at - now).saturating_sub(self.quota.interval * spare),
            None => Duration::MAX,
        };
        let contested_for = self.contested_until - now;
        if contested_for.is_zero() {
            return wait_for(1);
        }
        let held_back = self.latest.iter().filter(|it| is_own(it)).count() as u32;
        wait_for(1 + held_back).min(contested_for).max(wait_for(1))
    }

    pub(super) fn await_input(&mut self) {
        self.awaiting_input = MAX_AWAITING_INPUT.min(self.awaiting_input + 1);
    }

    /// Whether a counted call was waiting for input. If so, it waits no longer.
    pub(super) fn take_input(&mut self) -> bool {
        let was_waiting = self.awaiting_input > 0;
        self.awaiting_input -= u32::from(was_waiting);
        was_waiting
    }
}
