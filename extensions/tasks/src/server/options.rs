//! The settings, as plain data.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Deserializer};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// When the call of a tool becomes a task.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mode {
    /// Only if its handler [asks](crate::TaskContext::become_task).
    #[default]
    OnRequest,
    /// Before it starts. A client that did not declare the extension is refused.
    Always,
    /// Before it starts, if the client declared the extension. Others wait for the result.
    Optional,
    /// As `Optional`, but only once it has run for this long. In a file: `{ after_ms = 2000 }`.
    #[serde(rename = "after_ms")]
    After(
        #[serde(deserialize_with = "from_millis")]
        #[schemars(with = "u64")]
        Duration,
    ),
}

/// All that can be set on [`Tasks`](crate::Tasks). In a file each duration is a number of
/// milliseconds, and its name ends in `_ms`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Options {
    /// The mode of each tool, by name.
    pub tools: BTreeMap<String, Mode>,
    /// The mode of the rest: [`Mode::OnRequest`].
    pub other_tools: Mode,
    /// How long a task may run, and how long its outcome is then kept: 24 hours.
    #[serde(rename = "ttl_ms", deserialize_with = "from_millis")]
    #[schemars(with = "u64", extend("default" = 86_400_000))]
    pub ttl: Duration,
    /// How long clients are told to wait between polls: 500 ms.
    #[serde(rename = "poll_interval_ms", deserialize_with = "from_millis")]
    #[schemars(with = "u64", extend("default" = 500))]
    pub poll_interval: Duration,
    /// How long a server may be silent before its unfinished tasks are reported as failed: 20 s.
    /// Give all replicas the same.
    #[serde(rename = "lease_ms", deserialize_with = "from_millis")]
    #[schemars(with = "u64", extend("default" = 20_000))]
    pub lease: Duration,
    /// Unfinished tasks for each caller: 100. Anonymous callers share it, and past it a connection
    /// that holds less than a tenth is served from a reserve of the same size, and an IP address that
    /// does from another. So too for `max_kept`.
    pub max_running: usize,
    /// Unexpired tasks for each caller, finished or not: 10,000.
    pub max_kept: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            tools: BTreeMap::new(),
            other_tools: Mode::default(),
            ttl: DAY,
            poll_interval: Duration::from_millis(500),
            lease: Duration::from_secs(20),
            max_running: 100,
            max_kept: 10_000,
        }
    }
}

impl Options {
    pub(super) fn mode(&self, tool: &str) -> Mode {
        self.tools.get(tool).copied().unwrap_or(self.other_tools)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let durations = [
            ("ttl", self.ttl, 1),
            ("poll_interval", self.poll_interval, 1),
            ("lease", self.lease, 100),
        ];
        for (name, value, least) in durations {
            if !(Duration::from_millis(least)..=DAY * 3650).contains(&value) {
                return Err(format!(
                    "`{name}` is {value:?}; set it between {least} ms and 10 years"
                ));
            }
        }
        if self.max_running == 0 || self.max_kept == 0 {
            return Err("`max_running` and `max_kept` must be at least 1".to_owned());
        }
        Ok(())
    }
}

fn from_millis<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    u64::deserialize(deserializer).map(Duration::from_millis)
}
