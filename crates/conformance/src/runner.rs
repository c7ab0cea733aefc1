//! Runs the checks of one combination, on a fixture that stays up from check to check.

use std::time::Duration;

use crate::checks::Check;
use crate::combination::{Combination, Direction, Mode};
use crate::driver::Driver;
use crate::failure::{Checked, Failure};
use crate::manifest::Manifest;
use crate::seed::Seed;
use crate::session::{Health, Session};
use crate::startup;

/// After the fixture has hung in this many checks in a row, the others fail without being tried.
const MAX_HANGS: usize = 5;
/// How long a check waits for a message when the manifest says that it fails. A busy machine can
/// then only make it fail sooner, so `step_seconds` can be generous without making a run slow.
const KNOWN_GAP_TIMEOUT: Duration = Duration::from_secs(2);

/// The fixture has never reported `ready`, so nothing is known about the SDK.
pub(crate) struct CannotStart(pub(crate) Failure);

pub(crate) struct Runner<'a> {
    manifest: &'a Manifest,
    combination: Combination,
    seed: Seed,
    session: Option<Session>,
    has_been_ready: bool,
    hangs: usize,
    /// The failure of all remaining checks. Each mode adds to the one before, so it outlasts the mode.
    given_up: Option<Failure>,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(manifest: &'a Manifest, combination: Combination, seed: Seed) -> Self {
        Self {
            manifest,
            combination,
            seed,
            session: None,
            has_been_ready: false,
            hangs: 0,
            given_up: None,
        }
    }

    pub(crate) async fn run(
        &mut self,
        check: &Check,
        direction: Option<Direction>,
        known_gap: bool,
    ) -> Result<Checked, CannotStart> {
        if let Some(failure) = &self.given_up {
            return Ok(Err(failure.clone()));
        }
        let role = self.combination.role;
        let Some(fixture) = self.manifest.fixture(role) else {
            let observed = format!("the manifest has no [{role}]");
            return Ok(Err(Failure::new(format!("a {role} fixture"), observed)));
        };
        let mut session = match self.session.take() {
            Some(session) => session,
            None => match self.start(&fixture.command, check.mode).await {
                Ok(session) => session,
                Err(failure) if !self.has_been_ready => return Err(CannotStart(failure)),
                Err(failure) => return Ok(Err(self.given_up.insert(failure).clone())),
            },
        };

        session.log.clear();
        let step_timeout = self.manifest.step_timeout;
        session.timeout =
            if known_gap { step_timeout.min(KNOWN_GAP_TIMEOUT) } else { step_timeout };
        session.known_gap_timeout = known_gap.then_some(step_timeout);
        let mut checked = attempt(&mut session, check, direction).await;
        if let Err(failure) = &mut checked {
            failure.exchange = session.transcript();
            self.recover(&mut session).await;
            failure.exchange.extend(session.take_output());
        } else {
            self.hangs = 0;
        }
        if session.health == Health::Working {
            self.session = Some(session);
        }
        Ok(checked)
    }

    async fn start(&mut self, command: &[String], mode: Mode) -> Checked<Session> {
        let mut session =
            Session::spawn(command, self.manifest, self.combination, mode, self.seed).await?;
        let started = async {
            let ready = startup::ready(&mut session).await?;
            self.has_been_ready = true;
            startup::connect(&mut session, &ready).await
        };
        let Err(Failure { expected, observed, .. }) = started.await else {
            return Ok(session);
        };
        session.stop().await;
        Err(Failure {
            expected: format!("the fixture to start in {mode} mode, with {expected}"),
            observed,
            exchange: [session.transcript(), session.take_output()].concat(),
        })
    }

    /// After a failed check, keeps a fixture that still answers and stops one that does not.
    async fn recover(&mut self, session: &mut Session) {
        if session.health == Health::TimedOut {
            session.log.clear();
            session.timeout = self.manifest.step_timeout;
            if Driver::round_trip(session).await.is_ok() {
                session.health = Health::Working;
            }
        }
        self.hangs = if session.health == Health::TimedOut { self.hangs + 1 } else { 0 };
        if self.hangs == MAX_HANGS {
            let observed =
                format!("it hung in {MAX_HANGS} checks in a row, so this one was not tried");
            self.given_up = Some(Failure::new("a fixture that answers", observed));
        }
        if session.health != Health::Working {
            session.stop().await;
        }
    }

    /// Stops the fixture, so that the next check starts one in its own mode.
    pub(crate) async fn stop(&mut self) {
        if let Some(mut session) = self.session.take() {
            session.stop().await;
        }
    }
}

async fn attempt(session: &mut Session, check: &Check, direction: Option<Direction>) -> Checked {
    let mut driver = Driver::open(session, direction).await?;
    let checked = (check.run)(&mut driver).await;
    if driver.session.health != Health::Working {
        return checked;
    }
    checked.and(driver.close().await)
}
