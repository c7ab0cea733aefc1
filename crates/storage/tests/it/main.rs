//! Each test takes a database's location, and runs on SQLite and on PostgreSQL.

/// Makes the tests of the named functions. Those on PostgreSQL run with `--ignored`.
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn sqlite() {
                let folder = tempfile::tempdir().unwrap();
                super::$test(folder.path().join("test.db").to_str().unwrap()).await;
            }

            #[cfg(feature = "postgres")]
            #[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn postgres() {
                super::$test(&mcp_extend_storage::testing::postgres_url().await).await;
            }
        }
    )*};
}

mod expiring;
mod location;
#[cfg(feature = "postgres")]
mod postgres;
mod relay;
mod schema;
