use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The size of the records in a large message, as JSON.
pub const LARGE_BYTES: usize = 64 * 1024;

/// The arguments of the `echo` tool.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct EchoArgs {
    /// The text to send back.
    pub text: String,
    /// Records to count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Vec<Record>>,
    /// How to take 20 ms first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay: Option<Delay>,
}

/// How a slow call of the mixed workload takes its time.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
pub enum Delay {
    /// It waits, as for a network.
    Wait,
    /// It blocks its thread, as a synchronous tool does.
    Block,
}

impl EchoArgs {
    /// Takes the time that the call asks for, and then answers.
    pub async fn delayed_answer(self) -> String {
        const DELAY: Duration = Duration::from_millis(20);
        match self.delay {
            Some(Delay::Wait) => Box::pin(tokio::time::sleep(DELAY)).await,
            Some(Delay::Block) => std::thread::sleep(DELAY),
            None => {}
        }
        self.answer()
    }

    /// The tool's answer: the text, then `:` and the number of records if there are any.
    pub fn answer(self) -> String {
        match self.data {
            Some(data) => format!("{}:{}", self.text, data.len()),
            None => self.text,
        }
    }
}

/// The 20-byte text of call number `call`. No two are alike, so a reply fits only its own call.
pub fn call_text(call: u64) -> String {
    format!("{call:020}")
}

/// One entry of a large message.
#[allow(missing_docs)]
#[derive(Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Record {
    pub id: u64,
    pub name: String,
    pub tags: Vec<String>,
    pub pos: Position,
    pub ok: bool,
}

/// A point in the plane.
#[allow(missing_docs)]
#[derive(Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Position {
    pub x: f64,
    pub y: f64,
}

/// The bulk of a large message, and the `structuredContent` of the floor server's `records` tool.
#[derive(Debug, Deserialize, Serialize)]
pub struct Records {
    /// The records, numbered from 0.
    pub data: Vec<Record>,
}

impl Records {
    /// The shortest list that takes at least `bytes` as JSON.
    pub fn filling(bytes: usize) -> Self {
        let mut data = Vec::new();
        let mut size = 0;
        while size < bytes {
            let id = data.len() as u64;
            let record = Record {
                id,
                name: format!("record-{id}"),
                tags: vec!["alpha".into(), "beta".into(), format!("group-{}", id % 7)],
                pos: Position { x: id as f64 + 0.5, y: id as f64 * -0.25 - 1.125 },
                ok: id.is_multiple_of(2),
            };
            size += serde_json::to_vec(&record).expect("a record is valid JSON").len() + 1;
            data.push(record);
        }
        Self { data }
    }
}
