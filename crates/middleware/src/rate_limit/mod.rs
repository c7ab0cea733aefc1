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
//! An allowance can be spent at once, and refills evenly. A request past it fails at once with
//! [`code::OVERLOADED`], and `data.retryAfterMs` says how long to wait.
//!
//! Anonymous callers at one IP address share an allowance, so connecting again gains nothing. So do
//! all on this machine, and those whose address is not known. Once one of them is refused, the
//! sessions and connections that made the latest calls must leave as many to the others.
//!
//! A call counts once, however many rounds of input it takes. Subrequests, and requests sent in the
//! course of another call, never count. Notifications, `ping`, `initialize` and `server/discover`
//! count only if named.

mod allowance;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use mcp_extend::{Call, Error, Middleware, Next, Party, Payload, Reply, code};
use tokio::time::Instant;

use self::allowance::{Allowance, Quota};
use crate::common::{is_input_round, is_nested, is_upkeep, lock};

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
        Self { default: rate(calls, period), methods: HashMap::new(), max_callers: 10_000 }
    }

    /// Allows each caller `calls` a second.
    pub fn per_second(calls: u32) -> Self {
        Self::new(calls, Duration::from_secs(1))
    }

    /// Gives one method an allowance of its own, in place of the common one.
    pub fn method(mut self, method: impl Into<String>, calls: u32, period: Duration) -> Self {
        self.methods.insert(method.into(), rate(calls, period));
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

    /// Takes over from the limit that this one replaces, so that no caller gets a new allowance by
    /// that. Where a rate has changed, the calls that a caller has spent count against the new one.
    /// Call it after [`method`](Self::method).
    pub fn replacing(mut self, earlier: &Self) -> Self {
        take_over(&mut self.default, &earlier.default);
        for (method, rate) in &mut self.methods {
            take_over(rate, earlier.methods.get(method).unwrap_or(&None));
        }
        self
    }
}

impl Middleware for RateLimit {
    async fn call(&self, call: Call, next: Next) -> Result<Reply, Error> {
        let named = self.methods.get(call.method());
        let rate = named.or((!is_upkeep(&call)).then_some(&self.default));
        let Some(rate) = rate.filter(|_| !is_nested(&call)) else { return next.run(call).await };
        let rule = if named.is_some() { call.method() } else { "calls" };
        let refusal =
            || Error::new(code::OVERLOADED, "Rate limit exceeded").refused_by("rate-limit", rule);
        let Some(table) = rate else { return Err(refusal()) };

        let (tenant, is_anonymous) = (call.tenant(), call.caller().is_none());
        let continues = call.is_continuation() || (call.is_outgoing() && is_input_round(&call));
        let spent = {
            let (mut table, now) = (lock(table), Instant::now());
            let allowance = table.allowance(tenant.party(), self.max_callers, now);
            let tenant = is_anonymous.then(|| tenant.clone());
            if continues && allowance.take_input() { Ok(()) } else { allowance.spend(tenant, now) }
        };
        if let Err(wait) = spent {
            let wait = i64::try_from(wait.as_nanos().div_ceil(1_000_000)).unwrap_or(i64::MAX);
            return Err(refusal().with_data(Payload::object().with("retryAfterMs", wait)));
        }
        let reply = next.run(call).await?;
        if reply.is_input_required() {
            lock(table).allowance(tenant.party(), self.max_callers, Instant::now()).await_input();
        }
        Ok(reply)
    }
}

/// `None` allows nothing.
type Rate = Option<Arc<Mutex<Table>>>;

fn rate(calls: u32, period: Duration) -> Rate {
    let quota = Quota::new(calls, period)?;
    Some(Arc::new(Mutex::new(Table {
        quota,
        callers: HashMap::new(),
        newcomers: None,
        swept: None,
    })))
}

fn take_over(rate: &mut Rate, earlier: &Rate) {
    let (Some(table), Some(earlier)) = (rate, earlier) else { return };
    let quota = lock(table).quota;
    let (old, now) = (lock(earlier), Instant::now());
    *table = if old.quota == quota {
        earlier.clone()
    } else {
        let convert = |allowance: &Allowance| allowance.under(quota, now);
        let callers = old.callers.iter().map(|(party, it)| (party.clone(), convert(it))).collect();
        let newcomers = old.newcomers.as_ref().map(convert);
        Arc::new(Mutex::new(Table { quota, callers, newcomers, swept: None }))
    };
}

/// The allowances of all callers for one rate.
#[derive(Debug)]
struct Table {
    quota: Quota,
    callers: HashMap<Party, Allowance>,
    newcomers: Option<Allowance>,
    swept: Option<Instant>,
}

impl Table {
    fn allowance(&mut self, party: &Party, max_callers: usize, now: Instant) -> &mut Allowance {
        let has_room =
            |table: &Self| table.callers.len() < max_callers || table.callers.contains_key(party);
        // A sweep reads the whole table, so a flood of newcomers gets one a second.
        if !has_room(self) && self.swept.is_none_or(|swept| now - swept >= Duration::from_secs(1)) {
            self.callers.retain(|_, allowance| !allowance.is_whole(now));
            self.swept = Some(now);
        }
        let quota = self.quota;
        if has_room(self) {
            self.callers.entry(party.clone()).or_insert_with(|| Allowance::new(quota, now))
        } else {
            self.newcomers.get_or_insert_with(|| Allowance::new(quota, now))
        }
    }
}
