//! What a run found.

mod json;
mod text;

use chrono::{DateTime, Utc};

use crate::checks::Group;
use crate::combination::{Combination, Direction, Transport, Version};
use crate::failure::Failure;
use crate::gap::Gap;
use crate::manifest::Sdk;
use crate::seed::Seed;

/// The results of one run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The SDK that was tested.
    pub sdk: Sdk,
    /// The protocol versions that it was tested on.
    pub versions: Vec<Version>,
    /// The transports that it was tested over.
    pub transports: Vec<Transport>,
    /// The seed that repeats this run.
    pub seed: Seed,
    /// What the manifest says that the SDK lacks.
    pub gaps: Vec<Gap>,
    /// The manifest's notes.
    pub notes: Vec<String>,
    /// Each wire check in each direction and combination, then the SDK-local results.
    pub entries: Vec<Entry>,
}

impl Report {
    /// Whether every check that applies has passed, and there was at least one.
    pub fn passed(&self) -> bool {
        let [passed, failed, untested, _] = self.totals();
        passed > 0 && failed + untested == 0
    }

    /// The gaps that are said to make `entry` fail.
    pub fn gaps_of<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a Gap> {
        self.gaps.iter().filter(|gap| gap.explains(&entry.id, entry.combination, entry.direction))
    }

    /// How many entries passed, failed, were not tested and do not apply.
    fn totals(&self) -> [usize; 4] {
        ["SUCCESS", "FAILURE", "WARNING", "SKIPPED"].map(|status| {
            self.entries.iter().filter(|entry| entry.verdict.status() == status).count()
        })
    }
}

/// The result of one check in one direction and combination.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The check's identifier.
    pub id: String,
    /// The check's group.
    pub group: Group,
    /// What an SDK must do to pass.
    pub requirement: &'static str,
    /// Where the check ran. An SDK-local result has none.
    pub combination: Option<Combination>,
    /// Which way its messages went, if it is about messages.
    pub direction: Option<Direction>,
    /// How it ended.
    pub verdict: Verdict,
    pub(crate) finished: DateTime<Utc>,
}

impl Entry {
    pub(crate) fn new(
        id: String,
        group: Group,
        requirement: &'static str,
        verdict: Verdict,
    ) -> Self {
        Self {
            id,
            group,
            requirement,
            combination: None,
            direction: None,
            verdict,
            finished: Utc::now(),
        }
    }

    /// The identifier, direction and combination, which tell this entry from all others.
    pub fn name(&self) -> String {
        match self.combination {
            Some(combination) => format!("{} ({combination})", self.row()),
            None => self.row(),
        }
    }

    fn row(&self) -> String {
        match self.direction {
            Some(direction) => format!("{}, {direction}", self.id),
            None => self.id.clone(),
        }
    }
}

/// How a check ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The SDK meets the requirement.
    Passed,
    /// It does not, or the fixture did not work.
    Failed(Failure),
    /// The requirement applies, but the fixture gives no way to test it. The run does not pass.
    Untested(String),
    /// The protocol, or the manifest's choice of versions and transports, rules the check out.
    Inapplicable(String),
}

impl Verdict {
    /// The status that the official MCP conformance suite has for this verdict.
    pub fn status(&self) -> &'static str {
        match self {
            Self::Passed => "SUCCESS",
            Self::Failed(_) => "FAILURE",
            Self::Untested(_) => "WARNING",
            Self::Inapplicable(_) => "SKIPPED",
        }
    }

    /// Why the check was not run.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Untested(reason) | Self::Inapplicable(reason) => Some(reason),
            Self::Passed | Self::Failed(_) => None,
        }
    }

    /// Why the check failed.
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed(failure) => Some(failure),
            _ => None,
        }
    }
}

impl From<Result<(), Failure>> for Verdict {
    fn from(checked: Result<(), Failure>) -> Self {
        checked.map_or_else(Self::Failed, |()| Self::Passed)
    }
}
