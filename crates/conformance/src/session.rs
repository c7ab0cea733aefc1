//! One running fixture, and the record of everything that passes between it and the suite.

use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::combination::Mode;
use crate::failure::{Checked, Failure};
use crate::link::{self, Inbox, Incoming, Outbox, Outgoing};
use crate::process::Process;
use crate::{Combination, Manifest, Role, Seed, Transport, Version, opening};

/// More messages than any check causes. It bounds what a flooding fixture can cost.
const MAX_RECORDS: usize = 2000;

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

pub(crate) struct Session {
    pub(crate) combination: Combination,
    pub(crate) seed: Seed,
    /// The records of the check in progress.
    pub(crate) log: Vec<Record>,
    /// The records of start-up, in which capabilities are exchanged.
    opening: Vec<Record>,
    /// Set when the fixture hung, died or wrote junk, so that the next check needs a new one.
    pub(crate) broken: bool,
    timeout: Duration,
    serial: u64,
    request_ids: HashSet<Value>,
    process: Process,
    wire: mpsc::UnboundedSender<Outgoing>,
    control: mpsc::UnboundedSender<Outgoing>,
    incoming: mpsc::Receiver<Incoming>,
    links: JoinSet<()>,
    /// The ends of the link to an HTTP server, until that has told its port.
    unconnected: Option<(Outbox, Inbox)>,
}

impl Session {
    /// Starts a fixture, opens the connection and makes a first call.
    pub(crate) async fn start(
        manifest: &Manifest,
        combination: Combination,
        mode: Mode,
        seed: Seed,
    ) -> Checked<Self> {
        let mut session = Self::spawn(manifest, combination, mode, seed).await?;
        if let Err(failure) = opening::open(&mut session).await {
            session.broken = true;
            let expected =
                format!("the fixture to start in {mode} mode, with {}", failure.expected);
            return Err(session.explain(Failure { expected, ..failure }).await);
        }
        session.opening = std::mem::take(&mut session.log);
        session.timeout = manifest.step_timeout;
        Ok(session)
    }

    async fn spawn(
        manifest: &Manifest,
        combination: Combination,
        mode: Mode,
        seed: Seed,
    ) -> Checked<Self> {
        let Combination { role, transport, version } = combination;
        let fixture = manifest.fixture(role).ok_or_else(|| {
            Failure::new(format!("a {role} fixture"), format!("the manifest has no [{role}]"))
        })?;
        let (inbox, incoming) = mpsc::channel(MAX_RECORDS);
        let (wire, outbox) = mpsc::unbounded_channel();
        let (control, orders) = mpsc::unbounded_channel();
        let mut links = JoinSet::new();

        let (listener, port) = listen().await?;
        links.spawn(link::lines::control(listener, orders, inbox.clone()));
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
            links.spawn(link::http_server::serve(listener, outbox, inbox));
            env.push(("SEP3371_URL", url(port)));
        }
        let mut process = Process::spawn(&fixture.command, &manifest.directory, &env)?;
        match unconnected.take_if(|_| transport == Transport::Stdio) {
            Some((outbox, inbox)) => {
                links.spawn(link::lines::exchange(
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
            opening: Vec::new(),
            broken: false,
            timeout: manifest.start_timeout,
            serial: 0,
            request_ids: HashSet::new(),
            process,
            wire,
            control,
            incoming,
            links,
            unconnected,
        })
    }

    /// Connects to the port that an HTTP server names in its `ready` event. Other links are up already.
    pub(crate) fn connect(&mut self, ready: &Value) -> Checked {
        if let Some((outbox, inbox)) = self.unconnected.take() {
            let port = ready["port"]
                .as_u64()
                .ok_or_else(|| Failure::new("a port in the ready event", ready))?;
            self.links.spawn(link::http_client::connect(
                url(port),
                self.combination.version,
                outbox,
                inbox,
            ));
        }
        Ok(())
    }

    /// Makes the records of start-up part of the check in progress.
    pub(crate) fn recall_opening(&mut self) {
        self.log.splice(..0, self.opening.clone());
    }

    /// A number that this session has not used before.
    pub(crate) fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Sends a request and returns its id. Ids are numbers and strings by turns.
    pub(crate) fn request(&mut self, method: &str, params: Value, stream: Option<Value>) -> Value {
        let count = self.request_ids.len() + 1;
        let id = if count.is_multiple_of(2) { json!(format!("r{count}")) } else { json!(count) };
        self.request_ids.insert(id.clone());
        self.send(json!({ "id": id, "method": method, "params": self.stamp(params) }), stream);
        id
    }

    pub(crate) fn has_requested(&self, id: &Value) -> bool {
        self.request_ids.contains(id)
    }

    pub(crate) fn notify(&mut self, method: &str, params: Value, stream: Option<Value>) {
        self.send(json!({ "method": method, "params": self.stamp(params) }), stream);
    }

    /// Answers the fixture's request `id` with `outcome`, an object with a `result` or an `error`.
    pub(crate) fn respond(&mut self, id: Value, mut outcome: Value) {
        if self.combination.version == Version::Stateless
            && let Some(result) = outcome.get_mut("result")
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
        let _ = self.control.send(Outgoing::Message { message: order, stream: None });
    }

    fn stamp(&self, params: Value) -> Value {
        match (self.combination.role, self.combination.version) {
            (Role::Server, Version::Stateless) => opening::with_client_meta(params, self.seed),
            _ => params,
        }
    }

    fn send(&mut self, mut message: Value, stream: Option<Value>) {
        message["jsonrpc"] = "2.0".into();
        self.log.push(Record::Sent(message.clone()));
        let _ = self.wire.send(Outgoing::Message { message, stream });
    }

    /// Records what the fixture does until `find` sees what it is `expected` to do.
    pub(crate) async fn wait<T>(
        &mut self,
        expected: &str,
        find: impl Fn(&Self) -> Option<T>,
    ) -> Checked<T> {
        let deadline = Instant::now() + self.timeout;
        loop {
            if let Some(found) = find(self) {
                return Ok(found);
            }
            if let Err(fault) = self.receive(deadline).await {
                self.broken = true;
                return Err(Failure::new(expected, fault));
            }
        }
    }

    async fn receive(&mut self, deadline: Instant) -> Result<(), String> {
        if self.log.len() > MAX_RECORDS {
            return Err(format!("the fixture sent more than {MAX_RECORDS} messages"));
        }
        let incoming = tokio::select! {
            biased;
            Some(incoming) = self.incoming.recv() => incoming,
            Ok(status) = self.process.exit() => return Err(format!("the fixture ended ({status})")),
            () = sleep_until(deadline) => return Err(format!("it had not happened after {:?}", self.timeout)),
        };
        match incoming {
            Incoming::Fault(fault) => return Err(fault),
            Incoming::Event(event) => self.log.push(Record::Reported(event)),
            Incoming::Closed(id) => self.log.push(Record::ClosedByFixture(id)),
            Incoming::Message(message) => {
                self.log.push(Record::Received(message.clone()));
                opening::answer_routine(self, &message);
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
        self.received().find(|message| link::is_response(message) && message["id"] == *id)
    }

    /// The events called `name` that the fixture has reported during this check.
    pub(crate) fn events<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Value> {
        self.log.iter().filter_map(move |record| match record {
            Record::Reported(event) if event["event"] == name => Some(event),
            _ => None,
        })
    }

    /// Adds the exchange to `failure`. A broken fixture is stopped first, for the last of its output.
    pub(crate) async fn explain(&mut self, failure: Failure) -> Failure {
        if self.broken {
            self.stop().await;
        }
        let exchange =
            self.log.iter().map(Record::to_string).chain(self.process.take_output()).collect();
        Failure { exchange, ..failure }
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
