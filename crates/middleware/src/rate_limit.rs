//! Bounds how often each caller may call, overall and by method.
//!
//! It suits a server's receiving chain. On a client's sending chain it refuses what the server would.
//!
//! ```
//! use std::time::Duration;
//!
//! use mcp_extend::Server;
//! use mcp_extend_middleware::rate_limit::RateLimit;
//!
//! let limit = RateLimit::per_second(50).method("tools/call", 100, Duration::from_secs(60));
//! Server::builder("files", "1.0").receiving("limit", limit).build()?;
//! # Ok::<(), mcp_extend::BuildError>(())
//! ```
//!
//! Each caller has one allowance for each named method, and one for all the others together.
//! Anonymous callers count as one. An allowance can be spent at once, and refills evenly. A request
//! past it fails at once with [`code::OVERLOADED`], and `data.retryAfterMs` says how long to wait.
//!
//! Each round of input counts as a request. Subrequests, and requests sent in the course of another
//! call, never count. Notifications, `ping`, `initialize` and `server/discover` count only if named.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    sync::{Arc, Mutex},
    time::Duration,
};

use governor::{
    Quota, RateLimiter,
    clock::Clock,
    middleware::NoOpMiddleware,
    state::{InMemoryState, NotKeyed},
};
use mcp_extend::{Call, Caller, Error, Middleware, Next, Payload, Reply, code};
use tokio::time::Instant;

use crate::common::{is_nested, is_upkeep, lock};

/// The layer. Clones share their allowances. See the [module](self).
#[derive(Debug, Clone)]
#[must_use]
pub struct RateLimit {
    default: Rate,
    methods: HashMap<String, Rate>,
    max_callers: usize,
}

impl RateLimit {
    /// Allows each caller `calls` in each `period`. Zero calls refuses all.
    pub fn new(calls: u32, period: Duration) -> Self {
        Self { default: Rate::new(calls, period), methods: HashMap::new(), max_callers: 10_000 }
    }

    /// Allows each caller `calls` a second.
    pub fn per_second(calls: u32) -> Self {
        Self::new(calls, Duration::from_secs(1))
    }

    /// Gives one method an allowance of its own, in place of the common one.
    pub fn method(mut self, method: impl Into<String>, calls: u32, period: Duration) -> Self {
        self.methods.insert(method.into(), Rate::new(calls, period));
        self
    }

    /// How many callers are tracked for each allowance. The default is 10,000.
    ///
    /// A caller is forgotten only once its allowance is whole again. While the table is full,
    /// newcomers share one allowance.
    pub fn max_callers(mut self, callers: usize) -> Self {
        self.max_callers = callers;
        self
    }
}

impl Middleware for RateLimit {
    async fn call(&self, call: Call, next: Next) -> Result<Reply, Error> {
        let named = self.methods.get(call.method());
        let rate = named.or((!is_upkeep(&call)).then_some(&self.default));
        if let Some(rate) = rate.filter(|_| !is_nested(&call)) {
            let rule = if named.is_some() { call.method() } else { "calls" };
            let spent = rate.spend(call.caller().cloned(), self.max_callers);
            spent.map_err(|error| error.refused_by("rate-limit", rule))?;
        }
        next.run(call).await
    }
}

#[derive(Debug, Clone)]
struct Rate {
    /// `None` allows nothing.
    quota: Option<Quota>,
    table: Arc<Mutex<Table>>,
}

#[derive(Debug, Default)]
struct Table {
    callers: HashMap<Option<Caller>, Allowance>,
    newcomers: Option<Allowance>,
    swept: Option<Instant>,
}

#[derive(Debug)]
struct Allowance {
    limiter: RateLimiter<NotKeyed, InMemoryState, TokioClock, NoOpMiddleware<std::time::Instant>>,
    spent: Instant,
}

impl Rate {
    fn new(calls: u32, period: Duration) -> Self {
        // The limiter counts in 64 bits of nanoseconds.
        let period = period.min(Duration::from_secs(u32::MAX.into()));
        let quota = NonZeroU32::new(calls).and_then(|burst| {
            let interval = (period / calls).max(Duration::from_nanos(1));
            Some(Quota::with_period(interval)?.allow_burst(burst))
        });
        Self { quota, table: Arc::default() }
    }

    fn spend(&self, caller: Option<Caller>, max_callers: usize) -> Result<(), Error> {
        let refusal = || Error::new(code::OVERLOADED, "Rate limit exceeded");
        let (quota, now) = (self.quota.ok_or_else(refusal)?, Instant::now());
        let mut table = lock(&self.table);
        let allowance = table.allowance(caller, quota, max_callers, now);
        if let Err(denied) = allowance.limiter.check() {
            let wait = denied.wait_time_from(now.into_std()).as_nanos().div_ceil(1_000_000);
            let wait = i64::try_from(wait).unwrap_or(i64::MAX);
            return Err(refusal().with_data(Payload::object().with("retryAfterMs", wait)));
        }
        allowance.spent = now;
        Ok(())
    }
}

impl Table {
    fn allowance(
        &mut self,
        caller: Option<Caller>,
        quota: Quota,
        max_callers: usize,
        now: Instant,
    ) -> &mut Allowance {
        let has_room =
            |table: &Self| table.callers.len() < max_callers || table.callers.contains_key(&caller);
        // A sweep reads the whole table, so a flood of newcomers gets one a second.
        if !has_room(self) && self.swept.is_none_or(|swept| now - swept >= Duration::from_secs(1)) {
            let refill = quota.burst_size_replenished_in();
            self.callers.retain(|_, allowance| now - allowance.spent < refill);
            self.swept = Some(now);
        }
        let whole =
            || Allowance { limiter: RateLimiter::direct_with_clock(quota, TokioClock), spent: now };
        if has_room(self) {
            self.callers.entry(caller).or_insert_with(whole)
        } else {
            self.newcomers.get_or_insert_with(whole)
        }
    }
}

/// The time that timeouts and retries go by, which a test can pause.
#[derive(Debug, Clone)]
struct TokioClock;

impl Clock for TokioClock {
    type Instant = std::time::Instant;

    fn now(&self) -> Self::Instant {
        Instant::now().into_std()
    }
}
