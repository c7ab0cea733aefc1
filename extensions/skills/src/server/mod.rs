//! The server's side: where skills come from, and how they are registered.

mod catalog;
mod private;
mod service;
mod tree;

use std::{num::NonZeroUsize, path::PathBuf, sync::Arc, time::Duration};

use mcp_extend::{
    Extension, Kind, Request, Requirement, Server, Setup, SetupError,
    model::{CacheScope, SkillsCapability},
    with_state,
};
use serde::Deserialize;

use self::{catalog::Catalog, service::Service, tree::Tree};
use crate::{GetSkill, ListSkills, ReadDirectory};

/// Serves skills: `.extension(Skills::folder("skills"))`.
///
/// Every directory with a `SKILL.md`, at any depth, is a skill. `build()` reads them all, so the
/// bytes that are served are always those that were hashed.
#[derive(Debug, Clone)]
#[must_use]
pub struct Skills {
    source: Source,
    base: String,
    unlisted: Vec<String>,
    skip_broken: bool,
    options: Options,
}

#[derive(Debug, Clone)]
enum Source {
    Folder(PathBuf),
    Embedded(&'static include_dir::Dir<'static>),
    Files(Vec<(String, Vec<u8>)>),
}

#[derive(Debug, Clone, Copy)]
struct Options {
    ttl: Duration,
    is_public: bool,
    page_size: usize,
}

impl Skills {
    fn new(source: Source) -> Self {
        let options = Options { ttl: Duration::ZERO, is_public: false, page_size: 1000 };
        Self { source, base: "skill://".into(), unlisted: Vec::new(), skip_broken: false, options }
    }

    /// The skills below a folder, which may also be one skill itself.
    pub fn folder(path: impl Into<PathBuf>) -> Self {
        Self::new(Source::Folder(path.into()))
    }

    /// The skills below a folder that [`include_dir!`](include_dir::include_dir) put in the binary.
    pub fn embedded(folder: &'static include_dir::Dir<'static>) -> Self {
        Self::new(Source::Embedded(folder))
    }

    /// The skills among these files, each with a path such as `refunds/SKILL.md`.
    pub fn files(files: impl IntoIterator<Item = (impl Into<String>, impl Into<Vec<u8>>)>) -> Self {
        let files = files.into_iter().map(|(path, bytes)| (path.into(), bytes.into()));
        Self::new(Source::Files(files.collect()))
    }

    /// Sets what stands before each path in a URI, such as `skill://acme`. The default is `skill://`.
    pub fn base(mut self, base: impl Into<String>) -> Self {
        self.base = base.into();
        if !self.base.ends_with('/') {
            self.base.push('/');
        }
        self
    }

    /// Leaves the skill at a path, such as `billing/refunds`, out of the lists. Whoever has its URI
    /// can still get and read it.
    pub fn unlisted(mut self, path: impl Into<String>) -> Self {
        self.unlisted.push(path.into());
        self
    }

    /// Logs each broken skill and serves the others. By default a broken one fails `build()`.
    pub fn skip_broken(mut self) -> Self {
        self.skip_broken = true;
        self
    }

    /// Sets the cache hint of entries and files. By default they are private and stale at once.
    pub fn cache(mut self, ttl: Duration, scope: CacheScope) -> Self {
        self.options.ttl = ttl;
        self.options.is_public = scope == CacheScope::Public;
        self
    }

    /// Sets the most entries on a page: 1,000 by default.
    pub fn page_size(mut self, entries: NonZeroUsize) -> Self {
        self.options.page_size = entries.get();
        self
    }

    fn load(self) -> Result<Service, SetupError> {
        check_base(&self.base)?;
        let tree = match self.source {
            Source::Folder(path) => Tree::of_folder(&path)?,
            Source::Embedded(folder) => Tree::of_embedded(folder)?,
            Source::Files(files) => Tree::of_files(files)?,
        };
        for (path, reason) in &tree.left_out {
            tracing::warn!("left out: {}", tree.fault(path, reason));
        }
        if let Some(path) = self.unlisted.iter().find(|path| !tree.is_skill(path)) {
            return Err(format!("{path:?} is to be unlisted, but no skill has that path").into());
        }
        let (catalog, faults) = Catalog::load(&tree, &self.base, &self.unlisted);
        if !faults.is_empty() && !self.skip_broken {
            return Err(faults.join("\n    ").into());
        }
        for fault in faults {
            tracing::warn!("not served: {fault}");
        }
        if catalog.skills.is_empty() {
            tracing::warn!(
                "there are no skills to serve: each needs a directory with a `SKILL.md`"
            );
        }
        Ok(Service::new(catalog, self.options))
    }
}

fn check_base(base: &str) -> Result<(), String> {
    let is_plain = |text: &str, marks: &str| {
        text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
    };
    let fits = base.split_once("://").is_some_and(|(scheme, prefix)| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && is_plain(scheme, "+-.")
            && is_plain(prefix, "-._~/%:@")
    });
    fits.then_some(()).ok_or_else(|| {
        format!("{base:?} cannot begin a URI; use a form such as `skill://` or `skill://acme`")
    })
}

impl Extension<Server> for Skills {
    const ID: &'static str = crate::ID;

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        let service = Arc::new(self.load()?);
        setup
            .advertise(SkillsCapability::new().with_directory_read())
            .require(Requirement::resources())
            .on_named_request(ListSkills::METHOD, with_state(service.clone(), Service::list))
            .on_named_request(GetSkill::METHOD, with_state(service.clone(), Service::get))
            .on_named_request(ReadDirectory::METHOD, with_state(service.clone(), Service::children))
            .mount(service::Files(service.clone()))
            .check(move |config| {
                let mut uris = config.entries(Kind::Resource).filter_map(|it| it["uri"].as_str());
                uris.find(|uri| service.has_file(uri)).map_or(Ok(()), |uri| {
                    Err(format!("the resource `{uri}` is also a skill's file; rename one").into())
                })
            });
        Ok(())
    }
}

/// [`Skills`] from a folder, as a configuration file gives it. `Skills::from` converts it.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SkillsConfig {
    /// See [`Skills::folder`].
    pub folder: PathBuf,
    /// See [`Skills::base`].
    pub base: Option<String>,
    /// See [`Skills::unlisted`].
    #[serde(default)]
    pub unlisted: Vec<String>,
    /// See [`Skills::skip_broken`].
    #[serde(default)]
    pub skip_broken: bool,
}

impl From<SkillsConfig> for Skills {
    fn from(SkillsConfig { folder, base, unlisted, skip_broken }: SkillsConfig) -> Self {
        let skills = Self { unlisted, skip_broken, ..Self::folder(folder) };
        base.into_iter().fold(skills, Self::base)
    }
}
