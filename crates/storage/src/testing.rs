//! For the tests of code that runs on PostgreSQL.

use crate::Storage;

/// The URL of a new, empty schema on the throwaway server that `TEST_POSTGRES_URL` names. Its
/// connections have the schema's name as their `application_name`.
///
/// # Panics
///
/// If there is no such server, so that a test fails and is not skipped.
pub async fn postgres_url() -> String {
    let server = std::env::var("TEST_POSTGRES_URL").expect("TEST_POSTGRES_URL names a PostgreSQL");
    let storage = Storage::postgres(&server).expect("TEST_POSTGRES_URL is a URL");
    storage.open().await.expect("PostgreSQL is running");
    let name = format!("test_{:016x}", rand::random::<u64>());
    let create = sqlx::raw_sql(sqlx::AssertSqlSafe(format!("CREATE SCHEMA {name}")));
    create.execute(storage.pool()).await.expect("the user may create a schema");
    storage.pool().close().await;

    let mut url = storage.pool().connect_options().database_url.clone();
    url.query_pairs_mut()
        .append_pair("options", &format!("-c search_path={name}"))
        .append_pair("application_name", &name);
    url.into()
}
