//! `kill -9` in the middle of writes. `EVENTS_CRASH_ROUNDS` sets how often.

use std::{cell::RefCell, collections::BTreeSet, env, process::Stdio, time::Duration};

use futures_util::future::join_all;
use mcp_extend::{Client, with_state};
use mcp_extend_events::Events;
use mcp_extend_testkit as testkit;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::{Child, Command},
};

use crate::{
    endpoint::{self, Endpoint},
    support::*,
};

const TEST: &str = "crash::nothing_acknowledged_is_lost";
/// Set in the process that is to be killed.
const DATABASE: &str = "EVENTS_CRASH_DATABASE";
const CERTIFICATE: &str = "EVENTS_CRASH_CERTIFICATE";

/// Serves until it is killed, or its parent is gone.
async fn serve(database: &str) {
    let events = events(database.parse().unwrap(), |settings| {
        let policy = webhooks(settings);
        policy.root_certificates = env::var(CERTIFICATE).unwrap().into();
        policy.subscriptions_per_caller = 10_000;
        policy.retry_delays = vec![Duration::from_millis(100); 100];
    });
    let emit = |events: Events, params: Value, _| async move {
        events.publish(incident("db", params["id"].as_str().unwrap())).await.map(drop)
    };
    let server = testkit::server().extension(events.clone());
    let server = server.on_named_request("test/emit", with_state(events, emit)).build().unwrap();
    server.start().await.unwrap();
    eprintln!("{}", testkit::serve(server.http()).await);
    let _ = tokio::io::stdin().read_u8().await;
}

async fn start(database: &Database) -> (Child, Client) {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([TEST, "--exact", "--nocapture"]).kill_on_drop(true);
    command.env(DATABASE, &database.location).env(CERTIFICATE, endpoint::certificate());
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    let url = soon(lines.next_line()).await.unwrap().unwrap();
    assert!(url.starts_with("http://127.0.0.1:"), "{url}");
    let transport = testkit::transport(&url).bearer("alice");
    (child, client().build().unwrap().connect(transport).await.unwrap())
}

#[tokio::test]
async fn nothing_acknowledged_is_lost() {
    if let Ok(database) = env::var(DATABASE) {
        return serve(&database).await;
    }
    let rounds = env::var("EVENTS_CRASH_ROUNDS").map_or(3, |rounds| rounds.parse().unwrap());
    let (database, mut random) = (Database::new().await, StdRng::seed_from_u64(3415));
    let Endpoint { url, mut posts } = Endpoint::willing().await;
    let (delivery, delivered) = tokio::sync::watch::channel(BTreeSet::new());
    tokio::spawn(async move {
        while let Some(post) = posts.recv().await {
            delivery.send_modify(|ids| {
                _ = ids.insert(post.body["eventId"].as_str().unwrap().to_owned())
            });
        }
    });

    // This subscription is never refreshed.
    let (mut child, mut client) = start(&database).await;
    let mut cursor =
        subscribe(&client, &url, json!({"ttlMs": 86_400_000})).await.unwrap()["cursor"].take();
    let (events, mut subscription_count) = (RefCell::new(BTreeSet::new()), 0);
    for round in 0..rounds {
        let (events_before, subscriptions) = (events.borrow().len(), RefCell::new(Vec::new()));
        let emit = async |writer| {
            for id in (0..).map(|it: u32| format!("{round}-{writer}-{it}")) {
                let Ok(_) = call(&client, "test/emit", json!({"id": id})).await else { break };
                events.borrow_mut().insert(id);
            }
        };
        let add_subscriptions = async {
            for arguments in (0..).map(|it: u32| json!({"service": format!("{round}-{it}")})) {
                let Ok(_) = subscribe(&client, &url, json!({"arguments": arguments})).await else {
                    break;
                };
                subscriptions.borrow_mut().push(arguments);
            }
        };
        let kill = async {
            let is_busy =
                || events.borrow().len() > events_before && !subscriptions.borrow().is_empty();
            eventually(async || is_busy().then_some(())).await;
            tokio::time::sleep(Duration::from_micros(random.random_range(0..100_000))).await;
            child.kill().await.unwrap();
        };
        tokio::join!(join_all((0..4).map(emit)), add_subscriptions, kill);

        (child, client) = start(&database).await;
        for arguments in subscriptions.take() {
            unsubscribe(&client, &url, arguments).await.expect("the subscription survived");
            subscription_count += 1;
        }
    }

    let (events, mut logged) = (events.take(), BTreeSet::new());
    loop {
        let mut page = call(&client, "events/poll", json!({"cursor": cursor})).await.unwrap();
        assert_eq!(page["truncated"], false);
        assert!(
            ids(&page).into_iter().all(|id| logged.insert(id.to_owned())),
            "an event is there twice"
        );
        cursor = page["cursor"].take();
        if page["hasMore"] == false {
            break;
        }
    }
    assert_eq!(events.difference(&logged).collect::<Vec<_>>(), [""; 0]);
    let mut delivered = delivered;
    while !delivered.borrow_and_update().is_superset(&logged) {
        soon(delivered.changed()).await.unwrap();
    }
    println!(
        "{rounds} kills lost none of {} events and {subscription_count} subscriptions",
        events.len()
    );
}
