//! Finds the events in MCP messages, and runs a chain on each.

use std::sync::{Arc, OnceLock};

use mcp_extend::{
    Call, Config, Context, Error, ErrorKind, Middleware, Next, Payload, Reply, Request,
    method::{
        CallTool, CreateMessage, Discover, Elicit, Initialize, ListRoots, Listen, Ping, Subscribe,
    },
};

use crate::{Chain, Direction, Event, ID, InvocationContext, Invoke, List, Phase};

/// Requests that carry no context, and those that would have a chain call itself.
const NO_EVENTS: [&str; 5] =
    [Discover::METHOD, Initialize::METHOD, Ping::METHOD, List::METHOD, Invoke::METHOD];

/// An input response does not name its method, but each method's result has a member of its own.
const INPUT_MARKS: [(&str, &str); 3] =
    [("action", Elicit::METHOD), ("role", CreateMessage::METHOD), ("roots", ListRoots::METHOD)];

const TASKS: &str = "io.modelcontextprotocol/tasks";

/// The layer on both chains of one client or server.
#[derive(Clone)]
pub(crate) struct Boundary {
    chain: Chain,
    is_server: bool,
    /// The Tasks extension shows this layer the real end of a `tools/call`, in place of a handle.
    sees_task_results: Arc<OnceLock<bool>>,
}

impl Middleware for Boundary {
    async fn call(&self, mut call: Call, next: Next) -> Result<Reply, Error> {
        if call.is_notification() {
            if call.method() == "notifications/tasks" && self.opens_tasks(&call) {
                let mut task = call.params().clone();
                self.task(&call, &mut task).await;
                *call.params_mut() = task;
            }
            return next.run(call).await;
        }
        if NO_EVENTS.contains(&call.method()) {
            return next.run(call).await;
        }
        self.request(&mut call).await?;
        if !self.may_hook_response(&call) {
            return next.run(call).await;
        }
        let cx = Context::clone(&call);
        match next.run(call).await {
            Ok(reply) => self.reply(&cx, reply).await,
            Err(error) => Err(self.error(&cx, error).await),
        }
    }
}

impl Boundary {
    pub(crate) fn new(chain: Chain, is_server: bool) -> Self {
        Self { chain, is_server, sees_task_results: Arc::default() }
    }

    pub(crate) fn learn(&self, config: &Config) {
        let mut inner = config.sending().iter().skip_while(|name| !name.starts_with(ID));
        self.sees_task_results.get_or_init(|| match self.is_server {
            true => config.extensions().any(|id| id == TASKS),
            false => inner.any(|name| name.starts_with(TASKS)),
        });
    }

    fn may_hook_response(&self, cx: &Context) -> bool {
        self.chain.may_hook(cx.method(), Phase::Response)
            || cx.method() == "tasks/get"
            || INPUT_MARKS.iter().any(|(_, method)| self.chain.may_hook(method, Phase::Request))
    }

    /// Whether to intercept the input requests and responses embedded in this call. On a client and
    /// in a handshake session they usually pass a chain as requests of their own, and are
    /// intercepted there.
    fn opens_input(&self, cx: &Context) -> bool {
        (self.is_server && !cx.revision().has_handshake()) || cx.is_single_round()
    }

    /// Whether to intercept the result inside a task. The Tasks extension may already show it to
    /// this layer as the response of a `tools/call`.
    fn opens_tasks(&self, cx: &Context) -> bool {
        let is_awaited = cx.related().is_some_and(|related| related.method == CallTool::METHOD);
        !(self.sees_task_results.get() == Some(&true) && (self.is_server || is_awaited))
    }

    async fn request(&self, call: &mut Call) -> Result<(), Error> {
        let direction = direction_of(call);
        if let Some(answers) = call.params().get("inputResponses")
            && self.opens_input(call)
            && (call.method() != "tasks/update" || self.opens_tasks(call))
        {
            let answers = self.input_responses(call, answers.clone()).await?;
            call.params_mut().set("inputResponses", answers);
        }
        if call.is::<Listen>() {
            self.subscriptions(call).await?;
        }
        let (method, params) = (call.method(), call.params());
        if let Some(params) = self.run(call, method, direction, "params", params).await? {
            *call.params_mut() = params;
        }
        Ok(())
    }

    async fn reply(&self, cx: &Context, mut reply: Reply) -> Result<Reply, Error> {
        if reply.is_input_required() && self.opens_input(cx) {
            self.input_requests(cx, reply.payload_mut()).await?;
        }
        if !reply.is_complete() {
            return Ok(reply);
        }
        if cx.method() == "tasks/get" && self.opens_tasks(cx) {
            self.task(cx, reply.payload_mut()).await;
        }
        let direction = reverse(direction_of(cx));
        let result = self.run(cx, cx.method(), direction, "result", &reply).await?;
        Ok(result.map_or(reply, Reply::from))
    }

    /// An error's text and data may hold what a result would have. Local failures are never sent.
    async fn error(&self, cx: &Context, mut error: Error) -> Error {
        if matches!(error.kind(), ErrorKind::Rpc | ErrorKind::Peer) {
            let direction = reverse(direction_of(cx));
            match self.run(cx, cx.method(), direction, "error", error.payload_mut()).await {
                Ok(Some(object)) => *error.payload_mut() = object,
                Ok(None) => {}
                Err(refusal) => return refusal,
            }
        }
        error
    }

    async fn input_requests(&self, cx: &Context, result: &mut Payload) -> Result<(), Error> {
        let Some(requests) = result.get_mut("inputRequests") else { return Ok(()) };
        for request in values_mut(requests) {
            let method = request["method"].as_str().unwrap_or_default().into_owned();
            let params = request.get("params").cloned().unwrap_or_default();
            if let Some(params) =
                self.run(cx, &method, Direction::Sending, "params", &params).await?
            {
                request.set("params", params);
            }
        }
        Ok(())
    }

    async fn input_responses(&self, cx: &Context, mut answers: Payload) -> Result<Payload, Error> {
        for answer in values_mut(&mut answers) {
            // An answer that could be read in two ways is checked in both.
            for (mark, method) in INPUT_MARKS {
                if answer.get(mark).is_some()
                    && let Some(result) =
                        self.run(cx, method, Direction::Receiving, "result", answer).await?
                {
                    *answer = result;
                }
            }
        }
        Ok(answers)
    }

    /// A listen filter's resources are what `resources/subscribe` was.
    async fn subscriptions(&self, call: &mut Call) -> Result<(), Error> {
        const URIS: &str = "/notifications/resourceSubscriptions";
        let mut params = call.params().clone();
        for uri in params.pointer_mut(URIS).and_then(Payload::items_mut).into_iter().flatten() {
            let asked = Payload::object().with("uri", uri.clone());
            let direction = direction_of(call);
            if let Some(asked) =
                self.run(call, Subscribe::METHOD, direction, "params", &asked).await?
            {
                *uri = asked["uri"].clone();
            }
        }
        *call.params_mut() = params;
        Ok(())
    }

    /// A task holds the response to a `tools/call`. One that is refused reads as failed.
    async fn task(&self, cx: &Context, task: &mut Payload) {
        let direction = if self.is_server { Direction::Sending } else { Direction::Receiving };
        let checked = async {
            for body in ["result", "error"] {
                if let Some(value) = task.get_mut(body)
                    && let Some(new) =
                        self.run(cx, CallTool::METHOD, direction, body, value).await?
                {
                    *value = new;
                }
            }
            if self.is_server { self.input_requests(cx, task).await } else { Ok(()) }
        };
        if let Err(refusal) = checked.await {
            for withheld in ["result", "inputRequests", "statusMessage"] {
                task.remove(withheld);
            }
            task.set("status", "failed");
            task.set("error", refusal.into_wire());
        }
    }

    /// Runs the chain on `{method, body: value}`, and gives the new value if there is one.
    async fn run(
        &self,
        cx: &Context,
        method: &str,
        direction: Direction,
        body: &str,
        value: &Payload,
    ) -> Result<Option<Payload>, Error> {
        let phase = if body == "params" { Phase::Request } else { Phase::Response };
        if !self.chain.may_hook(method, phase) {
            return Ok(None);
        }
        let event = Event {
            name: method.to_owned(),
            phase,
            direction,
            payload: Payload::object().with("method", method).with(body, value.clone()),
            context: InvocationContext::of(cx),
            caller: cx.caller().cloned(),
        };
        let outcome = Box::pin(self.chain.run(event)).await;
        let is_modified = outcome.is_modified();
        // Findings may quote the payload, so only its author sees them. A server does not see those
        // on its own requests, because its handler might pass the error on to the client.
        let goes_to_author =
            phase == Phase::Request && (direction == Direction::Receiving || !self.is_server);
        let mut payload = outcome.conclude(goes_to_author)?;
        Ok(payload.remove(body).filter(|_| is_modified))
    }
}

fn values_mut(object: &mut Payload) -> Vec<&mut Payload> {
    object.members_mut().map(|(_, value)| value).collect()
}

fn direction_of(request: &Context) -> Direction {
    if request.is_outgoing() { Direction::Sending } else { Direction::Receiving }
}

fn reverse(direction: Direction) -> Direction {
    match direction {
        Direction::Sending => Direction::Receiving,
        Direction::Receiving => Direction::Sending,
    }
}
