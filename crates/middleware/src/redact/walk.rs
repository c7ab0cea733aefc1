//! Goes through JSON text, and searches each part of it as its zone asks.

use std::ops::Range;

use mcp_extend::Payload;

use super::{
    base64::end_of_listed_lines,
    edit::{self, Edit},
    pairs,
    search::{Search, Unchecked},
    zone::Zone,
};
use crate::common::{escape::Escape, json};

/// The protocol nests nothing deeper, so all below is data.
const DEEPEST_STRUCTURE: usize = 64;

/// A longer string is not taken for the name of a secret.
const LONGEST_NAME: usize = 256;

/// Takes edits in the order of the text.
type Sink<'s, 'a> = &'s mut dyn FnMut(Edit<'a>);

/// A walk through params, a result or an error.
pub(super) struct Walk<'s, 'a> {
    pub(super) json: &'s [u8],
    pub(super) all: Search<'a>,
    pub(super) distinctive: Search<'a>,
    pub(super) sink: Sink<'s, 'a>,
    /// Where the text of each content block lies, between its quotes.
    pub(super) blocks: Vec<Range<usize>>,
}

impl Walk<'_, '_> {
    pub(super) fn value(&mut self, range: Range<usize>, zone: Zone, depth: usize) {
        let (start, value) = (range.start, &self.json[range]);
        let sink = &mut |edit| (self.sink)(Edit::shifted(edit, start));
        match (zone, value[0]) {
            (Zone::Kept, _) | (Zone::Token, b'-' | b'0'..=b'9') => {}
            (Zone::Token, _) => self.distinctive.data(value, sink),
            (Zone::Base64, b'"') => {
                let found = self.all.blob(&value[1..value.len() - 1], self.distinctive.secrets);
                let edits = found.unwrap_or_else(|Unchecked| {
                    let hidden = data_encoding::BASE64.encode(self.all.replacement.text.as_bytes());
                    vec![Edit::new(0..value.len() - 2, hidden.into_bytes())]
                });
                edits.into_iter().map(|edit| edit.shifted(1)).for_each(sink);
            }
            _ if zone == Zone::Data || depth > DEEPEST_STRUCTURE => self.all.data(value, sink),
            (_, b'{') => self.object(start, zone, depth + 1),
            (_, b'[') => {
                for item in json::items(self.json, start) {
                    self.value(item, zone, depth + 1);
                }
            }
            _ => self.all.data(value, sink),
        }
    }

    fn object(&mut self, start: usize, zone: Zone, depth: usize) {
        let text = self.json;
        let block_type = || {
            let mut members = json::members(text, start);
            let found = members.find(|(key, _)| &text[key.clone()] == br#""type""#);
            found.map_or(&[][..], |(_, value)| &text[value])
        };
        let mut renamed = Renamed::default();
        for (key, value) in json::members(text, start) {
            let (name, written) = (json::unquote(&text[key.clone()]), &text[value.clone()]);
            let inner = zone.of_member(&name, written, block_type);
            if !zone.has_fixed_key(inner)
                && let Some(edit) = self.distinctive.key(text, key, &mut renamed)
            {
                (self.sink)(edit);
            }
            if zone == Zone::Structure && name == "text" && written[0] == b'"' {
                self.blocks.push(value.start + 1..value.end - 1);
            }
            match inner {
                Zone::Data if self.all.secrets.is_key(&name) && written != b"null" => {
                    (self.sink)(Edit::new(value, self.all.replacement.quoted.as_bytes()));
                }
                zone => self.value(value, zone, depth),
            }
        }
    }
}

/// How many keys have been redacted. All but the first are numbered, so that no member is lost.
#[derive(Default)]
struct Renamed(usize);

impl<'a> Search<'a> {
    /// Searches every key, string and number. It does not recurse, so any nesting will do.
    pub(super) fn data(self, json: &[u8], sink: Sink<'_, 'a>) {
        let (mut at, mut renamed) = (0, Renamed::default());
        // Where the value of the last secret key starts, and that of the last secret's name.
        let (mut member, mut paired) = (None, None);
        // The end of the last strings that were searched as the lines of one text.
        let mut lines_end = 0;
        while let Some(byte) = json.get(at) {
            let start = at;
            match byte {
                _ if [member, paired].contains(&Some(start)) && *byte != b'n' => {
                    at = json::value_end(json, start);
                    sink(Edit::new(start..at, self.replacement.quoted.as_bytes()));
                    continue;
                }
                b'"' => at = json::string_end(json, start),
                b'-' | b'0'..=b'9' => {
                    at = json::word_end(json, start);
                    if let Some(edit) = self.number(json, start..at) {
                        sink(edit);
                    }
                    continue;
                }
                b'[' if let Some(edit) = self.byte_list(json, start) => {
                    at = edit.range.end;
                    sink(edit);
                    continue;
                }
                _ => {
                    at += 1;
                    continue;
                }
            }
            let string = &json[start..at];
            if json[at..].trim_ascii_start().first() == Some(&b':') {
                self.key(json, start..at, &mut renamed).into_iter().for_each(&mut *sink);
                if self.is_key_of_secret(json, start..at) {
                    member = Some(json::next_token(json, at));
                }
                continue;
            }
            if start >= lines_end
                && let Some(end) = end_of_listed_lines(json, start..at)
            {
                lines_end = end;
                if self.is_secret_base64(&json[start..end]) {
                    // Each is replaced by itself, so that a row of a table keeps its columns.
                    let next = |line: &Range<usize>| json::next_string(&json[..end], line.end);
                    for line in std::iter::successors(Some(start..at), next) {
                        sink(Edit::new(line, self.replacement.quoted.as_bytes()));
                    }
                    at = end;
                    continue;
                }
            }
            for edit in self.between_quotes(string) {
                sink(edit.shifted(start + 1));
            }
            if self.names_secret(string) {
                paired = pairs::value_in_json(json, start..at).or(paired);
            }
        }
    }

    fn is_key_of_secret(self, json: &[u8], key: Range<usize>) -> bool {
        let name = || pairs::name_after(json, json::next_token(json, key.end));
        self.secrets.is_key(&json::unquote(&json[key.clone()]))
            || (pairs::is_value_label(&json[key.start + 1..key.end - 1])
                && name().is_some_and(|name| self.names_secret(&json[name])))
    }

    /// The last word of a phrase, such as "Change password", names no variable.
    fn names_secret(self, string: &[u8]) -> bool {
        self.secrets.has_keys()
            && string.len() <= LONGEST_NAME
            && self.secrets.is_key(&json::unquote(string))
            && !string.contains(&b' ')
    }

    fn is_secret_base64(self, strings: &[u8]) -> bool {
        let decoded = Escape::Backslash.decode(strings);
        !self.base64(decoded.as_deref().unwrap_or(strings)).is_ok_and(|edits| edits.is_empty())
    }

    fn between_quotes(self, string: &[u8]) -> Vec<Edit<'a>> {
        let written = &string[1..string.len() - 1];
        if written.len() < self.secrets.shortest {
            return Vec::new();
        }
        let all = || Edit::new(0..written.len(), self.replacement.escaped());
        self.string(written).unwrap_or_else(|Unchecked| vec![all()])
    }

    /// A number with a secret in it becomes a string.
    fn number(self, json: &[u8], range: Range<usize>) -> Option<Edit<'a>> {
        let digits = Some(&json[range.clone()]).filter(|it| it.len() >= self.secrets.shortest)?;
        let edits = self.plain(digits).unwrap_or_else(|Unchecked| vec![self.hide(0..digits.len())]);
        let string = Payload::from(json::into_string(edit::apply(&edits, digits)?));
        Some(Edit::new(range, string.to_string().into_bytes()))
    }

    fn key(self, json: &[u8], range: Range<usize>, renamed: &mut Renamed) -> Option<Edit<'a>> {
        let inner = range.start + 1..range.end - 1;
        let mut name = edit::apply(&self.between_quotes(&json[range]), &json[inner.clone()])?;
        renamed.0 += 1;
        if renamed.0 > 1 {
            name.extend(format!(" {}", renamed.0).as_bytes());
        }
        Some(Edit::new(inner, name))
    }
}
