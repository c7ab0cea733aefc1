//! The lock file, and how a server differs from it.

use std::{collections::BTreeMap, fmt, fs, io, io::Write, path::Path, time::Duration};

use mcp_extend::Payload;
use similar::TextDiff;

use crate::common::readable::readable;

const VERSION: i64 = 1;

/// Tools' definitions by name: those of a lock file, or those collected from a server's lists.
///
/// A tool has several where the server words it differently for different clients.
#[derive(Debug, Clone, Default)]
pub struct Lock {
    pub(super) tools: BTreeMap<String, Vec<Payload>>,
}

/// A tool that is new, changed or gone. It prints as a unified diff, with no invisible characters.
#[derive(Debug, Clone)]
pub struct Change {
    name: String,
    pinned: Vec<Payload>,
    listed: Vec<Payload>,
}

impl Lock {
    /// Reads a lock file. One that does not exist pins nothing.
    pub fn read(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let lock = match fs::read_to_string(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            text => text.and_then(|text| Self::parse(&text).map_err(io::Error::other)),
        };
        lock.map_err(|cause| {
            io::Error::new(cause.kind(), format!("cannot read the lock file {path:?}: {cause}"))
        })
    }

    fn parse(text: &str) -> Result<Self, String> {
        let file = Payload::parse(text.trim_start_matches('\u{feff}').trim());
        let file = file.map_err(|cause| cause.to_string())?;
        if file["version"].as_i64() != Some(VERSION) {
            let found = &file["version"];
            return Err(format!("its `version` is {found}, and this program reads {VERSION}"));
        }
        let tools = &file["tools"];
        if !(tools.is_array() && tools.items().iter().all(|tool| tool["name"].is_string())) {
            return Err("its `tools` must be a list of definitions with names".to_owned());
        }
        Ok(tools.items().iter().cloned().collect())
    }

    /// Replaces the file in one step, so that no reader finds half of it.
    pub fn write(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let path = path.as_ref();
        let tools: Payload = self.tools.values().flatten().cloned().collect();
        let text = readable(&Payload::object().with("tools", tools).with("version", VERSION));
        // A link to a shared lock file stays a link.
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let draft = target.with_extension(format!("{}.new", std::process::id()));
        let write = || {
            let mut file = fs::File::create(&draft)?;
            writeln!(file, "{text}")?;
            file.sync_all()?;
            fs::rename(&draft, &target)
        };
        write().map_err(|cause| {
            let _ = fs::remove_file(&draft);
            io::Error::new(cause.kind(), format!("cannot write the lock file {path:?}: {cause}"))
        })
    }

    /// How `listed` differs from these pins, in the order of the tools' names.
    pub fn changes(&self, listed: &Self) -> Vec<Change> {
        let mut names: Vec<_> = self.tools.keys().chain(listed.tools.keys()).collect();
        names.sort();
        names.dedup();
        let of = |lock: &Self, name: &str| lock.tools.get(name).cloned().unwrap_or_default();
        let changes = names.into_iter().map(|name| Change {
            name: name.clone(),
            pinned: of(self, name),
            listed: of(listed, name),
        });
        changes
            .filter(|it| it.is_removal() || it.listed.iter().any(|new| !it.pinned.contains(new)))
            .collect()
    }

    /// Pins the tool as it is now listed, or forgets one that is gone.
    pub fn accept(&mut self, change: Change) {
        if change.is_removal() {
            self.tools.remove(&change.name);
        } else {
            self.tools.insert(change.name, change.listed);
        }
    }
}

/// Collects the entries of `tools/list`.
impl FromIterator<Payload> for Lock {
    fn from_iter<I: IntoIterator<Item = Payload>>(definitions: I) -> Self {
        let mut lock = Self::default();
        for definition in definitions {
            let Some(name) = definition["name"].as_str().map(String::from) else { continue };
            let known = lock.tools.entry(name).or_default();
            if !known.contains(&definition) {
                known.push(definition);
            }
        }
        lock
    }
}

impl Change {
    /// The tool's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the server no longer lists the tool, so that nothing is withheld.
    pub fn is_removal(&self) -> bool {
        self.listed.is_empty()
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = readable(&self.name.as_str().into());
        if self.is_removal() {
            return writeln!(f, "Gone: {name}");
        }
        writeln!(f, "{}: {name}", if self.pinned.is_empty() { "New" } else { "Changed" })?;
        let text = |all: &[Payload]| all.iter().map(|it| readable(it) + "\n").collect::<String>();
        let (pinned, listed) = (text(&self.pinned), text(&self.listed));
        // Past its deadline the search gives a longer diff, which is still right.
        let diff =
            TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&pinned, &listed);
        write!(f, "{}", diff.unified_diff())
    }
}
