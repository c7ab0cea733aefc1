//! Frontmatter as JSON, typed by the YAML 1.2 core schema as other hosts type it.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle, Span, StrInput, Tag};
use serde_json::{Map, Number, Value};

pub(crate) const MAX_LENGTH: usize = 64 << 10;

/// Aliases can make a short text huge.
const MAX_EXPANDED: usize = 4 * MAX_LENGTH;
const MAX_DEPTH: usize = 32;

/// The fields of a frontmatter block.
pub(crate) struct Fields {
    pub(crate) values: Map<String, Value>,
    /// Whether the text keeps to the part of YAML that the TypeScript and Python hosts both read.
    pub(crate) is_portable: bool,
}

pub(crate) fn parse(yaml: &str) -> Result<Fields, String> {
    if yaml.len() > MAX_LENGTH {
        return Err(format!("it is longer than {MAX_LENGTH} bytes"));
    }
    let mut reader = Reader {
        events: Parser::new_from_str(yaml),
        source: yaml.chars().collect(),
        anchors: HashMap::new(),
        size: 0,
        is_portable: yaml.lines().all(is_portable_line),
    };
    let mut documents = Vec::new();
    loop {
        match reader.next()? {
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (Event::StreamEnd, _) => break,
            (event, span) => documents.push(reader.value(event, span, Nesting::default())?),
        }
    }
    let values = match <[Value; 1]>::try_from(documents) {
        Ok([Value::Object(values)]) => values,
        Ok([Value::Null]) => Map::new(),
        _ => return Err("it must be one mapping of names to values".into()),
    };
    Ok(Fields { values, is_portable: reader.is_portable })
}

/// Writes each field as JSON on a line of its own, which every YAML parser reads alike.
pub(crate) fn write(values: &Map<String, Value>) -> String {
    let mut yaml = String::new();
    for (key, value) in values {
        for character in format!("{}: {value}", Value::from(key.as_str())).chars() {
            match is_ambiguous(character) {
                true => yaml += &format!("\\u{:04x}", u32::from(character)),
                false => yaml.push(character),
            }
        }
        yaml.push('\n');
    }
    yaml
}

/// Parsers disagree on whether these are allowed, and on which of them end a line.
fn is_ambiguous(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Finds what leaves no trace in the parser's events: document markers with more on their line,
/// explicit keys, a space after a quoted key, and the indentation indicator of a block scalar.
fn is_portable_line(line: &str) -> bool {
    let has_marker = line != "---" && (line.starts_with("---") || line.starts_with("..."));
    let has_indicator = line.split(' ').any(|word| {
        let header = word.strip_prefix(['|', '>']).unwrap_or_default().trim_matches(['+', '-']);
        matches!(header.as_bytes(), [b'1'..=b'9'])
    });
    let has_explicit_key = line.trim_start_matches([' ', '-']).starts_with('?');
    let has_spaced_key =
        line.match_indices(" :").any(|(end, _)| line[..end].trim_end().ends_with(['"', '\'']));
    !(has_marker
        || has_indicator
        || has_explicit_key
        || has_spaced_key
        || line.contains(is_ambiguous))
}

#[derive(Clone, Copy, Default)]
struct Nesting {
    depth: usize,
    /// The line on which the enclosing `[` or `{` stands.
    flow_line: Option<usize>,
}

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    source: Vec<char>,
    /// Each anchored value, with its size.
    anchors: HashMap<usize, (Value, usize)>,
    /// Of all values so far, with their aliases expanded.
    size: usize,
    is_portable: bool,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), String> {
        let event = self.events.next_event().ok_or("it ends too early")?;
        event.map_err(|error| format!("line {}: {}", error.marker().line(), error.info()))
    }

    fn value(&mut self, event: Event<'a>, span: Span, outer: Nesting) -> Result<Value, String> {
        let at_line = |cause: String| format!("line {}: {cause}", span.start.line());
        let size_before = self.size;
        self.size += 1;
        let (value, anchor, tag) = match event {
            Event::Alias(anchor) => return self.alias(anchor, outer).map_err(at_line),
            Event::Scalar(text, style, anchor, tag) => {
                self.note_scalar(&text, style, span, outer);
                (scalar(&text, style, tag.as_deref()).map_err(at_line)?, anchor, tag)
            }
            Event::SequenceStart(anchor, tag) => {
                let inner = self.enter('[', span, outer).map_err(at_line)?;
                (self.sequence(inner)?, anchor, tag)
            }
            Event::MappingStart(anchor, tag) => {
                let inner = self.enter('{', span, outer).map_err(at_line)?;
                (self.mapping(inner)?, anchor, tag)
            }
            _ => return Err(at_line("a value is missing".into())),
        };
        if tag.as_deref().is_some_and(|tag| !tag.is_yaml_core_schema()) {
            return Err(at_line("JSON cannot hold a value with a tag; remove the tag".into()));
        }
        self.is_portable &= anchor == 0 && tag.is_none();
        if anchor != 0 {
            self.anchors.insert(anchor, (value.clone(), self.size - size_before));
        }
        Ok(value)
    }

    fn alias(&mut self, anchor: usize, outer: Nesting) -> Result<Value, String> {
        let (value, size) = self.anchors.get(&anchor).ok_or("an alias refers to itself")?;
        self.size += size;
        if self.size > MAX_EXPANDED || outer.depth + depth_of(value) > MAX_DEPTH {
            return Err("its aliases expand too far".into());
        }
        Ok(value.clone())
    }

    fn note_scalar(&mut self, text: &str, style: ScalarStyle, span: Span, outer: Nesting) {
        self.size += text.len();
        self.is_portable &= match style {
            ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted => {
                span.start.line() == span.end.line()
            }
            // Inside brackets, parsers split these in different places.
            ScalarStyle::Plain if outer.flow_line.is_some() => {
                !(matches!(text, "" | "~" | "-") || text.contains('?') || text.starts_with(':'))
            }
            _ => true,
        };
    }

    fn enter(&mut self, bracket: char, span: Span, outer: Nesting) -> Result<Nesting, String> {
        if outer.depth == MAX_DEPTH {
            return Err(format!("it is nested more than {MAX_DEPTH} deep"));
        }
        let is_bracketed = self.source.get(span.start.index()) == Some(&bracket);
        // Neither a whole frontmatter in braces, nor a pair without them as in `[a: b]`.
        self.is_portable &= if is_bracketed { outer.depth > 0 } else { outer.flow_line.is_none() };
        let flow_line = outer.flow_line.or(is_bracketed.then_some(span.start.line()));
        Ok(Nesting { depth: outer.depth + 1, flow_line })
    }

    /// The first event of the collection's next member, or `None` at its end.
    fn member(&mut self, nesting: Nesting) -> Result<Option<(Event<'a>, Span)>, String> {
        let (event, span) = self.next()?;
        self.is_portable &= nesting.flow_line.is_none_or(|line| line == span.start.line());
        let is_end = matches!(event, Event::SequenceEnd | Event::MappingEnd);
        Ok((!is_end).then_some((event, span)))
    }

    fn sequence(&mut self, nesting: Nesting) -> Result<Value, String> {
        let mut items = Vec::new();
        while let Some((event, span)) = self.member(nesting)? {
            items.push(self.value(event, span, nesting)?);
        }
        Ok(items.into())
    }

    fn mapping(&mut self, nesting: Nesting) -> Result<Value, String> {
        let mut members = Map::new();
        while let Some((event, span)) = self.member(nesting)? {
            let line = span.start.line();
            let key = match &event {
                Event::Scalar(key, ..) if key != "__proto__" => key.to_string(),
                _ => return Err(format!("line {line}: a key must be text, and not `__proto__`")),
            };
            let is_string = self.value(event, span, nesting)?.is_string();
            self.is_portable &= is_string;
            let (event, span) = self.next()?;
            if members.insert(key.clone(), self.value(event, span, nesting)?).is_some() {
                return Err(format!("line {line}: duplicate key {key:?}"));
            }
        }
        // So that `write` gives the same bytes, and digest, with serde_json's `preserve_order`.
        members.sort_keys();
        Ok(members.into())
    }
}

fn depth_of(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth_of).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth_of).max().unwrap_or(0),
        _ => 0,
    }
}

/// Section 10.3.2 of YAML 1.2.2.
fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    let is_typed = match tag {
        Some(tag) => matches!(tag.suffix.as_str(), "null" | "bool" | "int" | "float"),
        None => style == ScalarStyle::Plain,
    };
    Ok(match text {
        _ if !is_typed => text.into(),
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ => number(text)?.map_or_else(|| text.into(), Value::Number),
    })
}

/// `None` for a text that is not written as a number.
fn number(text: &str) -> Result<Option<Number>, String> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match text.split_at_checked(2) {
        Some(("0o", digits)) => (8, digits),
        Some(("0x", digits)) => (16, digits),
        _ => (10, unsigned),
    };
    let number = if !digits.is_empty() && digits.chars().all(|digit| digit.is_digit(radix)) {
        match text.starts_with('-') {
            true => text.parse::<i64>().ok().map(Number::from),
            false => u64::from_str_radix(digits, radix).ok().map(Number::from),
        }
    } else if let Ok(float) = text.parse()
        // Rust would read `inf` and `nan` too.
        && !unsigned.starts_with(char::is_alphabetic)
    {
        Number::from_f64(float)
    } else if matches!(unsigned, ".inf" | ".Inf" | ".INF")
        || matches!(text, ".nan" | ".NaN" | ".NAN")
    {
        None
    } else {
        return Ok(None);
    };
    number.map(Some).ok_or_else(|| format!("JSON cannot hold the number {text}; put it in quotes"))
}
