//! What the log says about one call.

use mcp_extend::{Context, Kind, Payload, model::RequestId};
use tokio::time::Instant;

use super::{
    draft::{Attachment, Draft},
    line::Line,
    log::Log,
    output::IfUnwritten,
};
use crate::common::{
    heavy::Payer,
    notes::Notes,
    observe::{self, Outcome, clip},
    redaction::Redaction,
};

/// How many of the questions in one result are named.
const MAX_ASKS: usize = 32;

pub(super) struct Record {
    /// The members that all lines of the call have.
    head: Line,
    /// The params name a task, so the head has it.
    names_task: bool,
    /// Is set if the lines show payloads.
    payer: Option<Payer>,
    redaction: Redaction,
    started: Instant,
}

impl Record {
    pub(super) fn new(cx: &Context, number: u64, has_payloads: bool) -> Self {
        let task = cx.method().starts_with("tasks/").then(|| cx.params()["taskId"].as_str());
        let task = task.flatten();
        let redaction = Redaction::of(cx);
        let direction = match (cx.is_subrequest(), cx.is_outgoing()) {
            (true, _) => "local",
            (false, true) => "out",
            (false, false) => "in",
        };
        let mut head = Line::new();
        head.number("call", number);
        head.text("direction", direction);
        head.text("method", &observe::method(cx));
        match cx.id() {
            Some(RequestId::Number(number)) => head.number("id", number),
            Some(RequestId::String(text)) => head.text("id", &redaction.name(text)),
            None => {}
        }
        if let Some(caller) = cx.caller() {
            head.text("caller", caller.id());
        }
        match observe::subject(cx) {
            Some((Kind::Resource, uri)) => head.text("resource", &uri),
            Some((Kind::Prompt, name)) => head.text("prompt", &name),
            Some((_, name)) => head.text("tool", &name),
            None => {}
        }
        if let Some(task) = &task {
            head.text("task", &redaction.name(task));
        }
        let payer = has_payloads.then(|| Payer::of(cx));
        Self { head, names_task: task.is_some(), payer, redaction, started: Instant::now() }
    }

    fn line(&self, event: &str) -> Line {
        let mut line = Line::of(event);
        line.append(&self.head);
        line
    }

    fn attachment(&self, key: &'static str, payload: &Payload) -> Option<Attachment<'_>> {
        let (payer, redaction) = (self.payer.as_ref()?, &self.redaction);
        Some(Attachment { key, payload: payload.clone(), redaction, payer })
    }

    pub(super) fn start<'a>(&'a self, log: &'a Log, cx: &Context) -> Draft<'a> {
        let line = self.line(if cx.is_notification() { "notification" } else { "start" });
        Draft::new(log, IfUnwritten::Drop, line, self.attachment("params", cx.params()))
    }

    pub(super) fn task(&self, id: &str) -> Line {
        let mut line = self.line("task");
        line.text("task", &self.redaction.name(id));
        line
    }

    /// `task` is the id of the task that the call became further out.
    pub(super) fn end<'a>(
        &'a self,
        log: &'a Log,
        outcome: Outcome<'_>,
        notes: &Notes,
        task: Option<String>,
    ) -> Draft<'a> {
        let mut line = self.line("end");
        let micros = self.started.elapsed().as_micros() as u64;
        line.number("durationMs", format_args!("{}.{:03}", micros / 1000, micros % 1000));
        match (observe::failure(outcome), outcome) {
            (None, Ok(reply)) => line.text("outcome", &clip(&reply.result_type())),
            (failure, _) => {
                line.text("outcome", "failed");
                line.text("failure", &failure.unwrap_or_default());
            }
        }
        let refusal = outcome.err().and_then(|error| error.refusal());
        if let Some(refusal) = refusal {
            line.text("refusedBy", &refusal.layer);
            line.text("rule", &clip(&refusal.rule));
        }
        for (key, value) in notes.to_vec() {
            if refusal.is_none() || !matches!(key, "refusedBy" | "rule") {
                line.json(key, &value.to_json());
            }
        }
        let task = task.or_else(|| task_in(outcome.ok()?));
        if let Some(task) = task.filter(|_| !self.names_task) {
            line.text("task", &self.redaction.name(&task));
        }
        let attachment = match outcome {
            Ok(reply) => {
                if let Some(requests) = reply.get("inputRequests") {
                    line.json("asks", &methods(requests).to_json());
                }
                self.attachment("result", reply)
            }
            Err(error) => self.attachment("error", error.payload()),
        };
        Draft::new(log, IfUnwritten::Keep, line, attachment)
    }
}

/// The task that a result hands out. In 2025-11-25 it stands under `task`.
fn task_in(result: &Payload) -> Option<String> {
    let id = result.get("taskId").or_else(|| result.get("task")?.get("taskId"))?;
    id.as_str().map(String::from)
}

fn methods(requests: &Payload) -> Payload {
    let methods = requests.members().filter_map(|(_, request)| request["method"].as_str());
    methods.take(MAX_ASKS).map(|method| clip(&method)).collect()
}
