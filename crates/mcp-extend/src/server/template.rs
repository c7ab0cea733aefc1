//! Matches URIs against templates with `{name}` and `{+name}` expressions.

use percent_encoding::percent_decode_str;
use regex_lite::Regex;

use crate::base::{Error, Payload};

pub(super) struct Template {
    pattern: Regex,
    names: Vec<String>,
}

impl Template {
    pub(super) fn new(template: &str) -> Result<Self, String> {
        let mut pieces = template.split('{');
        let mut pattern = format!("^{}", regex_lite::escape(pieces.next().unwrap_or_default()));
        let mut names = Vec::new();
        for piece in pieces {
            let (expression, literal) = piece.split_once('}').ok_or("a `{` is not closed")?;
            let (name, group) = expression
                .strip_prefix('+')
                .map_or((expression, "([^/?#]+)"), |name| (name, "(.+)"));
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                return Err(format!(
                    "`{{{expression}}}` is not supported; use `{{name}}` or `{{+name}}`"
                ));
            }
            names.push(name.to_owned());
            pattern += group;
            pattern += &regex_lite::escape(literal);
        }
        Ok(Self {
            pattern: Regex::new(&(pattern + "$")).map_err(|error| error.to_string())?,
            names,
        })
    }

    pub(super) fn matches(&self, uri: &str) -> bool {
        self.pattern.is_match(uri)
    }

    /// The variables of a URI that matches, decoded, as an object of strings.
    pub(super) fn variables(&self, uri: &str) -> Result<Payload, Error> {
        let captures = self.pattern.captures(uri).ok_or_else(|| Error::resource_not_found(uri))?;
        self.names.iter().zip(captures.iter().skip(1).flatten()).try_fold(
            Payload::object(),
            |all, (name, value)| {
                let value = percent_decode_str(value.as_str()).decode_utf8();
                Ok(all.with(
                    name,
                    &*value.map_err(|_| {
                        Error::invalid_params(format!("`{name}` in the URI is not UTF-8"))
                    })?,
                ))
            },
        )
    }
}
