//! Answers requests from the catalog. Nothing here reads a file, or encodes an entry.

use std::{ops::Bound, sync::Arc};

use mcp_extend::{
    Call, Context, Error, Kind, Manifest, Payload, Provider, Reply, Request, Revision,
    method::{ListResources, ReadResource},
    model::{GetSkillRequestParams, PaginatedRequestParams, ReadResourceDirectoryRequestParams},
};

use super::{
    Options,
    catalog::{Catalog, Entries},
};
use crate::ANY_NAME;

/// A page ends once it is this large, since a thousand full manifests would not fit a message.
const PAGE_BYTES: usize = 4 << 20;

/// A cursor is this and the last URI of its page, so it holds across restarts and replicas.
const AFTER: &str = "after:";

pub(super) struct Service {
    catalog: Catalog,
    options: Options,
}

impl Service {
    pub(super) fn new(catalog: Catalog, options: Options) -> Self {
        Self { catalog, options }
    }

    pub(super) fn has_file(&self, uri: &str) -> bool {
        self.catalog.contents.contains_key(uri)
    }

    pub(super) async fn list(
        self: Arc<Self>,
        params: PaginatedRequestParams,
        cx: Context,
    ) -> Result<Payload, Error> {
        let Catalog { listed, listed_in_ascii, .. } = &self.catalog;
        let takes_any_name = cx.meta()[ANY_NAME].as_bool() == Some(true);
        let skills = if takes_any_name { listed } else { listed_in_ascii };
        self.page("skills", skills, params.cursor.as_deref(), &cx)
    }

    pub(super) async fn get(
        self: Arc<Self>,
        GetSkillRequestParams { uri, .. }: GetSkillRequestParams,
        cx: Context,
    ) -> Result<Payload, Error> {
        let skill = self.catalog.skills.get(&uri);
        let skill = skill.ok_or_else(|| Error::invalid_params(format!("Unknown skill: {uri}")))?;
        Ok(self.result(&cx).with("skill", skill.clone()))
    }

    pub(super) async fn children(
        self: Arc<Self>,
        ReadResourceDirectoryRequestParams { uri, cursor, .. }: ReadResourceDirectoryRequestParams,
        cx: Context,
    ) -> Result<Payload, Error> {
        match self.catalog.directories.get(&uri) {
            Some(children) => self.page("resources", children, cursor.as_deref(), &cx),
            None => Err(Error::invalid_params(format!("Not a directory: {uri}"))),
        }
    }

    /// What every result starts from: the cache hint, where the revision has one.
    fn result(&self, cx: &Context) -> Payload {
        let Options { ttl, is_public, .. } = self.options;
        if cx.revision().has_handshake() {
            return Payload::object();
        }
        Payload::object()
            .with("ttlMs", u64::try_from(ttl.as_millis()).unwrap_or(u64::MAX))
            .with("cacheScope", if is_public { "public" } else { "private" })
    }

    fn page(
        &self,
        key: &str,
        entries: &Entries,
        cursor: Option<&str>,
        cx: &Context,
    ) -> Result<Payload, Error> {
        let start = match cursor.map(|cursor| cursor.strip_prefix(AFTER)) {
            None => Bound::Unbounded,
            Some(Some(uri)) => Bound::Excluded(uri),
            Some(None) => return Err(Error::invalid_params("Invalid cursor")),
        };
        let mut rest = entries.range::<str, _>((start, Bound::Unbounded)).peekable();
        let (mut result, mut page, mut bytes) = (self.result(cx), Vec::new(), 0);
        while let Some((uri, entry)) = rest.next() {
            bytes += entry.json_len();
            page.push(entry.clone());
            let is_full = page.len() == self.options.page_size || bytes >= PAGE_BYTES;
            if is_full && rest.peek().is_some() {
                result.set("nextCursor", format!("{AFTER}{uri}"));
                break;
            }
        }
        Ok(result.with(key, page))
    }
}

/// The skills' files as resources, beside the application's own.
pub(super) struct Files(pub(super) Arc<Service>);

impl Provider for Files {
    fn manifest(&self, _: Revision) -> Option<Manifest> {
        Some(Manifest::new("skills", Payload::object().with("resources", Payload::object())))
    }

    async fn call(&self, call: Call) -> Result<Reply, Error> {
        let Self(service) = self;
        let param = |name: &str| call.params()[name].as_str();
        let result = match call.method() {
            ListResources::METHOD => {
                let cursor = param("cursor");
                Some(service.page(
                    "resources",
                    &service.catalog.resources,
                    cursor.as_deref(),
                    &call,
                )?)
            }
            ReadResource::METHOD => param("uri")
                .and_then(|uri| service.catalog.contents.get(&*uri))
                .map(|contents| service.result(&call).with("contents", vec![contents.clone()])),
            _ => None,
        };
        // Declining an unknown URI leaves the answer to whoever else has resources.
        result.map(Reply::from).ok_or_else(|| Error::method_not_found(call.method()))
    }

    async fn find(&self, kind: Kind, id: &str, _: &Context) -> Result<Option<Payload>, Error> {
        Ok(self.0.catalog.resources.get(id).filter(|_| kind == Kind::Resource).cloned())
    }
}
