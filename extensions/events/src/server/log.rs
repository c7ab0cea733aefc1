//! The durable log of events.
//!
//! Subscribers that keep up read from a [`Topic`] in memory. The database is read once for each
//! process when another process writes, and a page at a time for a subscriber that is far behind.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use chrono::Utc;
use mcp_extend::{Error, Payload};
use mcp_extend_storage::{Schema, Storage, StorageError, Transaction, sqlx};
use tokio::sync::OnceCell;

use super::{
    Settings, signed,
    topic::{Entry, Position, Topic},
};
use crate::{Occurrence, lock, millis, random_token, wire::MAX_BODY};

/// Events that are read at once, and so the most in one poll.
pub(super) const PAGE: usize = 100;
/// Leaves room for a cursor in a webhook's body.
const MAX_EVENT: usize = MAX_BODY - 128;
const MAX_ID: usize = 1024;
/// Events deleted at once, so that a backlog holds up no other write.
const PRUNE_BATCH: u32 = 500;

const SCHEMA: Schema = Schema {
    component: "events",
    migrations: &[
        "CREATE TABLE mcp_event_types (
            name TEXT PRIMARY KEY,
            cursor_key TEXT NOT NULL,
            head BIGINT NOT NULL
        );
        CREATE TABLE mcp_events (
            name TEXT NOT NULL,
            seq BIGINT NOT NULL,
            event_id TEXT NOT NULL,
            occurred_at BIGINT NOT NULL,
            logged_at BIGINT NOT NULL,
            body TEXT NOT NULL,
            PRIMARY KEY (name, seq),
            UNIQUE (name, event_id)
        );
        CREATE INDEX mcp_events_logged_at ON mcp_events (logged_at);
        CREATE TABLE mcp_event_webhooks (
            id TEXT PRIMARY KEY,
            salt TEXT NOT NULL,
            name TEXT NOT NULL,
            principal TEXT NOT NULL,
            endpoint TEXT NOT NULL,
            version BIGINT NOT NULL,
            expires_at BIGINT NOT NULL,
            holder BIGINT NOT NULL,
            lease_until BIGINT NOT NULL,
            terms TEXT NOT NULL,
            progress TEXT NOT NULL
        );
        CREATE INDEX mcp_event_webhooks_principal ON mcp_event_webhooks (principal);
        CREATE INDEX mcp_event_webhooks_endpoint ON mcp_event_webhooks (endpoint);
        CREATE INDEX mcp_event_webhooks_expires_at ON mcp_event_webhooks (expires_at)",
        // No table changes, but `terms` is now encrypted, which an older program could not read.
        "SELECT 1",
    ],
};

pub(super) struct Log {
    storage: Storage,
    migrated: OnceCell<()>,
    topics: Mutex<HashMap<String, Arc<Topic>>>,
    retention: Duration,
    max_events: usize,
}

/// Where a subscription starts.
pub(super) struct Start {
    pub(super) position: Position,
    pub(super) truncated: bool,
}

/// Entries in order, with holes where events are no longer kept, covering the log up to `end`.
pub(super) struct Page {
    pub(super) entries: Vec<Arc<Entry>>,
    pub(super) end: Position,
}

impl Log {
    pub(super) fn new(storage: Storage, settings: &Settings) -> Self {
        let Settings { retention, max_events, .. } = *settings;
        Self { storage, migrated: OnceCell::new(), topics: Mutex::default(), retention, max_events }
    }

    pub(super) async fn open(&self) -> Result<(), StorageError> {
        self.migrated.get_or_try_init(|| self.storage.migrate(&SCHEMA)).await.copied()
    }

    pub(super) async fn topic(&self, name: &str) -> Result<Arc<Topic>, Error> {
        if let Some(topic) = lock(&self.topics).get(name) {
            return Ok(topic.clone());
        }
        self.open().await?;
        let create = sqlx::query_as(
            "INSERT INTO mcp_event_types (name, cursor_key, head) VALUES ($1, $2, 0)
             ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING cursor_key, head",
        );
        let mut transaction = self.lock(name).await?;
        let create = create.bind(name).bind(random_token()).fetch_one(&mut transaction);
        let (key, head) = create.await.map_err(Error::internal)?;
        transaction.commit().await.map_err(Error::internal)?;
        let topic = || Arc::new(Topic::new(name, key, head, self.max_events));
        Ok(lock(&self.topics).entry(name.to_owned()).or_insert_with(topic).clone())
    }

    /// Under this lock events become visible in the order of their positions, so readers skip none.
    async fn lock(&self, name: &str) -> Result<Transaction, Error> {
        self.storage.lock(&format!("mcp_events/{name}")).await.map_err(Error::internal)
    }

    /// Returns once the event is committed, with `false` if the log had it already.
    pub(super) async fn append(&self, event: &Occurrence) -> Result<bool, Error> {
        let body = Payload::encode(event)?.to_string();
        if body.len() > MAX_EVENT {
            let cause = format!("The event has {} bytes; the limit is {MAX_EVENT}", body.len());
            return Err(Error::invalid_params(cause));
        }
        if !(1..=MAX_ID).contains(&event.event_id.len()) || event.event_id.contains('\0') {
            return Err(Error::invalid_params(format!(
                "An event id is 1 to {MAX_ID} bytes, without NUL"
            )));
        }
        let topic = self.topic(&event.name).await?;
        let (mut transaction, now) = (self.lock(&event.name).await?, Utc::now().timestamp_millis());
        let bump = sqlx::query_scalar(
            "UPDATE mcp_event_types SET head = head + 1 WHERE name = $1 RETURNING head",
        );
        let bump = bump.bind(&event.name).fetch_one(&mut transaction);
        let position: Position = bump.await.map_err(Error::internal)?;
        // What could not be read back must not get into the log.
        let entry = topic.entry(position, now, &body)?;
        let write = async move {
            let insert = sqlx::query(
                "INSERT INTO mcp_events (name, seq, event_id, occurred_at, logged_at, body)
                 VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (name, event_id) DO NOTHING",
            );
            let insert = insert.bind(&event.name).bind(position).bind(&event.event_id);
            let insert = insert.bind(event.timestamp.timestamp_millis()).bind(now).bind(&body);
            if insert.execute(&mut transaction).await?.rows_affected() == 0 {
                // Dropping the transaction takes the position back.
                return Ok(false);
            }
            sqlx::query("DELETE FROM mcp_events WHERE name = $1 AND seq <= $2")
                .bind(&event.name)
                .bind(position - signed(self.max_events))
                .execute(&mut transaction)
                .await?;
            transaction.commit().await.map(|()| true)
        };
        if !write.await.map_err(Error::internal)? {
            return Ok(false);
        }
        if position <= topic.head() + 1 {
            topic.extend(vec![entry], position);
        } else if let Err(error) = self.catch_up(&topic, position).await {
            tracing::warn!(?error, "an event is stored, but reaches subscribers at the next sync");
        }
        Ok(true)
    }

    /// Finds where a subscriber with this cursor starts.
    pub(super) async fn start(
        &self,
        topic: &Topic,
        cursor: Option<&str>,
        max_age_ms: Option<u64>,
    ) -> Result<Start, Error> {
        let wanted = cursor.map(|cursor| topic.position(cursor)).transpose()?.flatten();
        // Another process may have appended events that this one has not seen. So catch up before
        // starting from "now", or from a cursor that lies ahead.
        if wanted.is_none_or(|wanted| wanted > topic.head()) {
            let head = sqlx::query_scalar("SELECT head FROM mcp_event_types WHERE name = $1");
            let head = head.bind(&topic.name).fetch_one(self.storage.pool());
            self.catch_up(topic, head.await.map_err(Error::internal)?).await?;
        }
        let head = topic.head();
        let Some(wanted) = wanted.filter(|wanted| *wanted <= head) else {
            return Ok(Start { position: head, truncated: cursor.is_some() });
        };
        let oldest = max_age_ms.map_or(i64::MIN, |age| Utc::now().timestamp_millis() - signed(age));
        let is_fresh = |entry: &Arc<Entry>| entry.occurrence.timestamp.timestamp_millis() >= oldest;
        if topic.after(wanted, 1).is_some_and(|next| next.iter().all(is_fresh)) {
            return Ok(Start { position: wanted, truncated: false });
        }
        let first = sqlx::query_scalar(
            "SELECT seq FROM mcp_events WHERE name = $1 AND seq > $2 AND seq <= $3
             AND occurred_at >= $4 ORDER BY seq LIMIT 1",
        );
        let first = first.bind(&topic.name).bind(wanted).bind(head).bind(oldest);
        let first: Option<Position> =
            first.fetch_optional(self.storage.pool()).await.map_err(Error::internal)?;
        let position = first.map_or(head, |first| first - 1);
        Ok(Start { position, truncated: position > wanted })
    }

    pub(super) async fn read(&self, topic: &Topic, after: Position) -> Result<Page, Error> {
        match topic.after(after, PAGE) {
            Some(entries) => Ok(Page { end: after + signed(entries.len()), entries }),
            None => self.fetch(topic, after, topic.head()).await,
        }
    }

    async fn fetch(&self, topic: &Topic, after: Position, head: Position) -> Result<Page, Error> {
        let select = sqlx::query_as(
            "SELECT seq, logged_at, body FROM mcp_events
             WHERE name = $1 AND seq > $2 AND seq <= $3 ORDER BY seq LIMIT $4",
        );
        let select = select.bind(&topic.name).bind(after).bind(head).bind(signed(PAGE));
        let rows: Vec<(Position, i64, String)> =
            select.fetch_all(self.storage.pool()).await.map_err(Error::internal)?;
        let end = rows.get(PAGE - 1).map_or(head, |(position, ..)| *position);
        let entries = rows.iter().filter_map(|(position, logged_at, body)| {
            let damaged =
                |error: &Error| tracing::error!(position, ?error, "a stored event is damaged");
            topic.entry(*position, *logged_at, body).inspect_err(damaged).ok()
        });
        Ok(Page { entries: entries.collect(), end })
    }

    async fn catch_up(&self, topic: &Topic, head: Position) -> Result<(), Error> {
        while topic.head() < head {
            let page = self.fetch(topic, topic.head().max(topic.horizon(head)), head).await?;
            topic.extend(page.entries, page.end);
        }
        Ok(())
    }

    /// Learns what other processes have appended.
    pub(super) async fn sync(&self) -> Result<(), Error> {
        let heads = sqlx::query_as("SELECT name, head FROM mcp_event_types");
        let heads: Vec<(String, Position)> =
            heads.fetch_all(self.storage.pool()).await.map_err(Error::internal)?;
        for (name, head) in heads {
            let topic = lock(&self.topics).get(&name).cloned();
            if let Some(topic) = topic {
                self.catch_up(&topic, head).await?;
            }
        }
        Ok(())
    }

    /// Deletes what is past its retention.
    pub(super) async fn prune(&self) -> Result<(), Error> {
        let oldest = Utc::now().timestamp_millis() - signed(millis(self.retention));
        loop {
            let delete = sqlx::query(
                "DELETE FROM mcp_events WHERE (name, seq) IN
                 (SELECT name, seq FROM mcp_events WHERE logged_at < $1 ORDER BY logged_at LIMIT $2)",
            );
            let delete = delete.bind(oldest).bind(i64::from(PRUNE_BATCH));
            let deleted = delete.execute(self.storage.pool()).await.map_err(Error::internal)?;
            if deleted.rows_affected() < PRUNE_BATCH.into() {
                break;
            }
        }
        lock(&self.topics).values().for_each(|topic| topic.forget_before(oldest));
        Ok(())
    }
}
