//! The requests of one walk share one reading of the lists, and nobody else does.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use mcp_extend::{Call, Kind, Layer, Next};
use mcp_extend_groups::{Get, GetParams, GroupsClient};
use mcp_extend_testkit::{Way, server};

use crate::*;

#[derive(Default)]
struct Counters {
    listings: AtomicUsize,
    cap: AtomicUsize,
}

/// A hundred tools, each in its own group, under a layer that caps the list. `guest` gets one.
fn capped(cap: usize) -> (Server, Arc<Counters>) {
    let counters = Arc::new(Counters { cap: cap.into(), ..Counters::default() });
    let shared = counters.clone();
    let layer = move |call: Call, next: Next| {
        shared.listings.fetch_add(1, Relaxed);
        let is_guest = call.caller().is_some_and(|caller| caller.id() == "guest");
        let cap = if is_guest { 1 } else { shared.cap.load(Relaxed) };
        async move {
            let mut reply = next.run(call).await?;
            reply.payload_mut().entry("tools").items_mut().unwrap().truncate(cap);
            Ok(reply)
        }
    };
    let mut server = server().receiving("cap", Layer::new(layer).only_named("tools/list"));
    let mut all = Groups::new();
    for name in (0..100).map(|number| format!("t{number:02}")) {
        server = server.tool(&name, "A tool", |(), _| async { Ok(String::new()) });
        all = all.group(group(&name).tools([&name]));
    }
    (server.extension(all).build().unwrap(), counters)
}

async fn is_served(client: &Client, name: &str) -> bool {
    let request = client.call::<Get>(GetParams { name: name.to_owned() });
    request.meta("mcp-extend/walk", "7".repeat(32)).await.is_ok()
}

#[tokio::test(start_paused = true)]
async fn a_walk_reads_the_list_twice_and_finds_what_the_cap_leaves() {
    let (server, counters) = capped(0);
    let client = grouping().build().unwrap().connect(&server).await.unwrap();
    for cap in [100, 3] {
        counters.cap.store(cap, Relaxed);
        let found = names(client.walk_groups().await.unwrap().entries(Kind::Tool));
        assert_eq!((found.len(), counters.listings.swap(0, Relaxed)), (cap, 2));
    }
}

#[tokio::test]
async fn another_caller_with_the_same_walk_has_a_view_of_its_own() {
    let (server, _) = capped(100);
    for way in Way::ALL {
        assert!(is_served(&way.connect_as("admin", grouping(), &server).await, "t50").await);
        assert!(!is_served(&way.connect_as("guest", grouping(), &server).await, "t50").await);
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_layer_starts_to_hide_is_gone_at_once_and_for_a_walk_within_two_seconds() {
    let (server, counters) = capped(100);
    let client = grouping().build().unwrap().connect(&server).await.unwrap();
    assert!(is_served(&client, "t50").await);
    counters.cap.store(1, Relaxed);
    assert!(client.get_group("t50").await.unwrap().is_none());
    tokio::time::advance(Duration::from_secs(2)).await;
    assert!(!is_served(&client, "t50").await);
}
