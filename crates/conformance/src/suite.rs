//! Runs every check in every combination.

use futures_util::future::join_all;
use tokio::time::Instant;

use crate::combination::Mode;
use crate::failure::Checked;
use crate::probe::Probe;
use crate::session::Session;
use crate::{
    Check, Combination, Direction, Entry, Failure, LocalArea, Manifest, Report, Seed, Verdict,
    checks, process,
};

/// After this many checks in a row have run out of time, a fixture is not waited for again.
const MAX_TIMEOUTS: usize = 5;

/// One run of the suite against the fixtures of a manifest.
#[derive(Debug)]
pub struct Suite {
    manifest: Manifest,
    seed: Seed,
    only: Vec<String>,
}

/// Why a run did not begin.
#[derive(Debug, thiserror::Error)]
pub enum SuiteError {
    /// [`Suite::only`] named a check that does not exist.
    #[error("there is no check called {0:?}")]
    UnknownCheck(String),
    /// The manifest's set-up command failed.
    #[error("the set-up failed: expected {}; observed {}\n{}", .0.expected, .0.observed, .0.exchange.join("\n"))]
    Setup(Failure),
}

impl Suite {
    /// A run of all checks.
    pub fn new(manifest: Manifest, seed: Seed) -> Self {
        Self { manifest, seed, only: Vec::new() }
    }

    /// Limits the run to the checks with these identifiers. No identifiers means all checks.
    pub fn only(mut self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.only = ids.into_iter().map(Into::into).collect();
        self
    }

    /// Runs the set-up command, the wire checks and the SDK-local commands.
    ///
    /// Dropping the future kills every process that it started.
    pub async fn run(self) -> Result<Report, SuiteError> {
        let ids = || checks().map(|check| check.id.into()).chain(LocalArea::ALL.map(LocalArea::id));
        if let Some(unknown) = self.only.iter().find(|id| !ids().any(|known| known == **id)) {
            return Err(SuiteError::UnknownCheck(unknown.clone()));
        }
        if !self.manifest.setup.is_empty() {
            process::run(&self.manifest.setup, &self.manifest).await.map_err(SuiteError::Setup)?;
        }
        let combinations =
            join_all(Combination::all().map(|combination| self.test(combination))).await;
        let mut entries: Vec<_> = combinations.into_iter().flatten().collect();
        entries.sort_by_cached_key(|entry| {
            (
                checks().position(|check| check.id == entry.id),
                entry.direction == Some(Direction::Sending),
            )
        });
        for area in LocalArea::ALL.into_iter().filter(|area| self.selects(&area.id())) {
            entries.push(area.run(&self.manifest).await);
        }
        let Manifest { sdk, versions, transports, .. } = self.manifest;
        Ok(Report { sdk, versions, transports, seed: self.seed, entries })
    }

    fn selects(&self, id: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|only| only == id)
    }

    async fn test(&self, combination: Combination) -> Vec<Entry> {
        let mut fixture =
            Runner { suite: self, combination, session: None, timeouts: 0, given_up: None };
        let mut entries = Vec::new();
        for mode in [Mode::Plain, Mode::Middleware, Mode::Full] {
            for check in checks().filter(|check| check.mode == mode && self.selects(check.id)) {
                for &direction in check.scope.directions() {
                    let ruled_out = check.scope.ruled_out(combination, direction).map(String::from);
                    let verdict = match self.manifest.omits(combination).or(ruled_out) {
                        Some(reason) => Verdict::Inapplicable(reason),
                        None => fixture.run(check, direction).await.into(),
                    };
                    let entry =
                        Entry::new(check.id.into(), check.group, check.requirement, verdict);
                    entries.push(Entry { combination: Some(combination), direction, ..entry });
                }
            }
            fixture.stop().await;
        }
        entries
    }
}

/// Keeps a fixture running from check to check, and replaces one that a check has broken.
struct Runner<'a> {
    suite: &'a Suite,
    combination: Combination,
    session: Option<Session>,
    /// How many checks in a row have run out of time.
    timeouts: usize,
    /// Why the remaining checks fail untried. Modes only add, so a later one would fare no better.
    given_up: Option<Failure>,
}

impl Runner<'_> {
    async fn run(&mut self, check: &Check, direction: Option<Direction>) -> Checked {
        let session = self.session(check.mode).await?;
        session.log.clear();
        let began = Instant::now();
        let attempt = async {
            let mut probe = Probe::open(session, direction).await?;
            let checked = (check.run)(&mut probe).await;
            if probe.session.broken {
                return checked;
            }
            checked.and(probe.close().await)
        };
        let Err(failure) = attempt.await else {
            self.timeouts = 0;
            return Ok(());
        };
        let failure = session.explain(failure).await;
        let timed_out = began.elapsed() >= self.suite.manifest.step_timeout;
        self.timeouts = if timed_out { self.timeouts + 1 } else { 0 };
        if self.timeouts == MAX_TIMEOUTS {
            let observed =
                format!("it hung in {MAX_TIMEOUTS} checks in a row, so this one was not tried");
            self.given_up = Some(Failure::new("a fixture that answers", observed));
        }
        Err(failure)
    }

    async fn session(&mut self, mode: Mode) -> Checked<&mut Session> {
        if let Some(failure) = &self.given_up {
            return Err(failure.clone());
        }
        let session = match self.session.take().filter(|session| !session.broken) {
            Some(session) => session,
            None => Session::start(&self.suite.manifest, self.combination, mode, self.suite.seed)
                .await
                .inspect_err(|failure| self.given_up = Some(failure.clone()))?,
        };
        Ok(self.session.insert(session))
    }

    async fn stop(&mut self) {
        if let Some(mut session) = self.session.take() {
            session.stop().await;
        }
    }
}
