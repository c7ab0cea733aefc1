use std::time::Duration;

use mcp_extend_storage::{ExpiringMap, MapTable, Schema, Storage};

const TABLE: MapTable = MapTable {
    schema: Schema {
        component: "colours",
        migrations: &[
            "CREATE TABLE colours (thing TEXT PRIMARY KEY, colour TEXT NOT NULL, expires_at BIGINT NOT NULL)",
        ],
    },
    name: "colours",
    key: "thing",
    value: "colour",
};

on_both!(an_entry_is_shared_and_replaced_and_goes_when_it_has_expired);

async fn an_entry_is_shared_and_replaced_and_goes_when_it_has_expired(location: &str) {
    let storage: Storage = location.parse().unwrap();
    let [one, other] = [(); 2].map(|()| ExpiringMap::new(storage.clone(), TABLE));
    assert_eq!(other.get("sky").await.unwrap(), None);
    assert!(storage.file().is_none_or(|file| !file.exists()));

    one.set("sky", "grey", Duration::from_secs(60)).await.unwrap();
    one.set("leaf", "green", Duration::ZERO).await.unwrap();
    one.set("sky", "'blue'", Duration::MAX).await.unwrap();
    assert_eq!(other.get("sky").await.unwrap().as_deref(), Some("'blue'"));
    assert_eq!(other.get("leaf").await.unwrap(), None);
}
