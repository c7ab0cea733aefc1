//! Random inputs, so that nothing can be tuned to them.

use std::cell::RefCell;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

thread_local! {
    static RANDOM: RefCell<StdRng> = RefCell::new(StdRng::seed_from_u64(0));
}

pub fn seed(seed: u64) {
    RANDOM.set(StdRng::seed_from_u64(seed));
}

fn below(limit: usize) -> usize {
    RANDOM.with_borrow_mut(|random| random.random_range(0..limit))
}

/// Two to nine small letters.
pub fn word() -> String {
    (0..2 + below(8)).map(|_| char::from(b'a' + below(26) as u8)).collect()
}

/// About `bytes` of words. One in eight is followed by an escape or by another script.
pub fn prose(bytes: usize) -> String {
    const UNUSUAL: [&str; 6] = [".\n", " \"", "\t", "é ", " 東京 ", " 🦀 "];
    let mut text = String::new();
    while text.len() < bytes {
        text += &word();
        text += UNUSUAL.get(below(8 * UNUSUAL.len())).unwrap_or(&" ");
    }
    text
}

/// `count` different names.
pub fn names(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("{}-{index}", word())).collect()
}

/// The JSON of a tool's result, with about `bytes` of records as its structured content.
pub fn tool_result(bytes: usize) -> String {
    let (mut records, mut size) = (Vec::<Value>::new(), 0);
    while size < bytes {
        let record = json!({"id": below(1 << 30), "note": prose(below(80)), "tags": [word(), word()], "at": {"x": below(9999) as f64 / 7.0}});
        size += record.to_string().len() + 1;
        records.push(record);
    }
    json!({"content": [{"type": "text", "text": prose(20)}], "structuredContent": {"records": records}}).to_string()
}
