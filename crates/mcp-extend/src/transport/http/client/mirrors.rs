//! The `Mcp-*` headers of a stateless request, computed after the sending chain.

use std::{borrow::Cow, collections::HashMap, sync::Mutex};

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
        let Some(tools) = page.get_mut(key).and_then(Payload::items_mut) else { return };
        tools.retain(|tool| {
            let name = tool["name"].as_str().unwrap_or_default();
            known.remove(&*name);
            match Mirror::all(&tool["inputSchema"]) {
                Ok(mirrors) if mirrors.is_empty() => true,
                Ok(mirrors) => {
                    known.insert(name.into(), mirrors);
                    true
                }
                Err(cause) => {
                    tracing::warn!(tool = ?name, "left out a tool: {cause}");
                    false
                }
            }
        });
    }

    /// Whether the tool that `cx` calls is known to mirror an argument.
    pub(super) fn has_any_for(&self, cx: &Context) -> bool {
        cx.params()["name"].as_str().is_some_and(|tool| lock(&self.0).contains_key(&*tool))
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
            if let Some(text) = plain_integer(value).or_else(|| headers::text_of(value)) {
                out.insert(name, headers::encode(&text));
            }
        };
        if let Some(param) = &rules.name_param {
            put(&headers::NAME, &cx.params()[param.as_str()]);
        }

        let mut put_all = |mirrors: &[Mirror]| {
            for mirror in mirrors {
                put(&mirror.header, mirror.value(&cx.params()["arguments"]));
            }
        };
        if let Some(tool) = cx.params()["name"].as_str().filter(|_| cx.is::<CallTool>()) {
            if let Some(mirrors) = lock(&self.0).get(&*tool) {
                put_all(mirrors);
            }
        } else if let Some(schema) = rules.schema_of.as_ref().and_then(|schema_of| schema_of(cx)) {
            put_all(&Mirror::all(&schema).map_err(Error::invalid)?);
        }
        Ok(())
    }
}

/// An integer that JSON spells as `42.0` or `1e3`, in the plain decimals that a header must have.
fn plain_integer(value: &Payload) -> Option<Cow<'_, str>> {
    let number = value.as_f64()?;
    let is_exact = number.fract() == 0.0 && number.abs() < 2_f64.powi(53);
    is_exact.then(|| (number as i64).to_string().into())
}
