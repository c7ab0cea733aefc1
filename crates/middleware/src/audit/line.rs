//! One line of the log.

use std::fmt::{Display, Write};

use chrono::{SecondsFormat, Utc};
use mcp_extend::Payload;

/// Members of a JSON object, each with a comma in front.
#[derive(Default)]
pub(super) struct Line(String);

impl Line {
    /// The start of a line, up to the members that are particular to its event.
    pub(super) fn of(event: &str) -> Self {
        let time = Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true);
        let mut line = String::with_capacity(256);
        line.extend([r#"{"v":1,"time":""#, &time, r#"","event":""#, event, "\""]);
        Self(line)
    }

    pub(super) fn append(&mut self, members: &Self) {
        self.0.push_str(&members.0);
    }

    pub(super) fn number(&mut self, key: &str, number: impl Display) {
        let _ = write!(self.0, r#","{key}":{number}"#);
    }

    pub(super) fn text(&mut self, key: &str, text: &str) {
        if text.bytes().all(|byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\')) {
            self.0.extend([",\"", key, "\":\"", text, "\""]);
        } else {
            self.json(key, &Payload::from(text).to_json());
        }
    }

    /// A payload keeps its sender's line breaks, and JSON allows strings to hold codes that end a
    /// line or steer a terminal.
    pub(super) fn json(&mut self, key: &str, json: &str) {
        self.0.reserve(key.len() + json.len() + 8);
        self.0.extend([",\"", key, "\":"]);
        let is_unsafe = |character: char| {
            character.is_control()
                || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        };
        let mut end = 0;
        for (start, code) in json.match_indices(is_unsafe) {
            self.0.push_str(&json[end..start]);
            for character in code.chars().filter(|it| !it.is_ascii_whitespace()) {
                let _ = write!(self.0, "\\u{:04x}", u32::from(character));
            }
            end = start + code.len();
        }
        self.0.push_str(&json[end..]);
    }

    pub(super) fn finish(self) -> String {
        self.0 + "}\n"
    }
}
