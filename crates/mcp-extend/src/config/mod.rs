//! What `build()` gives back: the finished configuration, or all that is wrong with it.

mod http;
mod problem;

use std::{collections::HashSet, fmt};

pub(crate) use self::http::{HttpConfig, RouteConfig};
pub use self::problem::{BuildError, Owner, Problem};
use crate::{
    base::Payload,
    protocol::{Kind, Revision, Revisions},
};

/// The finished configuration of a client or server, for reading. It prints as a table.
#[derive(Debug, Clone)]
pub struct Config {
    pub(crate) title: String,
    pub(crate) revisions: Revisions,
    pub(crate) extensions: Vec<(String, Revisions)>,
    pub(crate) capabilities: [Payload; Revision::ALL.len()],
    pub(crate) methods: Vec<(String, Owner)>,
    pub(crate) entries: Vec<(Kind, Payload)>,
    pub(crate) ids: HashSet<(Kind, String)>,
    pub(crate) open_lists: [bool; Kind::ALL.len()],
    pub(crate) chains: [Vec<String>; 2],
    pub(crate) http: HttpConfig,
}

impl Config {
    /// The protocol versions, newest first.
    pub fn revisions(&self) -> impl Iterator<Item = Revision> + use<> {
        self.revisions.iter()
    }

    /// The identifiers of the installed MCP extensions, in the order in which they were added.
    pub fn extensions(&self) -> impl Iterator<Item = &str> {
        self.extensions.iter().map(|(id, _)| id.as_str())
    }

    /// Whether an extension is on under `revision`: registered, or advertised by a mount.
    pub fn has_extension(&self, id: &str, revision: Revision) -> bool {
        self.extensions.iter().any(|(other, revisions)| other == id && revisions.contains(revision))
            || self.capabilities(revision)["extensions"].get(id).is_some()
    }

    /// What is advertised under `revision`.
    pub fn capabilities(&self, revision: Revision) -> &Payload {
        &self.capabilities[revision as usize]
    }

    /// The methods that are claimed, each with its owner.
    pub fn methods(&self) -> impl Iterator<Item = (&str, &Owner)> {
        self.methods.iter().map(|(method, owner)| (method.as_str(), owner))
    }

    /// The definitions that were registered, or declared by a mount, when it was built. Dynamic
    /// providers may list more.
    pub fn entries(&self, kind: Kind) -> impl Iterator<Item = &Payload> {
        self.entries
            .iter()
            .filter(move |(other, _)| *other == kind)
            .map(|(_, definition)| definition)
    }

    /// Whether it is certain that the server starts without this entry: it is not among the
    /// [`entries`](Self::entries), and no provider offers its kind. This finds a misspelt name.
    pub fn lacks(&self, kind: Kind, id: &str) -> bool {
        !self.open_lists[kind as usize] && !self.ids.contains(&(kind, id.to_owned()))
    }

    /// The names in the receiving chain, outermost first.
    pub fn receiving(&self) -> &[String] {
        &self.chains[0]
    }

    /// The names in the sending chain, outermost first.
    pub fn sending(&self) -> &[String] {
        &self.chains[1]
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let latest = |revisions: Revisions| {
            self.capabilities(revisions.latest().unwrap_or(Revision::LATEST))
        };
        let extension = |(id, revisions): &(String, Revisions)| {
            let settings = latest(*revisions)["extensions"]
                .get(id)
                .map_or("not advertised".into(), Payload::to_json);
            let only = if *revisions == self.revisions {
                String::new()
            } else {
                format!(", only on {revisions}")
            };
            (id.clone(), format!("{settings}{only}"))
        };
        let chain = |names: &[String]| {
            names
                .iter()
                .zip(1..)
                .map(|(name, place)| (format!("{place}. {name}"), String::new()))
                .collect()
        };
        let core = latest(self.revisions).members().filter(|(name, _)| name != "extensions");
        let mut sections: Vec<(&str, Vec<(String, String)>)> = vec![
            (
                "capabilities",
                core.map(|(name, settings)| (name.into(), settings.to_string())).collect(),
            ),
            ("extensions", self.extensions.iter().map(extension).collect()),
            (
                "methods",
                self.methods().map(|(method, owner)| (method.into(), owner.to_string())).collect(),
            ),
            ("receiving", chain(self.receiving())),
            ("sending", chain(self.sending())),
        ];
        sections.extend(Some(("http", self.http.rows())).filter(|(_, rows)| !rows.is_empty()));

        let described =
            sections.iter().flat_map(|(_, rows)| rows).filter(|(_, detail)| !detail.is_empty());
        let width = described.map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        write!(f, "{}\n  {:14}{}", self.title, "protocol", self.revisions)?;
        for (heading, rows) in sections {
            if rows.is_empty() {
                write!(f, "\n  {heading:14}none")?;
            }
            for (index, (name, detail)) in rows.iter().enumerate() {
                let heading = if index == 0 { heading } else { "" };
                write!(f, "\n  {}", format!("{heading:14}{name:width$}  {detail}").trim_end())?;
            }
        }
        Ok(())
    }
}
