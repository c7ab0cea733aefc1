//! A server with one event type, and ways to look at what it says.

use std::{fmt::Debug, time::Duration};

use mcp_extend::{Builder, Client, Error, Message, Payload, Server, Streaming};
use mcp_extend_events::{
    Definition, EventType, Events, EventsHost, Feed, Occurrence, Secret, Settings, Storage, Update,
    Webhooks,
};
use mcp_extend_testkit::{self as testkit, Way};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::endpoint;

pub(crate) const TICK: Duration = Duration::from_millis(20);

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Filter {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 32), extend("x-mcp-header" = "Service"))]
    pub(crate) service: String,
    #[serde(default)]
    pub(crate) shout: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Incident {
    pub(crate) service: String,
    pub(crate) title: String,
}

pub(crate) const INCIDENT: EventType<Filter, Incident> = EventType::new("incident");

pub(crate) fn definition() -> Definition<Filter, Incident> {
    Definition::new(&INCIDENT, "An incident was opened")
        .filter(|to, incident| ["", &incident.service].contains(&&*to.arguments.service))
        .transform(|to, incident| match to.arguments.shout {
            true => Incident { title: incident.title.to_uppercase(), ..incident.clone() },
            false => incident.clone(),
        })
}

pub(crate) fn only(service: &str) -> Filter {
    Filter { service: service.to_owned(), shout: false }
}

/// An incident whose id is its title.
pub(crate) fn incident(service: &str, title: &str) -> Occurrence<Incident> {
    Occurrence::new(&INCIDENT, Incident { service: service.into(), title: title.into() })
        .with_id(title)
}

/// An empty database.
pub(crate) struct Database {
    pub(crate) location: String,
    _folder: TempDir,
}

impl Database {
    pub(crate) async fn new() -> Self {
        match std::env::var("EVENTS_STORE").as_deref() {
            Err(_) => Self::sqlite(),
            #[cfg(feature = "postgres")]
            Ok("postgres") => Self::at(&mcp_extend_storage::testing::postgres_url().await),
            Ok(other) => panic!("this build cannot test on {other}"),
        }
    }

    pub(crate) fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { location: folder.path().join("events.db").display().to_string(), _folder: folder }
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn at(url: &str) -> Self {
        Self { location: url.to_owned(), ..Self::sqlite() }
    }

    pub(crate) fn open(&self) -> Storage {
        self.location.parse().unwrap()
    }
}

/// Events that offer [`INCIDENT`], and wait for nothing for long.
pub(crate) fn events(storage: Storage, change: impl FnOnce(&mut Settings)) -> Events {
    let events = Events::with(storage, |settings| {
        settings.poll_interval = TICK;
        settings.min_heartbeat = TICK;
        settings.sync_interval = TICK;
        change(settings);
    });
    events.define(definition()).unwrap();
    events
}

/// Turns on webhooks to the loopback endpoints of these tests.
pub(crate) fn webhooks(settings: &mut Settings) -> &mut Webhooks {
    let webhooks = settings.webhooks.insert(Webhooks::default());
    webhooks.allowed_networks = vec!["127.0.0.1/32".parse().unwrap()];
    webhooks.root_certificates = endpoint::certificate().into();
    webhooks.retry_delays = vec![TICK; 2];
    webhooks.min_ttl = TICK;
    webhooks.encryption_keys = vec![vec![7; 32]];
    webhooks
}

pub(crate) fn client() -> Builder<Client> {
    testkit::client().extension(EventsHost)
}

/// A server, and its client Alice.
pub(crate) struct Rig {
    pub(crate) events: Events,
    pub(crate) server: Server,
    pub(crate) client: Client,
    pub(crate) database: std::sync::Arc<Database>,
}

impl Rig {
    pub(crate) async fn new(way: Way) -> Self {
        Self::with(way, |_| {}).await
    }

    pub(crate) async fn hooked(way: Way, change: impl FnOnce(&mut Webhooks)) -> Self {
        Self::with(way, |settings| change(webhooks(settings))).await
    }

    pub(crate) async fn with(way: Way, change: impl FnOnce(&mut Settings)) -> Self {
        Self::on(Database::new().await.into(), way, change).await
    }

    pub(crate) async fn on(
        database: std::sync::Arc<Database>,
        way: Way,
        change: impl FnOnce(&mut Settings),
    ) -> Self {
        let events = events(database.open(), change);
        let server = testkit::server().extension(events.clone()).build().unwrap();
        let client = way.connect_as("alice", client(), &server).await;
        Self { events, server, client, database }
    }

    /// Reports incidents of the service `db`.
    pub(crate) async fn emit(&self, titles: &[&str]) {
        for title in titles {
            assert!(self.events.publish(incident("db", title)).await.unwrap());
        }
    }

    pub(crate) async fn poll(&self, params: Value) -> Value {
        call(&self.client, "events/poll", params).await.unwrap()
    }

    /// The cursor of now.
    pub(crate) async fn now(&self) -> Value {
        self.poll(json!({})).await["cursor"].take()
    }

    pub(crate) async fn subscribe(&self, url: &str, params: Value) -> Result<Value, Error> {
        subscribe(&self.client, url, params).await
    }
}

fn about_incidents(mut params: Value) -> Value {
    params.as_object_mut().unwrap().entry("name").or_insert(INCIDENT.name().into());
    params
}

/// Calls a method, about incidents unless `params` has a name.
pub(crate) async fn call(client: &Client, method: &str, params: Value) -> Result<Value, Error> {
    Ok(soon(client.call_named::<Value>(method, about_incidents(params))).await?.into_inner())
}

pub(crate) fn secret() -> Secret {
    format!("whsec_{}", "A".repeat(32)).parse().unwrap()
}

/// Subscribes `url`, with [`secret`] unless `params` has another.
pub(crate) async fn subscribe(
    client: &Client,
    url: &str,
    mut params: Value,
) -> Result<Value, Error> {
    let secret = params.as_object_mut().unwrap().remove("secret").unwrap_or(json!(secret()));
    params["delivery"] = json!({"mode": "webhook", "url": url, "secret": secret});
    call(client, "events/subscribe", params).await
}

pub(crate) async fn unsubscribe(
    client: &Client,
    url: &str,
    arguments: Value,
) -> Result<Value, Error> {
    call(client, "events/unsubscribe", json!({"arguments": arguments, "delivery": {"url": url}}))
        .await
}

/// An `events/stream`, message by message.
pub(crate) struct Raw(pub(crate) Streaming<Payload>);

impl Raw {
    /// Opens a stream, and gives its confirmation.
    pub(crate) async fn open(client: &Client, params: Value) -> (Self, Value) {
        let request = Message::named("events/stream", about_incidents(params)).unwrap();
        let mut stream = Self(client.request(request).stream());
        let active = stream.expect("active").await;
        (stream, active)
    }

    pub(crate) async fn next(&mut self) -> (String, Value) {
        let message = soon(self.0.message()).await.expect("the stream is open");
        let kind = message.method().strip_prefix("notifications/events/").unwrap();
        (kind.to_owned(), message.params().decode().unwrap())
    }

    pub(crate) async fn expect(&mut self, kind: &str) -> Value {
        let (found, params) = self.next().await;
        assert_eq!(found, kind, "{params}");
        params
    }
}

/// Fails a test that would hang.
pub(crate) async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), future).await.expect("it happens in time")
}

/// Asks until there is an answer.
pub(crate) async fn eventually<T>(ask: impl AsyncFn() -> Option<T>) -> T {
    let mut ticks = tokio::time::interval(TICK);
    soon(async {
        loop {
            ticks.tick().await;
            if let Some(answer) = ask().await {
                return answer;
            }
        }
    })
    .await
}

/// The ids of the next `count` events, with `gap` for a gap and `error CODE` for an error.
pub(crate) async fn take<D: DeserializeOwned>(feed: &mut Feed<D>, count: usize) -> Vec<String> {
    let mut seen = Vec::new();
    while seen.len() < count {
        match soon(feed.update()).await.expect("the feed is open") {
            Ok(Update::Event(event)) => seen.push(event.event_id),
            Ok(Update::Gap) => seen.push("gap".into()),
            Ok(Update::Cursor(_)) => {}
            Err(error) => seen.push(format!("error {}", error.code())),
        }
    }
    seen
}

pub(crate) fn ids(result: &Value) -> Vec<&str> {
    let events = result["events"].as_array().unwrap();
    events.iter().map(|event| event["eventId"].as_str().unwrap()).collect()
}

/// The code and data of an error.
#[track_caller]
pub(crate) fn refusal(outcome: Result<impl Debug, Error>) -> (i32, Value) {
    let error = outcome.unwrap_err();
    (error.code(), json!(error.data()))
}

pub(crate) async fn next_cursor<D: DeserializeOwned>(feed: &mut Feed<D>) -> String {
    match soon(feed.update()).await.unwrap().unwrap() {
        Update::Cursor(cursor) => cursor,
        _ => panic!("a cursor was due"),
    }
}
