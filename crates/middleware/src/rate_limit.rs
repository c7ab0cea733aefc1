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
//! A call counts once, however many rounds of input it takes. Subrequests, and requests sent in the
//! course of another call, never count. Notifications, `ping`, `initialize` and `server/discover`
//! count only if named.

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

use crate::common::{is_input_round, is_nested, is_upkeep, lock};

/// How many calls of one caller may be waiting for input, and go on without counting again.
const MAX_AWAITING_INPUT: u32 = 1024;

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
        let Some(rate) = rate.filter(|_| !is_nested(&call)) else { return next.run(call).await };
        let caller = call.caller().cloned();
        let continues = call.is_continuation() || (call.is_outgoing() && is_input_round(&call));
        let rule = if named.is_some() { call.method() } else { "calls" };
        rate.with_allowance(&caller, self.max_callers, |allowance| allowance.spend(continues))
            .unwrap_or_else(|| Err(exceeded()))
            .map_err(|error| error.refused_by("rate-limit", rule))?;
        let reply = next.run(call).await?;
        if reply.is_input_required() {
            rate.with_allowance(&caller, self.max_callers, Allowance::await_input);
        }
        Ok(reply)
    }
}

fn exceeded() -> Error {
    Error::new(code::OVERLOADED, "Rate limit exceeded")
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
    /// Calls that were counted, and then asked for input. A round that a layer further out asked
    /// for is not among them, so its call is counted when it first gets here.
    awaiting_input: u32,
}

impl Allowance {
    fn spend(&mut self, continues: bool) -> Result<(), Error> {
        if continues && self.awaiting_input > 0 {
            self.awaiting_input -= 1;
            return Ok(());
        }
        let now = Instant::now();
        if let Err(denied) = self.limiter.check() {
            let wait = denied.wait_time_from(now.into_std()).as_nanos().div_ceil(1_000_000);
            let wait = i64::try_from(wait).unwrap_or(i64::MAX);
            return Err(exceeded().with_data(Payload::object().with("retryAfterMs", wait)));
        }
        self.spent = now;
        Ok(())
    }

    fn await_input(&mut self) {
        self.awaiting_input = MAX_AWAITING_INPUT.min(self.awaiting_input + 1);
    }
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

    /// `None` if the rate allows nothing.
    fn with_allowance<T>(
        &self,
        caller: &Option<Caller>,
        max_callers: usize,
        action: impl FnOnce(&mut Allowance) -> T,
    ) -> Option<T> {
        let (quota, mut table) = (self.quota?, lock(&self.table));
        Some(action(table.allowance(caller.clone(), quota, max_callers, Instant::now())))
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
        let whole = || Allowance {
            limiter: RateLimiter::direct_with_clock(quota, TokioClock),
            spent: now,
            awaiting_input: 0,
        };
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
