//! One line of the log.

use std::fmt::{Display, Write};

use chrono::{SecondsFormat, Utc};
use data_encoding::BASE64;
use mcp_extend::Payload;

/// Most lines without a payload are shorter.
const USUAL_LENGTH: usize = 256;

/// What escapes may add to a payload, besides a quarter of its size.
const SMALL_GROWTH: usize = 16 << 10;

/// Members of a JSON object, each with a comma in front.
pub(super) struct Line {
    text: String,
    /// The name of the payload, which is the last member, and where that starts.
    payload: Option<(&'static str, usize)>,
}

impl Line {
    /// No members yet.
    pub(super) fn new() -> Self {
        Self { text: String::with_capacity(USUAL_LENGTH), payload: None }
    }

    /// The start of a line, up to the members that are particular to its event.
    pub(super) fn of(event: &str) -> Self {
        let (mut line, time) =
            (Self::new(), Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true));
        line.text.extend([r#"{"v":1,"time":""#, &time, r#"","event":""#, event, "\""]);
        line
    }

    pub(super) fn append(&mut self, members: &Self) {
        self.text.push_str(&members.text);
    }

    pub(super) fn number(&mut self, key: &str, number: impl Display) {
        self.text.extend([",\"", key, "\":"]);
        let _ = write!(self.text, "{number}");
    }

    pub(super) fn text(&mut self, key: &str, text: &str) {
        if text.bytes().all(|byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\')) {
            self.text.extend([",\"", key, "\":\"", text, "\""]);
        } else {
            self.json(key, &Payload::from(text).to_json());
        }
    }

    pub(super) fn json(&mut self, key: &str, json: &str) {
        self.text.reserve(key.len() + json.len() + 8);
        self.text.extend([",\"", key, "\":"]);
        let mut end = 0;
        for (start, code) in json.match_indices(is_unsafe) {
            self.text.push_str(&json[end..start]);
            for character in code.chars().filter(|it| !it.is_ascii_whitespace()) {
                let _ = write!(self.text, "\\u{:04x}", u32::from(character));
            }
            end = start + code.len();
        }
        self.text.push_str(&json[end..]);
    }

    /// Adds the last member.
    pub(super) fn payload(&mut self, key: &'static str, json: &str) {
        self.payload = Some((key, self.text.len()));
        let escapes = json.matches(|it: char| is_unsafe(it) && !it.is_ascii_whitespace()).count();
        if escapes * r"\u0000".len() <= json.len() / 4 + SMALL_GROWTH {
            return self.json(key, json);
        }
        // With its escapes, it would take up to six times its size.
        self.text.extend([",\"", key, "Base64\":\""]);
        self.text.reserve(BASE64.encode_len(json.len()) + 8);
        BASE64.encode_append(json.as_bytes(), &mut self.text);
        self.text.push('"');
    }

    /// Frees the memory of a finished line's payload, and names it in its place.
    pub(super) fn omit_payload(&mut self) {
        if let Some((key, start)) = self.payload.take() {
            self.text = self.text[..start].to_owned();
            self.text("omitted", key);
            self.finish();
        }
    }

    pub(super) fn len(&self) -> usize {
        self.text.len()
    }

    pub(super) fn finish(&mut self) {
        self.text.push_str("}\n");
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

/// A payload keeps its sender's line breaks, and JSON allows strings to hold codes that end a line or
/// steer a terminal.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
