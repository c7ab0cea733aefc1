//! One running fixture, and the record of everything that passes between it and the suite.

use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::combination::{Combination, Mode, Role, Transport, Version};
use crate::failure::{Checked, Failure};
use crate::manifest::Manifest;
use crate::process::Process;
use crate::protocol;
use crate::seed::Seed;
use crate::transport::{self, Inbox, Incoming, Outbox, Outgoing};

/// More messages than any check causes. It bounds what a flooding fixture can cost.
const MAX_RECORDS: usize = 2000;
/// How many MCP messages the transport reads ahead of the session.
const READ_AHEAD: usize = 64;

#[derive(Clone, Debug)]
pub(crate) enum Record {
    Sent(Value),
    Received(Value),
    Ordered(Value),
    Reported(Value),
    ClosedBySuite(Value),
    ClosedByFixture(Value),
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sent(message) => write!(f, "wire    -> {message}"),
            Self::Received(message) => write!(f, "wire    <- {message}"),
            Self::Ordered(order) => write!(f, "control -> {order}"),
            Self::Reported(event) => write!(f, "control <- {event}"),
            Self::ClosedBySuite(id) => write!(f, "wire    -> (closes the stream of request {id})"),
            Self::ClosedByFixture(id) => {
                write!(f, "wire    <- (closes the stream of request {id})")
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Health {
    Working,
    /// A message did not come. The fixture may have hung, or may only lack a feature.
    TimedOut,
    /// The fixture ended or wrote junk, so the next check needs a new one.
    Broken,
}

pub(crate) struct Session {
    pub(crate) combination: Combination,
    pub(crate) seed: Seed,
    /// The records of the check in progress.
    pub(crate) log: Vec<Record>,
    /// The records of start-up, in which capabilities are exchanged.
    startup_log: Vec<Record>,
    pub(crate) health: Health,
    /// How long [`Self::wait`] waits.
    pub(crate) timeout: Duration,
    /// The manifest's full timeout, if `timeout` is shortened because the check is known to fail.
    pub(crate) known_gap_timeout: Option<Duration>,
    /// While this is false, the suite reads the control connection but no MCP messages.
    pub(crate) reading: bool,
    last_number: u64,
    request_ids: HashSet<Value>,
    process: Process,
    wire: mpsc::UnboundedSender<Outgoing>,
    control: mpsc::UnboundedSender<Outgoing>,
    messages: mpsc::Receiver<Incoming>,
    events: mpsc::Receiver<Incoming>,
    connections: JoinSet<()>,
    /// The channels for an HTTP server, which cannot be connected until it has reported its port.
    unconnected: Option<(Outbox, Inbox)>,
}

impl Session {
    /// Starts the fixture's process, and the connections that need no port from it.
    pub(crate) async fn spawn(
        command: &[String],
        manifest: &Manifest,
        combination: Combination,
        mode: Mode,
        seed: Seed,
    ) -> Checked<Self> {
        let Combination { role, transport, version } = combination;
        let (inbox, messages) = mpsc::channel(READ_AHEAD);
        let (event_inbox, events) = mpsc::channel(MAX_RECORDS);
        let (wire, outbox) = mpsc::unbounded_channel();
        let (control, orders) = mpsc::unbounded_channel();
        let mut connections = JoinSet::new();

        let (listener, port) = listen().await?;
        connections.spawn(transport::lines::control(listener, orders, event_inbox));
        let mut env = vec![
            ("SEP3371_CONTROL_PORT", port.to_string()),
            ("SEP3371_MODE", mode.to_string()),
            ("SEP3371_TRANSPORT", transport.to_string()),
            ("SEP3371_VERSION", version.to_string()),
            ("SEP3371_METHOD", seed.method()),
            ("SEP3371_NONCE", seed.nonce()),
        ];
        let mut unconnected = Some((outbox, inbox));
        if let Some((outbox, inbox)) =
            unconnected.take_if(|_| (role, transport) == (Role::Client, Transport::Http))
        {
            let (listener, port) = listen().await?;
            connections.spawn(transport::http_server::serve(listener, outbox, inbox));
            env.push(("SEP3371_URL", url(port)));
        }
        let mut process = Process::spawn(command, &manifest.directory, &env)?;
        match unconnected.take_if(|_| transport == Transport::Stdio) {
            Some((outbox, inbox)) => {
                connections.spawn(transport::lines::relay(
                    process.stdio(),
                    Incoming::message,
                    outbox,
                    inbox,
                ));
            }
            None => process.log_stdout(),
        }
        Ok(Self {
            combination,
            seed,
            log: Vec::new(),
            startup_log: Vec::new(),
            health: Health::Working,
            timeout: manifest.start_timeout,
            known_gap_timeout: None,
            reading: true,
            last_number: 0,
            request_ids: HashSet::new(),
            process,
            wire,
            control,
            messages,
            events,
            connections,
            unconnected,
        })
    }

    /// Connects to the port that an HTTP server names in its `ready` event. Other fixtures are connected already.
    pub(crate) fn connect(&mut self, ready: &Value) -> Checked {
        if let Some((outbox, inbox)) = self.unconnected.take() {
            let port = ready["port"]
                .as_u64()
                .ok_or_else(|| Failure::new("a port in the ready event", ready))?;
            self.connections.spawn(transport::http_client::connect(
                url(port),
                self.combination.version,
                outbox,
                inbox,
            ));
        }
        Ok(())
    }

    pub(crate) fn end_startup(&mut self) {
        self.startup_log = std::mem::take(&mut self.log);
    }

    /// Makes the records of start-up part of the check in progress.
    pub(crate) fn recall_startup(&mut self) {
        self.log.splice(..0, self.startup_log.clone());
    }

    /// A number that this session has not used before.
    pub(crate) fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    /// Sends a request and returns its id. Ids alternate between numbers and strings, to test both.
    pub(crate) fn request(&mut self, method: &str, params: Value, stream: Option<Value>) -> Value {
        let count = self.request_ids.len() + 1;
        let id = if count.is_multiple_of(2) { json!(format!("r{count}")) } else { json!(count) };
        self.request_ids.insert(id.clone());
        self.send(
            json!({ "id": id, "method": method, "params": self.with_required_meta(params) }),
            stream,
        );
        id
    }

    pub(crate) fn has_requested(&self, id: &Value) -> bool {
        self.request_ids.contains(id)
    }

    pub(crate) fn notify(&mut self, method: &str, params: Value, stream: Option<Value>) {
        self.send(json!({ "method": method, "params": self.with_required_meta(params) }), stream);
    }

    /// Answers the fixture's request `id` with `outcome`, an object with a `result` or an `error`.
    pub(crate) fn respond(&mut self, id: Value, mut outcome: Value) {
        if self.combination.version == Version::Stateless
            && let Some(result) = outcome.get_mut("result")
            && result.get("resultType").is_none()
        {
            result["resultType"] = "complete".into();
        }
        outcome["id"] = id.clone();
        self.send(outcome, Some(id));
    }

    pub(crate) fn close_stream(&mut self, id: Value) {
        self.log.push(Record::ClosedBySuite(id.clone()));
        let _ = self.wire.send(Outgoing::Close(id));
    }

    pub(crate) fn order(&mut self, order: Value) {
        self.log.push(Record::Ordered(order.clone()));
        self.order_unrecorded(order);
    }

    /// Gives an order that is too large to be of use in a failure's transcript.
    pub(crate) fn order_unrecorded(&self, order: Value) {
        let _ = self.control.send(Outgoing::Message { message: order, stream: None });
    }

    fn with_required_meta(&self, params: Value) -> Value {
        match (self.combination.role, self.combination.version) {
            (Role::Server, Version::Stateless) => protocol::with_client_meta(params, self.seed),
            _ => params,
        }
    }

    fn send(&mut self, mut message: Value, stream: Option<Value>) {
        message["jsonrpc"] = "2.0".into();
        self.log.push(Record::Sent(message.clone()));
        let _ = self.wire.send(Outgoing::Message { message, stream });
    }

    /// Records what the fixture does until `find` returns something. `expected` describes that for a failure.
    pub(crate) async fn wait<T>(
        &mut self,
        expected: &str,
        find: impl Fn(&Self) -> Option<T>,
    ) -> Checked<T> {
        let found = self.wait_at_most(self.timeout, expected, find).await?;
        found.ok_or_else(|| {
            self.health = Health::TimedOut;
            Failure::new(expected, format!("it had not happened after {:?}", self.timeout))
        })
    }

    /// Like [`Self::wait`], but returns `None` when `limit` has passed.
    pub(crate) async fn wait_at_most<T>(
        &mut self,
        limit: Duration,
        expected: &str,
        find: impl Fn(&Self) -> Option<T>,
    ) -> Checked<Option<T>> {
        let search = async {
            loop {
                if let Some(found) = find(self) {
                    return Ok(found);
                }
                if let Err(observed) = self.receive().await {
                    self.health = Health::Broken;
                    return Err(Failure::new(expected, observed));
                }
            }
        };
        timeout(limit, search).await.ok().transpose()
    }

    async fn receive(&mut self) -> Result<(), String> {
        if self.log.len() > MAX_RECORDS {
            return Err(format!("the fixture sent more than {MAX_RECORDS} messages"));
        }
        let incoming = tokio::select! {
            biased;
            Some(incoming) = self.events.recv() => incoming,
            Some(incoming) = self.messages.recv(), if self.reading => incoming,
            status = self.process.exit() => {
                let status = status.map_err(|error| error.to_string())?;
                return Err(format!("the fixture ended ({status})"));
            }
        };
        match incoming {
            Incoming::Error(error) => return Err(error),
            Incoming::Event(event) => self.log.push(Record::Reported(event)),
            Incoming::Closed(id) => self.log.push(Record::ClosedByFixture(id)),
            Incoming::Message(message) => {
                let id = transport::request_id(&message).cloned();
                let method = message["method"].as_str().unwrap_or_default();
                let outcome =
                    protocol::routine_outcome(method, self.combination.version, self.seed);
                self.log.push(Record::Received(message));
                if let (Some(id), Some(outcome)) = (id, outcome) {
                    self.respond(id, outcome);
                }
            }
        }
        Ok(())
    }

    /// The messages that the fixture has put on the wire during this check.
    pub(crate) fn received(&self) -> impl Iterator<Item = &Value> {
        self.log.iter().filter_map(|record| match record {
            Record::Received(message) => Some(message),
            _ => None,
        })
    }

    pub(crate) fn response(&self, id: &Value) -> Option<&Value> {
        self.received().find(|message| transport::is_response(message) && message["id"] == *id)
    }

    /// The events called `name` that the fixture has reported during this check.
    pub(crate) fn events<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Value> {
        self.log.iter().filter_map(move |record| match record {
            Record::Reported(event) if event["event"] == name => Some(event),
            _ => None,
        })
    }

    /// The records of this check, a line each.
    pub(crate) fn transcript(&self) -> Vec<String> {
        self.log.iter().map(Record::to_string).collect()
    }

    pub(crate) fn take_output(&self) -> Vec<String> {
        self.process.take_output()
    }

    pub(crate) async fn stop(&mut self) {
        self.process.stop().await;
    }
}

fn url(port: impl fmt::Display) -> String {
    format!("http://127.0.0.1:{port}/mcp")
}

async fn listen() -> Checked<(TcpListener, u16)> {
    let failure = |error| Failure::new("a free port on 127.0.0.1", error);
    let listener = TcpListener::bind(("127.0.0.1", 0)).await.map_err(failure)?;
    let port = listener.local_addr().map_err(failure)?.port();
    Ok((listener, port))
}
