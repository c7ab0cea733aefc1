//! Webhook subscriptions in the database.
//!
//! Any process may change a subscription's terms. Only the holder of its lease delivers it, and
//! writes its progress.

use std::{sync::OnceLock, time::Duration};

use chrono::{DateTime, Utc};
use mcp_extend::{BoxError, Error, Payload};
use mcp_extend_storage::{
    Storage, Transaction,
    sqlx::{self, Any, Executor},
};
use serde::{Deserialize, Serialize};

use super::{Webhooks, sender::Recipient, vault::Vault};
use crate::{
    Descriptor, Secret, errors, millis,
    server::{digest, signed, topic::Position},
    wire::Failure,
};

#[derive(Clone)]
pub(super) struct Subscription {
    pub(super) id: String,
    /// Random, and new each time that the subscription is created.
    pub(super) salt: String,
    /// Counts the changes of the terms.
    pub(super) version: i64,
    pub(super) terms: Terms,
    pub(super) progress: Progress,
}

/// What the client asked for, and was granted.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Terms {
    pub(super) principal: String,
    pub(super) url: String,
    pub(super) arguments: Payload,
    pub(super) descriptor: Descriptor,
    pub(super) secret: Secret,
    /// The secret before, and when it was replaced.
    pub(super) replaced: Option<(Secret, DateTime<Utc>)>,
    pub(super) expires: Option<DateTime<Utc>>,
    /// How much of [`Progress::abandoned`] the client has been told of.
    pub(super) reported: u64,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Progress {
    /// All up to here was acknowledged or abandoned.
    pub(super) watermark: Position,
    pub(super) abandoned: u64,
    pub(super) last_delivery_at: Option<DateTime<Utc>>,
    pub(super) last_error: Option<Failure>,
    pub(super) failed_since: Option<DateTime<Utc>>,
    /// The endpoint asked for nothing to be sent before this time.
    pub(super) not_before: Option<DateTime<Utc>>,
}

impl Terms {
    pub(super) fn is_live(&self) -> bool {
        self.expires.is_none_or(|expires| Utc::now() < expires)
    }

    pub(super) fn recipient(&self, id: &str, policy: &Webhooks) -> Recipient {
        let replaced = self.replaced.iter().filter(|(_, at)| since(*at) < policy.rotation_grace);
        let secrets = [&self.secret].into_iter().chain(replaced.map(|(secret, _)| secret));
        let (subscription, url) = (id.to_owned(), self.url.clone());
        Recipient { subscription, url, secrets: secrets.cloned().collect() }
    }

    fn endpoint(&self) -> String {
        digest(&[&self.principal, &self.url])
    }

    fn expires_at(&self) -> i64 {
        self.expires.map_or(i64::MAX, |expires| expires.timestamp_millis())
    }
}

pub(super) fn since(time: DateTime<Utc>) -> Duration {
    (Utc::now() - time).to_std().unwrap_or_default()
}

pub(super) struct Store {
    storage: Storage,
    /// This process.
    holder: i64,
    lease_ms: i64,
    /// Set by [`open`](Self::open).
    vault: OnceLock<Vault>,
}

impl Store {
    pub(super) fn new(storage: Storage, lease: Duration) -> Self {
        let (holder, lease_ms) = (rand::random_range(1..i64::MAX), signed(millis(lease)));
        Self { storage, holder, lease_ms, vault: OnceLock::new() }
    }

    /// Finds the keys, and encrypts with the first of them whatever is in the clear or under another.
    pub(super) async fn open(&self, keys: &[Vec<u8>]) -> Result<(), BoxError> {
        // The lock also keeps two processes from each making a key file.
        let mut transaction = self.lock().await?;
        let vault = Vault::load(keys, self.storage.file())?;
        let mut last = String::new();
        loop {
            let select = sqlx::query_as(
                "SELECT id, terms FROM mcp_event_webhooks WHERE id > $1 AND expires_at > $2
                 ORDER BY id LIMIT 100",
            );
            let select = select.bind(last).bind(Utc::now().timestamp_millis());
            let mut rows: Vec<(String, String)> = select.fetch_all(&mut transaction).await?;
            for (id, stored) in &rows {
                if let Some(terms) = vault.reencrypt(id, stored)? {
                    let update =
                        sqlx::query("UPDATE mcp_event_webhooks SET terms = $2 WHERE id = $1");
                    update.bind(id).bind(terms).execute(&mut transaction).await?;
                }
            }
            let Some((id, _)) = rows.pop() else { break };
            last = id;
        }
        transaction.commit().await?;
        self.vault.get_or_init(|| vault);
        Ok(())
    }

    fn vault(&self) -> Result<&Vault, Error> {
        self.vault.get().ok_or_else(|| Error::internal("the server has not started"))
    }

    fn encrypted_terms(&self, of: &Subscription) -> Result<String, Error> {
        Ok(self.vault()?.encrypt(&of.id, &serde_json::to_vec(&of.terms)?))
    }

    /// Excludes all other changes of terms, and all other writes of many rows.
    pub(super) async fn lock(&self) -> Result<Transaction, Error> {
        self.storage.lock("mcp_event_webhooks").await.map_err(Error::internal)
    }

    /// A subscription exists only because its endpoint consented, so it is the record of that.
    pub(super) async fn has_consent(&self, terms: &Terms) -> Result<bool, Error> {
        let select =
            sqlx::query("SELECT 1 FROM mcp_event_webhooks WHERE endpoint = $1 AND expires_at > $2");
        let select = select.bind(terms.endpoint()).bind(Utc::now().timestamp_millis());
        Ok(select.fetch_optional(self.storage.pool()).await.map_err(Error::internal)?.is_some())
    }

    pub(super) async fn get(&self, id: &str) -> Result<Option<Subscription>, Error> {
        self.get_in(self.storage.pool(), id).await
    }

    pub(super) async fn get_in(
        &self,
        database: impl Executor<'_, Database = Any>,
        id: &str,
    ) -> Result<Option<Subscription>, Error> {
        let select = sqlx::query_as(
            "SELECT salt, version, terms, progress FROM mcp_event_webhooks WHERE id = $1",
        );
        let row: Option<(String, i64, String, String)> =
            select.bind(id).fetch_optional(database).await.map_err(Error::internal)?;
        let Some((salt, version, terms, progress)) = row else { return Ok(None) };
        let terms = self.vault()?.decrypt(id, &terms).map_err(Error::internal)?;
        let (terms, progress) = (serde_json::from_slice(&terms)?, serde_json::from_str(&progress)?);
        Ok(Some(Subscription { id: id.to_owned(), salt, version, terms, progress }))
    }

    /// Adds a subscription that this process holds, unless a limit forbids it.
    pub(super) async fn create(
        &self,
        mut transaction: Transaction,
        new: &Subscription,
        policy: &Webhooks,
    ) -> Result<(), Error> {
        let principal = digest(&[&new.terms.principal]);
        let clear = sqlx::query("DELETE FROM mcp_event_webhooks WHERE id = $1 OR expires_at <= $2");
        let clear = clear.bind(&new.id).bind(Utc::now().timestamp_millis());
        clear.execute(&mut transaction).await.map_err(Error::internal)?;
        let count = sqlx::query_as(
            "SELECT (SELECT COUNT(*) FROM mcp_event_webhooks),
                    (SELECT COUNT(*) FROM mcp_event_webhooks WHERE principal = $1)",
        );
        let (all, own): (i64, i64) =
            count.bind(&principal).fetch_one(&mut transaction).await.map_err(Error::internal)?;
        if own >= signed(policy.subscriptions_per_caller) {
            return Err(errors::exhausted(
                "principalSubscriptions",
                policy.subscriptions_per_caller,
            ));
        }
        if all >= signed(policy.subscriptions) {
            return Err(errors::exhausted("subscriptions", policy.subscriptions));
        }
        let insert = sqlx::query(self.storage.sql(
            "INSERT INTO mcp_event_webhooks (id, salt, name, principal, endpoint, version,
                expires_at, holder, lease_until, terms, progress)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, {now} + $9, $10, $11)",
        ));
        let insert = insert.bind(&new.id).bind(&new.salt).bind(&new.terms.descriptor.name);
        let insert = insert.bind(principal).bind(new.terms.endpoint()).bind(new.version);
        let insert = insert.bind(new.terms.expires_at()).bind(self.holder).bind(self.lease_ms);
        let insert = insert.bind(self.encrypted_terms(new)?);
        let insert = insert.bind(serde_json::to_string(&new.progress)?);
        insert.execute(&mut transaction).await.map_err(Error::internal)?;
        transaction.commit().await.map_err(Error::internal)
    }

    pub(super) async fn amend(
        &self,
        mut transaction: Transaction,
        changed: &Subscription,
    ) -> Result<(), Error> {
        let update = sqlx::query(
            "UPDATE mcp_event_webhooks SET version = $2, expires_at = $3, terms = $4 WHERE id = $1",
        );
        let update =
            update.bind(&changed.id).bind(changed.version).bind(changed.terms.expires_at());
        let update = update.bind(self.encrypted_terms(changed)?);
        update.execute(&mut transaction).await.map_err(Error::internal)?;
        transaction.commit().await.map_err(Error::internal)
    }

    /// Tells whether it was there. A later subscription with the same id stays.
    pub(super) async fn delete(&self, id: &str, salt: &str) -> Result<bool, Error> {
        let mut transaction = self.lock().await?;
        let delete = sqlx::query("DELETE FROM mcp_event_webhooks WHERE id = $1 AND salt = $2");
        let deleted = delete.bind(id).bind(salt).execute(&mut transaction).await;
        let deleted = deleted.map_err(Error::internal)?.rows_affected() > 0;
        transaction.commit().await.map_err(Error::internal).map(|()| deleted)
    }

    pub(super) async fn save(
        &self,
        transaction: &mut Transaction,
        id: &str,
        salt: &str,
        progress: &Progress,
    ) -> Result<(), Error> {
        let update = sqlx::query(
            "UPDATE mcp_event_webhooks SET progress = $4 WHERE id = $1 AND salt = $2 AND holder = $3",
        );
        let update =
            update.bind(id).bind(salt).bind(self.holder).bind(serde_json::to_string(progress)?);
        update.execute(transaction).await.map(drop).map_err(Error::internal)
    }

    /// Deletes what has expired, renews our leases, and takes those that have lapsed for at least
    /// `takeover_delay(name)`. Returns the id, salt and version of all that we hold.
    pub(super) async fn lease(
        &self,
        mut transaction: Transaction,
        takeover_delay: impl Fn(&str) -> Option<Duration>,
    ) -> Result<Vec<(String, String, i64)>, sqlx::Error> {
        let expire = sqlx::query("DELETE FROM mcp_event_webhooks WHERE expires_at <= $1");
        expire.bind(Utc::now().timestamp_millis()).execute(&mut transaction).await?;
        let renew = sqlx::query(self.storage.sql(
            "UPDATE mcp_event_webhooks SET lease_until = {now} + $2
             WHERE holder = $1 AND lease_until < {now} + $2 / 2",
        ));
        renew.bind(self.holder).bind(self.lease_ms).execute(&mut transaction).await?;

        let lapsed = sqlx::query_scalar(
            self.storage
                .sql("SELECT DISTINCT name FROM mcp_event_webhooks WHERE lease_until <= {now}"),
        );
        let lapsed: Vec<String> = lapsed.fetch_all(&mut transaction).await?;
        for name in lapsed {
            let Some(takeover_delay) = takeover_delay(&name) else { continue };
            let take = sqlx::query(self.storage.sql(
                "UPDATE mcp_event_webhooks SET holder = $1, lease_until = {now} + $2
                 WHERE name = $3 AND lease_until <= {now} - $4",
            ));
            let take = take.bind(self.holder).bind(self.lease_ms).bind(name);
            take.bind(signed(millis(takeover_delay))).execute(&mut transaction).await?;
        }
        let held =
            sqlx::query_as("SELECT id, salt, version FROM mcp_event_webhooks WHERE holder = $1");
        let held = held.bind(self.holder).fetch_all(&mut transaction).await?;
        transaction.commit().await.map(|()| held)
    }

    /// Lets any process take our subscriptions at once.
    pub(super) async fn release(&self, mut transaction: Transaction) -> Result<(), Error> {
        let release = sqlx::query(self.storage.sql(
            "UPDATE mcp_event_webhooks SET holder = 0, lease_until = {now} WHERE holder = $1",
        ));
        release.bind(self.holder).execute(&mut transaction).await.map_err(Error::internal)?;
        transaction.commit().await.map_err(Error::internal)
    }
}
