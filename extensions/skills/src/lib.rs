#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod document;
mod entry;
mod host;
mod server;
mod yaml;

use mcp_extend::{Request, model};

pub use self::{
    entry::{MAX_BYTES, MAX_FILES},
    host::{
        Approval, Listing, LoadedSkill, RemoteSkill, SkillError, SkillFile, SkillId, SkillSource,
        SkillsClient, SkillsHost,
    },
    server::{Skills, SkillsConfig},
};

/// The extension's identifier.
pub const ID: &str = model::SKILLS_EXTENSION_ID;

/// In the `_meta` of `skills/list`: this host takes names in any script.
const ANY_NAME: &str = "mcp-extend/any-skill-name";

/// `skills/list`
#[derive(Debug)]
pub enum ListSkills {}

impl Request for ListSkills {
    const METHOD: &'static str = "skills/list";
    type Params = model::PaginatedRequestParams;
    type Result = model::ListSkillsResult;
}

/// `skills/get`
#[derive(Debug)]
pub enum GetSkill {}

impl Request for GetSkill {
    const METHOD: &'static str = "skills/get";
    type Params = model::GetSkillRequestParams;
    type Result = model::GetSkillResult;
}

/// `resources/directory/read`
#[derive(Debug)]
pub enum ReadDirectory {}

impl Request for ReadDirectory {
    const METHOD: &'static str = "resources/directory/read";
    type Params = model::ReadResourceDirectoryRequestParams;
    type Result = model::ReadResourceDirectoryResult;
}
