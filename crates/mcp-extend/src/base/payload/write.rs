//! A payload as JSON text.

use std::borrow::Cow;

use super::{Member, Parts, Payload};

/// How much of a long string is escaped at once.
const CHUNK: usize = 8 << 10;

impl Payload {
    /// The JSON text.
    pub fn to_json(&self) -> Cow<'_, str> {
        if let Some(text) = &self.text {
            return Cow::Borrowed(text);
        }
        let mut json = String::with_capacity(self.size_hint());
        self.write(&mut |piece| json.push_str(piece));
        json.into()
    }

    /// The length of the JSON text in bytes, without producing it.
    pub fn json_len(&self) -> usize {
        let mut len = 0;
        self.write(&mut |piece| len += piece.len());
        len
    }

    /// About [`json_len`](Self::json_len), without reading any long string for its escapes.
    pub(crate) fn size_hint(&self) -> usize {
        match (&self.text, &self.parts) {
            (Some(text), _) => text.len(),
            (None, Parts::String(string)) => string.len() + string.len() / 8,
            (None, Parts::Array(items)) => {
                items.iter().map(|it| it.size_hint() + 1).sum::<usize>() + 2
            }
            (None, Parts::Object(members)) => {
                members.iter().map(|it| it.key.len() + it.value.size_hint() + 4).sum::<usize>() + 2
            }
            (None, Parts::Wide(_) | Parts::Unread(_)) => self.json_len(),
        }
    }

    pub(crate) fn write(&self, out: &mut impl FnMut(&str)) {
        match (&self.text, &self.parts) {
            (Some(text), _) => out(text),
            (None, Parts::String(string)) => write_string(string, out),
            (None, Parts::Wide(object)) => object.write(out),
            (None, Parts::Array(items)) => {
                out("[");
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        out(",");
                    }
                    item.write(out);
                }
                out("]");
            }
            (None, _) => {
                out("{");
                for (index, member) in self.member_list().iter().enumerate() {
                    member.write(index == 0, out);
                }
                out("}");
            }
        }
    }
}

impl Member {
    pub(super) fn write(&self, is_first: bool, out: &mut impl FnMut(&str)) {
        out(if is_first { "\"" } else { ",\"" });
        out(&self.key.text);
        out("\":");
        self.value.write(out);
    }
}

pub(super) fn write_string(mut rest: &str, out: &mut impl FnMut(&str)) {
    out("\"");
    while !rest.is_empty() {
        let chunk;
        (chunk, rest) = rest.split_at(rest.floor_char_boundary(CHUNK));
        let quoted = json_escape_simd::escape(chunk);
        out(&quoted[1..quoted.len() - 1]);
    }
    out("\"");
}
