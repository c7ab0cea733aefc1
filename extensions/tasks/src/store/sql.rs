use std::time::Duration;

use mcp_extend::BoxError;
use mcp_extend_storage::{Schema, Storage, sqlx};

use super::{Admission, Quota, Record, Store, async_trait};
use crate::millis;

/// Records deleted at once, so that a backlog holds up no other write.
const PURGE_BATCH: u32 = 500;

const SCHEMA: Schema = Schema {
    component: "tasks",
    migrations: &["CREATE TABLE mcp_tasks (
            id TEXT PRIMARY KEY,
            owner TEXT NOT NULL,
            runner TEXT NOT NULL,
            version BIGINT NOT NULL,
            finished BIGINT NOT NULL,
            signalled BIGINT NOT NULL,
            expires_at BIGINT NOT NULL,
            leased_until BIGINT NOT NULL,
            body TEXT NOT NULL
        );
        CREATE INDEX mcp_tasks_owner ON mcp_tasks (owner, expires_at, finished);
        CREATE INDEX mcp_tasks_expiry ON mcp_tasks (expires_at);
        CREATE INDEX mcp_tasks_unfinished ON mcp_tasks (runner) WHERE finished = 0;
        CREATE INDEX mcp_tasks_signalled ON mcp_tasks (runner) WHERE signalled = 1"],
};

#[async_trait]
impl Store for Storage {
    async fn open(&self) -> Result<(), BoxError> {
        Ok(self.migrate(&SCHEMA).await?)
    }

    async fn insert(
        &self,
        record: &Record,
        lease: Duration,
        quota: Quota,
        now: i64,
    ) -> Result<Admission, BoxError> {
        let mut transaction = self.lock(&format!("mcp_tasks {}", record.owner)).await?;
        let (running, kept): (i64, i64) = sqlx::query_as(
            "SELECT COUNT(*) FILTER (WHERE finished = 0), COUNT(*)
             FROM mcp_tasks WHERE owner = $1 AND expires_at > $2",
        )
        .bind(&record.owner)
        .bind(now)
        .fetch_one(&mut transaction)
        .await?;
        let admission = quota.admit(running.try_into()?, kept.try_into()?);
        if admission == Admission::Admitted {
            let insert = self.sql(
                "INSERT INTO mcp_tasks
                 (id, version, finished, signalled, expires_at, body, owner, runner, leased_until)
                 VALUES ($1, $2, $3, $4, $5, $6, $7, $8, {now} + $9)",
            );
            write(insert, record)
                .bind(&record.owner)
                .bind(&record.runner)
                .bind(millis(lease))
                .execute(&mut transaction)
                .await?;
        }
        transaction.commit().await?;
        Ok(admission)
    }

    async fn get(&self, id: &str) -> Result<Option<Record>, BoxError> {
        let row: Option<(_, _, _, i64, i64, _, _)> = sqlx::query_as(
            "SELECT owner, runner, version, finished, signalled, expires_at, body
             FROM mcp_tasks WHERE id = $1",
        )
        .bind(id)
        .fetch_optional(self.pool())
        .await?;
        Ok(row.map(|(owner, runner, version, finished, signalled, expires_at, body)| Record {
            id: id.to_owned(),
            owner,
            runner,
            version,
            is_finished: finished != 0,
            is_signalled: signalled != 0,
            expires_at,
            body,
        }))
    }

    async fn replace(&self, record: &Record) -> Result<bool, BoxError> {
        let update = self.sql(
            "UPDATE mcp_tasks SET version = $2, finished = $3, signalled = $4, expires_at = $5, body = $6
             WHERE id = $1 AND version + 1 = $2",
        );
        Ok(write(update, record).execute(self.pool()).await?.rows_affected() == 1)
    }

    async fn renew(&self, runner: &str, lease: Duration) -> Result<(), BoxError> {
        let update = self.sql(
            "UPDATE mcp_tasks SET leased_until = {now} + $2 WHERE runner = $1 AND finished = 0",
        );
        sqlx::query(update).bind(runner).bind(millis(lease)).execute(self.pool()).await?;
        Ok(())
    }

    async fn signalled(&self, runner: &str) -> Result<Vec<String>, BoxError> {
        let select = "SELECT id FROM mcp_tasks WHERE runner = $1 AND signalled = 1";
        Ok(sqlx::query_scalar(select).bind(runner).fetch_all(self.pool()).await?)
    }

    async fn abandoned(&self) -> Result<Vec<String>, BoxError> {
        let select = "SELECT id FROM mcp_tasks WHERE finished = 0 AND leased_until <= {now}";
        Ok(sqlx::query_scalar(self.sql(select)).fetch_all(self.pool()).await?)
    }

    async fn purge(&self, now: i64) -> Result<(), BoxError> {
        loop {
            let delete = sqlx::query(
                "DELETE FROM mcp_tasks WHERE expires_at <= $1
                 AND id IN (SELECT id FROM mcp_tasks WHERE expires_at <= $1 LIMIT $2)",
            );
            let deleted =
                delete.bind(now).bind(i64::from(PURGE_BATCH)).execute(self.pool()).await?;
            if deleted.rows_affected() < PURGE_BATCH.into() {
                return Ok(());
            }
        }
    }
}

/// Binds the id, and what can change, as `$1` to `$6`.
fn write(
    statement: sqlx::SqlStr,
    record: &Record,
) -> sqlx::query::Query<'_, sqlx::Any, sqlx::any::AnyArguments> {
    sqlx::query(statement)
        .bind(&record.id)
        .bind(record.version)
        .bind(i64::from(record.is_finished))
        .bind(i64::from(record.is_signalled))
        .bind(record.expires_at)
        .bind(&record.body)
}
