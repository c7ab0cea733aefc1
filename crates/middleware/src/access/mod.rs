//! Rules for which callers may use which tools, prompts and resources. What is denied is not
//! listed, and a request for it fails as if it did not exist.
//!
//! It suits a server or proxy. On a client it hides parts of a server from the host. It is an
//! extension, since it works on both chains. It is not advertised.
//!
//! ```
//! use mcp_extend::Server;
//! use mcp_extend_middleware::access::{Access, Rule};
//!
//! let access = Access::allow_by_default()
//!     .rule(Rule::allow().caller("admin").tool("*"))
//!     .rule(Rule::deny().tool("delete_*").resource("file:///etc/*"));
//! Server::builder("files", "1.0").extension(access).build()?;
//! # Ok::<(), mcp_extend::BuildError>(())
//! ```
//!
//! The first rule that matches decides. In a pattern, `*` stands for any text, slashes included. A
//! rule that denies ignores case; one that allows does not.
//!
//! # What is covered
//!
//! | Where | What happens to the denied |
//! | --- | --- |
//! | `name` in a `tools/…` or `prompts/…` request; `tool`, `toolName`, `promptName`, `uri` and `uris` in any request; a completion's `ref` | The request fails. |
//! | `resourceSubscriptions` in a listen filter | It is left out, and so not acknowledged. |
//! | Lists called `tools` or `prompts`, and list items with a `uri` or `uriTemplate`, anywhere in a result or notification | The item is left out. That includes resource links and embedded resources. |
//! | Completions of a resource template | Values that would expand to a denied URI are left out. |
//! | A notification with a `uri` | It is dropped. |
//!
//! These go by shape, so they hold for extensions' methods such as `skills/get`, `groups/get` and
//! `resources/directory/read`, and for subrequests. Another method may name things in some other way,
//! or in free text, so under [`deny_by_default`](Access::deny_by_default) it needs a [`Rule::method`].
//! Where rules name callers, results become `cacheScope: "private"`.
//!
//! A tool's arguments, text and structured content are its own business: denying `file:///etc/*`
//! does not stop a tool that reads files.
//!
//! # URIs
//!
//! A URI is denied if any usual reading of it is: percent-decoded, with `\` for `/`, without empty
//! and `.` segments, query, fragment, credentials, default port or a `file:` URI's host. Once
//! resources are restricted, a URI with a `..` segment or a control code is always denied. `dir/*`
//! also matches `dir`. Aliases that only the server knows, such as symbolic links, cannot be seen
//! from here, so prefer [`deny_by_default`](Access::deny_by_default).
//!
//! # Order
//!
//! Requests are checked twice: where the extension is added (`mcp-extend/access#outer`), and
//! innermost (`#inner`), so a layer that renames a call cannot carry it past the rules. Add it
//! before layers that answer by themselves. Notifications pass `#messages`, on the other chain.

mod filter;
mod rule;
mod uri;

use std::sync::Arc;

use mcp_extend::{
    Call, Client, Error, Extension, Kind, Layer, Middleware, Next, Reply, Server, Setup,
    SetupError,
    method::{Complete, Listen, ReadResource},
};

pub use self::rule::Rule;
use self::rule::View;

const ID: &str = "mcp-extend/access";

/// The extension. See the [module](self).
#[derive(Debug, Clone)]
#[must_use]
pub struct Access {
    rules: Vec<Rule>,
    allows_rest: bool,
}

impl Access {
    /// Allows the tools, prompts, resources and methods that no rule matches.
    pub fn allow_by_default() -> Self {
        Self { rules: Vec::new(), allows_rest: true }
    }

    /// Denies the tools, prompts and resources that no rule matches, and the methods whose content
    /// the rules cannot judge: all but those of the protocol, Tasks, Skills and Groups.
    pub fn deny_by_default() -> Self {
        Self { rules: Vec::new(), allows_rest: false }
    }

    /// Adds a rule, after those so far. One that names nothing to allow or deny fails the build.
    pub fn rule(mut self, rule: Rule) -> Self {
        self.rules.push(rule);
        self
    }

    fn checked(self) -> Result<Arc<Self>, SetupError> {
        for (number, rule) in (1..).zip(&self.rules) {
            rule.check().map_err(|cause| format!("access rule {number} {cause}"))?;
        }
        Ok(Arc::new(self))
    }
}

impl Extension<Server> for Access {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        let access = self.checked()?;
        setup
            .receiving("outer", Guard(access.clone()))
            .receiving("inner", Layer::new(Guard(access.clone())).last())
            .sending("messages", Messages(access));
        Ok(())
    }
}

impl Extension<Client> for Access {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Client>) -> Result<(), SetupError> {
        let access = self.checked()?;
        setup
            .sending("outer", Guard(access.clone()))
            .sending("inner", Layer::new(Guard(access.clone())).last())
            .receiving("messages", Messages(access));
        Ok(())
    }
}

/// Stands around what the client sends.
struct Guard(Arc<Access>);

impl Middleware for Guard {
    async fn call(&self, mut call: Call, next: Next) -> Result<Reply, Error> {
        let view = View::new(&self.0, call.caller());
        view.check_request(&call)?;
        if call.is::<Listen>() {
            view.narrow_listen(call.params_mut());
        }
        // The sending chain of a mounted server does not run.
        if call.is_mounted() {
            let (access, caller) = (self.0.clone(), call.caller().cloned());
            call.on_message(move |mut message, stream| {
                let passes = View::new(&access, caller.as_ref()).screen(message.params_mut());
                async move { if passes { stream.send(message).await } else { Ok(()) } }
            });
        }
        let completion = call.is::<Complete>().then(|| call.params().clone());
        let gets_hint = Kind::listed_by(call.method()).is_some() || call.is::<ReadResource>();

        let mut reply = next.run(call).await?;
        view.hide(reply.payload_mut());
        if let Some(params) = completion {
            view.hide_completions(&params, reply.payload_mut());
        }
        let has_hint = reply.get("cacheScope").is_some() || (gets_hint && reply.is_complete());
        if has_hint && self.0.rules.iter().any(Rule::names_callers) {
            reply.payload_mut().set("cacheScope", "private");
        }
        Ok(reply)
    }
}

/// Stands around what the server sends.
struct Messages(Arc<Access>);

impl Middleware for Messages {
    async fn call(&self, mut call: Call, next: Next) -> Result<Reply, Error> {
        if call.is_notification() && !View::new(&self.0, call.caller()).screen(call.params_mut()) {
            return Ok(Reply::empty());
        }
        next.run(call).await
    }
}
