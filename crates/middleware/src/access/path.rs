//! The files that a server may take one path for.

use std::{borrow::Cow, fs};

use percent_encoding::percent_decode_str;
use unicode_normalization::UnicodeNormalization;

use super::pattern::fold;

/// Past these, Linux opens nothing.
const LONGEST_PATH: usize = 4096;
const MOST_LINKS: usize = 40;

pub(super) const SEPARATORS: [char; 2] = ['/', '\\'];

/// Whether to look for symbolic links in this machine's file system.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Links {
    Follow,
    Ignore,
}

pub(super) fn is_absolute(path: &str) -> bool {
    path.starts_with('/')
        || matches!(path.as_bytes(), [drive, b':', b'/' | b'\\', ..] if drive.is_ascii_alphabetic())
}

pub(super) fn climbs(text: &str) -> bool {
    // `notes:../x` climbs too.
    text.split(['/', '\\', ':']).any(|segment| segment.trim() == "..")
}

/// `path` without empty, `.` and `..` segments, and with `/` for each of `separators`. The root
/// is the empty string.
pub(super) fn resolve(path: &str, separators: &[char]) -> String {
    let mut resolved = String::with_capacity(path.len() + 1);
    for segment in path.split(separators) {
        match segment {
            "" | "." => {}
            // Nothing lies above a drive.
            ".." if resolved.len() == "/C:".len() && resolved.ends_with(':') => {}
            ".." => resolved.truncate(resolved.rfind('/').unwrap_or(0)),
            _ => resolved.extend(["/", segment]),
        }
    }
    if !(resolved.is_empty() || path.starts_with(separators)) {
        resolved.remove(0);
    }
    if resolved.is_ascii() { resolved } else { resolved.nfc().collect() }
}

/// Where `path` leads for each usual kind of server, [resolved](resolve).
pub(super) fn readings(path: &str, links: Links) -> Vec<String> {
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    let unquoted = path.trim().trim_matches(['"', '\'']);
    // A program in C reads up to the first NUL.
    let cut = path.split('\0').next().unwrap_or(path);

    let mut readings = vec![resolve(path, &SEPARATORS)];
    let others = [&*decoded, unquoted, cut].into_iter().filter(|other| *other != path);
    readings.extend(others.map(|other| resolve(other, &SEPARATORS)));
    if path.starts_with('/') && path.contains('\\') {
        readings.push(resolve(path, &['/']));
    }
    if links == Links::Follow {
        // Node resolves `..` before it follows links, and the kernel afterwards.
        let resolved = resolve(path, &['/']);
        readings.extend(targets(&resolved));
        if resolved != path {
            readings.extend(targets(path));
        }
    }
    readings.dedup();
    readings
}

/// Where `path` leads by this machine's symbolic links, if it passes one. Where a name does not exist,
/// some servers take one that is the same in Unicode's composed form, so there may be two places.
pub(super) fn targets(path: &str) -> impl Iterator<Item = String> + use<> {
    // Composing leads to these three from characters that are not ASCII.
    let has_equivalents = !path.is_ascii() || path.contains(['K', ';', '`']);
    // Those servers resolve `..` first.
    let loose = has_equivalents.then(|| follow(&resolve(path, &['/']), equivalent_name)).flatten();
    real(path).into_iter().chain(loose)
}

fn real(path: &str) -> Option<String> {
    follow(path, |_, _| None)
}

/// The entry of `folder` that stands for `name`, if there is no entry of that very name.
fn equivalent_name(folder: &str, name: &str) -> Option<String> {
    fs::symlink_metadata(format!("{folder}/{name}")).err()?;
    let entries = fs::read_dir(format!("{folder}/")).ok()?.flatten();
    entries.filter_map(|it| it.file_name().into_string().ok()).find(|it| it.nfc().eq(name.nfc()))
}

/// Follows the links in `path`, whose names `respell` may change. The end of it need not exist, since a
/// call may be about to create it.
fn follow(path: &str, respell: fn(&str, &str) -> Option<String>) -> Option<String> {
    if !(cfg!(unix) && path.starts_with('/')) || path.len() > LONGEST_PATH {
        return None;
    }
    let mut ahead: Vec<String> = path.rsplit('/').map(String::from).collect();
    let (mut real, mut followed) = (String::new(), 0);
    while let Some(segment) = ahead.pop() {
        let parent = real.len();
        match segment.as_str() {
            "" | "." => continue,
            ".." => {
                real.truncate(real.rfind('/').unwrap_or(0));
                continue;
            }
            name => real.extend(["/", respell(&real, name).as_deref().unwrap_or(name)]),
        }
        if followed < MOST_LINKS
            && let Ok(target) = fs::read_link(&real)
        {
            real.truncate(if target.is_absolute() { 0 } else { parent });
            ahead.extend(target.to_string_lossy().rsplit('/').map(String::from));
            followed += 1;
        }
    }
    (followed > 0).then(|| resolve(&real, &['/']))
}

/// `pattern` with the links followed that lie before its first `*`, if there are any.
pub(super) fn real_pattern(pattern: &str) -> Option<String> {
    let Some((literal, _)) = pattern.split_once('*') else { return real(pattern) };
    let (folder, rest) = pattern.split_at(literal.rfind('/')?);
    Some(real(folder)? + rest)
}

/// One spelling for all that Windows or macOS take for the same [resolved](resolve) path.
pub(super) fn fold_path(path: &str) -> String {
    let path: Cow<'_, str> = fold(path);
    let mut folded = String::with_capacity(path.len() + 1);
    for name in path.split('/') {
        folded.extend([name.trim_end_matches("::$data").trim_end_matches(['.', ' ']), "/"]);
    }
    folded.pop();
    folded
}

/// Whether a [resolved](resolve) path is `folder` or lies in it.
pub(super) fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
