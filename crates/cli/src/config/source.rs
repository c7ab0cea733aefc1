//! The configuration's text, and errors that point into it.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow};
use mcp_extend_tasks::Storage;
use serde::de::DeserializeOwned;
use toml::{
    Spanned,
    de::{DeTable, DeValue, ValueDeserializer},
};

#[derive(Default)]
pub(super) struct Source {
    pub(super) path: PathBuf,
    text: String,
}

impl Source {
    pub(super) fn read(path: &Path) -> anyhow::Result<Self> {
        let text = std::fs::read_to_string(path);
        let text = text.with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
        Ok(Self { path: path.to_owned(), text })
    }

    pub(super) fn root(&self) -> anyhow::Result<Table<'_>> {
        let table = DeTable::parse(&self.text).map_err(|error| self.explain(&error, 0))?;
        // A file that lost its text must not leave a proxy running without its guards.
        if table.get_ref().is_empty() {
            return Err(self.error(0, "the file has no settings; add some, or leave out --config"));
        }
        Ok(Table { source: self, table, taken: Vec::new() })
    }

    /// A host starts the proxy in any folder, so paths start from the file's.
    pub(super) fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(path)
    }

    /// An SQLite file or a PostgreSQL URL, as written at `offset`.
    pub(super) fn storage(&self, location: &str, offset: usize) -> anyhow::Result<Storage> {
        let storage: Storage = location.parse().map_err(|error| self.error(offset, error))?;
        Ok(if storage.is_postgres() { storage } else { Storage::sqlite(self.resolve(location)) })
    }

    /// The file and the line of `offset`.
    pub(super) fn place(&self, offset: usize) -> String {
        let line = 1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        format!("{}:{line}", self.path.display())
    }

    /// All settings, without their places.
    pub(super) fn values(&self) -> anyhow::Result<toml::Table> {
        self.text.parse().map_err(|error| self.explain(&error, 0))
    }

    /// An error that names the line of `offset`. It does not quote the line, which may hold a secret.
    pub(super) fn error(&self, offset: usize, message: impl Display) -> anyhow::Error {
        anyhow!("{}: {message:#}", self.place(offset))
    }

    fn explain(&self, error: &toml::de::Error, fallback: usize) -> anyhow::Error {
        self.error(error.span().map_or(fallback, |span| span.start), without_value(error.message()))
    }
}

/// A table whose keys can go to several types, while each keeps its place in the file.
pub(super) struct Table<'a> {
    pub(super) source: &'a Source,
    table: Spanned<DeTable<'a>>,
    taken: Vec<&'static str>,
}

impl Table<'_> {
    pub(super) fn offset(&self) -> usize {
        self.table.span().start
    }

    pub(super) fn error(&self, message: impl Display) -> anyhow::Error {
        self.source.error(self.offset(), message)
    }

    pub(super) fn take<T: DeserializeOwned>(
        &mut self,
        key: &'static str,
    ) -> anyhow::Result<Option<T>> {
        self.taken.push(key);
        let value = self.table.get_mut().remove(key);
        value.map(|value| self.decode(value, &[])).transpose()
    }

    /// Takes the tables of `[[key]]`.
    pub(super) fn take_tables(&mut self, key: &'static str) -> anyhow::Result<Vec<Self>> {
        self.taken.push(key);
        let Some(list) = self.table.get_mut().remove(key) else { return Ok(Vec::new()) };
        let (source, offset) = (self.source, list.span().start);
        let misshapen = || source.error(offset, format!("begin each {key} with [[{key}]]"));
        let DeValue::Array(items) = list.into_inner() else { return Err(misshapen()) };
        let table = |item: Spanned<_>| match (item.span(), item.into_inner()) {
            (span, DeValue::Table(table)) => {
                Ok(Self { source, table: Spanned::new(span, table), taken: Vec::new() })
            }
            _ => Err(misshapen()),
        };
        items.into_iter().map(table).collect()
    }

    /// Takes all keys that are left.
    pub(super) fn rest<T: DeserializeOwned>(&mut self) -> anyhow::Result<T> {
        let rest = DeValue::Table(std::mem::take(self.table.get_mut()));
        self.decode(Spanned::new(self.table.span(), rest), &self.taken)
    }

    fn decode<T: DeserializeOwned>(
        &self,
        value: Spanned<DeValue<'_>>,
        others: &[&str],
    ) -> anyhow::Result<T> {
        let offset = value.span().start;
        T::deserialize(ValueDeserializer::from(value)).map_err(|error| {
            let error_text = self.source.explain(&error, offset);
            match suggestion(error.message(), others) {
                Some(fix) => anyhow!("{error_text}; did you mean `{fix}`?"),
                None => error_text,
            }
        })
    }
}

/// Serde's message without the value that it quotes, which may be a secret in the wrong place.
fn without_value(message: &str) -> String {
    let quotes_value = ["invalid type: ", "invalid value: ", "unknown variant "]
        .iter()
        .any(|start| message.starts_with(start));
    match message.rsplit_once(", expected ").filter(|_| quotes_value) {
        Some((found, expected)) => {
            let found = found.split(['"', '`']).next().unwrap_or_default().trim_end();
            format!("{}, expected {expected}", found.replace("unknown variant", "unknown value"))
        }
        None => message.to_owned(),
    }
}

/// For serde's "unknown field `a`, expected `b` or `c`", the expected name that is nearest.
fn suggestion<'a>(message: &'a str, others: &[&'a str]) -> Option<&'a str> {
    let mut names = message.strip_prefix("unknown ")?.split('`').skip(1).step_by(2);
    let unknown = names.next()?;
    let scored =
        names.chain(others.iter().copied()).map(|name| (strsim::jaro(unknown, name), name));
    let (score, nearest) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (score > 0.7).then_some(nearest)
}
