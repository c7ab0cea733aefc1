//! What earlier releases stored opens whole, and secrets are not stored in the clear.

use std::{sync::Arc, time::Duration};

use mcp_extend::{Error, Server};
use mcp_extend_storage::sqlx;
use mcp_extend_testkit::{self as testkit, Way};
use serde_json::{Value, json};

use crate::{endpoint::Endpoint, support::*};

const WAY: Way = Way::STATELESS[1];

async fn stored_terms(database: &Database) -> String {
    let select = sqlx::query_scalar("SELECT terms FROM mcp_event_webhooks");
    select.fetch_one(database.open().pool()).await.unwrap()
}

/// The fixture has two events, and a webhook that has acknowledged the first. `seen` is what its
/// client held: a cursor without a version, and the event after it.
async fn everything_is_there(database: Database, seen: &str) {
    let (seen, mut endpoint) =
        (serde_json::from_str::<Value>(seen).unwrap(), Endpoint::willing().await);
    let redirect = sqlx::query(
        "UPDATE mcp_event_webhooks SET terms = replace(terms, $1, $2), lease_until = 0",
    );
    let redirect = redirect.bind(seen["url"].as_str().unwrap()).bind(&endpoint.url);
    redirect.execute(database.open().pool()).await.unwrap();
    assert!(stored_terms(&database).await.contains(secret().expose()));

    let rig = Rig::on(database.into(), WAY, |settings| {
        settings.retention = Duration::from_secs(99 * 365 * 86_400);
        webhooks(settings);
    })
    .await;
    let page = rig.poll(json!({"cursor": seen["cursor"]})).await;
    assert_eq!((&page["events"], &page["truncated"]), (&seen["events"], &json!(false)));
    let post = endpoint.event(ids(&page)[0]).await;
    assert!(post.is_signed_by(&secret()));
    assert_eq!(post.header("webhook-id"), seen["webhookId"]);
    assert_eq!(post.header("x-mcp-subscription-id"), seen["subscription"]);
    assert!(!rig.events.publish(incident("db", "before the cursor")).await.unwrap());
    assert!(stored_terms(&rig.database).await.starts_with("v2."));
}

#[tokio::test]
async fn schema_1_opens_on_sqlite() {
    let database = Database::sqlite();
    std::fs::write(&database.location, include_bytes!("../stored/events-1/sqlite.db")).unwrap();
    everything_is_there(database, include_str!("../stored/events-1/sqlite.json")).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn schema_1_opens_on_postgres() {
    let dump = include_str!("../stored/events-1/postgres.sql");
    let database = Database::at(&mcp_extend_storage::testing::postgres_url_with(dump).await);
    everything_is_there(database, include_str!("../stored/events-1/postgres.json")).await;
}

#[tokio::test]
async fn a_cursor_of_a_later_format_is_an_error_and_no_gap() {
    let rig = Rig::new(WAY).await;
    let later = rig.now().await.as_str().unwrap().replace("v1.", "v2.");
    let error = call(&rig.client, "events/poll", json!({"cursor": later})).await.unwrap_err();
    assert!(error.message().contains("format 2"), "{error}");
}

/// Starts a server whose keys are each made of one of `keys`.
async fn start(database: &Database, keys: &[u8]) -> Result<Server, Error> {
    let keys = keys.iter().map(|byte| vec![*byte; 32]).collect();
    let events = events(database.open(), |settings| webhooks(settings).encryption_keys = keys);
    let server = testkit::server().extension(events).build().map_err(Error::internal)?;
    server.start().await.map_err(Error::internal)?;
    Ok(server)
}

#[tokio::test]
async fn secrets_are_encrypted_by_default_and_keys_can_be_changed() {
    let (database, mut endpoint) = (Arc::new(Database::sqlite()), Endpoint::willing().await);
    let first = start(&database, &[]).await.unwrap();
    let alice = WAY.connect_as("alice", client(), &first).await;
    subscribe(&alice, &endpoint.url, json!({})).await.unwrap();
    first.shutdown().await;
    let terms = stored_terms(&database).await;
    assert!(!terms.contains("whsec_") && !terms.contains(&endpoint.url));
    let key_file = format!("{}.key", database.location);
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&std::fs::metadata(&key_file).unwrap()) & 0o777,
        0o600
    );

    for keys in [&[][..], &[1], &[7, 1]] {
        start(&database, keys).await.unwrap().shutdown().await;
    }
    std::fs::remove_file(key_file).unwrap();
    let error = format!("{:?}", start(&database, &[1]).await.map(drop).unwrap_err());
    assert!(error.contains("no key decrypts"), "{error}");

    let rig = Rig::on(database, WAY, |settings| _ = webhooks(settings)).await;
    rig.emit(&["a"]).await;
    assert!(endpoint.event("a").await.is_signed_by(&secret()));
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn webhooks_on_postgres_need_a_key() {
    let error = start(&Database::at("postgres://db.invalid/app"), &[]).await.map(drop).unwrap_err();
    assert!(format!("{error:?}").contains("`webhooks.encryption_keys`"), "{error:?}");
}
