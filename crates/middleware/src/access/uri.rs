//! The ways in which a server may read one URI.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::{
    path::{self, SEPARATORS, climbs, fold_path},
    pattern::{Fit, LONGEST_TEXT, covers, matches},
};

/// A URI or a pattern, as it is written and as a URL parser has it.
#[derive(Debug, Clone)]
pub(super) struct Uri {
    readings: Vec<Reading>,
    /// Spellings that only some servers and file systems take for it, [folded](fold_path).
    loose: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
struct Reading {
    /// Up to the query or fragment.
    path: String,
    whole: String,
}

impl Uri {
    /// `None` where servers differ too much on what it names.
    pub(super) fn read(text: &str) -> Option<Self> {
        if text.len() > LONGEST_TEXT {
            return None;
        }
        let (text, mut loose) = (text.trim(), Vec::new());
        let mut readings = match Url::parse(text) {
            Ok(mut url) => {
                let written = Reading::new(&with_usual_start(text, &url))?;
                // These fail only for URLs that cannot have credentials.
                let _ = (url.set_username(""), url.set_password(None));
                // Many servers ignore the host of a file.
                if url.scheme() == "file" && url.has_host() {
                    loose.push(fold_path(&Reading::new(&format!("file:{}", url.path()))?.path));
                }
                if let Some(host) = url.host_str().and_then(|host| host.strip_suffix('.')) {
                    let (start, end) = (&url[..Position::BeforeHost], &url[Position::AfterHost..]);
                    loose.push(fold_path(&Reading::new(&format!("{start}{host}{end}"))?.path));
                }
                vec![written, Reading::new(url.as_str())?]
            }
            Err(_) => {
                if path::is_absolute(text) {
                    loose.push(fold_path(&Reading::new(&format!("file:/{text}"))?.path));
                }
                // A file URL cannot have a user or a port, but lenient parsers skip them.
                if let Some((scheme, rest)) = text.split_once("://")
                    && let Some(start) =
                        rest.find('/').filter(|_| scheme.eq_ignore_ascii_case("file"))
                {
                    loose.push(fold_path(&Reading::new(&format!("file:{}", &rest[start..]))?.path));
                }
                vec![Reading::new(text)?]
            }
        };
        readings.dedup();
        for Reading { path, whole } in &readings {
            loose.extend([fold_path(whole), fold_path(path)]);
            // Java's servers drop what follows a `;` in a segment.
            if path.contains(';') {
                let bare = path.split('/').filter_map(|segment| segment.split(';').next());
                let bare = bare.collect::<Vec<_>>().join("/");
                if climbs(&bare) {
                    return None;
                }
                loose.push(fold_path(&bare));
            }
        }
        loose.dedup();
        Some(Self { readings, loose })
    }

    /// Reads a pattern, which also covers where its folder leads by this machine's links.
    pub(super) fn pattern(text: &str) -> Option<Self> {
        let mut pattern = Self::read(text).filter(|_| !climbs(text))?;
        let real = pattern.file().and_then(path::real_pattern).map(|real| format!("file:{real}"));
        pattern.readings.extend(real.map(|path| Reading { whole: path.clone(), path }));
        pattern.loose = pattern.readings.iter().map(|it| fold_path(&it.whole)).collect();
        Some(pattern)
    }

    /// Adds the file that this machine's symbolic links lead to.
    pub(super) fn follow_links(mut self, text: &str) -> Self {
        let Some(url) = Url::parse(text).ok().filter(|url| url.scheme() == "file") else {
            return self;
        };
        // The parser resolves `..` before any link is followed, and the kernel afterwards.
        let written = text.split(['?', '#']).next().and_then(|text| text.splitn(4, '/').nth(3));
        let written = written.filter(|it| climbs(it)).map(|it| format!("/{it}"));
        for file in written.as_deref().into_iter().chain([url.path()]) {
            for real in path::targets(&percent_decode_str(file).decode_utf8_lossy()) {
                let path = format!("file:{real}");
                self.loose.push(fold_path(&path));
                self.readings.push(Reading { whole: path.clone(), path });
            }
        }
        self
    }

    fn file(&self) -> Option<&str> {
        self.readings.last()?.path.strip_prefix("file:")
    }

    pub(super) fn fit(&self, pattern: &Self) -> Fit {
        // Also without the query, where a suffix could be hiding.
        let surely = self.readings.iter().all(|uri| {
            let fits = |it: &Reading| covers(&it.path, &uri.path) && covers(&it.whole, &uri.whole);
            pattern.readings.iter().any(fits)
        });
        Fit::new(surely, || {
            self.loose.iter().any(|uri| pattern.loose.iter().any(|pattern| covers(pattern, uri)))
        })
    }

    /// Whether a template, [expanded](expand) without values, may give a URI that fits `pattern`.
    pub(super) fn may_expand_to(&self, pattern: &Self) -> bool {
        self.loose.iter().filter_map(|template| template.split_once("{}")).any(|(start, _)| {
            pattern.loose.iter().any(|pattern| {
                let literal = pattern.split('*').next().unwrap_or(pattern);
                literal.starts_with(start) || matches(&format!("{literal}*"), start)
            })
        })
    }
}

/// `text` with the scheme, host and port as the parser writes them, where no parser could differ.
fn with_usual_start<'a>(text: &'a str, url: &Url) -> Cow<'a, str> {
    let Some((_, rest)) = text.split_once(':') else { return text.into() };
    let Some(authority) = rest.strip_prefix("//") else {
        return format!("{}:{rest}", url.scheme()).into();
    };
    let (authority, path) = authority.split_at(authority.find('/').unwrap_or(authority.len()));
    let is_plain = authority.bytes().all(|it| it.is_ascii_alphanumeric() || b".-:".contains(&it));
    let is_drive = authority.ends_with(':');
    if is_plain && !is_drive {
        format!("{}{path}", &url[..Position::BeforePath]).into()
    } else {
        format!("{}:{rest}", url.scheme()).into()
    }
}

impl Reading {
    fn new(text: &str) -> Option<Self> {
        let (written, query) = text.split_at(text.find(['?', '#']).unwrap_or(text.len()));
        let (path, query) = (decode(written)?, decode(query)?);
        if climbs(&query) || path.contains(char::is_control) {
            return None;
        }
        if climbs(&path) && !climbs_plainly(written, &path) {
            return None;
        }
        // `file:a` and `file:/a` are one file.
        let path = match path.strip_prefix("file:") {
            Some(file) => format!("file:{}", path::resolve(&format!("/{file}"), &SEPARATORS)),
            None => path::resolve(&path, &SEPARATORS),
        };
        Some(Self { whole: format!("{path}{query}"), path })
    }
}

/// Whether all servers agree on where the `..` segments of a URI lead: it is a file's or a web
/// page's, no dot or separator is disguised, and it stays below its root.
fn climbs_plainly(written: &str, decoded: &str) -> bool {
    let Some((scheme, rest)) = written.split_once("://") else { return false };
    let count = |text: &str| (text.matches(SEPARATORS).count(), text.matches('.').count());
    let depth = rest.split('/').skip(1).try_fold(0_usize, |depth, segment| match segment {
        "." => Some(depth),
        ".." => depth.checked_sub(1),
        _ if segment.is_empty() || decode(segment).is_none_or(|it| climbs(&it)) => None,
        _ => Some(depth + 1),
    });
    matches!(scheme, "file" | "http" | "https")
        && !rest.starts_with('.')
        && !written.contains('\\')
        && count(written) == count(decoded)
        && depth.is_some()
}

/// Decodes as often as a chain of careless servers might.
fn decode(text: &str) -> Option<String> {
    let mut text = text.to_owned();
    for _ in 0..4 {
        match percent_decode_str(&text).decode_utf8_lossy() {
            Cow::Borrowed(_) => return Some(text),
            Cow::Owned(decoded) => text = decoded,
        }
    }
    None
}

/// The path of a URI template, with the values that are known. Other variables stand as `{}`.
pub(super) fn expand<'a>(template: &str, value: impl Fn(&str) -> Option<Cow<'a, str>>) -> String {
    let mut pieces = template.split('{');
    let mut uri = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (expression, literal) = piece.split_once('}').unwrap_or((piece, ""));
        if !expression.starts_with(['?', '&', '#']) {
            uri.extend(expression.chars().next().filter(|operator| matches!(operator, '/' | '.')));
            let name = expression.trim_matches(['+', '/', '.', '*']);
            uri += &value(name).unwrap_or("{}".into());
        }
        uri += literal;
    }
    uri
}
