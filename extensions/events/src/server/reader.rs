//! Reads the log for one subscriber, in the same way in all three modes.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use futures_util::FutureExt;
use mcp_extend::Error;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use super::{
    Core,
    access::{Access, Fault},
    topic::{Position, Tail, Topic},
};
use crate::Occurrence;

/// What a subscriber meets, with the position after it.
pub(super) enum Step {
    /// It has its cursor.
    Event(Position, Occurrence),
    Gap(Position),
}

pub(super) struct Reader {
    core: Arc<Core>,
    pub(super) access: Access,
    pub(super) topic: Arc<Topic>,
    pub(super) position: Position,
    tail: watch::Receiver<Tail>,
    retry_at: Option<Instant>,
}

impl Reader {
    /// Starts after `cursor`, and tells whether events had to be skipped.
    pub(super) async fn open(
        core: Arc<Core>,
        access: Access,
        cursor: Option<&str>,
        max_age_ms: Option<u64>,
    ) -> Result<(Self, bool), Error> {
        let mut reader = Self::at(core, access, 0).await?;
        let start = reader.core.log.start(&reader.topic, cursor, max_age_ms).await?;
        reader.position = start.position;
        Ok((reader, start.truncated))
    }

    pub(super) async fn at(
        core: Arc<Core>,
        access: Access,
        position: Position,
    ) -> Result<Self, Error> {
        let topic = core.log.topic(access.name()).await?;
        Ok(Self { core, access, tail: topic.tail.subscribe(), topic, position, retry_at: None })
    }

    pub(super) fn cursor(&self) -> Option<String> {
        Some(self.topic.cursor(self.position))
    }

    pub(super) fn has_more(&self) -> bool {
        self.position < self.topic.head()
    }

    /// Waits until [`read`](Self::read) has something to do. It is safe to drop.
    pub(super) async fn ready(&mut self, wants_events: bool) {
        if let Some(retry_at) = self.retry_at {
            return sleep_until(retry_at).await;
        }
        let position = self.position;
        tokio::select! {
            biased;
            () = self.tail.wait_for(|tail| tail.head > position).map(drop), if wants_events => {}
            () = self.access.lapsed() => {}
        }
    }

    /// Looks at no more than a page of the log, for no more than `limit` events.
    pub(super) async fn read(&mut self, limit: usize) -> Result<Vec<Step>, Fault> {
        let steps = self.steps(limit).await;
        self.retry_at =
            steps.is_err().then(|| Instant::now() + self.core.settings.sync_interval * 2);
        steps
    }

    async fn steps(&mut self, mut limit: usize) -> Result<Vec<Step>, Fault> {
        let (view, mut steps) = (self.access.view().await?, Vec::new());
        if limit == 0 {
            return Ok(steps);
        }
        let page =
            self.core.log.read(&self.topic, self.position).await.map_err(Fault::Transient)?;
        for entry in &page.entries {
            if entry.position > self.position + 1 {
                push_gap(&mut steps, entry.position - 1);
            }
            self.position = entry.position;
            let selected = catch_unwind(AssertUnwindSafe(|| view.select(entry)));
            match selected.unwrap_or_else(|_| Err(Error::internal("a hook panicked"))) {
                Ok(None) => {}
                Ok(Some(data)) => {
                    let cursor = Some(entry.cursor.clone());
                    let event = Occurrence { data, cursor, ..entry.occurrence.clone() };
                    steps.push(Step::Event(entry.position, event));
                    limit -= 1;
                }
                Err(error) => {
                    tracing::error!(name = self.topic.name, ?error, "an event was skipped");
                    push_gap(&mut steps, entry.position);
                }
            }
            if limit == 0 {
                return Ok(steps);
            }
        }
        if page.end > self.position {
            self.position = page.end;
            push_gap(&mut steps, page.end);
        }
        Ok(steps)
    }
}

fn push_gap(steps: &mut Vec<Step>, end: Position) {
    steps.pop_if(|last| matches!(last, Step::Gap(_)));
    steps.push(Step::Gap(end));
}
