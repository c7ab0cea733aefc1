//! The requests of a workload, and the check on each reply.

use std::{borrow::Cow, cell::Cell, io::Write, time::Duration};

use anyhow::{Context, Result, ensure};
use bench_common::{Delay, Records, call_text};
use serde::Deserialize;
use tokio::time::Instant;

use crate::workload::Workload;

/// The time between the calls of the mixed workload. Sent as fast as they are answered, they would
/// soon have blocked every thread of any server.
const PACE: Duration = Duration::from_millis(1);

/// What each request says of its client, unless a session does.
const META: &str = concat!(
    r#","_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","#,
    r#""io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"},"#,
    r#""io.modelcontextprotocol/clientCapabilities":{}}"#,
);

pub struct Messages {
    last_id: Cell<u64>,
    /// When the last call of the mixed workload was due.
    last_due: Option<Cell<Instant>>,
    /// What follows the call's number in a request.
    request_end: String,
    /// What follows it in the answer.
    answer_end: String,
}

#[derive(Deserialize)]
struct Reply<'a> {
    jsonrpc: &'a str,
    id: u64,
    #[serde(borrow)]
    result: ToolResult<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolResult<'a> {
    #[serde(borrow)]
    content: [Block<'a>; 1],
    is_error: Option<bool>,
}

#[derive(Deserialize)]
struct Block<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    text: Cow<'a, str>,
}

impl Messages {
    pub fn new(workload: Workload, in_session: bool) -> Result<Self> {
        let (data, answer_end) = match workload.data_bytes().map(Records::filling) {
            Some(Records { data }) => (
                format!(r#","data":{}"#, serde_json::to_string(&data)?),
                format!(":{}", data.len()),
            ),
            None => Default::default(),
        };
        let text = workload.text().body();
        let quoted = serde_json::to_string(&text)?;
        let meta = if in_session { "" } else { META };
        Ok(Self {
            last_id: Cell::new(0),
            last_due: workload.is_mixed().then(|| Cell::new(Instant::now())),
            request_end: [&quoted[1..], &data, "}", meta, "}}"].concat(),
            answer_end: text + &answer_end,
        })
    }

    /// When the next call may be sent, if calls are paced.
    pub fn next_turn(&self) -> Option<Instant> {
        let last = self.last_due.as_ref()?;
        last.update(|last| last.max(Instant::now() - PACE) + PACE);
        Some(last.get())
    }

    /// How the call with this id is slow, if it is.
    pub fn delay(&self, id: u64) -> Option<Delay> {
        self.last_due.as_ref()?;
        match (id % 200, id % 50) {
            (25, _) => Some(Delay::Block),
            (_, 0) => Some(Delay::Wait),
            _ => None,
        }
    }

    /// Writes a new request and returns its id.
    pub fn write_request(&self, out: &mut impl Write) -> Result<u64> {
        self.last_id.update(|id| id + 1);
        let id = self.last_id.get();
        let delay =
            self.delay(id).map(|delay| format!(r#""delay":"{delay:?}","#)).unwrap_or_default();
        write!(
            out,
            r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"echo","arguments":{{{delay}"text":"{}{}"#,
            call_text(id),
            self.request_end,
        )?;
        Ok(id)
    }

    /// Returns the id of `reply`, if it is the right answer to the request with that id.
    pub fn check_reply(&self, reply: &[u8]) -> Result<u64> {
        let wrong = || format!("wrong reply {:.300}", String::from_utf8_lossy(reply).trim());
        let Reply { jsonrpc, id, result } = serde_json::from_slice(reply).with_context(wrong)?;
        let [block] = result.content;
        ensure!(
            jsonrpc == "2.0"
                && result.is_error != Some(true)
                && block.r#type == "text"
                && block.text.strip_suffix(&self.answer_end) == Some(&call_text(id)),
            wrong()
        );
        Ok(id)
    }
}
