//! Runs every check in every combination.

use futures_util::future::try_join_all;

use crate::checks::{Check, Group, checks};
use crate::combination::{Combination, Direction, Mode};
use crate::failure::Failure;
use crate::gap::Gap;
use crate::local::LocalArea;
use crate::manifest::Manifest;
use crate::process::Process;
use crate::report::{Entry, Report, Verdict};
use crate::runner::{CannotStart, Runner};
use crate::seed::Seed;

/// One run of the suite against the fixtures of a manifest.
#[derive(Debug)]
pub struct Suite {
    manifest: Manifest,
    seed: Seed,
    only: Vec<String>,
}

/// Why a run could not be made. None of these says anything about the SDK.
#[derive(Debug, thiserror::Error)]
pub enum SuiteError {
    /// [`Suite::only`], or a gap in the manifest, named a check that does not exist.
    #[error("there is no check called {0:?}")]
    UnknownCheck(String),
    /// The manifest's set-up command failed.
    #[error("the set-up failed: {}", describe(.0))]
    Setup(Failure),
    /// A fixture never reported `ready`, or the program of an SDK-local command is missing.
    #[error("cannot start {what}: {}", describe(.failure))]
    Start {
        /// The fixture or command.
        what: String,
        /// What happened instead, with its output.
        failure: Failure,
    },
}

fn describe(Failure { expected, observed, exchange }: &Failure) -> String {
    format!("expected {expected}; observed {observed}\n{}", exchange.join("\n"))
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
        self.refuse_unknown_checks()?;
        let Manifest { setup, directory, command_timeout, .. } = &self.manifest;
        if !setup.is_empty() {
            let process = Process::spawn(setup, directory, &[]).map_err(SuiteError::Setup)?;
            process.succeed(setup, *command_timeout).await.map_err(SuiteError::Setup)?;
        }
        let runs = Combination::all().map(|combination| self.run_wire_checks(combination));
        let mut entries = try_join_all(runs).await?.concat();
        entries.sort_by_cached_key(|entry| {
            (
                checks().position(|check| check.id == entry.id),
                entry.direction == Some(Direction::Sending),
            )
        });
        for area in LocalArea::ALL.into_iter().filter(|area| self.selects(&area.id())) {
            let verdict = self.run_local(area).await?;
            entries.push(Entry::new(area.id(), Group::Local, area.requirement(), verdict));
        }
        let Manifest { sdk, versions, transports, gaps, notes, .. } = self.manifest;
        Ok(Report { sdk, versions, transports, seed: self.seed, gaps, notes, entries })
    }

    fn refuse_unknown_checks(&self) -> Result<(), SuiteError> {
        let wire = checks().map(|check| check.id.into());
        let known: Vec<String> = wire.chain(LocalArea::ALL.map(LocalArea::id)).collect();
        let mut named = self.only.iter().chain(self.manifest.gaps.iter().flat_map(Gap::checks));
        match named.find(|id| !known.contains(id)) {
            Some(unknown) => Err(SuiteError::UnknownCheck(unknown.clone())),
            None => Ok(()),
        }
    }

    fn selects(&self, id: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|only| only == id)
    }

    async fn run_wire_checks(&self, combination: Combination) -> Result<Vec<Entry>, SuiteError> {
        let cannot_start = |CannotStart(failure)| SuiteError::Start {
            what: format!("the fixture ({combination})"),
            failure,
        };
        let mut runner = Runner::new(&self.manifest, combination, self.seed);
        let mut entries = Vec::new();
        for mode in [Mode::Plain, Mode::Middleware, Mode::Full] {
            for check in checks().filter(|check| check.mode == mode && self.selects(check.id)) {
                for &direction in check.scope.directions() {
                    let mut gaps = self.manifest.gaps.iter();
                    let known_gap =
                        gaps.any(|gap| gap.explains(check.id, Some(combination), direction));
                    let verdict = match self.reason_to_skip(check, combination, direction) {
                        Some(verdict) => verdict,
                        None => runner
                            .run(check, direction, known_gap)
                            .await
                            .map_err(cannot_start)?
                            .into(),
                    };
                    let entry =
                        Entry::new(check.id.into(), check.group, check.requirement, verdict);
                    entries.push(Entry { combination: Some(combination), direction, ..entry });
                }
            }
            runner.stop().await;
        }
        Ok(entries)
    }

    fn reason_to_skip(
        &self,
        check: &Check,
        combination: Combination,
        direction: Option<Direction>,
    ) -> Option<Verdict> {
        let ruled_out = check.scope.ruled_out(combination, direction).map(String::from);
        if let Some(reason) = self.manifest.omits(combination).or(ruled_out) {
            return Some(Verdict::Inapplicable(reason));
        }
        let (needed, kept) = (check.contract, self.manifest.contract);
        (needed > kept).then(|| {
            Verdict::Untested(format!(
                "The check needs contract {needed}, and the fixture is written to contract {kept}."
            ))
        })
    }

    async fn run_local(&self, area: LocalArea) -> Result<Verdict, SuiteError> {
        let Some(command) = self.manifest.local.get(&area) else {
            return Ok(Verdict::Untested(
                "The manifest has no command for this SDK-local area.".into(),
            ));
        };
        let process = Process::spawn(command, &self.manifest.directory, &[])
            .map_err(|failure| SuiteError::Start { what: format!("local.{area}"), failure })?;
        Ok(process.succeed(command, self.manifest.command_timeout).await.into())
    }
}
