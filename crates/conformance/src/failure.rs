//! What a failed check has to say, and the assertions that produce it.

use std::fmt::Display;

use serde_json::Value;

pub(crate) type Checked<T = ()> = Result<T, Failure>;

/// Why a check failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// What should have happened.
    pub expected: String,
    /// What happened instead.
    pub observed: String,
    /// The messages of the check, a line each, then the end of the fixture's standard error.
    pub exchange: Vec<String>,
}

impl Failure {
    pub(crate) fn new(expected: impl Display, observed: impl Display) -> Self {
        Self {
            expected: expected.to_string(),
            observed: observed.to_string(),
            exchange: Vec::new(),
        }
    }
}

/// Requires that `what`, which was `observed`, is `expected`.
pub(crate) fn expect_eq(what: &str, observed: &Value, expected: impl Into<Value>) -> Checked {
    let expected = expected.into();
    if *observed == expected {
        return Ok(());
    }
    Err(Failure::new(format!("{what} to be {expected}"), observed))
}

/// Requires that the object `observed` has each member of `expected`. It may have others.
pub(crate) fn expect_members(what: &str, observed: &Value, expected: &Value) -> Checked {
    let mut members = expected.as_object().into_iter().flatten();
    match members.find(|(name, value)| observed.get(name) != Some(value)) {
        Some((name, value)) => {
            Err(Failure::new(format!("{what} to have {name:?}: {value}"), observed))
        }
        None => Ok(()),
    }
}

/// Requires that the object `observed` has no member `name`.
pub(crate) fn expect_absent(what: &str, observed: &Value, name: &str) -> Checked {
    match observed.get(name) {
        Some(_) => Err(Failure::new(format!("{what} not to have {name:?}"), observed)),
        None => Ok(()),
    }
}
