use std::time::Duration;

use super::Webhooks;

/// A server's policy and limits. Change them with [`Events::with`](super::Events::with).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Settings {
    /// Offers webhook delivery, on these terms: off.
    pub webhooks: Option<Webhooks>,
    /// How long an event can be replayed: 7 days.
    pub retention: Duration,
    /// Events of one type that can be replayed: 100,000.
    pub max_events: usize,
    /// Event types on one page of `events/list`: 1,000.
    pub page_size: usize,
    /// The wait that is recommended between polls: 5 s.
    pub poll_interval: Duration,
    /// The heartbeat of a stream whose client suggests none, and the longest granted: 30 s.
    pub heartbeat: Duration,
    /// The shortest heartbeat granted: 1 s.
    pub min_heartbeat: Duration,
    /// How often a subscriber's permission is checked again: 60 s.
    pub recheck: Duration,
    /// How often the database is asked what other processes did: 500 ms. A process that misses 20
    /// in a row has its webhooks taken over.
    pub sync_interval: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            webhooks: None,
            retention: Duration::from_secs(7 * 86_400),
            max_events: 100_000,
            page_size: 1000,
            poll_interval: Duration::from_secs(5),
            heartbeat: Duration::from_secs(30),
            min_heartbeat: Duration::from_secs(1),
            recheck: Duration::from_secs(60),
            sync_interval: Duration::from_millis(500),
        }
    }
}

impl Settings {
    /// Refuses a setting that nothing could work under.
    pub(super) fn check(&self) -> Result<(), String> {
        const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
        let mut durations = vec![
            ("retention", self.retention),
            ("heartbeat", self.heartbeat),
            ("min_heartbeat", self.min_heartbeat),
            ("recheck", self.recheck),
            ("sync_interval", self.sync_interval),
        ];
        let mut counts = vec![("max_events", self.max_events), ("page_size", self.page_size)];
        if let Some(webhooks) = &self.webhooks {
            durations.extend([
                ("webhooks.min_ttl", webhooks.min_ttl),
                ("webhooks.max_ttl", webhooks.max_ttl),
                ("webhooks.timeout", webhooks.timeout),
            ]);
            counts.push(("webhooks.failed_challenges", webhooks.failed_challenges));
        }
        let usable = Duration::from_millis(1)..=CENTURY;
        if let Some((name, _)) = durations.iter().find(|(_, value)| !usable.contains(value)) {
            return Err(format!("set `{name}` between 1 ms and 100 years"));
        }
        match counts.iter().find(|(_, value)| *value == 0) {
            Some((name, _)) => Err(format!("set `{name}` to at least 1")),
            None => Ok(()),
        }
    }
}
