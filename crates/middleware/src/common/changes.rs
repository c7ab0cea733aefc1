//! Counts change notifications, so that what was remembered before one is not found after it.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use mcp_extend::{Call, Client, Error, Layer, Middleware, Next, Reply, Server, Setup};

const TOPICS: [&str; 3] = ["tools", "prompts", "resources"];

/// A count for each topic, and one for the notifications of extensions.
#[derive(Debug, Clone, Default)]
pub(crate) struct Changes(Arc<[AtomicU64; TOPICS.len() + 1]>);

impl Changes {
    pub(crate) fn of_server(setup: &mut Setup<Server>) -> Self {
        let changes = Self::published_by(setup);
        // Before any layer that could hold the notification back.
        setup.sending("changes", Layer::new(changes.clone()).outermost());
        changes
    }

    pub(crate) fn of_client(setup: &mut Setup<Client>) -> Self {
        let changes = Self::default();
        setup.receiving("changes", Layer::new(changes.clone()).outermost());
        changes
    }

    /// Counts what a server publishes. Unless somebody listens, that never reaches its sending chain.
    pub(crate) fn published_by(setup: &mut Setup<Server>) -> Self {
        let changes = Self::default();
        let published = changes.clone();
        setup.notifier().observe(move |message| published.note(message.method()));
        changes
    }

    /// A number that grows whenever the result of `method` may have changed. That of a method
    /// outside the topics grows with every change.
    pub(crate) fn generation(&self, method: &str) -> u64 {
        let counts = topic(method).map_or(&self.0[..], |topic| &self.0[topic..=topic]);
        counts.iter().map(|count| count.load(Ordering::Acquire)).sum()
    }

    pub(crate) fn note(&self, method: &str) {
        if let Some(change) = method.strip_prefix("notifications/")
            && (change.ends_with("/list_changed") || change.ends_with("/updated"))
        {
            self.0[topic(change).unwrap_or(TOPICS.len())].fetch_add(1, Ordering::Release);
        }
    }
}

fn topic(method: &str) -> Option<usize> {
    let (prefix, _) = method.split_once('/')?;
    TOPICS.iter().position(|topic| *topic == prefix)
}

impl Middleware for Changes {
    async fn call(&self, call: Call, next: Next) -> Result<Reply, Error> {
        self.note(call.method());
        next.run(call).await
    }
}
