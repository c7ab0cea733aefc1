//! Writes a changed copy of a message as one text, since an index of many small parts would take many
//! times their size.

use mcp_extend::{Error, Payload};

/// What a copy may grow by, besides a quarter of the original.
const SLACK: usize = 16 << 10;

/// Takes the parts of the copy in order. Without `text` it only finds out what would change.
#[derive(Default)]
pub(super) struct Rewrite {
    text: Option<String>,
    is_changed: bool,
    growth: usize,
}

impl Rewrite {
    /// What `write` makes of `original`, or `None` if it changes nothing.
    pub(super) fn of(
        original: &Payload,
        write: impl Fn(&mut Self),
    ) -> Result<Option<Payload>, Error> {
        let mut copy = Self::default();
        write(&mut copy);
        if !copy.is_changed {
            return Ok(None);
        }
        let size = original.json_len();
        if copy.growth > size / 4 + SLACK {
            let text = "The access rules withhold too many resources in this result to mark each";
            return Err(Error::invalid_params(text).refused_by("access", "too many withheld"));
        }
        copy.text = Some(String::with_capacity(size + copy.growth));
        write(&mut copy);
        Payload::parse(&copy.text.unwrap_or_default()).map(Some).map_err(Error::internal)
    }

    pub(super) fn is_writing(&self) -> bool {
        self.text.is_some()
    }

    /// Writes a value, or its opening bracket, after a comma if one is due.
    pub(super) fn push(&mut self, json: &str) {
        let Some(text) = &mut self.text else { return };
        if !(text.is_empty() || text.ends_with(['[', '{', ':'])) {
            text.push(',');
        }
        text.push_str(json);
    }

    pub(super) fn close(&mut self, bracket: char) {
        if let Some(text) = &mut self.text {
            text.push(bracket);
        }
    }

    pub(super) fn key(&mut self, key: &str) {
        if self.is_writing() {
            self.push(&Payload::from(key).to_json());
            self.close(':');
        }
    }

    pub(super) fn keep(&mut self, value: &Payload) {
        if self.is_writing() {
            self.push(&value.to_json());
        }
    }

    pub(super) fn leave_out(&mut self) {
        self.is_changed = true;
    }

    /// Writes `json` in place of `value`. That may make its result an error, which takes room too.
    pub(super) fn replace(&mut self, value: &Payload, json: &str) {
        self.is_changed = true;
        self.growth += (json.len() + r#","isError":true"#.len()).saturating_sub(value.json_len());
        self.push(json);
    }
}
