//! What the log says about one call.

use std::borrow::Cow;

use mcp_extend::{Context, Kind, Payload};
use tokio::time::Instant;

use super::line::Line;
use crate::common::{
    notes::Notes,
    observe::{self, Outcome, clip},
};
#[cfg(feature = "redact")]
use crate::redact::Redactor;

/// How many of the questions in one result are named.
const MAX_ASKS: usize = 32;

pub(super) struct Record {
    /// The members that all lines of the call have.
    head: Line,
    /// The params name a task, so the head has it.
    names_task: bool,
    has_payloads: bool,
    #[cfg(feature = "redact")]
    redactor: Option<Redactor>,
    started: Instant,
}

impl Record {
    pub(super) fn new(cx: &Context, number: u64, has_payloads: bool) -> Self {
        let task = cx.method().starts_with("tasks/").then(|| cx.params()["taskId"].as_str());
        let task = task.flatten();
        let mut record = Self {
            head: Line::default(),
            names_task: task.is_some(),
            has_payloads,
            #[cfg(feature = "redact")]
            redactor: cx.extensions().get().cloned(),
            started: Instant::now(),
        };
        let direction = match (cx.is_subrequest(), cx.is_outgoing()) {
            (true, _) => "local",
            (false, true) => "out",
            (false, false) => "in",
        };
        let mut head = Line::default();
        head.number("call", number);
        head.text("direction", direction);
        head.text("method", &clip(cx.method()));
        if let Some(id) = cx.id().map(Payload::from) {
            match id.as_str() {
                Some(text) => head.text("id", &clip(&text)),
                None => head.number("id", id),
            }
        }
        if let Some(caller) = cx.caller() {
            head.text("caller", caller.id());
        }
        match observe::subject(cx) {
            Some((Kind::Resource, uri)) => {
                head.json("resource", &record.redacted(Payload::from(uri).to_json()));
            }
            Some((kind, name)) => head.text(&kind.to_string(), &name),
            None => {}
        }
        if let Some(task) = task {
            head.text("task", &clip(&task));
        }
        record.head = head;
        record
    }

    fn redacted<'a>(&self, json: Cow<'a, str>) -> Cow<'a, str> {
        #[cfg(feature = "redact")]
        if let Some(redacted) = self.redactor.as_ref().and_then(|it| it.json(&json)) {
            return redacted.into();
        }
        json
    }

    fn line(&self, event: &str) -> Line {
        let mut line = Line::of(event);
        line.append(&self.head);
        line
    }

    fn add_payload(&self, line: &mut Line, key: &str, payload: &Payload) {
        if self.has_payloads {
            line.json(key, &self.redacted(payload.to_json()));
        }
    }

    pub(super) fn start(&self, cx: &Context) -> String {
        let mut line = self.line(if cx.is_notification() { "notification" } else { "start" });
        self.add_payload(&mut line, "params", cx.params());
        line.finish()
    }

    pub(super) fn task(&self, id: &str) -> String {
        let mut line = self.line("task");
        line.text("task", id);
        line.finish()
    }

    /// `task` is the id of the task that the call became further out.
    pub(super) fn end(&self, outcome: Outcome<'_>, notes: &Notes, task: Option<String>) -> String {
        let mut line = self.line("end");
        let duration = self.started.elapsed().as_micros() as f64 / 1000.0;
        line.number("durationMs", format_args!("{duration:?}"));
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
            line.text("task", &task);
        }
        match outcome {
            Ok(reply) => {
                if let Some(requests) = reply.get("inputRequests") {
                    line.json("asks", &methods(requests).to_json());
                }
                self.add_payload(&mut line, "result", reply);
            }
            Err(error) => self.add_payload(&mut line, "error", error.payload()),
        }
        line.finish()
    }
}

/// The task that a result hands out. In 2025-11-25 it stands under `task`.
fn task_in(result: &Payload) -> Option<String> {
    let id = result.get("taskId").or_else(|| result.get("task")?.get("taskId"))?;
    Some(clip(&id.as_str()?))
}

fn methods(requests: &Payload) -> Payload {
    let methods = requests.members().filter_map(|(_, request)| request["method"].as_str());
    methods.take(MAX_ASKS).map(|method| clip(&method)).collect()
}
