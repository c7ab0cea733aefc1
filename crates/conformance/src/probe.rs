//! Both ends of a call, whichever of them is in the fixture.
//!
//! The suite plays one end on the wire and works the other through the control connection. A check
//! says "call, see it arrive, reply, see the outcome" once, and runs in either direction.

use serde_json::{Value, json};

use crate::Direction;
use crate::failure::{Checked, Failure};
use crate::session::{Record, Session};

/// The `_meta` entry that identifies a message and tells the layers what to do with it.
pub(crate) const PROBE: &str = "test.sep3371/probe";
/// The `_meta` entry to which each layer appends its name.
pub(crate) const TRAIL: &str = "test.sep3371/trail";
const PROGRESS: &str = "notifications/progress";

/// A request or notification that a check has set on its way.
#[derive(Clone)]
pub(crate) struct Message {
    key: String,
    direction: Direction,
    /// The id of a request that the suite sent.
    id: Option<Value>,
}

pub(crate) struct Probe<'a> {
    pub(crate) session: &'a mut Session,
    pub(crate) direction: Direction,
    /// An open `tools/call`, on whose stream a server can send to its client.
    carrier: Option<Message>,
}

impl<'a> Probe<'a> {
    /// A probe for messages from the client to the server.
    fn towards_server(session: &'a mut Session) -> Self {
        Self { direction: session.combination.role.client_to_server(), session, carrier: None }
    }

    pub(crate) async fn open(
        session: &'a mut Session,
        direction: Option<Direction>,
    ) -> Checked<Self> {
        let mut probe = Self::towards_server(session);
        if let Some(direction) = direction.filter(|direction| *direction != probe.direction) {
            let carrier = probe.call_core(json!({}));
            probe.arrival(&carrier).await?;
            (probe.direction, probe.carrier) = (direction, Some(carrier));
        }
        Ok(probe)
    }

    pub(crate) async fn close(mut self) -> Checked {
        if let Some(carrier) = self.carrier.take() {
            self.reply(&carrier, json!({ "result": { "content": [] } }));
            self.outcome(&carrier).await?;
        }
        Ok(())
    }

    /// Completes a core call. What the fixture was about to do has then had its turn.
    pub(crate) async fn round_trip(session: &mut Session) -> Checked {
        let direction = session.combination.role.client_to_server().opposite();
        Probe::open(session, Some(direction)).await?.close().await
    }

    pub(crate) fn nonce(&self) -> String {
        self.session.seed.nonce()
    }

    /// Whether this probe's messages go from the client to the server.
    pub(crate) fn is_towards_server(&self) -> bool {
        self.direction == self.session.combination.role.client_to_server()
    }

    /// Starts the custom request.
    pub(crate) fn call(&mut self, params: Value) -> Message {
        self.call_method(&self.session.seed.method(), params)
    }

    /// Starts the core request that this direction has.
    pub(crate) fn call_core(&mut self, meta: Value) -> Message {
        if self.is_towards_server() {
            self.call_method(
                "tools/call",
                json!({ "name": "probe", "arguments": {}, "_meta": meta }),
            )
        } else {
            self.call_method("roots/list", json!({ "_meta": meta }))
        }
    }

    pub(crate) fn call_method(&mut self, method: &str, mut params: Value) -> Message {
        let mut call = self.mark(self.direction, &mut params);
        let carrier = self.carrier.clone();
        match self.direction {
            Direction::Receiving => {
                params["_meta"]["progressToken"] = call.key.clone().into();
                let stream = carrier.and_then(|carrier| self.id(&carrier));
                call.id = Some(self.session.request(method, params, stream));
            }
            Direction::Sending => {
                self.order_message("call", &call, method, params, carrier.as_ref())
            }
        }
        call
    }

    /// Sends the custom notification.
    pub(crate) fn notify(&mut self, params: Value) -> Message {
        let method = format!("{}/note", self.session.seed.method());
        self.notify_within(self.direction, &method, params, self.carrier.clone().as_ref())
    }

    /// Has the handler of `call`, which has arrived, report its progress.
    pub(crate) fn progress(
        &mut self,
        call: &Message,
        message: &str,
        meta: Value,
    ) -> Checked<Message> {
        let token = match call.direction {
            Direction::Receiving => Some(call.key.clone().into()),
            Direction::Sending => self
                .on_wire(call)
                .and_then(|call| call["params"]["_meta"].get("progressToken"))
                .cloned(),
        };
        let token: Value =
            token.ok_or_else(|| Failure::new("a progress token in the request", "none"))?;
        let params = json!({ "progressToken": token, "progress": self.session.serial(), "message": message, "_meta": meta });
        Ok(self.notify_within(call.direction.opposite(), PROGRESS, params, Some(call)))
    }

    fn notify_within(
        &mut self,
        direction: Direction,
        method: &str,
        mut params: Value,
        within: Option<&Message>,
    ) -> Message {
        let note = self.mark(direction, &mut params);
        match direction {
            Direction::Receiving => {
                self.session.notify(method, params, within.and_then(|call| self.id(call)))
            }
            Direction::Sending => self.order_message("notify", &note, method, params, within),
        }
        note
    }

    fn mark(&mut self, direction: Direction, params: &mut Value) -> Message {
        let key = format!("k{}", self.session.serial());
        params["_meta"][PROBE]["key"] = key.clone().into();
        Message { key, direction, id: None }
    }

    fn order_message(
        &mut self,
        verb: &str,
        message: &Message,
        method: &str,
        params: Value,
        within: Option<&Message>,
    ) {
        let within = within.map(|call| &call.key);
        self.session.order(json!({ "do": verb, "key": message.key, "method": method, "params": params, "within": within }));
    }

    /// Has the handler of `call` finish with `outcome`, an object with a `result` or an `error`.
    pub(crate) fn reply(&mut self, call: &Message, mut outcome: Value) {
        match call.direction {
            Direction::Receiving => {
                outcome["do"] = "reply".into();
                outcome["key"] = call.key.clone().into();
                self.session.order(outcome);
            }
            Direction::Sending => self.session.respond(self.id(call).unwrap_or_default(), outcome),
        }
    }

    /// Has the caller give `call` up.
    pub(crate) fn cancel(&mut self, call: &Message) {
        match call.id.clone() {
            None => self.session.order(json!({ "do": "cancel", "key": call.key })),
            Some(id) if self.session.combination.cancels_by_closing() => {
                self.session.close_stream(id)
            }
            Some(id) => {
                let stream = self.carrier.as_ref().and_then(|carrier| self.id(carrier));
                self.session.notify("notifications/cancelled", json!({ "requestId": id }), stream);
            }
        }
    }

    fn id(&self, call: &Message) -> Option<Value> {
        call.id.clone().or_else(|| self.on_wire(call)?.get("id").cloned())
    }

    /// `message` as the fixture put it on the wire.
    pub(crate) fn on_wire(&self, message: &Message) -> Option<&Value> {
        message.on_wire(self.session)
    }

    /// Waits for `message` to reach its handler, and returns the params that the handler got.
    pub(crate) async fn arrival(&mut self, message: &Message) -> Checked<Value> {
        let expected = "the message to reach its handler";
        let arrived = |session: &Session| {
            let ended =
                || message.outcome(session).map(|outcome| Err(Failure::new(expected, outcome)));
            message.arrival(session).map(Ok).or_else(ended)
        };
        self.session.wait(expected, arrived).await?
    }

    /// Waits for the caller to get an object with the `result`, `error` or local `failure` of `call`.
    pub(crate) async fn outcome(&mut self, call: &Message) -> Checked<Value> {
        self.session.wait("the caller to get an outcome", |session| call.outcome(session)).await
    }

    /// Like [`Self::outcome`], for a call that must not get as far as its handler.
    pub(crate) async fn early_outcome(&mut self, call: &Message) -> Checked<Value> {
        let expected = "an outcome without the handler";
        self.session
            .wait(expected, |session| call.arrival(session).or_else(|| call.outcome(session)))
            .await?;
        self.never_arrived(call)?;
        self.outcome(call).await
    }

    pub(crate) fn never_arrived(&self, message: &Message) -> Checked {
        match message.arrival(self.session) {
            Some(params) => Err(Failure::new(
                "the message not to reach its handler",
                format!("it got {params}"),
            )),
            None => Ok(()),
        }
    }

    /// Waits for `call` to arrive, replies with `result`, and returns the params and the result as they were delivered.
    pub(crate) async fn complete(
        &mut self,
        call: &Message,
        result: Value,
    ) -> Checked<(Value, Value)> {
        let params = self.arrival(call).await?;
        self.reply(call, json!({ "result": result }));
        Ok((params, result_of(self.outcome(call).await?)?))
    }

    /// Waits for the caller to have `count` progress notifications for `call`, and returns their messages.
    pub(crate) async fn streamed(&mut self, call: &Message, count: usize) -> Checked<Value> {
        let expected = format!("the caller to get progress notification {count} before the result");
        let enough = |session: &Session| {
            let messages = call.progress(session);
            let ended =
                || call.outcome(session).map(|outcome| Err(Failure::new(&expected, outcome)));
            (messages.len() >= count).then(|| Ok(messages.into())).or_else(ended)
        };
        self.session.wait(&expected, enough).await?
    }

    /// Waits for the handler's side to learn that `call` is cancelled.
    pub(crate) async fn cancellation(&mut self, call: &Message) -> Checked {
        let id = self.id(call).unwrap_or_default();
        let by_closing = self.session.combination.cancels_by_closing();
        let seen = |session: &Session| match call.direction {
            Direction::Receiving => call.events(session, "stopped").next().is_some(),
            Direction::Sending if by_closing => session
                .log
                .iter()
                .any(|record| matches!(record, Record::ClosedByFixture(closed) if *closed == id)),
            Direction::Sending => session.received().any(|message| {
                message["method"] == "notifications/cancelled"
                    && message["params"]["requestId"] == id
            }),
        };
        self.session
            .wait("the cancellation to reach the handler", |session| seen(session).then_some(()))
            .await
    }

    /// The events called `name` that the fixture has reported about `message` so far.
    pub(crate) fn events(&self, name: &str, message: &Message) -> Vec<Value> {
        message.events(self.session, name).cloned().collect()
    }

    /// Waits for `count` events called `name` about `message`, and returns all that there are.
    pub(crate) async fn await_events(
        &mut self,
        name: &str,
        message: &Message,
        count: usize,
    ) -> Checked<Vec<Value>> {
        let expected = format!("{count} {name} events for {}", message.key);
        self.session
            .wait(&expected, |session| message.events(session, name).nth(count - 1).map(drop))
            .await?;
        Ok(self.events(name, message))
    }
}

impl Message {
    fn events<'a>(
        &'a self,
        session: &'a Session,
        name: &'a str,
    ) -> impl Iterator<Item = &'a Value> {
        session.events(name).filter(|event| event["key"] == self.key)
    }

    fn on_wire<'a>(&self, session: &'a Session) -> Option<&'a Value> {
        session.received().find(|message| message["params"]["_meta"][PROBE]["key"] == self.key)
    }

    fn arrival(&self, session: &Session) -> Option<Value> {
        let message = match self.direction {
            Direction::Receiving => self.events(session, "handled").next(),
            Direction::Sending => self.on_wire(session),
        };
        message.map(|message| message["params"].clone())
    }

    fn outcome(&self, session: &Session) -> Option<Value> {
        match &self.id {
            Some(id) => session.response(id).cloned(),
            None => self.events(session, "outcome").next().cloned(),
        }
    }

    fn progress(&self, session: &Session) -> Vec<Value> {
        match self.direction {
            Direction::Receiving => session
                .received()
                .filter(|message| {
                    message["method"] == PROGRESS && message["params"]["progressToken"] == self.key
                })
                .map(|message| message["params"]["message"].clone())
                .collect(),
            Direction::Sending => {
                self.events(session, "progress").map(|event| event["message"].clone()).collect()
            }
        }
    }
}

/// The result in `outcome`, which must not be an error.
pub(crate) fn result_of(outcome: Value) -> Checked<Value> {
    outcome.get("result").cloned().ok_or_else(|| Failure::new("a result", outcome))
}
