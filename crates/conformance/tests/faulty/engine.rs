//! Dispatch, correlation and cancellation.

use serde_json::{Value, json};

use crate::layers::{Chain, InFlight, copy_meta};
use crate::startup::{self, CLIENT_CAPABILITIES};
use crate::{fault, report, send, send_cancellation, setting};

const PROGRESS: &str = "notifications/progress";

/// A request without an outcome yet. A sent one has its key as its progress token.
struct Open {
    chain: Chain,
    id: Value,
    in_flight: InFlight,
    /// The params before any layer has changed them.
    original: Value,
    /// Progress that has been held back.
    buffer: Vec<Value>,
}

#[derive(Default)]
pub(crate) struct Engine {
    open: Vec<Open>,
    client_capabilities: Value,
}

impl Engine {
    /// Sends a client's first request.
    pub(crate) fn connect(&mut self) {
        let (method, params) = if startup::is_stateless() {
            ("server/discover", json!({}))
        } else {
            ("initialize", startup::introduction())
        };
        self.request(Chain::Sending, startup::FIRST_ID.into(), method, params);
    }

    pub(crate) fn receive(&mut self, mut message: Value) {
        let (id, params) = (message.get("id").cloned(), message["params"].take());
        match (message["method"].as_str(), id) {
            (Some(method @ ("initialize" | "server/discover")), Some(id)) => {
                self.client_capabilities = params["capabilities"].clone();
                let (in_flight, _) = InFlight::enter(Chain::Receiving, method, params);
                Open::new(Chain::Receiving, id, in_flight, Value::Null)
                    .finish(json!({ "result": startup::introduction() }));
            }
            (Some("notifications/initialized" | "notifications/subscriptions/acknowledged"), _) => {
            }
            (Some("notifications/cancelled"), _) => self.cancelled(&params["requestId"]),
            (Some(method), Some(id)) => self.request(Chain::Receiving, id, method, params),
            (Some(method), None) => self.notification(Chain::Receiving, method, params),
            (None, Some(id)) if message["result"]["resultType"] == "input_required" => {
                self.retry(&id, &message["result"])
            }
            (None, id) => self.answer(
                |open| open.chain == Chain::Sending && Some(&open.id) == id.as_ref(),
                &message,
            ),
        }
    }

    pub(crate) fn cancelled(&mut self, id: &Value) {
        self.cancel(|open| open.chain == Chain::Receiving && open.id == *id);
    }

    /// The id of the latest `tools/call`, within which a server sends its own messages.
    fn parent(&self) -> Option<&Value> {
        let parent = self.open.iter().rfind(|open| open.in_flight.method == "tools/call");
        parent.map(|open| &open.id)
    }

    pub(crate) fn obey(&mut self, mut order: Value) {
        let (key, params) = (order["key"].take(), order["params"].take());
        let method = order["method"].as_str().unwrap_or_default();
        match order["do"].as_str().unwrap() {
            "call" => self.request(Chain::Sending, key, method, params),
            "notify" => self.notification(Chain::Sending, method, params),
            "reply" => self.answer(|open| open.in_flight.key == key, &order),
            "ask" => {
                let question = json!({ "method": "elicitation/create", "params": params });
                let result = json!({ "resultType": "input_required", "inputRequests": { "question": question } });
                self.answer(|open| open.in_flight.key == key, &json!({ "result": result }));
            }
            "listen" => {
                let params =
                    json!({ "notifications": { "resourceSubscriptions": [order["uri"]] } });
                self.request(Chain::Sending, order["uri"].clone(), "subscriptions/listen", params);
            }
            // Nothing here waits for the wire. Never reporting `synced` imitates a handler that does.
            "sync" if fault("queue-unbounded") => report(json!({ "event": "synced" })),
            "sync" => {}
            "cancel" => self.cancel(|open| open.in_flight.key == key),
            other => panic!("no such order: {other}"),
        }
    }

    /// Ends the round of the sent request `id`, and sends it again with an answer.
    fn retry(&mut self, id: &Value, interim: &Value) {
        let index = self.open.iter().position(|open| open.id == *id).unwrap();
        let Open { mut in_flight, original: mut params, .. } = self.open.remove(index);
        in_flight.leave(json!({ "result": interim }));
        let answer = json!({ "action": "accept", "content": { "answer": setting("NONCE") } });
        params["inputResponses"] = json!({ "question": answer });
        params["requestState"] = interim["requestState"].clone();
        self.request(Chain::Sending, format!("retry of {id}").into(), "tools/call", params);
    }

    fn request(&mut self, chain: Chain, id: Value, method: &str, mut params: Value) {
        if method == setting("METHOD") {
            misbehave();
        }
        if fault("state-shared") {
            self.open.iter().for_each(|open| copy_meta(&open.in_flight.params, &mut params));
        }
        if fault("input-responses-dropped") {
            params["inputResponses"].take();
        }
        let (in_flight, early) = InFlight::enter(chain, method, params.clone());
        let open = Open::new(chain, id, in_flight, params);
        match early.or_else(|| self.dispatch(&open)) {
            Some(outcome) => open.finish(outcome),
            None => self.open.push(open),
        }
    }

    /// Sends a request or gives it to its handler. Returns the outcome of one that cannot be handled.
    fn dispatch(&mut self, open: &Open) -> Option<Value> {
        let InFlight { key, method, params, .. } = &open.in_flight;
        let error = |code: i32| Some(json!({ "error": { "code": code, "message": method } }));
        let is_custom = *method == setting("METHOD")
            && (setting("MODE") == "full" || fault("method-always-on"));
        match method.as_str() {
            _ if open.chain == Chain::Sending => {
                let mut params = startup::with_required_meta(params.clone());
                params["_meta"]["progressToken"] = key.clone();
                send(json!({ "id": open.id, "method": method, "params": params }), self.parent());
            }
            "subscriptions/listen" => send(
                json!({ "method": "notifications/subscriptions/acknowledged" }),
                Some(&open.id),
            ),
            _ if is_custom && !params["message"].is_string() && !fault("params-unchecked") => {
                return error(-32602);
            }
            _ if is_custom || method == "tools/call" || method == "roots/list" => {
                if let Some(capabilities) = params["_meta"].get(CLIENT_CAPABILITIES)
                    && (self.client_capabilities.is_null() || !fault("capabilities-cached"))
                {
                    self.client_capabilities = capabilities.clone();
                }
                let peer = self
                    .client_capabilities
                    .is_object()
                    .then(|| startup::extensions_of(&self.client_capabilities));
                let input = &params["inputResponses"]["question"];
                report(
                    json!({ "event": "handled", "key": key, "params": params, "peer": peer, "input": input }),
                );
            }
            _ if fault("unknown-method-succeeds") => return Some(json!({ "result": {} })),
            _ => return error(-32601),
        }
        None
    }

    fn answer(&mut self, is_meant: impl Fn(&Open) -> bool, message: &Value) {
        let Some(mut index) = self.open.iter().position(is_meant) else {
            return;
        };
        if fault("answers-in-arrival-order") {
            let method = &self.open[index].in_flight.method;
            index = self.open.iter().position(|open| open.in_flight.method == *method).unwrap();
        }
        let outcome = match message.get("result") {
            Some(result) => json!({ "result": result }),
            None => json!({ "error": message["error"] }),
        };
        self.open.remove(index).finish(outcome);
    }

    fn cancel(&mut self, is_meant: impl Fn(&Open) -> bool) {
        let Some(index) = self.open.iter().position(is_meant) else {
            return;
        };
        let mut open = self.open.remove(index);
        match open.chain {
            _ if fault("cancellation-lost") => {}
            Chain::Receiving => report(json!({ "event": "stopped", "key": open.in_flight.key })),
            Chain::Sending => send_cancellation(open.id.clone(), self.parent()),
        }
        if !fault("cleanup-skipped") {
            open.in_flight.clean_up();
        }
    }

    fn notification(&mut self, chain: Chain, method: &str, params: Value) {
        if method == PROGRESS && params["_meta"].is_null() {
            // The filler of the flow control check has no probe.
            if !(fault("overflow-dropped") && params["progress"] == 20) {
                self.progress(params, false);
            }
            return;
        }
        let (InFlight { key, params, .. }, suppressed) = InFlight::enter(chain, method, params);
        if method == PROGRESS {
            return self.progress(params, suppressed.is_some());
        }
        if suppressed.is_some() || fault("notification-lost") {
            return;
        }
        if method == "notifications/resources/updated" {
            return report(json!({ "event": "updated", "uri": params["uri"] }));
        }
        let mut message = json!({});
        if fault("notification-answered") {
            message["id"] = key.clone();
        }
        if chain == Chain::Sending {
            (message["method"], message["params"]) =
                (method.into(), startup::with_required_meta(params));
            return send(message, self.parent());
        }
        report(json!({ "event": "handled", "key": key, "params": params }));
        if fault("notification-answered") {
            send(json!({ "id": null, "result": {} }), None);
        }
    }

    fn progress(&mut self, params: Value, suppressed: bool) {
        let Some(index) =
            self.open.iter().position(|open| open.in_flight.key == params["progressToken"])
        else {
            return;
        };
        if suppressed {
            if fault("suppression-ends-stream") {
                self.open
                    .remove(index)
                    .finish(json!({ "error": { "code": -32603, "message": "stream ended" } }));
            }
            return;
        }
        let open = &mut self.open[index];
        if fault("cleanup-early") {
            open.in_flight.clean_up();
        }
        open.buffer.push(params);
        if fault("stream-reordered") && open.buffer.len() == 2 {
            open.buffer.reverse();
        } else if fault("stream-buffered") || fault("stream-reordered") {
            return;
        }
        open.flush();
    }
}

impl Open {
    fn new(chain: Chain, id: Value, in_flight: InFlight, original: Value) -> Self {
        Self { chain, id, in_flight, original, buffer: Vec::new() }
    }

    fn flush(&mut self) {
        for params in self.buffer.drain(..) {
            match self.chain {
                Chain::Receiving => {
                    send(json!({ "method": PROGRESS, "params": params }), Some(&self.id))
                }
                Chain::Sending => report(
                    json!({ "event": "progress", "key": self.id, "message": params["message"] }),
                ),
            }
        }
    }

    fn finish(mut self, outcome: Value) {
        self.flush();
        let mut outcome = self.in_flight.leave(outcome);
        if self.chain == Chain::Receiving {
            outcome["id"] = self.id.clone();
            return send(outcome, Some(&self.id));
        }
        if self.id == startup::FIRST_ID {
            return startup::finish(&outcome["result"]);
        }
        if outcome["result"]["message"].is_array() && !fault("result-unchecked") {
            outcome = json!({ "failure": "the result is not a note" });
        }
        (outcome["event"], outcome["key"]) = ("outcome".into(), self.in_flight.key);
        report(outcome);
    }
}

/// The ways to fail as a process, in the middle of a check.
fn misbehave() {
    if fault("crash") {
        eprintln!("last words");
        std::process::exit(7);
    }
    if fault("junk") {
        println!("debug: got a call");
    }
    while fault("flood") {
        println!("{}", json!({ "jsonrpc": "2.0", "method": "notifications/message" }));
    }
    while fault("hang") {
        std::thread::park();
    }
}
