//! The `Mcp-*` headers of a stateless request, computed after the sending chain.

use std::{collections::HashMap, sync::Mutex};

use http::{HeaderMap, HeaderValue};

use crate::{
    base::{Error, Payload, lock},
    call::Context,
    protocol::{
        Kind,
        headers::{self, Mirror},
        method::CallTool,
    },
};

/// The mirrored arguments of the tools that were listed, for those that have any.
#[derive(Default)]
pub(super) struct Mirrors(Mutex<HashMap<String, Vec<Mirror>>>);

impl Mirrors {
    /// Takes note of a page of tools, and takes out those whose annotations are invalid.
    pub(super) fn learn(&self, page: &mut Payload) {
        let key = Kind::Tool.list_key();
        let mut known = lock(&self.0);
        if known.is_empty() && !headers::is_annotated(&page[key]) {
            return;
        }
        page.get_mut(key).and_then(Payload::items_mut).into_iter().for_each(|tools| {
            tools.retain(|tool| {
                let name = tool["name"].as_str().unwrap_or_default();
                known.remove(&*name);
                let mirrors = Mirror::all(&tool["inputSchema"])
                    .inspect_err(|cause| tracing::warn!(tool = ?name, "left out a tool: {cause}"));
                mirrors
                    .map(|mirrors| {
                        known.extend((!mirrors.is_empty()).then(|| (name.into(), mirrors)))
                    })
                    .is_ok()
            });
        });
    }

    pub(super) fn write(&self, cx: &Context, out: &mut HeaderMap) -> Result<(), Error> {
        let contract = cx.endpoint().contract(cx.revision(), cx.method());
        let method = match contract.core {
            Some(core) => HeaderValue::from_static(core.method),
            None => HeaderValue::from_str(cx.method()).map_err(|_| {
                Error::not_allowed("over HTTP a method's name must fit in a header")
            })?,
        };
        out.insert(&headers::METHOD, method);
        let rules = &contract.rules;
        let mut put = |name: &http::HeaderName, value: &Payload| {
            if let Some(text) = headers::text_of(value) {
                out.insert(name, headers::encode(&text));
            }
        };
        rules.name_param.iter().for_each(|param| put(&headers::NAME, &cx.params()[param.as_str()]));

        let mut put_all = |mirrors: &[Mirror]| {
            mirrors
                .iter()
                .for_each(|mirror| put(&mirror.header, mirror.value(&cx.params()["arguments"])))
        };
        if let Some(tool) = cx.params()["name"].as_str().filter(|_| cx.is::<CallTool>()) {
            lock(&self.0).get(&*tool).into_iter().for_each(|mirrors| put_all(mirrors));
        } else if let Some(schema) = rules.schema_of.as_ref().and_then(|schema_of| schema_of(cx)) {
            put_all(&Mirror::all(&schema).map_err(Error::invalid)?);
        }
        Ok(())
    }
}
