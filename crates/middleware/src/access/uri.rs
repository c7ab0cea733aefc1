//! The ways in which a server may read one URI.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use url::Url;

use super::rule::matches;

/// A URI or a pattern, as it is written and as a URL parser has it.
#[derive(Debug, Clone)]
pub(super) struct Uri(Vec<Reading>);

#[derive(Debug, Clone)]
struct Reading {
    /// Up to the query or fragment.
    path: String,
    whole: String,
    /// The path of a `file:` URI with a host, which many servers ignore.
    local: Option<String>,
}

impl Uri {
    /// `None` where servers differ too much on what it names.
    pub(super) fn read(text: &str) -> Option<Self> {
        let mut readings = vec![Reading::new(text.trim())?];
        if let Ok(mut url) = Url::parse(text) {
            // These fail only for URLs that cannot have credentials.
            let _ = (url.set_username(""), url.set_password(None));
            let mut parsed = Reading::new(url.as_str())?;
            if url.scheme() == "file" && url.has_host() {
                parsed.local = Some(Reading::new(&format!("file:{}", url.path()))?.path);
            }
            readings.push(parsed);
        }
        Some(Self(readings))
    }

    pub(super) fn lowercase(mut self) -> Self {
        for reading in &mut self.0 {
            (reading.path, reading.whole) =
                (reading.path.to_lowercase(), reading.whole.to_lowercase());
        }
        self
    }

    /// Every spelling that a rule which denies should see.
    pub(super) fn loosely(&self) -> Spellings {
        let spellings = self.0.iter().flat_map(|Reading { path, whole, local }| {
            [path, whole].into_iter().chain(local).map(|text| text.to_lowercase())
        });
        let mut spellings: Vec<_> = spellings.collect();
        spellings.dedup();
        Spellings(spellings)
    }

    /// Whether each reading matches, also without its query, where a suffix could be hiding.
    pub(super) fn must_match(&self, pattern: &Self) -> bool {
        self.0.iter().all(|uri| {
            let fits = |it: &Reading| covers(&it.path, &uri.path) && covers(&it.whole, &uri.whole);
            pattern.0.iter().any(fits)
        })
    }
}

pub(super) struct Spellings(Vec<String>);

impl Spellings {
    pub(super) fn may_match(&self, pattern: &Uri) -> bool {
        self.0.iter().any(|text| pattern.0.iter().any(|pattern| covers(&pattern.whole, text)))
    }
}

fn covers(pattern: &str, text: &str) -> bool {
    matches(pattern, text) || pattern.strip_suffix("/*").is_some_and(|folder| matches(folder, text))
}

impl Reading {
    fn new(text: &str) -> Option<Self> {
        let (path, query) = text.split_at(text.find(['?', '#']).unwrap_or(text.len()));
        let (path, query) = (decode(path)?, decode(query)?);
        // `notes:../x` climbs too.
        let climbs = |text: &str| text.split(['/', '\\', ':']).any(|segment| segment == "..");
        if climbs(&path) || climbs(&query) || path.contains(char::is_control) {
            return None;
        }
        let segments = path.split(['/', '\\']).filter(|segment| !matches!(*segment, "" | "."));
        let path = segments.collect::<Vec<_>>().join("/");
        Some(Self { whole: format!("{path}{query}"), path, local: None })
    }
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
