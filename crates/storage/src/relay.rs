//! Change notifications between replicas.
//!
//! They go through a table, which each replica reads from where it stopped. PostgreSQL's `LISTEN`
//! would miss what is sent while it reconnects, and hears nothing behind a transaction pooler.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use mcp_extend::{Cancellation, Extension, Message, Notifier, Payload, Server, Setup, SetupError};
use tokio::{sync::mpsc, time::sleep};

use crate::{schema::Schema, storage::Storage, transaction::Transaction};

const SCHEMA: Schema = Schema {
    component: "relay",
    migrations: &["CREATE TABLE mcp_relay (
            id {serial},
            origin BIGINT NOT NULL,
            method TEXT NOT NULL,
            params TEXT NOT NULL,
            created_at BIGINT NOT NULL
        );
        CREATE INDEX mcp_relay_created_at ON mcp_relay (created_at)"],
};

/// Messages that may wait for the database.
const BACKLOG: usize = 16_384;
/// Messages written or read at once.
const BATCH: usize = 128;
/// How long a replica may be cut off and still miss nothing.
const RETENTION: Duration = Duration::from_secs(300);
const RETRY: Duration = Duration::from_millis(250);
const POLL: Duration = Duration::from_millis(100);

/// Carries what a server's [`Notifier`] publishes to the listeners of every other server on the
/// same database, in order and at least once. It is not advertised.
#[derive(Debug)]
pub struct Relay(Storage);

impl Relay {
    /// Shares notifications through `storage`.
    pub fn new(storage: Storage) -> Self {
        Self(storage)
    }
}

impl Extension<Server> for Relay {
    const ID: &'static str = "mcp-extend/relay";

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        let (sender, outbox) = mpsc::channel(BACKLOG);
        let notifier = setup.notifier();
        notifier.relay(move |message| {
            if let Err(cause) = sender.try_send(message.clone()) {
                let method = message.method();
                tracing::error!(method, %cause, "a notification will not reach other replicas");
            }
        });
        let replica = Arc::new(Replica {
            storage: self.0,
            notifier,
            origin: rand::random(),
            position: AtomicI64::new(0),
        });
        let starting = Arc::clone(&replica);
        setup.on_start(async move { starting.start().await }).background(|stop| async move {
            let receive = async { tokio::join!(replica.receive(), replica.prune()) };
            let _ = tokio::join!(replica.send(outbox, &stop), stop.run(receive));
        });
        Ok(())
    }
}

struct Replica {
    storage: Storage,
    notifier: Notifier,
    origin: i64,
    /// The last row that was read.
    position: AtomicI64,
}

impl Replica {
    async fn start(&self) -> Result<(), SetupError> {
        self.storage.migrate(&SCHEMA).await?;
        // A write that is rolled back, so that a missing right stops the start and loses no message.
        drop(self.insert(&[Message::raw("", Payload::object())]).await?);
        let last = sqlx::query_scalar("SELECT COALESCE(MAX(id), 0) FROM mcp_relay");
        self.position.store(last.fetch_one(self.storage.pool()).await?, Ordering::Relaxed);
        Ok(())
    }

    /// Ends after `stop`, once nothing is left to write.
    async fn send(&self, mut outbox: mpsc::Receiver<Message>, stop: &Cancellation) {
        let mut batch = Vec::new();
        while let Ok(1..) = stop.run(outbox.recv_many(&mut batch, BATCH)).await {
            while let Err(cause) = self.write(&batch).await {
                tracing::warn!(%cause, "cannot relay notifications; trying again");
                sleep(RETRY).await;
            }
            batch.clear();
        }
    }

    async fn write(&self, batch: &[Message]) -> Result<(), sqlx::Error> {
        self.insert(batch).await?.commit().await
    }

    async fn insert(&self, batch: &[Message]) -> Result<Transaction, sqlx::Error> {
        // Under the lock, rows become visible in the order of their ids, so readers skip none.
        let mut transaction = self.storage.lock("mcp_relay").await?;
        let insert = self.storage.sql(
            "INSERT INTO mcp_relay (origin, method, params, created_at) VALUES ($1, $2, $3, {now})",
        );
        for message in batch {
            sqlx::query(insert.clone())
                .bind(self.origin)
                .bind(message.method())
                .bind(message.params().to_json().into_owned())
                .execute(&mut transaction)
                .await?;
        }
        Ok(transaction)
    }

    async fn receive(&self) {
        loop {
            match self.read().await {
                Ok(BATCH) => {}
                Ok(_) => sleep(POLL).await,
                Err(cause) => {
                    tracing::warn!(%cause, "cannot read relayed notifications; trying again");
                    sleep(RETRY).await;
                }
            }
        }
    }

    async fn read(&self) -> Result<usize, sqlx::Error> {
        // This replica's own rows come without params, only to move the position past them.
        let rows: Vec<(i64, String, Option<String>)> = sqlx::query_as(
            "SELECT id, method, CASE WHEN origin <> $2 THEN params END
             FROM mcp_relay WHERE id > $1 ORDER BY id LIMIT $3",
        )
        .bind(self.position.load(Ordering::Relaxed))
        .bind(self.origin)
        .bind(BATCH as i64)
        .fetch_all(self.storage.pool())
        .await?;
        for (id, method, params) in &rows {
            match params.as_deref().map(Payload::parse) {
                None => {}
                Some(Ok(params)) => self.notifier.deliver(&Message::raw(method, params)),
                Some(Err(cause)) => {
                    tracing::error!(id, %cause, "a relayed notification is damaged")
                }
            }
            self.position.store(*id, Ordering::Relaxed);
        }
        Ok(rows.len())
    }

    async fn prune(&self) {
        loop {
            let delete = self.storage.sql("DELETE FROM mcp_relay WHERE created_at < {now} - $1");
            let delete = sqlx::query(delete).bind(RETENTION.as_millis() as i64);
            if let Err(cause) = delete.execute(self.storage.pool()).await {
                tracing::warn!(%cause, "cannot delete old relayed notifications");
            }
            sleep(RETENTION / 10).await;
        }
    }
}
