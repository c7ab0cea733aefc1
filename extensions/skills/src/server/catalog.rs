//! Finds the skills in a tree, and prepares every answer about them once.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap, HashSet},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use mcp_extend::{
    Payload,
    model::{
        DIRECTORY_MIME_TYPE, SKILL_MD, Skill, SkillFrontmatter, SkillResource, SkillResources,
    },
};

use super::{
    private,
    tree::{Node, Tree},
};
use crate::{document::Document, entry, yaml};

/// Entries by URI, in the order of their pages.
pub(super) type Entries = BTreeMap<String, Payload>;

#[derive(Default)]
pub(super) struct Catalog {
    /// For `skills/get`.
    pub(super) skills: HashMap<String, Payload>,
    /// For `skills/list`, to a host that takes names in any script.
    pub(super) listed: Entries,
    /// For `skills/list`, to other hosts. Some refuse the whole list if one name is not ASCII.
    pub(super) listed_in_ascii: Entries,
    /// For `resources/list`: the `SKILL.md` of each listed skill.
    pub(super) resources: Entries,
    /// For `resources/read`.
    pub(super) contents: HashMap<String, Payload>,
    /// For `resources/directory/read`.
    pub(super) directories: HashMap<String, Entries>,
}

struct File<'a> {
    bytes: Cow<'a, [u8]>,
    entry: SkillResource,
}

struct Loader<'a> {
    tree: &'a Tree,
    base: &'a str,
    unlisted: HashSet<&'a str>,
    catalog: Catalog,
}

impl Catalog {
    /// The sound skills, and what is wrong with each of the others.
    pub(super) fn load(tree: &Tree, base: &str, unlisted: &[String]) -> (Self, Vec<String>) {
        let unlisted = unlisted.iter().map(String::as_str).collect();
        let mut loader = Loader { tree, base, unlisted, catalog: Self::default() };
        let outer = tree.nodes.iter().filter(|(path, _)| !tree.is_in_skill(path));
        let faults = outer.filter_map(|(path, node)| match node {
            Node::Directory if tree.is_skill(path) => loader.add(path).err(),
            Node::Unusable { cause, is_file: false } => Some(tree.fault(path, cause)),
            _ if path == SKILL_MD => {
                Some(tree.fault(path, "put it in a directory that has the skill's name"))
            }
            _ if name_of(path).eq_ignore_ascii_case(SKILL_MD) => {
                Some(tree.fault(path, "its name must be `SKILL.md`, in just that letter case"))
            }
            _ => None,
        });
        let faults = faults.collect();
        (loader.catalog, faults)
    }
}

impl<'a> Loader<'a> {
    fn uri(&self, path: &str) -> String {
        entry::uri_of(self.base, path)
    }

    /// Adds a skill with those nested in it, or nothing.
    fn add(&mut self, root: &'a str) -> Result<(), String> {
        let tree = self.tree;
        entry::check_limits(tree.below(root).filter_map(|(_, node)| node.size()))
            .map_err(|cause| tree.fault(root, cause))?;

        let (mut files, mut documents) = (BTreeMap::new(), HashMap::new());
        for (path, node) in tree.below(root) {
            let bytes = tree.read(node).map_err(|cause| tree.fault(path, cause))?;
            let Some(mut bytes) = bytes else { continue };
            if private::is_key(&bytes) {
                tracing::warn!("left out: {}", tree.fault(path, "it is a private key"));
                continue;
            }
            if let Some((directory, SKILL_MD)) = path.rsplit_once('/') {
                let frontmatter = Document::parse(&bytes).and_then(|document| {
                    if document.frontmatter_len() > yaml::MAX_LENGTH {
                        return Err(format!(
                            "its frontmatter is longer than {} bytes with its aliases expanded",
                            yaml::MAX_LENGTH
                        ));
                    }
                    bytes = document.text.into_bytes().into();
                    Ok(document.frontmatter)
                });
                documents.insert(directory, frontmatter);
            }
            let entry = SkillResource::from_bytes(self.uri(path), &bytes);
            files.insert(path.as_str(), File { bytes, entry });
        }

        let frontmatter = documents.remove(root).unwrap_or_else(|| Err("it is not a file".into()));
        self.publish(root, frontmatter, &files)?;
        for (directory, frontmatter) in documents {
            // To the enclosing skill it is a file like any other, such as a template for new skills.
            if let Err(fault) = self.publish(directory, frontmatter, &files) {
                tracing::warn!("served as a supporting file, and not as a skill: {fault}");
            }
        }
        for (path, node) in tree.below(root) {
            match files.get(path.as_str()) {
                Some(file) => self.serve(path, &file.bytes),
                None if matches!(node, Node::Directory) => self.link_directory(path),
                None => {}
            }
        }
        if !self.unlisted.contains(root) {
            root.match_indices('/').for_each(|(end, _)| self.link_directory(&root[..end]));
            self.link_directory(root);
        }
        Ok(())
    }

    fn publish(
        &mut self,
        root: &str,
        frontmatter: Result<SkillFrontmatter, String>,
        files: &BTreeMap<&str, File<'_>>,
    ) -> Result<(), String> {
        let path = format!("{root}/{SKILL_MD}");
        let uri = self.uri(&path);
        let own = self.tree.below(root).filter_map(|(path, _)| files.get(path.as_str()));
        let manifest = SkillResources::Files(own.map(|file| file.entry.clone()).collect());
        let skill = frontmatter.and_then(|frontmatter| {
            check_format(&frontmatter, name_of(root))?;
            let skill = Skill::new(&uri, frontmatter, manifest);
            entry::check(&skill)?;
            Payload::encode(&skill).map_err(|cause| cause.to_string())
        });
        let skill = skill.map_err(|cause| self.tree.fault(&path, cause))?;

        if !self.unlisted.contains(root) {
            let resource = Payload::object()
                .with("uri", uri.as_str())
                .with("name", skill["frontmatter"]["name"].clone())
                .with("description", skill["frontmatter"]["description"].clone())
                .with("mimeType", "text/markdown")
                .with("size", files[path.as_str()].entry.size);
            self.catalog.resources.insert(uri.clone(), resource);
            self.catalog.listed.insert(uri.clone(), skill.clone());
            if name_of(root).is_ascii() {
                self.catalog.listed_in_ascii.insert(uri.clone(), skill.clone());
            } else {
                let cause = "its name is not ASCII, which the TypeScript and Python hosts refuse";
                tracing::warn!("listed only for `SkillsHost`: {}", self.tree.fault(root, cause));
            }
        }
        self.catalog.skills.insert(uri, skill);
        Ok(())
    }

    fn serve(&mut self, path: &str, bytes: &[u8]) {
        let uri = self.uri(path);
        let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        let described = Payload::object()
            .with("uri", uri.as_str())
            .with("mimeType", mime_type(path, text.is_some()));
        self.link(path, described.clone().with("size", bytes.len()));
        let contents = match text {
            Some(text) => described.with("text", text),
            None => described.with("blob", BASE64_STANDARD.encode(bytes)),
        };
        self.catalog.contents.insert(uri, contents);
    }

    fn link_directory(&mut self, path: &str) {
        let uri = self.uri(path);
        let described = Payload::object().with("uri", uri.as_str());
        self.link(path, described.with("mimeType", DIRECTORY_MIME_TYPE));
        self.catalog.directories.entry(uri).or_default();
    }

    /// Makes a resource a child of its directory.
    fn link(&mut self, path: &str, resource: Payload) {
        if let Some((directory, name)) = path.rsplit_once('/') {
            let (directory, uri) = (self.uri(directory), self.uri(path));
            let children = self.catalog.directories.entry(directory).or_default();
            children.insert(uri, resource.with("name", name));
        }
    }
}

/// The Agent Skills rules for frontmatter. Some hosts refuse a whole list for one breach.
fn check_format(frontmatter: &SkillFrontmatter, directory: &str) -> Result<(), String> {
    let SkillFrontmatter { name, description, extra, .. } = frontmatter;
    if name.is_ascii() && name != directory {
        return Err(format!("`name` is {name:?}, but its directory is {directory:?}; rename one"));
    }
    let compatibility = extra.get("compatibility").map(|it| it.as_str().unwrap_or_default());
    for (key, text, most) in
        [("description", Some(description.as_str()), 1024), ("compatibility", compatibility, 500)]
    {
        if text.is_some_and(|text| text.trim().is_empty() || text.chars().count() > most) {
            return Err(format!("`{key}` must be a string of 1 to {most} characters"));
        }
    }
    let Some(metadata) = extra.get("metadata") else { return Ok(()) };
    let metadata = metadata.as_object().ok_or("`metadata` must map names to strings")?;
    metadata.iter().find(|(_, value)| !value.is_string()).map_or(Ok(()), |(key, _)| {
        Err(format!("{key:?} in `metadata` must be a string; put its value in quotes"))
    })
}

fn name_of(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

fn mime_type(path: &str, is_text: bool) -> &'static str {
    // A `.ts` file that is text is not a video.
    let fits =
        |guess: &&str| !(is_text && (guess.starts_with("video") || guess.starts_with("audio")));
    let plain = if is_text { "text/plain" } else { "application/octet-stream" };
    mime_guess::from_path(path).first_raw().filter(fits).unwrap_or(plain)
}
