//! What an extension may add to the protocol's contracts, beyond payloads.

use std::{fmt, ops::RangeBounds, sync::Arc};

use crate::{
    base::{Error, Payload},
    call::Context,
    protocol::{
        Request, Revision, Revisions,
        headers::Mirror,
        method::{CallTool, GetPrompt, Listen, ReadResource},
    },
};

type SchemaOf = Arc<dyn Fn(&Context) -> Option<Payload> + Send + Sync>;

/// What transports and revisions must know about a custom method. See [`Setup::rules`](crate::Setup::rules).
#[derive(Clone)]
#[must_use]
#[cfg_attr(not(any(feature = "http-client", feature = "http-server")), allow(dead_code))]
pub struct Rules {
    pub(crate) long_lived: bool,
    pub(crate) while_draining: bool,
    pub(crate) name_param: Option<String>,
    pub(crate) schema_of: Option<SchemaOf>,
    pub(crate) revisions: Revisions,
}

impl Rules {
    /// The rules of an ordinary method.
    pub fn new() -> Self {
        Self {
            long_lived: false,
            while_draining: false,
            name_param: None,
            schema_of: None,
            revisions: Revisions::ALL,
        }
    }

    /// The request stays open to stream notifications. It has no default timeout, counts among the
    /// [streams](crate::Limits::streams) and not the calls, and each of its messages carries its id
    /// as the subscription id.
    pub fn long_lived(mut self) -> Self {
        self.long_lived = true;
        self
    }

    /// The request is still served after a shutdown has begun, until the calls in flight have ended.
    /// This is for a method that reads or ends work which is under way.
    pub fn while_draining(mut self) -> Self {
        self.while_draining = true;
        self
    }

    /// Over HTTP this param is mirrored in `Mcp-Name`: written by the client, checked by the server.
    pub fn name_header(mut self, param: &str) -> Self {
        self.name_param = Some(param.to_owned());
        self
    }

    /// Over HTTP the `arguments` param is mirrored in `Mcp-Param-*` headers, as a tool's is.
    /// `schema_of` finds the input schema, with its `x-mcp-header` annotations, for a call.
    pub fn param_headers(
        mut self,
        schema_of: impl Fn(&Context) -> Option<Payload> + Send + Sync + 'static,
    ) -> Self {
        self.schema_of = Some(Arc::new(schema_of));
        self
    }

    /// Checks the `x-mcp-header` annotations of a schema for [`param_headers`](Self::param_headers).
    pub fn check_param_headers(schema: &Payload) -> Result<(), Error> {
        Mirror::all(schema).map(drop).map_err(Error::invalid)
    }

    /// The method exists only in these protocol versions.
    pub fn revisions(mut self, revisions: impl RangeBounds<Revision>) -> Self {
        self.revisions = Revisions::within(revisions);
        self
    }

    pub(crate) fn of_core(method: &str) -> Self {
        match method {
            CallTool::METHOD | GetPrompt::METHOD => Self::new().name_header("name"),
            ReadResource::METHOD => Self::new().name_header("uri"),
            Listen::METHOD => Self::new().long_lived(),
            _ => Self::new(),
        }
    }
}

impl Default for Rules {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rules")
            .field("long_lived", &self.long_lived)
            .field("name_header", &self.name_param)
            .finish_non_exhaustive()
    }
}
