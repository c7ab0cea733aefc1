//! Drives both ends of a call, whichever of them is in the fixture.
//!
//! The suite plays one end on the wire, and directs the other through the control connection. So a
//! check is written once (call, wait for arrival, reply, read the outcome) and runs in either direction.

use serde_json::{Value, json};

use crate::combination::Direction;
use crate::failure::{Checked, Failure};
use crate::session::{Record, Session};

/// The `_meta` entry that identifies a message and tells the layers what to do with it.
pub(crate) const PROBE: &str = "test.sep3371/probe";
/// The `_meta` entry to which each layer appends its name.
pub(crate) const TRAIL: &str = "test.sep3371/trail";
const PROGRESS: &str = "notifications/progress";

/// A request or notification that a check has sent, or has ordered the fixture to send.
#[derive(Clone)]
pub(crate) struct MessageRef {
    pub(crate) key: String,
    direction: Direction,
    /// The id of a request. One that the fixture sends with a probe is found on the wire by its key instead.
    id: Option<Value>,
}

pub(crate) struct Driver<'a> {
    pub(crate) session: &'a mut Session,
    pub(crate) direction: Direction,
    /// An open `tools/call`, on whose stream a server can send to its client.
    parent: Option<MessageRef>,
}

impl<'a> Driver<'a> {
    /// A driver for messages from the client to the server.
    fn towards_server(session: &'a mut Session) -> Self {
        Self { direction: session.combination.role.client_to_server(), session, parent: None }
    }

    pub(crate) async fn open(
        session: &'a mut Session,
        direction: Option<Direction>,
    ) -> Checked<Self> {
        let mut driver = Self::towards_server(session);
        if let Some(direction) = direction.filter(|direction| *direction != driver.direction) {
            let parent = driver.call_core(json!({}));
            driver.arrival(&parent).await?;
            (driver.direction, driver.parent) = (direction, Some(parent));
        }
        Ok(driver)
    }

    pub(crate) async fn close(mut self) -> Checked {
        if let Some(parent) = self.parent.take() {
            self.reply(&parent, json!({ "result": { "content": [] } }));
            self.outcome(&parent).await?;
        }
        Ok(())
    }

    /// Completes a core call, to give the fixture time for anything that it was about to do.
    pub(crate) async fn round_trip(session: &mut Session) -> Checked {
        let direction = session.combination.role.client_to_server().opposite();
        Driver::open(session, Some(direction)).await?.close().await
    }

    pub(crate) fn nonce(&self) -> String {
        self.session.seed.nonce()
    }

    /// Whether this driver's messages go from the client to the server.
    pub(crate) fn is_towards_server(&self) -> bool {
        self.direction == self.session.combination.role.client_to_server()
    }

    /// Starts the custom request.
    pub(crate) fn call(&mut self, params: Value) -> MessageRef {
        self.call_method(&self.session.seed.method(), params)
    }

    /// Starts the core request that this direction has.
    pub(crate) fn call_core(&mut self, meta: Value) -> MessageRef {
        if self.is_towards_server() {
            self.call_method(
                "tools/call",
                json!({ "name": "probe", "arguments": {}, "_meta": meta }),
            )
        } else {
            self.call_method("roots/list", json!({ "_meta": meta }))
        }
    }

    pub(crate) fn call_method(&mut self, method: &str, mut params: Value) -> MessageRef {
        let mut call = self.mark(self.direction, &mut params);
        let parent = self.parent.clone();
        match self.direction {
            Direction::Receiving => {
                params["_meta"]["progressToken"] = call.key.clone().into();
                let stream = parent.and_then(|parent| self.id(&parent));
                call.id = Some(self.session.request(method, params, stream));
            }
            Direction::Sending => {
                self.order_message("call", &call, method, params, parent.as_ref())
            }
        }
        call
    }

    /// Sends the custom notification.
    pub(crate) fn notify(&mut self, params: Value) -> MessageRef {
        let method = format!("{}/note", self.session.seed.method());
        self.notify_within(self.direction, &method, params, self.parent.clone().as_ref())
    }

    /// Has the handler of `call`, which has arrived, report its progress.
    pub(crate) fn progress(
        &mut self,
        call: &MessageRef,
        message: &str,
        meta: Value,
    ) -> Checked<MessageRef> {
        let token = match call.direction {
            Direction::Receiving => Some(call.key.clone().into()),
            Direction::Sending => self
                .on_wire(call)
                .and_then(|call| call["params"]["_meta"].get("progressToken"))
                .cloned(),
        };
        let token: Value =
            token.ok_or_else(|| Failure::new("a progress token in the request", "none"))?;
        let params = json!({ "progressToken": token, "progress": self.session.next_number(), "message": message, "_meta": meta });
        Ok(self.notify_within(call.direction.opposite(), PROGRESS, params, Some(call)))
    }

    pub(crate) fn notify_within(
        &mut self,
        direction: Direction,
        method: &str,
        mut params: Value,
        within: Option<&MessageRef>,
    ) -> MessageRef {
        let note = self.mark(direction, &mut params);
        match direction {
            Direction::Receiving => {
                self.session.notify(method, params, within.and_then(|call| self.id(call)))
            }
            Direction::Sending => self.order_message("notify", &note, method, params, within),
        }
        note
    }

    /// Gives `params` a probe with a new key.
    fn mark(&mut self, direction: Direction, params: &mut Value) -> MessageRef {
        let key = format!("k{}", self.session.next_number());
        params["_meta"][PROBE]["key"] = key.clone().into();
        MessageRef { key, direction, id: None }
    }

    fn order_message(
        &mut self,
        verb: &str,
        message: &MessageRef,
        method: &str,
        params: Value,
        within: Option<&MessageRef>,
    ) {
        let within = within.map(|call| &call.key);
        self.session.order(json!({ "do": verb, "key": message.key, "method": method, "params": params, "within": within }));
    }

    /// Has the handler of `call` finish with `outcome`, an object with a `result` or an `error`.
    pub(crate) fn reply(&mut self, call: &MessageRef, mut outcome: Value) {
        match call.direction {
            Direction::Receiving => {
                outcome["do"] = "reply".into();
                outcome["key"] = call.key.clone().into();
                self.session.order(outcome);
            }
            Direction::Sending => self.session.respond(self.id(call).unwrap_or_default(), outcome),
        }
    }

    /// Has the caller cancel `call`.
    pub(crate) fn cancel(&mut self, call: &MessageRef) {
        match call.id.clone().filter(|_| call.direction == Direction::Receiving) {
            None => self.session.order(json!({ "do": "cancel", "key": call.key })),
            Some(id) if self.session.combination.cancels_by_closing() => {
                self.session.close_stream(id)
            }
            Some(id) => {
                let stream = self.parent.as_ref().and_then(|parent| self.id(parent));
                self.session.notify("notifications/cancelled", json!({ "requestId": id }), stream);
            }
        }
    }

    fn id(&self, call: &MessageRef) -> Option<Value> {
        call.id.clone().or_else(|| self.on_wire(call)?.get("id").cloned())
    }

    /// `message` as the fixture put it on the wire.
    pub(crate) fn on_wire(&self, message: &MessageRef) -> Option<&Value> {
        message.on_wire(self.session).next()
    }

    /// Waits for `message` to reach its handler, and returns the params that the handler got.
    pub(crate) async fn arrival(&mut self, message: &MessageRef) -> Checked<Value> {
        let expected = "the message to reach its handler";
        let arrived = |session: &Session| {
            let ended =
                || message.outcome(session).map(|outcome| Err(Failure::new(expected, outcome)));
            message.arrival(session).map(Ok).or_else(ended)
        };
        self.session.wait(expected, arrived).await?
    }

    /// Waits for the fixture to send `call` a second time, and returns that request.
    pub(crate) async fn retry_of(&mut self, call: &MessageRef) -> Checked<Value> {
        let expected = "the request to be sent again";
        let retried = |session: &Session| {
            let ended =
                || call.outcome(session).map(|outcome| Err(Failure::new(expected, outcome)));
            call.on_wire(session).nth(1).cloned().map(Ok).or_else(ended)
        };
        self.session.wait(expected, retried).await?
    }

    /// Waits for the caller to get an object with the `result`, `error` or local `failure` of `call`.
    pub(crate) async fn outcome(&mut self, call: &MessageRef) -> Checked<Value> {
        self.session.wait("the caller to get an outcome", |session| call.outcome(session)).await
    }

    /// Like [`Self::outcome`], for a call that must not get as far as its handler.
    pub(crate) async fn early_outcome(&mut self, call: &MessageRef) -> Checked<Value> {
        let expected = "an outcome without the handler";
        self.session
            .wait(expected, |session| call.arrival(session).or_else(|| call.outcome(session)))
            .await?;
        self.never_arrived(call)?;
        self.outcome(call).await
    }

    pub(crate) fn never_arrived(&self, message: &MessageRef) -> Checked {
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
        call: &MessageRef,
        result: Value,
    ) -> Checked<(Value, Value)> {
        let params = self.arrival(call).await?;
        self.reply(call, json!({ "result": result }));
        Ok((params, result_of(self.outcome(call).await?)?))
    }

    /// Waits for the caller to have `count` progress notifications for `call`, and returns their messages.
    pub(crate) async fn streamed(&mut self, call: &MessageRef, count: usize) -> Checked<Value> {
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
    pub(crate) async fn cancellation(&mut self, call: &MessageRef) -> Checked {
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
    pub(crate) fn events(&self, name: &str, message: &MessageRef) -> Vec<Value> {
        message.events(self.session, name).cloned().collect()
    }

    /// Waits for `count` events called `name` about `message`, and returns all that there are.
    pub(crate) async fn await_events(
        &mut self,
        name: &str,
        message: &MessageRef,
        count: usize,
    ) -> Checked<Vec<Value>> {
        let expected = format!("{count} {name} events for {}", message.key);
        self.session
            .wait(&expected, |session| message.events(session, name).nth(count - 1).map(drop))
            .await?;
        Ok(self.events(name, message))
    }
}

impl MessageRef {
    /// The fixture's request `id`, which has no probe, and which its layers report as `key`.
    pub(crate) fn sent_by_fixture(key: &str, id: Value) -> Self {
        Self { key: key.into(), direction: Direction::Sending, id: Some(id) }
    }

    fn events<'a>(
        &'a self,
        session: &'a Session,
        name: &'a str,
    ) -> impl Iterator<Item = &'a Value> {
        session.events(name).filter(|event| event["key"] == self.key)
    }

    fn on_wire<'a>(&self, session: &'a Session) -> impl Iterator<Item = &'a Value> + use<'a> {
        let key = self.key.clone();
        session.received().filter(move |message| message["params"]["_meta"][PROBE]["key"] == key)
    }

    fn arrival(&self, session: &Session) -> Option<Value> {
        let message = match self.direction {
            Direction::Receiving => self.events(session, "handled").next(),
            Direction::Sending => self.on_wire(session).next(),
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
