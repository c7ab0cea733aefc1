//! The execution model: which interceptors run, in what order, and what stops them.

use std::{fmt, sync::Arc, time::Duration};

use futures_util::future::join_all;
use mcp_extend::{Caller, Error, ErrorKind, Payload};
use tokio::time::{Instant, timeout};

use crate::{
    Abort, Descriptor, Invocation, InvocationContext, Mode, Mutation, Outcome, Phase, Report,
    Status, Type, Verdict, member::Member, outcome::millis, remote::Source,
};

/// Which way a payload crosses the trust boundary. This, and not the phase, decides the order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// Out: the mutators run, and then the validators.
    Sending,
    /// In: the validators run, and then the mutators.
    Receiving,
}

/// One moment of an operation, for a [`Chain`] to run on.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Event {
    /// Its name, such as `llm/completion`.
    pub name: String,
    /// Whether the operation is starting or ending.
    pub phase: Phase,
    /// Whether the payload is leaving or arriving.
    pub direction: Direction,
    /// What the interceptors judge and change.
    pub payload: Payload,
    /// What all interceptors are told.
    pub context: InvocationContext,
    /// What local interceptors get as [`Invocation::caller`].
    pub caller: Option<Caller>,
}

impl Event {
    /// An event that happens now, for nobody in particular.
    pub fn new(
        name: &str,
        phase: Phase,
        direction: Direction,
        payload: impl Into<Payload>,
    ) -> Self {
        let (name, payload, context) = (name.to_owned(), payload.into(), InvocationContext::now());
        Self { name, phase, direction, payload, context, caller: None }
    }
}

/// Local and remote interceptors, ready to run on a host's own events. Get one from
/// [`Interceptors::chain`](crate::Interceptors::chain). Clones share their connections.
#[derive(Clone)]
pub struct Chain {
    pub(crate) local: Arc<[Member]>,
    pub(crate) sources: Vec<Arc<Source>>,
    pub(crate) timeout: Duration,
}

impl Chain {
    /// Connects to each host now, and gives all interceptors with their overrides applied. Call it
    /// to see a wrong address or override before the first event does.
    pub async fn discover(&self) -> Result<Vec<Descriptor>, Error> {
        let mut groups = vec![self.local.clone()];
        for source in &self.sources {
            groups.push(source.members().await.map_err(|error| {
                let cause = format!("the interceptor host `{}`: {error}", source.remote.name);
                Error::local(ErrorKind::Invalid, cause)
            })?);
        }
        Ok(groups.iter().flat_map(|group| group.iter()).map(|it| it.descriptor.clone()).collect())
    }

    /// Runs the interceptors that hook `event`. Dropping the future cancels them.
    pub async fn run(&self, event: Event) -> Outcome {
        let started = Instant::now();
        let mut run = Run { event, budget: self.timeout, results: Vec::new() };
        let ended = run.all(self).await;
        let Run { event: Event { payload, phase, .. }, results, .. } = run;
        Outcome { results, payload: ended.map(|()| payload), duration: started.elapsed(), phase }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.local.is_empty() && self.sources.is_empty()
    }

    /// False where a run is sure to do nothing.
    pub(crate) fn may_hook(&self, event: &str, phase: Phase) -> bool {
        !self.sources.is_empty() || self.local.iter().any(|it| it.descriptor.hooks(event, phase))
    }
}

impl fmt::Debug for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let local = self.local.iter().map(|member| &member.descriptor.name);
        f.debug_list().entries(local).entries(self.sources.iter().map(|it| &it.remote)).finish()
    }
}

struct Run {
    /// Its payload is the last valid one.
    event: Event,
    /// What is left of the chain's time. Audit mode uses none, since it must never block a message.
    budget: Duration,
    results: Vec<Report>,
}

/// The terms on which one interceptor is invoked, or one host is listed.
#[derive(Clone, Copy)]
struct Terms<'a> {
    name: &'a str,
    mode: Mode,
    fail_open: bool,
    limit: Duration,
}

impl Run {
    async fn all(&mut self, chain: &Chain) -> Result<(), Abort> {
        let remote = self.discover(&chain.sources).await?;
        let Event { name, phase, direction, .. } = &self.event;
        let members = chain.local.iter().chain(remote.iter().flat_map(|members| members.iter()));
        let (mut mutators, validators): (Vec<_>, Vec<_>) = members
            .filter(|member| member.descriptor.hooks(name, *phase))
            .partition(|member| member.descriptor.r#type == Type::Mutation);
        mutators.sort_by_key(|&Member { descriptor, .. }| {
            (descriptor.priority_hint.map_or(0, |priority| priority.of(*phase)), &descriptor.name)
        });
        if *direction == Direction::Sending {
            self.mutate(&mutators).await?;
            self.validate(&validators).await
        } else {
            self.validate(&validators).await?;
            self.mutate(&mutators).await
        }
    }

    async fn discover(&mut self, sources: &[Arc<Source>]) -> Result<Vec<Arc<[Member]>>, Abort> {
        let mut groups = Vec::new();
        for source in sources {
            let policy = &source.remote.overrides;
            let (mode, fail_open) =
                (policy.mode.unwrap_or_default(), policy.fail_open == Some(true));
            let terms = self.terms(&source.remote.name, mode, fail_open, policy.timeout());
            let started = Instant::now();
            let listed = timeout(terms.limit, source.members()).await;
            let duration = started.elapsed();
            self.spend([(terms, duration)]);
            let verdict = match listed {
                Ok(Ok(members)) => {
                    groups.push(members);
                    continue;
                }
                Ok(Err(error)) => Verdict::Failed(error),
                Err(_) => Verdict::TimedOut(terms.limit),
            };
            self.record(terms, verdict, duration, Status::ValidationFailed)?;
        }
        Ok(groups)
    }

    async fn mutate(&mut self, mutators: &[&Member]) -> Result<(), Abort> {
        for mutator in mutators {
            let (terms, mut verdict, duration) = self.invoke(mutator).await;
            self.spend([(terms, duration)]);
            if let Verdict::Mutation(mutation) = &verdict {
                match (mutation.check(&self.event.payload), mutation) {
                    (Err(cause), _) => {
                        verdict = Verdict::Failed(Error::local(ErrorKind::Invalid, cause));
                    }
                    (_, Mutation { modified: true, payload: Some(payload), .. })
                        if terms.mode == Mode::Active =>
                    {
                        self.event.payload = payload.clone();
                    }
                    _ => {}
                }
            }
            self.record(terms, verdict, duration, Status::MutationFailed)?;
        }
        Ok(())
    }

    async fn validate(&mut self, validators: &[&Member]) -> Result<(), Abort> {
        let answers = join_all(validators.iter().map(|validator| self.invoke(validator))).await;
        self.spend(answers.iter().map(|(terms, _, duration)| (*terms, *duration)));
        let mut first = Ok(());
        for (terms, verdict, duration) in answers {
            first = first.and(self.record(terms, verdict, duration, Status::ValidationFailed));
        }
        first
    }

    async fn invoke<'a>(&self, member: &'a Member) -> (Terms<'a>, Verdict, Duration) {
        let Member { descriptor, overrides, .. } = member;
        let name = &descriptor.name;
        let terms = self.terms(name, descriptor.mode, descriptor.fail_open, overrides.timeout());
        let Event { name: event, phase, payload, context, caller, .. } = &self.event;
        let invocation = Invocation {
            config: overrides.config.clone(),
            timeout_ms: Some(millis(terms.limit)),
            context: Some(context.clone()),
            caller: caller.clone(),
            ..Invocation::new(name, event, *phase, payload.clone())
        };
        let started = Instant::now();
        let verdict = timeout(terms.limit, member.invoke(invocation)).await;
        (terms, verdict.unwrap_or(Verdict::TimedOut(terms.limit)), started.elapsed())
    }

    fn terms<'a>(&self, name: &'a str, mode: Mode, fail_open: bool, own: Duration) -> Terms<'a> {
        let limit = if mode == Mode::Active { own.min(self.budget) } else { own };
        Terms { name, mode, fail_open, limit }
    }

    /// Takes the longest of these concurrent steps from the budget.
    fn spend<'a>(&mut self, steps: impl IntoIterator<Item = (Terms<'a>, Duration)>) {
        let active = steps.into_iter().filter(|(terms, _)| terms.mode == Mode::Active);
        let longest = active.map(|(_, duration)| duration).max().unwrap_or_default();
        self.budget = self.budget.saturating_sub(longest);
    }

    /// Logs and reports a verdict, and fails with `status` if it blocks.
    fn record(
        &mut self,
        terms: Terms<'_>,
        verdict: Verdict,
        duration: Duration,
        status: Status,
    ) -> Result<(), Abort> {
        log(&self.event, terms, &verdict);
        let status = match &verdict {
            _ if terms.mode == Mode::Audit => None,
            Verdict::Validation(validation) => validation.blocks().then_some(status),
            Verdict::Mutation(_) => None,
            Verdict::Failed(_) => (!terms.fail_open).then_some(status),
            // Failing open covers an interceptor's own time, and not the chain's.
            Verdict::TimedOut(_) => {
                (!terms.fail_open || self.budget.is_zero()).then_some(Status::Timeout)
            }
        };
        let report = Report { interceptor: terms.name.into(), mode: terms.mode, verdict, duration };
        let abort = status.map(|status| Abort { status, at: Box::new(report.clone()) });
        self.results.push(report);
        abort.map_or(Ok(()), Err)
    }
}

/// Payloads stay out of the log.
fn log(event: &Event, terms: Terms<'_>, verdict: &Verdict) {
    let Terms { name: interceptor, mode, fail_open, .. } = terms;
    macro_rules! log {
        ($level:ident, $($rest:tt)*) => {
            tracing::$level!(?interceptor, event = ?event.name, phase = ?event.phase, ?mode, fail_open, $($rest)*)
        };
    }
    match verdict {
        Verdict::Validation(it) if !it.valid || it.blocks() => {
            log!(warn, findings = ?it.messages, "a validator objected");
        }
        Verdict::Mutation(it) if it.modified && mode == Mode::Audit => {
            log!(info, "a mutator would have changed the payload");
        }
        Verdict::Mutation(it) => log!(debug, modified = it.modified, "a mutator ran"),
        Verdict::Validation(_) => log!(debug, "a validator ran"),
        Verdict::Failed(error) => log!(warn, ?error, "an interceptor failed"),
        Verdict::TimedOut(limit) => log!(warn, ?limit, "an interceptor timed out"),
    }
}
