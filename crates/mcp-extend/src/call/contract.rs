//! What a method's results must look like, and who may send it.

use crate::{
    base::{Error, Payload, key},
    call::{Reply, Rules},
    protocol::{Revision, Side, core, input},
};

/// Whether a result decodes as some type.
pub(crate) type Check = fn(&Payload) -> Result<(), Error>;

#[derive(Default)]
pub(crate) struct Contract {
    pub(crate) core: Option<&'static core::Spec>,
    /// The result type of the handler of a custom request.
    pub(crate) result: Option<Check>,
    pub(crate) rules: Rules,
    /// Each further `resultType`, with the extension that the peer must have advertised.
    pub(crate) result_types: Vec<(String, String)>,
    /// Extensions that providers advertise. We cannot know which result types they add.
    pub(crate) foreign_extensions: Vec<String>,
}

impl Contract {
    /// Whether `sender` may send the method under `revision`, as a request or as a notification.
    pub(crate) fn allows(&self, sender: Side, revision: Revision, is_request: bool) -> bool {
        let fits = |spec: &core::Spec| {
            spec.is_request() == is_request && spec.is_sent_by(sender, revision)
        };
        self.core.is_none_or(fits) && self.rules.revisions.contains(revision)
    }

    /// Checks a result that a layer or provider made. `expected` is the caller's type for it.
    pub(crate) fn check<M>(&self, reply: &Reply<M>, expected: Option<Check>) -> Result<(), String> {
        if !reply.is_object() || !(reply.meta().is_null() || reply.meta().is_object()) {
            return Err("a result and its `_meta` must be objects".to_owned());
        }
        if !reply.is_complete()
            || reply.get(&key::RESULT_TYPE).is_some_and(|name| !name.is_string())
        {
            return self.check_result_type(reply);
        }
        match (self.core, expected.or(self.result)) {
            (Some(spec), _) => spec.check(reply),
            (None, Some(check)) => check(reply).map_err(|error| error.to_string()),
            (None, None) => Ok(()),
        }
    }

    pub(crate) fn check_result_type(&self, result: &Payload) -> Result<(), String> {
        let name = &result[&*key::RESULT_TYPE];
        match name.as_str().as_deref() {
            Some("input_required")
                if self.core.is_some_and(|spec| core::takes_input(spec.method)) =>
            {
                input::check_result(result)
            }
            Some(name)
                if name != "input_required" && self.extensions_behind(name).next().is_some() =>
            {
                Ok(())
            }
            _ => Err(format!("the method has no `resultType` {name}")),
        }
    }

    /// The extensions of which any one makes `result_type` valid.
    pub(crate) fn extensions_behind<'a>(
        &'a self,
        result_type: &'a str,
    ) -> impl Iterator<Item = &'a String> {
        let declared = self
            .result_types
            .iter()
            .find(|(name, _)| name == result_type)
            .map(|(_, extension)| extension);
        declared
            .into_iter()
            .chain(self.foreign_extensions.iter().filter(move |_| declared.is_none()))
    }
}
