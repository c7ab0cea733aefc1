//! The requests of a workload, and the check on each reply.

use std::{borrow::Cow, cell::Cell, io::Write};

use anyhow::{Context, Result, ensure};
use bench_common::{Records, call_text};
use serde::Deserialize;

const AFTER_ARGUMENTS: &str = concat!(
    r#"},"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","#,
    r#""io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"},"#,
    r#""io.modelcontextprotocol/clientCapabilities":{}}}}"#,
);

pub struct Messages {
    last_id: Cell<u64>,
    /// What follows the text in a request.
    request_end: String,
    /// What follows the text in its answer.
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
    pub fn new(data_bytes: Option<usize>) -> Result<Self> {
        let (data, answer_end) = match data_bytes.map(Records::filling) {
            Some(Records { data }) => (
                format!(r#","data":{}"#, serde_json::to_string(&data)?),
                format!(":{}", data.len()),
            ),
            None => Default::default(),
        };
        Ok(Self { last_id: Cell::new(0), request_end: data + AFTER_ARGUMENTS, answer_end })
    }

    /// Writes a new request and returns its id.
    pub fn write_request(&self, out: &mut impl Write) -> Result<u64> {
        self.last_id.update(|id| id + 1);
        let id = self.last_id.get();
        write!(
            out,
            r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"echo","arguments":{{"text":"{}"{}"#,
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
