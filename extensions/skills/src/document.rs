//! `SKILL.md`: its text, its frontmatter and its body.

use mcp_extend::{Payload, model::SkillFrontmatter};
use serde_json::Value;

use crate::yaml;

/// A `SKILL.md` that has been read.
#[derive(Debug, Clone)]
pub(crate) struct Document {
    /// Begins with the `---` line, whatever an editor put before it, and has frontmatter that
    /// every host can read.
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
        let in_frontmatter = |cause| format!("frontmatter: {cause}");
        let fields = yaml::parse(yaml).map_err(in_frontmatter)?;
        let head = match fields.is_portable && fence.is_ascii() {
            true => text[..body_start].to_owned(),
            false => format!("---\n{}---\n", yaml::write(&fields.values)),
        };
        let frontmatter = frontmatter(fields.values.into()).map_err(in_frontmatter)?;
        Ok(Self { body_start: head.len(), text: head + &text[body_start..], frontmatter })
    }

    /// The bytes between the two `---` lines, and those of the lines.
    pub(crate) fn frontmatter_len(&self) -> usize {
        self.body_start
    }

    /// The Markdown after the frontmatter.
    pub(crate) fn body(&self) -> &str {
        self.text[self.body_start..].trim_start_matches(['\r', '\n'])
    }
}

fn frontmatter(fields: Value) -> Result<SkillFrontmatter, String> {
    match ["name", "description"].into_iter().find(|key| !fields[*key].is_string()) {
        Some(key) => Err(format!("`{key}` is missing or is not a string")),
        None => Payload::from(fields).decode().map_err(|cause| cause.to_string()),
    }
}
