//! The outcome of running a chain, and the errors that report it to a peer.

use std::time::Duration;

use mcp_extend::{Error, Payload, code};
use serde_json::json;

use crate::{Mode, Phase, Severity, TIMEOUT, Verdict, verdict::REFUSED};

/// All that happened in one run of a chain. It stays in this process.
#[derive(Debug, Clone)]
#[must_use = "the payload to go on with is in the outcome"]
#[non_exhaustive]
pub struct Outcome {
    /// One for each interceptor that ran, in order, and for each host that could not be listed.
    pub results: Vec<Report>,
    /// The payload after all mutations, or why it must not go on. It is never half mutated.
    pub payload: Result<Payload, Abort>,
    /// How long the run took.
    pub duration: Duration,
    pub(crate) phase: Phase,
}

/// How one interceptor fared.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Report {
    /// Its name, or that of a host that could not be listed.
    pub interceptor: String,
    /// The mode that it ran in.
    pub mode: Mode,
    /// How it ended.
    pub verdict: Verdict,
    /// How long it took.
    pub duration: Duration,
}

/// Where a chain stopped.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Abort {
    /// Why. It is never [`Status::Success`].
    pub status: Status,
    /// The first interceptor that blocked.
    pub at: Box<Report>,
}

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    /// The payload may go on.
    Success,
    /// A validator refused it or failed, or a host could not be listed.
    ValidationFailed,
    /// A mutator failed.
    MutationFailed,
    /// An interceptor, or the whole chain, ran out of time.
    Timeout,
}

/// The validators' answers, counted by severity. Those in audit mode count too.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Summary {
    /// Answers that block, or would.
    pub errors: usize,
    /// Warnings.
    pub warnings: usize,
    /// Remarks.
    pub infos: usize,
}

impl Outcome {
    /// How the run ended.
    pub fn status(&self) -> Status {
        self.payload.as_ref().map_or_else(|abort| abort.status, |_| Status::Success)
    }

    /// Counts the validators' answers.
    pub fn summary(&self) -> Summary {
        let count = |severity| {
            let has_it = |report: &&Report| matches!(&report.verdict, Verdict::Validation(it) if it.overall() == Some(severity));
            self.results.iter().filter(has_it).count()
        };
        Summary {
            errors: count(Severity::Error),
            warnings: count(Severity::Warn),
            infos: count(Severity::Info),
        }
    }

    /// The payload, or an error that any peer may read: it has the interceptors' names, and nothing
    /// that they said or saw.
    pub fn into_result(self) -> Result<Payload, Error> {
        self.conclude(false)
    }

    pub(crate) fn is_modified(&self) -> bool {
        let mut active = self.results.iter().filter(|report| report.mode == Mode::Active);
        active.any(|report| matches!(&report.verdict, Verdict::Mutation(it) if it.modified))
    }

    /// Findings may quote the payload, so they are only for whoever wrote it.
    pub(crate) fn conclude(self, shows_findings: bool) -> Result<Payload, Error> {
        let Abort { status, at } = match self.payload {
            Ok(payload) => return Ok(payload),
            Err(abort) => abort,
        };
        let name = at.interceptor.as_str();
        let error = match at.verdict {
            Verdict::TimedOut(limit) => timed_out(name, limit, self.phase),
            Verdict::Validation(_) => rejected(&self.results, shows_findings),
            _ if status == Status::MutationFailed => {
                Error::new(code::INTERNAL_ERROR, format!("Interceptor mutation failed: {name}"))
                    .with_data(json!({"failedInterceptor": name}))
            }
            _ => execution_failed(name, "It gave no verdict"),
        };
        Err(error.refused_by("interceptors", name))
    }
}

/// Most hosts show only an error's message, so the reasons stand there too.
fn rejected(results: &[Report], shows_findings: bool) -> Error {
    let (mut errors, mut reasons) = (Vec::new(), Vec::new());
    for Report { interceptor, verdict, .. } in results.iter().filter(|it| it.mode == Mode::Active) {
        let Verdict::Validation(validation) = verdict else { continue };
        if !validation.blocks() {
            continue;
        }
        let mut messages: Vec<_> = validation.errors().collect();
        if messages.is_empty() || !shows_findings {
            messages = vec![REFUSED];
        }
        for message in messages {
            errors
                .push(json!({"interceptor": interceptor, "severity": "error", "message": message}));
            reasons.push(format!("{interceptor}: {message}"));
        }
    }
    Error::invalid_params(format!("Interceptor validation failed: {}", reasons.join("; ")))
        .with_data(json!({"validationErrors": errors}))
}

pub(crate) fn timed_out(interceptor: &str, limit: Duration, phase: Phase) -> Error {
    let message =
        format!("Interceptor execution timeout: {interceptor} took more than {} ms", millis(limit));
    Error::new(TIMEOUT, message)
        .with_data(json!({"interceptor": interceptor, "timeoutMs": millis(limit), "phase": phase}))
}

pub(crate) fn execution_failed(interceptor: &str, reason: &str) -> Error {
    Error::new(
        code::INTERNAL_ERROR,
        format!("Interceptor execution failed: {interceptor}: {reason}"),
    )
    .with_data(json!({"interceptor": interceptor, "reason": reason}))
}

/// Rounds up, so that a host never gives up before its invoker does.
pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)
}
