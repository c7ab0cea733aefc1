//! Finds the values of secret keys in text: in JSON amid prose, `.env`, YAML, TOML and INI files,
//! XML, headers, URLs, command lines, source code and logs.

use std::ops::Range;

use memchr::{memchr, memchr2, memchr2_iter, memmem};
use regex::bytes::Regex;

use super::{
    base64::count,
    keys::Key,
    mapping, pairs,
    values::{Place, between_quotes, is_blank, is_quote, is_word, trim_end, unquoted},
};
use crate::common::json;

/// The words with which programs declare a variable.
const DECLARATIONS: [&[u8]; 6] = [b"const", b"let", b"mut", b"static", b"val", b"var"];
const LONGEST_TYPE: usize = 64;

/// How far before its name the value of a pair may start.
const FARTHEST_VALUE: usize = 4096;
const LABELS_TRIED: usize = 4;

/// The words that follow an option's name in prose.
const PROSE: [&[u8]; 10] =
    [b"and", b"argument", b"flag", b"for", b"if", b"is", b"option", b"or", b"parameter", b"to"];

const SIGNS: [&[u8]; 5] = [b"=>", b":=", b"?=", b":", b"="];

/// A key with its value.
pub(super) struct Entry {
    /// Without its quotes, if it has any.
    pub(super) value: Range<usize>,
    /// It is written as in JSON, with the key in quotes.
    pub(super) is_member: bool,
    /// It is a member whose value is no string, so a replacement must bring its own quotes.
    pub(super) needs_quotes: bool,
}

impl Entry {
    fn text(value: Range<usize>) -> Self {
        Self { value, is_member: false, needs_quotes: false }
    }
}

pub(super) struct Keys {
    keys: Vec<Key>,
    /// Matches one of the keys at the end of a name, and the byte after it.
    ends: Regex,
}

impl Keys {
    pub(super) fn new(keys: &[Key]) -> Result<Self, regex::Error> {
        let names: Vec<_> = keys.iter().map(Key::pattern).collect();
        let ends = Regex::new(&format!(r"(?i:{})(?-u:[^\w.-])", names.join("|")))?;
        Ok(Self { keys: keys.to_vec(), ends })
    }

    /// The whole name whose last part lies at `end`, if a key covers it.
    fn whole_name(&self, text: &[u8], end: Range<usize>) -> Option<Range<usize>> {
        let before = trim_end(&text[..end.start], is_in_name);
        let start = before.len() + count(&text[before.len()..end.start], |byte| byte == b'-');
        // In `\npassword` or `%20password` the name is found once the escapes have been undone.
        if start < end.start && matches!(before.last(), Some(b'\\' | b'%')) {
            return None;
        }
        let name = String::from_utf8_lossy(&text[start..end.end]);
        self.keys.iter().any(|key| key.covers(&name)).then_some(start..end.end)
    }

    /// Each entry, in the order of the keys.
    pub(super) fn entries(&self, text: &[u8]) -> impl Iterator<Item = Entry> {
        let mut at = 0;
        let entries = std::iter::from_fn(move || {
            loop {
                let found = self.ends.find_at(text, at)?;
                at = found.end() - 1;
                if let Some(name) = self.whole_name(text, found.start()..at)
                    && let Some(entry) =
                        [declaration, assignment, element, pair, reversed_pair, argument]
                            .into_iter()
                            .find_map(|form| form(text, name.clone()))
                {
                    at = at.max(entry.value.end);
                    return Some(entry);
                }
            }
        });
        entries.chain(self.last_entry(text))
    }

    /// The entry whose name ends the text, and so has no byte after it for `ends` to match.
    fn last_entry(&self, text: &[u8]) -> Option<Entry> {
        let name = trim_end(text, is_in_name).len()..text.len();
        reversed_pair(text, name.clone()).filter(|_| self.whole_name(text, name).is_some())
    }
}

fn is_in_name(byte: u8) -> bool {
    is_word(byte) || b"-.".contains(&byte)
}

/// `const name: Type = "value"`, and the same without the colon.
fn declaration(text: &[u8], name: Range<usize>) -> Option<Entry> {
    let before = text[..name.start].strip_suffix(b" ")?;
    let word = &before[trim_end(before, is_word).len()..];
    let rest = text.get(name.end..).filter(|_| DECLARATIONS.contains(&word))?;
    let sign = rest.iter().take(LONGEST_TYPE).position(|byte| b"=;\n".contains(byte))?;
    let has_string = matches!(rest[sign..], [b'=', b' ', b'"' | b'\'', ..]);
    has_string.then(|| Entry::text(between_quotes(text, name.end + sign + "= ".len())))
}

/// `name=value`, `"name": value`, `env["name"] = value`, `**name**: value` and their like.
fn assignment(text: &[u8], name: Range<usize>) -> Option<Entry> {
    let closing = &text[name.end..][..count(&text[name.end..], |byte| b"\"'`*[]".contains(&byte))];
    let is_member = matches!(closing, b"\"" | b"'");
    let is_gap = |byte| is_blank(byte) || (is_member && byte.is_ascii_whitespace());
    let skip_gap = |at: usize| at + count(&text[at..], is_gap);
    let sign_start = skip_gap(name.end + closing.len());
    let sign = SIGNS.into_iter().find(|sign| text[sign_start..].starts_with(sign))?;
    let head = name.start..sign_start + sign.len();

    // Dashes start an option, as in `--password=…`.
    let before = trim_end(&text[..name.start], |byte| byte == b'-');
    let place = Place::after(match closing {
        [] => before,
        _ if is_member => before.strip_suffix(closing).unwrap_or(before),
        _ => trim_end(trim_end(before, |byte| b"\"'`*[".contains(&byte)), is_word),
    });
    let start = skip_gap(head.end);
    // A comparison, or a path in a program.
    if start == head.end && matches!(text.get(start), Some(b'=' | b':')) {
        return None;
    }
    value_at(text, head, start, place, is_member)
}

/// The value that starts at `start`, after the key and sign at `head`.
fn value_at(
    text: &[u8],
    head: Range<usize>,
    start: usize,
    place: Place,
    is_member: bool,
) -> Option<Entry> {
    let (value, is_member) = match &text[start..] {
        // The quotes are found once the escapes have been undone.
        [b'\\', b'"' | b'\'', ..] => return None,
        // The string that the key stands in ends here.
        [quote, b',' | b'}' | b']' | b')' | b' ' | b'\r' | b'\n', ..] | [quote]
            if !is_member && place == Place::String(*quote) =>
        {
            return None;
        }
        [b'"' | b'\'', ..] => {
            return Some(Entry {
                value: between_quotes(text, start),
                is_member,
                needs_quotes: false,
            });
        }
        rest if is_member && starts_json_value(rest) => (start..json::value_end(text, start), true),
        _ => (unquoted(text, head, start, place)?, false),
    };
    let is_absent = matches!(&text[value.clone()], b"" | b"null" | b"None" | b"nil");
    (!is_absent).then_some(Entry { value, is_member, needs_quotes: is_member })
}

fn starts_json_value(text: &[u8]) -> bool {
    let word = &text[..count(text, is_word)];
    matches!(text, [b'{' | b'[' | b'-' | b'0'..=b'9', ..])
        || matches!(word, b"null" | b"true" | b"false" | b"None" | b"True" | b"False" | b"nil")
}

/// `<name>value</name>`, also with a prefix, attributes or CDATA.
fn element(text: &[u8], name: Range<usize>) -> Option<Entry> {
    let before = text.get(..name.start).filter(|_| b"> \t\r\n".contains(&text[name.end]))?;
    let tag_start = before.strip_suffix(b":").map_or(before, |prefix| trim_end(prefix, is_word));
    tag_start.strip_suffix(b"<")?;
    let tag = &text[tag_start.len()..name.end];
    let start = name.end + memchr2(b'>', b'<', &text[name.end..])? + 1;
    let end = start + memchr(b'<', &text[start..]).filter(|_| text[start - 1] == b'>')?;
    if let Some(data) = text[end..].strip_prefix(b"<![CDATA[") {
        let start = text.len() - data.len();
        return Some(Entry::text(start..start + memmem::find(data, b"]]>").unwrap_or(data.len())));
    }
    let is_closed = text[end..].strip_prefix(b"</")?.starts_with(tag);
    (end > start && is_closed).then(|| Entry::text(start..end))
}

/// A name that is itself a value, and the value beside it.
fn pair(text: &[u8], name: Range<usize>) -> Option<Entry> {
    let rest = &text[name.end..];
    // The last word of a phrase, such as "Change password", names no variable.
    if matches!(text[..name.start], [.., last, b' '] if is_word(last)) {
        return None;
    }
    // `name: PASSWORD` and then `value: …`. Others may stand between them if the first has its label.
    let label = mapping::name_label_before(text, name.start)
        .and_then(|_| mapping::next_pair_label(text, name.end))
        .unwrap_or_else(|| mapping::next_label(text, name.end));
    let is_of_next_item =
        || mapping::starts_item(text, &label) && reversed_pair(text, name.clone()).is_some();
    if pairs::is_value_label(&text[label.clone()]) && !is_of_next_item() {
        return assignment(text, label);
    }
    // A property list.
    if let Some(rest) = rest.strip_prefix(b"</key>") {
        let value = rest.trim_ascii_start().strip_prefix(b"<string>")?;
        let start = text.len() - value.len();
        return Some(Entry::text(start..start + memchr(b'<', value).filter(|it| *it > 0)?));
    }
    // A field of a multipart form.
    if rest.starts_with(b"\"\r\n\r\n") && text[..name.start].ends_with(b" name=\"") {
        let start = name.end + "\"\r\n\r\n".len();
        let length = count(&text[start..], |byte| byte != b'\r');
        return (length > 0).then(|| Entry::text(start..start + length));
    }
    let quote = rest.first().filter(|byte| is_quote(**byte))?;
    let before = trim_end(&text[..name.start], |byte| byte == b'-').strip_suffix(&[*quote])?;
    let value = pairs::second_item(text, before.len()..name.end + 1)?;
    Some(Entry { is_member: true, ..Entry::text(between_quotes(text, value)) })
}

/// `value: …` and then `name: PASSWORD`, in YAML, JSON or XML.
fn reversed_pair(text: &[u8], name: Range<usize>) -> Option<Entry> {
    let name_label = mapping::name_label_before(text, name.start)?;
    let before = trim_end(&text[..name_label.start], is_quote).trim_ascii_end();
    let offset = before.len().saturating_sub(FARTHEST_VALUE);
    let member = before[offset..].strip_suffix(b",").unwrap_or(&before[offset..]);
    let labels = memchr2_iter(b'v', b'V', member).rev().filter_map(|start| {
        let end = start + "value".len();
        member.get(start..=end).filter(|word| pairs::is_value_label(&word[..word.len() - 1]))?;
        Some(trim_end(&member[..end], is_word).len()..end)
    });
    // The value itself may hold that word.
    let Entry { value, is_member, needs_quotes } = (labels.take(LABELS_TRIED))
        .filter(|label| pairs::is_value_label(&member[label.clone()]))
        .find_map(|label| assignment(member, label))?;
    let value = offset + value.start..offset + value.end;
    let is_of_this_mapping = mapping::next_pair_label(text, value.end) == Some(name_label);
    is_of_this_mapping.then_some(Entry { value, is_member, needs_quotes })
}

/// `--name value`, Docker's `ENV name value`, and the password of a `.netrc`.
fn argument(text: &[u8], name: Range<usize>) -> Option<Entry> {
    let mut start = name.end + count(&text[name.end..], is_blank);
    if let [b'\\', b'\r' | b'\n', ..] = text[start..] {
        start += 1 + count(&text[start + 1..], |byte| byte.is_ascii_whitespace());
    }
    let rest = text.get(start..).filter(|_| start > name.end)?;
    let is_prose = |word: &&[u8]| matches!(rest.strip_prefix(*word), Some([b' ', ..]));
    if b"-<[".contains(rest.first()?) || PROSE.iter().any(is_prose) {
        return None;
    }
    let mut words = text[..name.start].rsplit(u8::is_ascii_whitespace);
    let place = match words.next()? {
        b"-" | [.., b'-', b'-'] => Place::Sentence,
        b"" => match words.filter(|word| !word.is_empty()).take(4).collect::<Vec<_>>()[..] {
            [b"ENV", ..] => Place::Line,
            [_, b"login", _, b"machine"] => Place::Sentence,
            _ => return None,
        },
        _ => return None,
    };
    value_at(text, name, start, place, false)
}
