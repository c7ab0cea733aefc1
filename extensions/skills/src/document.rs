//! `SKILL.md`: its text, its frontmatter and its body.

use std::{cell::Cell, fmt};

use mcp_extend::{Payload, model::SkillFrontmatter};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

const MAX_FRONTMATTER: usize = 64 << 10;

/// Bounds the nesting, with which the YAML scanner's time for each token grows.
const MAX_BRACKETS: usize = 1024;

/// A `SKILL.md` that has been read.
#[derive(Debug, Clone)]
pub(crate) struct Document {
    /// Begins with the `---` line, whatever an editor put before it.
    pub(crate) text: String,
    pub(crate) frontmatter: SkillFrontmatter,
    body_start: usize,
}

impl Document {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let (saved, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        if is_malformed {
            let line = saved.lines().take_while(|line| !line.contains('\u{fffd}')).count() + 1;
            return Err(format!("line {line} is not UTF-8; save the file as UTF-8"));
        }
        // Other hosts read CRLF, but not a carriage return alone.
        let lines: Vec<_> = saved.split("\r\n").map(|line| line.replace('\r', "\n")).collect();
        let saved = lines.join("\r\n");
        let text = saved.trim_start();
        let is_fence = |line: &str| line.trim_end() == "---";
        let mut lines = text.split_inclusive('\n').scan(0, |end, line| {
            *end += line.len();
            Some((line, *end))
        });
        if !lines.next().is_some_and(|(line, _)| is_fence(line)) {
            return Err("it must begin with YAML frontmatter, between two `---` lines".into());
        }
        let (fence, body_start) = lines
            .find(|(line, _)| is_fence(line))
            .ok_or("its frontmatter has no closing `---` line")?;
        // From the very start of the file, so that errors have the editor's line numbers.
        let yaml = &saved[..saved.len() - text.len() + body_start - fence.len()];
        let frontmatter = frontmatter(yaml).map_err(|cause| format!("frontmatter: {cause}"))?;
        Ok(Self { text: text.to_owned(), frontmatter, body_start })
    }

    /// The Markdown after the frontmatter.
    pub(crate) fn body(&self) -> &str {
        self.text[self.body_start..].trim_start_matches(['\r', '\n'])
    }
}

fn frontmatter(yaml: &str) -> Result<SkillFrontmatter, mcp_extend::BoxError> {
    if yaml.len() > MAX_FRONTMATTER {
        return Err(format!("it is longer than {MAX_FRONTMATTER} bytes").into());
    }
    if yaml.matches(['[', '{']).count() > MAX_BRACKETS {
        return Err(format!("it has more than {MAX_BRACKETS} opening brackets").into());
    }
    Budget(&Cell::new(4 * MAX_FRONTMATTER))
        .deserialize(yaml_serde::Deserializer::from_str(yaml))?;
    // By way of a YAML mapping, which refuses a repeated key and keeps `name: 1` a number.
    let fields: yaml_serde::Mapping = yaml_serde::from_str(yaml)?;
    let fields = Payload::encode(&fields)?;
    match ["name", "description"].into_iter().find(|key| !fields[*key].is_string()) {
        Some(key) => Err(format!("`{key}` is missing or is not a string").into()),
        None => Ok(fields.decode()?),
    }
}

/// Weighs a YAML value without building it: aliases can make a short text huge.
#[derive(Clone, Copy)]
struct Budget<'a>(&'a Cell<usize>);

impl Budget<'_> {
    fn spend<E: de::Error>(self, amount: usize) -> Result<(), E> {
        let left = self.0.get().checked_sub(amount);
        left.map(|left| self.0.set(left)).ok_or_else(|| E::custom("its aliases expand too far"))
    }
}

impl<'de> DeserializeSeed<'de> for Budget<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.spend(1)?;
        deserializer.deserialize_any(self)
    }
}

macro_rules! free {
    ($($method:ident($($type:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $type)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Budget<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    free!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.spend(text.len())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while members.next_entry_seed(self, self)?.is_some() {}
        Ok(())
    }
}
