//! Rules for which callers may use which tools, prompts, resources and methods, with which
//! arguments, and which calls a person must approve. What is denied is not listed, and a request
//! for it fails as if it did not exist.
//!
//! It suits a server or proxy. On a client it hides parts of a server from the host. It is an
//! extension, since it works on both chains. It is not advertised.
//!
//! ```
//! use mcp_extend::Server;
//! use mcp_extend_middleware::access::{Access, Condition, Rule};
//!
//! let access = Access::deny_by_default()
//!     .rule(Rule::allow().scope("admin").tool("*"))
//!     .rule(Rule::deny().tool("read_file").argument("path", Condition::matches(["*/.env"])))
//!     .rule(Rule::allow().tool("read_file"))
//!     .rule(Rule::ask().tool("write_file").argument("path", Condition::under(["/srv/notes"])));
//! Server::builder("files", "1.0").extension(access).build()?;
//! # Ok::<(), mcp_extend::BuildError>(())
//! ```
//!
//! The first rule that matches decides. In a pattern, `*` stands for any text, slashes included.
//! Where servers differ on what a name, URI or argument means, as with `WRITE_FILE` or a relative
//! path, a rule that denies matches and one that allows does not.
//!
//! A rule that can have no effect, or is written as a regular expression, fails the build. A
//! pattern that matches nothing in the server's list is logged as a warning.
//!
//! # What is covered
//!
//! | Where | What happens to the denied |
//! | --- | --- |
//! | `name` in a `tools/…` or `prompts/…` request; `tool`, `toolName`, `promptName`, `uri` and `uris` in any request; a completion's `ref` | The request fails. |
//! | A request from server to client | It fails. Inside `input_required` or a task, the client's request fails. |
//! | `resourceSubscriptions` in a listen filter | It is left out, and so not acknowledged. |
//! | Lists called `tools` or `prompts`, and list items with a `uri` or `uriTemplate`, anywhere in a result or notification | The item is left out. |
//! | Resource links and embedded resources, also in a request for sampling, and the contents of a read | A notice takes their place. If nothing else is left, or the notices would add more than a quarter and 16 KiB, the result is an error. With no rule on resources, an allowed call's result is left whole. |
//! | Completions of a resource template | Values that would expand to a denied URI are left out. |
//! | A notification with a `uri`, or whose method a rule denies | It is dropped. |
//!
//! These go by shape, so they hold for extensions' methods such as `skills/get`, `groups/get` and
//! `resources/directory/read`, and for subrequests. Any other method needs a [`Rule::method`]
//! under [`deny_by_default`](Access::deny_by_default). Where rules depend on the caller, results
//! become `cacheScope: "private"`.
//!
//! [`Rule::resource`] is for resources. A tool that reads files is limited by [`Rule::argument`].
//!
//! # URIs
//!
//! Spellings that reach the same file get the same answer: percent-encoded, with `\` for `/`, with
//! empty, `.` and `..` segments, `localhost`, a default port, another case in the scheme or host,
//! another Unicode normalization, or by way of a [link](Access::follow_links). `dir/*` also matches
//! `dir`. Once a rule names resources, a URI on which servers disagree is denied: one with a
//! control code, or a `..` that is disguised, leaves its root, or is in a scheme of the server's own.
//!
//! # Order
//!
//! Requests are checked twice: where the extension is added (`mcp-extend/access#outer`), and
//! innermost (`#inner`), so a layer that renames or edits a call cannot carry it past the rules or
//! an approval. If a layer further out answers by itself, as a cache does, the outermost `#answers`
//! applies the rules to that answer. What the server sends passes `#messages`, on the other chain.

mod approval;
mod condition;
mod filter;
mod layers;
mod lint;
mod path;
mod pattern;
mod request;
mod rewrite;
mod rule;
mod tickets;
mod unmatched;
mod uri;
mod view;

use std::sync::{Arc, Mutex, atomic::Ordering};

use mcp_extend::{
    Client, Config, Error, Extension, Kind, Layer, Payload, Server, Setup, SetupError,
};

use self::{
    approval::Approvals,
    layers::{Answers, Guard, Messages, Shared},
    path::Links,
    rule::Effect,
    tickets::{Ledger, Tickets},
    unmatched::Unmatched,
    view::Policy,
};
pub use self::{condition::Condition, rule::Rule, tickets::ApprovalRecord};

const ID: &str = "mcp-extend/access";

/// The extension. See the [module](self).
#[derive(Debug, Clone)]
#[must_use]
pub struct Access {
    policy: Policy,
    record: Option<ApprovalRecord>,
    ledger: Option<Ledger>,
}

impl Access {
    /// Allows the tools, prompts, resources and methods that no rule matches.
    pub fn allow_by_default() -> Self {
        Self::new(true)
    }

    /// Denies the tools, prompts and resources that no rule matches, and the methods whose content
    /// the rules cannot judge: all but those of the protocol, Tasks, Skills and Groups.
    pub fn deny_by_default() -> Self {
        Self::new(false)
    }

    fn new(allows_rest: bool) -> Self {
        let policy = Policy { rules: Vec::new(), allows_rest, links: Links::Follow };
        Self { policy, record: None, ledger: None }
    }

    /// Adds a rule, after those so far.
    pub fn rule(mut self, rule: Rule) -> Self {
        self.policy.rules.push(rule);
        self
    }

    /// Whether the paths and `file:` URIs in a request are also judged by where this machine's
    /// symbolic links lead, on Unix. On by default; turn it off if the files are somewhere else.
    pub fn follow_links(mut self, follow: bool) -> Self {
        self.policy.links = if follow { Links::Follow } else { Links::Ignore };
        self
    }

    /// Lets replicas honour each other's approvals. Without it, an approval counts only in the
    /// process that asked for it.
    ///
    /// `spend` must record the id in a store that all replicas share, and give `true` only if it
    /// was not there. Keep ids for the [`state_lifetime`](mcp_extend::Limits::state_lifetime).
    pub fn spend_approvals_with<F>(
        mut self,
        spend: impl Fn(String) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<bool, Error>> + Send + 'static,
    {
        self.ledger = Some(Ledger(Arc::new(move |id| Box::pin(spend(id)))));
        self
    }

    /// Shares `record` with the rules that these replace, so that a question which those asked can
    /// still be answered, once.
    pub fn keep_approvals_in(mut self, record: &ApprovalRecord) -> Self {
        self.record = Some(record.clone());
        self
    }

    /// Describes each pattern and argument name of the rules that fits none of `entries`, which are
    /// all that a server lists.
    pub fn unmatched(&self, entries: &[(Kind, Payload)]) -> Vec<String> {
        let rules = &self.policy.rules;
        let mut unmatched = Unmatched::new(rules);
        for (kind, entry) in entries {
            unmatched.see(rules, *kind, entry);
        }
        Kind::all().flat_map(|kind| unmatched.end(rules, kind)).collect()
    }

    fn checked(self) -> Result<Arc<Shared>, SetupError> {
        let Self { policy, record, ledger } = self;
        let tickets = Tickets::new(record.unwrap_or_default(), ledger);
        policy.check()?;
        let unmatched = Mutex::new(Unmatched::new(&policy.rules));
        let approvals = Approvals::new(tickets);
        Ok(Arc::new(Shared { policy, approvals, unmatched, has_layers_outside: true.into() }))
    }
}

/// Spares calls the work of `#answers` where no other layer of its `chain` comes before `#outer`.
fn note_order(
    shared: Arc<Shared>,
    chain: fn(&Config) -> &[String],
) -> impl FnOnce(&Config) -> Result<(), SetupError> {
    move |config| {
        let pair = ["answers", "outer"].map(|name| format!("{ID}#{name}"));
        let is_adjacent = chain(config).windows(2).any(|names| names == pair);
        shared.has_layers_outside.store(!is_adjacent, Ordering::Relaxed);
        Ok(())
    }
}

impl Extension<Server> for Access {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        let shared = self.checked()?;
        setup
            .check(note_order(shared.clone(), Config::receiving))
            .receiving("answers", Layer::new(Answers(shared.clone())).outermost())
            .receiving("outer", Guard(shared.clone()))
            .receiving("inner", Layer::new(Guard(shared.clone())).last())
            .sending("messages", Messages(shared));
        Ok(())
    }
}

impl Extension<Client> for Access {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Client>) -> Result<(), SetupError> {
        if self.policy.rules.iter().any(|rule| rule.effect == Effect::Ask) {
            return Err(
                "a rule that asks needs a server or proxy; a client asks its own user".into()
            );
        }
        let shared = self.checked()?;
        setup
            .check(note_order(shared.clone(), Config::sending))
            .sending("answers", Layer::new(Answers(shared.clone())).outermost())
            .sending("outer", Guard(shared.clone()))
            .sending("inner", Layer::new(Guard(shared.clone())).last())
            .receiving("messages", Messages(shared));
        Ok(())
    }
}
