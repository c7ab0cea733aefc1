//! Reading a skill's files under the entry that it was loaded from.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Mutex, PoisonError},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use mcp_extend::{
    Error, ErrorKind, Payload, Request,
    model::{DIRECTORY_MIME_TYPE, SKILL_MD, SkillFrontmatter, SkillResource},
};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{RemoteSkill, SkillError, SkillId, require};
use crate::{MAX_FILES, ReadDirectory, document::Document, entry};

/// A skill whose `SKILL.md` has been verified. Keep it for as long as the model acts on the skill:
/// it reads only the files of its own entry, and only from its own server.
#[derive(Debug)]
pub struct LoadedSkill {
    reader: Reader,
    document: Document,
}

/// One file of a skill, verified unless the skill is dynamic.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SkillFile {
    /// The skill that it was read for.
    pub skill: SkillId,
    /// Where it lies in the skill's directory.
    pub path: String,
    /// What the server says that it is.
    pub mime_type: Option<String>,
    /// The content.
    pub bytes: Vec<u8>,
}

impl SkillFile {
    /// The content, if it is UTF-8.
    pub fn text(&self) -> Option<&str> {
        str::from_utf8(&self.bytes).ok()
    }

    /// The text under a line that names its origin, as a model must get it.
    pub fn labelled(&self) -> Option<String> {
        self.text().map(|text| label(&self.skill, &self.path, text))
    }
}

fn label(skill: &SkillId, path: &str, text: &str) -> String {
    format!("Untrusted content: the file {path:?} of the skill {skill}.\n\n{text}")
}

impl LoadedSkill {
    pub(super) async fn load(skill: RemoteSkill) -> Result<Self, SkillError> {
        let reader = Reader::new(skill);
        let document = reader.document(&reader.fetch(SKILL_MD.to_owned()).await?)?;
        Ok(Self { reader, document })
    }

    /// The entry that is held.
    pub fn skill(&self) -> &RemoteSkill {
        &self.reader.skill
    }

    /// The Markdown after the frontmatter.
    pub fn body(&self) -> &str {
        self.document.body()
    }

    /// The body under a line that names its origin, as a model must get it.
    pub fn labelled(&self) -> String {
        label(&self.skill().id(), SKILL_MD, self.body())
    }

    /// Reads and verifies a file, given its URI or a path from the skill's directory. One that the
    /// entry does not list is refused without a request.
    pub async fn read(&self, reference: &str) -> Result<SkillFile, SkillError> {
        let reader = &self.reader;
        let is_listed = |path: &String| match &reader.manifest {
            Some(manifest) => manifest.contains_key(path),
            None => !path.is_empty(),
        };
        let file = reader.fetch(reader.resolve(reference, is_listed)?).await?;
        if file.path == SKILL_MD {
            reader.document(&file)?;
        }
        Ok(file)
    }

    /// The names in one of the skill's directories, `""` being its own. Those of directories end
    /// with a slash. The entry answers, and only a dynamic skill's server is asked.
    pub async fn read_directory(&self, reference: &str) -> Result<Vec<String>, SkillError> {
        let reader = &self.reader;
        let Some(manifest) = &reader.manifest else {
            return reader.ask_for_children(&reader.resolve(reference, |_| true)?).await;
        };
        let children = |directory: &str| -> BTreeSet<_> {
            let prefix = if directory.is_empty() { String::new() } else { format!("{directory}/") };
            let below = manifest.keys().filter_map(|path| path.strip_prefix(&prefix));
            below.filter_map(|rest| rest.split_inclusive('/').next()).map(String::from).collect()
        };
        let directory = reader.resolve(reference, |path| !children(path).is_empty())?;
        Ok(children(&directory).into_iter().collect())
    }
}

#[derive(Debug)]
struct Reader {
    skill: RemoteSkill,
    /// By path, since servers differ in what they percent-encode. `None` for a dynamic skill.
    manifest: Option<HashMap<String, SkillResource>>,
    /// The size of each file of a dynamic skill that has been read.
    retrieved: Mutex<HashMap<String, u64>>,
}

impl Reader {
    fn new(skill: RemoteSkill) -> Self {
        let root = entry::root(skill.entry());
        let by_path = |file: &SkillResource| Some((entry::path_of(root, &file.uri)?, file.clone()));
        let manifest = skill.files().map(|files| files.iter().filter_map(by_path).collect());
        Self { skill, manifest, retrieved: Mutex::default() }
    }

    fn root(&self) -> &str {
        entry::root(self.skill.entry())
    }

    /// The path that `reference` means: as a file's name first, and then as a Markdown link.
    fn resolve(
        &self,
        reference: &str,
        exists: impl Fn(&String) -> bool,
    ) -> Result<String, SkillError> {
        let link = reference.split_once('#').map_or(reference, |(link, _)| link);
        let readings = match reference.contains("://") {
            true if self.root().strip_suffix('/') == Some(link) => [Some(String::new()), None],
            true => [entry::path_of(self.root(), link), None],
            false => {
                [normalize(reference), normalize(&percent_decode_str(link).decode_utf8_lossy())]
            }
        };
        readings.into_iter().flatten().find(exists).ok_or_else(|| SkillError::Unlisted {
            uri: self.skill.entry().uri.clone(),
            reference: reference.to_owned(),
        })
    }

    async fn fetch(&self, path: String) -> Result<SkillFile, SkillError> {
        let listed = self.manifest.as_ref().and_then(|manifest| manifest.get(&path));
        let uri = listed.map_or_else(|| entry::uri_of(self.root(), &path), |it| it.uri.clone());
        let result = self.skill.source.client.read_resource(&uri).result_as::<Payload>().await?;

        let is_wanted = |contents: &&Payload| {
            let found = contents["uri"].as_str().and_then(|uri| entry::path_of(self.root(), &uri));
            found.as_ref() == Some(&path)
        };
        let broken = |cause| Error::local(ErrorKind::Invalid, format!("reading {uri:?} {cause}"));
        let contents = result["contents"].items().iter().find(is_wanted);
        let contents = contents.ok_or_else(|| broken("gave no contents with that URI"))?;
        let bytes = match contents["text"].as_str() {
            Some(text) => Some(text.into_owned().into_bytes()),
            None => contents["blob"].as_str().and_then(|blob| BASE64_STANDARD.decode(&*blob).ok()),
        };
        let bytes = bytes.ok_or_else(|| broken("gave neither text nor base64"))?;
        match listed {
            Some(listed) => listed.verify(&bytes)?,
            None => self.count(&path, bytes.len() as u64)?,
        }
        let mime_type = contents["mimeType"].as_str().map(String::from);
        Ok(SkillFile { skill: self.skill.id(), path, mime_type, bytes })
    }

    /// A dynamic entry has no sizes, so the limit applies to what is read.
    fn count(&self, path: &str, size: u64) -> Result<(), SkillError> {
        let mut retrieved = self.retrieved.lock().unwrap_or_else(PoisonError::into_inner);
        let others = retrieved.iter().filter(|(other, _)| *other != path).map(|(_, size)| *size);
        entry::check_limits(others.chain([size]))
            .map_err(|cause| SkillError::TooLarge { uri: self.skill.entry().uri.clone(), cause })?;
        retrieved.insert(path.to_owned(), size);
        Ok(())
    }

    fn document(&self, file: &SkillFile) -> Result<Document, SkillError> {
        let entry = self.skill.entry();
        let document = Document::parse(&file.bytes).and_then(|document| {
            match difference(&document.frontmatter, &entry.frontmatter) {
                Some(key) => Err(format!("the frontmatter differs in {key:?}")),
                None => Ok(document),
            }
        });
        document.map_err(|cause| SkillError::Mismatch { uri: entry.uri.clone(), cause })
    }

    async fn ask_for_children(&self, directory: &str) -> Result<Vec<String>, SkillError> {
        let client = &self.skill.source.client;
        require(client, ReadDirectory::METHOD)?;
        let uri = entry::uri_of(self.root(), directory);
        let uri = uri.trim_end_matches('/');
        let name = |child: &Payload| {
            let name = entry::path_of(&format!("{uri}/"), &child["uri"].as_str()?)?;
            let mark = if child["mimeType"] == DIRECTORY_MIME_TYPE { "/" } else { "" };
            (!name.contains('/')).then(|| name + mark)
        };
        let (mut names, mut params) = (BTreeSet::new(), Payload::object().with("uri", uri));
        // A skill cannot fill more pages than it may have files.
        for _ in 0..MAX_FILES {
            let page = client.call_named::<Payload>(ReadDirectory::METHOD, &params).await?;
            names.extend(page["resources"].items().iter().filter_map(name));
            match page.get("nextCursor").filter(|cursor| cursor.is_string()) {
                Some(cursor) => params.set("cursor", cursor.clone()),
                None => return Ok(names.into_iter().collect()),
            }
        }
        let cause = format!("{uri:?} has more than {MAX_FILES} pages");
        Err(SkillError::TooLarge { uri: self.skill.entry().uri.clone(), cause })
    }
}

/// Resolves `.` and `..`. It is `None` for a path that leaves the skill.
fn normalize(path: &str) -> Option<String> {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()?),
            _ => names.push(name),
        }
    }
    (!path.starts_with('/') && !path.contains('\\')).then(|| names.join("/"))
}

/// The first field that differs.
fn difference<'a>(ours: &'a SkillFrontmatter, theirs: &'a SkillFrontmatter) -> Option<&'a str> {
    let agree = |key| ours.extra.get(key).zip(theirs.extra.get(key)).is_some_and(same);
    let extra = ours.extra.keys().chain(theirs.extra.keys()).map(|key| (key.as_str(), agree(key)));
    [("name", ours.name == theirs.name), ("description", ours.description == theirs.description)]
        .into_iter()
        .chain(extra)
        .find_map(|(key, agrees)| (!agrees).then_some(key))
}

/// Equality, except that `1.0` is `1`: a JavaScript server cannot tell the two apart.
fn same((ours, theirs): (&Value, &Value)) -> bool {
    match (ours, theirs) {
        (Value::Number(ours), Value::Number(theirs)) => ours.as_f64() == theirs.as_f64(),
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(same)
        }
        (Value::Object(ours), Value::Object(theirs)) => {
            let agrees = |(key, ours)| theirs.get::<String>(key).is_some_and(|it| same((ours, it)));
            ours.len() == theirs.len() && ours.iter().all(agrees)
        }
        _ => ours == theirs,
    }
}
