//! `fixture.toml`: how to start an SDK's fixtures, and what they support.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use crate::combination::{Combination, Role, Transport, Version};
use crate::gap::Gap;
use crate::local::LocalArea;

/// The contents of a `fixture.toml`. A command is a program and its arguments; no shell reads it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Manifest {
    /// The version of the fixture contract, 1 or 2. The checks that a later one added stay untested.
    #[serde(deserialize_with = "known_contract")]
    pub contract: u32,
    /// The SDK under test.
    pub sdk: Sdk,
    /// The protocol versions to test.
    #[serde(deserialize_with = "not_empty")]
    pub versions: Vec<Version>,
    /// The transports to test.
    #[serde(deserialize_with = "not_empty")]
    pub transports: Vec<Transport>,
    /// A command that builds or installs the fixtures, run once before everything else.
    #[serde(default)]
    pub setup: Vec<String>,
    /// The server fixture. Without one, every server check fails.
    pub server: Option<Fixture>,
    /// The client fixture. Without one, every client check fails.
    pub client: Option<Fixture>,
    /// For each area that the wire cannot show, a command that tests it and exits 0 on success.
    #[serde(default)]
    pub local: BTreeMap<LocalArea, Vec<String>>,
    /// What the SDK is known to lack.
    #[serde(default, rename = "gap")]
    pub gaps: Vec<Gap>,
    /// What a reader of the report should know, such as the lower-level APIs that the fixtures use.
    #[serde(default)]
    pub notes: Vec<String>,
    /// How long a fixture may take to start and complete its first call.
    #[serde(rename = "start_seconds", default = "secs::<30>", deserialize_with = "seconds")]
    pub start_timeout: Duration,
    /// How long the suite waits for any one message.
    #[serde(rename = "step_seconds", default = "secs::<10>", deserialize_with = "seconds")]
    pub step_timeout: Duration,
    /// How long the set-up command, or an SDK-local command, may take.
    #[serde(rename = "command_seconds", default = "secs::<900>", deserialize_with = "seconds")]
    pub command_timeout: Duration,
    /// Where commands run: the directory of the manifest.
    #[serde(skip)]
    pub directory: PathBuf,
}

/// The SDK that a report is about.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Sdk {
    /// Its name.
    pub name: String,
    /// The name under which it is published.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    /// Its version.
    pub version: String,
}

/// How to start one fixture.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fixture {
    /// The program and its arguments.
    #[serde(deserialize_with = "not_empty")]
    pub command: Vec<String>,
}

/// Why a manifest could not be loaded.
#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    /// The file could not be read.
    #[error("cannot read the manifest {}", .0.display())]
    Read(PathBuf, #[source] io::Error),
    /// The file is not a manifest.
    #[error("{} is not a valid manifest", .0.display())]
    Invalid(PathBuf, #[source] Box<toml::de::Error>),
}

impl Manifest {
    /// Reads the manifest at `path`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ManifestError> {
        let path = path.as_ref();
        let unreadable = |error| ManifestError::Read(path.into(), error);
        let text = fs::read_to_string(path).map_err(unreadable)?;
        let mut manifest: Self = toml::from_str(&text)
            .map_err(|error| ManifestError::Invalid(path.into(), error.into()))?;
        manifest.directory = std::path::absolute(path).map_err(unreadable)?;
        manifest.directory.pop();
        Ok(manifest)
    }

    pub(crate) fn fixture(&self, role: Role) -> Option<&Fixture> {
        match role {
            Role::Server => self.server.as_ref(),
            Role::Client => self.client.as_ref(),
        }
    }

    /// Why `combination` is not tested, if it is not.
    pub(crate) fn omits(&self, combination: Combination) -> Option<String> {
        let Combination { transport, version, .. } = combination;
        if !self.versions.contains(&version) {
            return Some(format!("The manifest does not list protocol version {version}."));
        }
        let listed = self.transports.contains(&transport);
        (!listed).then(|| format!("The manifest does not list the {transport} transport."))
    }
}

fn known_contract<'de, D: Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
    match u32::deserialize(from)? {
        known @ (1 | 2) => Ok(known),
        other => Err(D::Error::custom(format!("this suite knows contracts 1 and 2, not {other}"))),
    }
}

fn not_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Vec<T>, D::Error> {
    let list = Vec::deserialize(from)?;
    if list.is_empty() {
        return Err(D::Error::custom("this list needs at least one entry"));
    }
    Ok(list)
}

fn seconds<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    match f64::deserialize(from)? {
        seconds if seconds > 0.0 && seconds <= 86_400.0 => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(D::Error::custom("a timeout is more than 0 and at most 86400 seconds")),
    }
}

fn secs<const N: u64>() -> Duration {
    Duration::from_secs(N)
}
