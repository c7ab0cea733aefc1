//! Asks the person at the client before a call runs.
//!
//! The question is an `input_required` result whose sealed state holds a ticket. The library binds
//! that state to the caller, we bind it to what was shown, and the ticket can be spent once.

use std::{
    fmt::Write,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use mcp_extend::{
    Call, Context, Error, InputRequired, Next, Payload, Reply, Request, code, method::Elicit,
};
use sha2::{Digest, Sha256};

use super::{
    request::{like, refused},
    tickets::Tickets,
};
use crate::common::{notes::note, readable::readable};

/// Names our question among the input requests, our part of the state, and our mark in `_meta`.
const KEY: &str = "mcp-extend/approval";

/// Nobody could review more, and showing only a part would hide the rest.
const LONGEST_ARGUMENTS: usize = 256 << 10;

pub(super) struct Approvals {
    tickets: Tickets,
    /// Tells our questions from the server's own elicitations, which a rule may deny.
    mark: String,
}

/// Tells the inner guard, through the call's typed map, what the outer one had approved.
#[derive(Clone)]
struct Approved {
    /// Whose approval it is: the rules of a mounted server want their own.
    mark: String,
    call: Payload,
    has_run: Arc<AtomicBool>,
}

impl Approvals {
    pub(super) fn new(tickets: Tickets) -> Self {
        Self { tickets, mark: format!("{:032x}", rand::random::<u128>()) }
    }

    pub(super) fn is_own_question(&self, params: &Payload) -> bool {
        params.meta()[KEY] == self.mark.as_str()
    }

    /// Runs the call if it is approved, and otherwise asks or refuses.
    pub(super) async fn run(&self, call: Call, next: Next, rule: usize) -> Result<Reply, Error> {
        let refuse = |answer: &str, error| {
            note(&call, "approval", answer);
            refused(error, Some(rule))
        };
        check_askable(&call).map_err(|error| refuse("unavailable", error))?;

        let digest = digest(&call);
        let approved = call.extensions().get::<Approved>();
        if let Some(approved) = approved.filter(|it| it.mark == self.mark && it.call == digest) {
            if approved.has_run.swap(true, Ordering::Relaxed) {
                let text =
                    "The approved call has been tried once, and is not repeated. Call again.";
                return Err(refused(Error::invalid_params(text), Some(rule)));
            }
            return next.run(call).await;
        }

        let state = call.request_state::<Payload>()?.unwrap_or_default();
        let (state, answer) = (&state[KEY], &call.params()["inputResponses"][KEY]["action"]);
        let is_running = state.get("running").is_some();
        let is_answered = state["call"] == digest && (is_running || answer.is_string());
        let Some(ticket) = state["ticket"].as_str().filter(|_| is_answered) else {
            note(&call, "approval", "asked");
            return self.ask(&call);
        };
        if !self.tickets.spend(&ticket).await? {
            let text = "This approval has been used, or was given to another process. Call again.";
            return Err(refuse("replayed", Error::invalid_params(text)));
        }
        if !is_running && answer != "accept" {
            let answer = if answer == "decline" { "declined" } else { "cancelled" };
            let error = Error::invalid_params("The user did not approve this call");
            return Err(refuse(answer, error));
        }
        note(&call, "approval", "accepted");

        // The tool gets its own rounds, and nothing of ours.
        let mut inner = call.clone();
        let approved = Approved { mark: self.mark.clone(), call: digest, has_run: Arc::default() };
        inner.extensions_mut().insert(approved);
        inner.params_mut().remove("requestState");
        if !is_running {
            inner.params_mut().remove("inputResponses");
        } else if state["running"].is_string() {
            inner.params_mut().set("requestState", state["running"].clone());
        }
        let mut reply = next.run(inner).await?;
        if reply.is_input_required() {
            let running = Payload::object().with("running", reply["requestState"].clone());
            reply.payload_mut().set("requestState", self.seal(&call, running)?);
        }
        Ok(reply)
    }

    fn ask(&self, cx: &Context) -> Result<Reply, Error> {
        let schema = Payload::object().with("type", "object").with("properties", Payload::object());
        let params = Payload::object()
            .with("message", question(cx.params()))
            .with("requestedSchema", schema)
            .with("_meta", Payload::object().with(KEY, self.mark.as_str()));
        let request = Payload::object().with("method", Elicit::METHOD).with("params", params);
        let result = Payload::object()
            .with("resultType", "input_required")
            .with("inputRequests", Payload::object().with(KEY, request))
            .with("requestState", self.seal(cx, Payload::object())?);
        Ok(result.into())
    }

    /// The request state for the next round: `state` with a new ticket.
    fn seal(&self, cx: &Context, state: Payload) -> Result<Payload, Error> {
        let state = state.with("ticket", self.tickets.issue()).with("call", digest(cx));
        let round = cx.require(InputRequired::new().state(Payload::object().with(KEY, state)));
        round.payload().get("requestState").cloned().ok_or(round.clone())
    }
}

fn check_askable(cx: &Context) -> Result<(), Error> {
    let (params, modes) = (cx.params(), &cx.peer().capabilities()["elicitation"]);
    // A client that names no mode supports forms.
    let has_forms =
        modes.get("form").is_some() || (modes.is_object() && modes.get("url").is_none());
    if !has_forms || cx.is_subrequest() {
        let needed = Payload::object().with("elicitation", Payload::object());
        let text = "This call needs the user's approval, and this client cannot ask for it";
        return Err(Error::new(code::MISSING_CAPABILITY, text)
            .with_data(Payload::object().with("requiredCapabilities", needed)));
    }
    let is_single = |key| like(params, key).count() == usize::from(params.get(key).is_some());
    let arguments = &params["arguments"];
    if !(is_single("name")
        && is_single("arguments")
        && (arguments.is_object() || arguments.is_null()))
    {
        return Err(Error::invalid_params(
            "A call that needs approval must have one `name`, and one object as its `arguments`",
        ));
    }
    if arguments.json_len() > LONGEST_ARGUMENTS {
        return Err(Error::invalid_params(format!(
            "This call needs approval, and arguments over {LONGEST_ARGUMENTS} bytes cannot be shown"
        )));
    }
    Ok(())
}

/// Stands for the call as this layer has it, which layers further out may have edited.
fn digest(cx: &Context) -> Payload {
    let (name, arguments) = (&cx.params()["name"], &cx.params()["arguments"]);
    let digest = Sha256::new().chain_update(readable(name)).chain_update(readable(arguments));
    hex::encode(digest.finalize()).into()
}

fn question(params: &Payload) -> String {
    let mut arguments: Vec<_> = params["arguments"].members().collect();
    // A long text must not push a path out of sight.
    arguments.sort_by_key(|(_, value)| value.json_len());
    let mut text = format!("Allow this call of the tool {}?\n", readable(&params["name"]));
    for (name, value) in arguments {
        let _ = write!(text, "\n{}: {}", readable(&Payload::from(&*name)), readable(value));
    }
    text
}
