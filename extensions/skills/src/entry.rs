//! The rules for a skill's entry, which servers and hosts both apply.

use mcp_extend::model::{SKILL_MD, Skill, SkillResource, SkillResources};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// The most files in one skill, `SKILL.md` included.
pub const MAX_FILES: usize = 512;

/// The most bytes in all the files of one skill.
pub const MAX_BYTES: u64 = 16 << 20;

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

pub(crate) fn check(skill: &Skill) -> Result<(), String> {
    let files = manifest(skill).unwrap_or_default();
    check_limits(files.iter().map(|file| file.size))?;
    skill.validate().map_err(|cause| cause.to_string())?;
    match files.iter().find(|file| path_of(root(skill), &file.uri).is_none()) {
        Some(file) => Err(format!("{:?} is not a plain path within the skill", file.uri)),
        None => Ok(()),
    }
}

pub(crate) fn check_limits(sizes: impl Iterator<Item = u64>) -> Result<(), String> {
    let (files, bytes) =
        sizes.fold((0, 0u64), |(files, bytes), size| (files + 1, bytes.saturating_add(size)));
    if files > MAX_FILES {
        Err(format!("the skill has {files} files, and the limit is {MAX_FILES}"))
    } else if bytes > MAX_BYTES {
        Err(format!("the skill has {bytes} bytes, and the limit is {MAX_BYTES}"))
    } else {
        Ok(())
    }
}

/// `None` for a dynamic skill.
pub(crate) fn manifest(skill: &Skill) -> Option<&[SkillResource]> {
    match &skill.resources {
        SkillResources::Files(files) => Some(files),
        _ => None,
    }
}

/// The URI of the skill's directory, with a slash at its end.
pub(crate) fn root(skill: &Skill) -> &str {
    skill.uri.strip_suffix(SKILL_MD).unwrap_or(&skill.uri)
}

pub(crate) fn uri_of(root: &str, path: &str) -> String {
    format!("{root}{}", utf8_percent_encode(path, ESCAPED))
}

/// Where `uri` lies below `root`, decoded. It is `None` unless it stays there on any file system.
pub(crate) fn path_of(root: &str, uri: &str) -> Option<String> {
    let decode = |text| percent_decode_str(text).decode_utf8().ok();
    let mut segments = uri.split('/').map(decode);
    for expected in root.strip_suffix('/')?.split('/') {
        segments.next()?.filter(|segment| Some(segment) == decode(expected).as_ref())?;
    }
    let is_plain = |name: &str| {
        !matches!(name, "" | "." | "..")
            && !name.contains(|c: char| matches!(c, '/' | '\\') || c.is_control())
    };
    let names: Vec<_> =
        segments.map(|name| name.filter(|name| is_plain(name))).collect::<Option<_>>()?;
    (!names.is_empty()).then(|| names.join("/"))
}
