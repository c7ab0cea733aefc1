//! The files that skills are found among, wherever they are kept.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    io::{self, Read},
    path::{Path, PathBuf},
};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, DirEntry, OpenOptions};
use mcp_extend::model::SKILL_MD;

use super::private;

/// Paths joined with `/`, without the private ones. A folder's files are read only when asked for.
#[derive(Default)]
pub(super) struct Tree {
    pub(super) nodes: BTreeMap<String, Node>,
    /// The paths that are not served, each with the reason.
    pub(super) left_out: BTreeMap<String, &'static str>,
    /// What a path is put after to name it in an error.
    location: PathBuf,
    /// Nothing outside this handle can be opened, even if a link appears after the walk.
    folder: Option<Dir>,
}

pub(super) enum Node {
    Directory,
    InMemory(Cow<'static, [u8]>),
    OnDisk {
        path: PathBuf,
        size: u64,
    },
    /// It cannot be served. One that may be a directory may also hide skills.
    Unusable {
        cause: String,
        is_file: bool,
    },
}

impl Node {
    /// `None` unless this is a file.
    pub(super) fn size(&self) -> Option<u64> {
        match self {
            Self::InMemory(bytes) => Some(bytes.len() as u64),
            Self::OnDisk { size, .. } => Some(*size),
            Self::Directory | Self::Unusable { .. } => None,
        }
    }
}

impl Tree {
    pub(super) fn of_folder(location: &Path) -> Result<Self, String> {
        let walk = || {
            let folder = Dir::open_ambient_dir(location, cap_std::ambient_authority())?;
            let mut tree = Self { location: location.to_owned(), ..Self::default() };
            let mut prefix = String::new();
            if folder.symlink_metadata(SKILL_MD).is_ok() {
                // The folder is a skill itself, so its name belongs to each path.
                tree.location = location.canonicalize()?;
                prefix = tree.location.file_name().unwrap_or_default().to_string_lossy().into();
                tree.location.pop();
                tree.nodes.insert(prefix.clone(), Node::Directory);
                prefix.push('/');
            }
            tree.walk(&folder, &folder, Path::new(""), &prefix, false)?;
            io::Result::Ok(Self { folder: Some(folder), ..tree })
        };
        walk().map_err(|cause| format!("cannot read the folder {location:?}: {cause}"))
    }

    fn walk(
        &mut self,
        root: &Dir,
        directory: &Dir,
        at: &Path,
        prefix: &str,
        is_in_skill: bool,
    ) -> io::Result<()> {
        let is_in_skill = is_in_skill || directory.symlink_metadata(SKILL_MD).is_ok();
        for entry in directory.entries()? {
            let entry = entry?;
            let name = entry.file_name();
            let (at, path) = (at.join(&name), format!("{prefix}{}", name.display()));
            if let Some(reason) = private::by_name(&name.to_string_lossy(), is_in_skill) {
                if is_in_skill || !entry.file_type()?.is_file() {
                    self.left_out.insert(path, reason);
                }
                continue;
            }
            let node = inspect(&entry, &at).and_then(|node| {
                if matches!(node, Node::Directory) {
                    self.walk(
                        root,
                        &directory.open_dir_nofollow(&name)?,
                        &at,
                        &format!("{path}/"),
                        is_in_skill,
                    )?;
                }
                Ok(node)
            });
            let node = node.unwrap_or_else(|cause| Node::Unusable {
                cause: cause.to_string(),
                is_file: root.metadata(&at).is_ok_and(|target| !target.is_dir()),
            });
            self.nodes.insert(path, node);
        }
        Ok(())
    }

    pub(super) fn of_embedded(folder: &'static include_dir::Dir<'static>) -> Result<Self, String> {
        let (mut tree, mut pending) = (Self::default(), Vec::from_iter(folder.entries()));
        while let Some(entry) = pending.pop() {
            pending.extend(entry.children());
            let path = entry.path().strip_prefix(folder.path()).unwrap_or(entry.path());
            let contents = entry.as_file().map(|file| Node::InMemory(file.contents().into()));
            tree.add(&path.to_string_lossy(), contents.unwrap_or(Node::Directory))?;
        }
        Ok(tree.without_private())
    }

    pub(super) fn of_files(files: Vec<(String, Vec<u8>)>) -> Result<Self, String> {
        let mut tree = Self::default();
        for (path, bytes) in files {
            tree.add(&path, Node::InMemory(bytes.into()))?;
        }
        Ok(tree.without_private())
    }

    fn without_private(mut self) -> Self {
        let mut kept = BTreeSet::new();
        // A directory sorts before all that lies in it.
        for (path, node) in &self.nodes {
            let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
            if !parent.is_empty() && !kept.contains(parent) {
                continue;
            }
            let is_in_skill = self.is_in_skill(path);
            match private::by_name(name, is_in_skill) {
                Some(_) if !is_in_skill && node.size().is_some() => {}
                Some(reason) => _ = self.left_out.insert(path.clone(), reason),
                None => _ = kept.insert(path.clone()),
            }
        }
        self.nodes.retain(|path, _| kept.contains(path));
        self
    }

    fn add(&mut self, path: &str, node: Node) -> Result<(), String> {
        if path.split('/').any(|name| matches!(name, "" | "." | "..")) {
            return Err(format!("{path:?} is not a relative path such as `refunds/SKILL.md`"));
        }
        let directories = path.match_indices('/').map(|(end, _)| (&path[..end], Node::Directory));
        for (path, node) in directories.chain([(path, node)]) {
            let is_file = node.size().is_some();
            let earlier = self.nodes.insert(path.to_owned(), node);
            if earlier.is_some_and(|earlier| is_file || earlier.size().is_some()) {
                return Err(format!("{path:?} is given twice"));
            }
        }
        Ok(())
    }

    pub(super) fn is_skill(&self, path: &str) -> bool {
        self.nodes.contains_key(&format!("{path}/{SKILL_MD}"))
    }

    pub(super) fn is_in_skill(&self, path: &str) -> bool {
        path.match_indices('/').any(|(end, _)| self.is_skill(&path[..end]))
    }

    /// All that lies in a directory, at any depth. `0` is the character after `/`.
    pub(super) fn below(&self, directory: &str) -> impl Iterator<Item = (&String, &Node)> {
        self.nodes.range(format!("{directory}/")..format!("{directory}0"))
    }

    /// A file's bytes, or `None` for a directory.
    pub(super) fn read<'a>(&self, node: &'a Node) -> io::Result<Option<Cow<'a, [u8]>>> {
        match (node, &self.folder) {
            (Node::InMemory(bytes), _) => Ok(Some(Cow::Borrowed(bytes))),
            (Node::OnDisk { path, size }, Some(folder)) => {
                let mut options = OpenOptions::new();
                options.read(true).follow(FollowSymlinks::No).nonblock(true);
                let mut bytes = Vec::new();
                folder.open_with(path, &options)?.take(size + 1).read_to_end(&mut bytes)?;
                match bytes.len() as u64 == *size {
                    true => Ok(Some(bytes.into())),
                    false => Err(io::Error::other("it changed while it was read")),
                }
            }
            (Node::Unusable { cause, .. }, _) => Err(io::Error::other(cause.as_str())),
            _ => Ok(None),
        }
    }

    /// Names the file that `cause` is about.
    pub(super) fn fault(&self, path: &str, cause: impl std::fmt::Display) -> String {
        format!("{:?}: {cause}", self.location.join(path))
    }
}

fn inspect(entry: &DirEntry, path: &Path) -> io::Result<Node> {
    let refuse = |cause| Err(io::Error::other(cause));
    match entry.metadata()? {
        _ if path.to_str().is_none() => refuse("its name is not UTF-8; rename it"),
        it if it.is_dir() => Ok(Node::Directory),
        it if it.is_file() => Ok(Node::OnDisk { path: path.to_owned(), size: it.len() }),
        it if it.is_symlink() => refuse("links are not followed; put a copy in its place"),
        _ => refuse("it is neither a file nor a directory"),
    }
}
