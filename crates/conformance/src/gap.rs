//! What an SDK is known to lack, and the checks that fail because of it.

use serde::{Deserialize, Serialize};

use crate::combination::{Combination, Direction};

/// A missing API, as the manifest describes it. The checks that it explains still run, and still fail.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Gap {
    /// What the SDK cannot do.
    pub title: String,
    /// Where its source shows that.
    pub evidence: String,
    /// The smallest addition to the SDK that would close the gap.
    pub addition: String,
    #[serde(skip_serializing)]
    fails: Vec<Selector>,
}

impl Gap {
    /// Whether the check `id` is said to fail in these circumstances. An SDK-local check has none.
    pub(crate) fn explains(
        &self,
        id: &str,
        combination: Option<Combination>,
        direction: Option<Direction>,
    ) -> bool {
        let circumstances = words(combination, direction);
        self.fails.iter().any(|selector| {
            selector.checks.iter().any(|check| check == id)
                && selector.conditions.iter().all(|condition| circumstances.contains(condition))
        })
    }

    /// The identifiers of the checks that it names.
    pub(crate) fn checks(&self) -> impl Iterator<Item = &String> {
        self.fails.iter().flat_map(|selector| &selector.checks)
    }
}

/// Some checks in some circumstances, written as `client sending: custom-request custom-error`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Selector {
    conditions: Vec<String>,
    checks: Vec<String>,
}

impl TryFrom<String> for Selector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (conditions, checks) = text.split_once(':').unwrap_or(("", &text));
        let conditions: Vec<_> = conditions.split_whitespace().map(String::from).collect();
        let known: Vec<_> = Combination::all()
            .flat_map(|combination| words(Some(combination), None))
            .chain([Direction::Receiving.to_string(), Direction::Sending.to_string()])
            .collect();
        if let Some(unknown) = conditions.iter().find(|condition| !known.contains(condition)) {
            return Err(format!("{unknown:?} is not a role, transport, version or direction"));
        }
        let checks = checks.split_whitespace().map(|name| format!("sep-3371-{name}")).collect();
        Ok(Self { conditions, checks })
    }
}

/// The role, transport, version and direction, as a selector spells them.
fn words(combination: Option<Combination>, direction: Option<Direction>) -> Vec<String> {
    let mut words = Vec::new();
    if let Some(Combination { role, transport, version }) = combination {
        words.extend([role.to_string(), transport.to_string(), version.to_string()]);
    }
    words.extend(direction.map(|direction| direction.to_string()));
    words
}
