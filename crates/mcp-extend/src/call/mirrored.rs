//! The check of a tool call's `Mcp-Param-*` headers, for whoever knows the tool's schema.

use std::borrow::Cow;

use crate::{
    base::{Error, Payload},
    call::Context,
    protocol::{
        headers::{self, Mirror},
        method::CallTool,
    },
};

impl Context {
    /// The tool's name as it arrived, if this is a call whose headers mirror its arguments.
    pub(crate) fn mirrored_tool(&self) -> Option<Cow<'_, str>> {
        let has_headers = self.http().is_some() && !self.revision().has_handshake();
        let is_mirrored = has_headers && self.is::<CallTool>() && !self.is_subrequest();
        self.exchange().received().filter(|_| is_mirrored)?.subject.as_str()
    }

    /// Checks the headers against the arguments as they arrived, by the tool's definition.
    pub(crate) fn check_mirrored_arguments(&self, tool: &Payload) -> Result<(), Error> {
        match headers::is_annotated(tool) {
            true => self.check_mirrors(&Mirror::all(&tool["inputSchema"]).unwrap_or_default()),
            false => Ok(()),
        }
    }

    pub(crate) fn check_mirrors(&self, mirrors: &[Mirror]) -> Result<(), Error> {
        let (Some(http), Some(request)) = (self.http(), self.exchange().received()) else {
            return Ok(());
        };
        headers::mirrors_arguments(&http.headers, mirrors, &request.arguments)
    }
}
