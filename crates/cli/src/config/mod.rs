//! The proxy's configuration file.

mod access;
mod audit;
mod auth;
mod extensions;
mod library_limits;
mod limits;
mod policy;
mod redact;
mod schema;
mod source;
mod telemetry;
mod upstreams;
mod validate;

use std::{
    cell::RefCell,
    collections::BTreeMap,
    num::{NonZeroU64, NonZeroUsize},
    path::{Path, PathBuf},
};

use anyhow::Context;
use mcp_extend::{
    Builder, Call, Caller, Error, Manifest, Payload, Provider, Reply, Revision, Server,
};
use mcp_extend_middleware::{
    access::ApprovalRecord, audit::Audit, concurrency_limit::ConcurrencyLimit,
    rate_limit::RateLimit, validate::TaskRecord,
};
use mcp_extend_tasks::Storage;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use toml::Spanned;

use self::{
    library_limits::LibraryLimits,
    source::{Source, Table},
};
pub(crate) use self::{schema::schema, upstreams::NamedUpstream};
use crate::{target::secret, terminal::LogPolicy};

/// The variables that hold the credentials of the proxy's own exporters.
const TELEMETRY_SECRETS: [&str; 3] = [
    "OTEL_EXPORTER_OTLP_HEADERS",
    "OTEL_EXPORTER_OTLP_METRICS_HEADERS",
    "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
];

#[derive(Default)]
pub(crate) struct Config {
    pub(crate) upstream: Upstream,
    pub(crate) limits: LibraryLimits,
    pub(crate) http: Http,
    /// The environment variables that hold credentials, which no child inherits.
    pub(crate) secrets: Vec<String>,
    pub(crate) upstreams: Vec<NamedUpstream>,
    pub(crate) task_owners: Option<Storage>,
    /// The audit logs that its layers have opened.
    pub(crate) audits: RefCell<Vec<Audit>>,
    pub(crate) lasting: Lasting,
    layers: Vec<Layer>,
    source: Source,
}

/// What the layers know, which a reload hands on to those that replace them.
#[derive(Clone, Default)]
pub(crate) struct Lasting {
    approvals: ApprovalRecord,
    tasks: TaskRecord,
    rate_limits: limits::InForce<RateLimit>,
    concurrency_limits: limits::InForce<ConcurrencyLimit>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Upstream {
    pub(crate) max_sessions: Option<NonZeroUsize>,
    pub(crate) bridge_extensions: Vec<String>,
    pub(crate) handshake_only: bool,
    pub(crate) always_translate: bool,
    /// How long an opening or a list waits for one of several upstreams.
    pub(crate) wait_ms: Option<limits::Millis>,
    pub(crate) limits: LibraryLimits,
    /// Where the owners of the upstream's own tasks are kept: an SQLite file, or a PostgreSQL URL.
    /// The default is a file in the user's state folder.
    #[schemars(with = "Option<String>")]
    task_owners: Option<Spanned<String>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Http {
    pub(crate) allow_hosts: Vec<String>,
    pub(crate) allow_origins: Vec<String>,
    pub(crate) session_timeout_ms: Option<NonZeroU64>,
    pub(crate) read_timeout_ms: Option<NonZeroU64>,
    pub(crate) keep_alive_ms: Option<NonZeroU64>,
    pub(crate) max_connections: Option<NonZeroUsize>,
    pub(crate) max_sessions: Option<NonZeroUsize>,
    /// With `false`, handshake clients get no session, so that any replica can take any request.
    pub(crate) sessions: Option<bool>,
    /// The callers who may read `/metrics`. Where callers are authenticated, no others may.
    #[schemars(with = "Option<Vec<String>>")]
    pub(crate) metrics_callers: Option<Vec<Spanned<String>>>,
    /// Each with its token.
    #[serde(skip)]
    pub(crate) callers: Vec<(Caller, String)>,
    /// From `[auth]`, with its place in the file.
    #[serde(skip)]
    pub(crate) auth: Option<Spanned<mcp_extend_auth::Auth>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Root {
    upstream: Upstream,
    limits: LibraryLimits,
    http: Http,
    /// For each caller, the environment variable that holds its token.
    #[schemars(with = "BTreeMap<String, String>")]
    callers: BTreeMap<String, Spanned<String>>,
    #[schemars(with = "Option<auth::Auth>")]
    auth: Option<Spanned<auth::Auth>>,
    #[schemars(with = "BTreeMap<String, upstreams::Settings>")]
    upstreams: BTreeMap<String, Spanned<upstreams::Settings>>,
}

/// The value of a layer's `use`.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Access,
    Audit,
    Cache,
    ConcurrencyLimit,
    Interceptors,
    Metrics,
    Pins,
    RateLimit,
    Redact,
    Retry,
    SizeLimit,
    Skills,
    Tasks,
    Timeout,
    Trace,
    Validate,
}

/// The settings of one kind of layer.
trait Section {
    fn add(&self, server: Builder<Server>, place: &Place<'_>) -> anyhow::Result<Builder<Server>>;

    /// The environment variables that hold its credentials.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }

    /// The environment variables that hold the upstream's secrets, which no other child inherits.
    fn upstream_secrets(&self) -> &[String] {
        &[]
    }

    /// Says what it asks of standard error.
    fn guard_log(&self, _: &mut LogPolicy) -> anyhow::Result<()> {
        Ok(())
    }

    /// Whether it adds tools, prompts or resources to the upstream's.
    fn is_source(&self) -> bool {
        false
    }

    /// What in its settings does not fit the entries that the server lists.
    fn mismatches(&self, _: &[Listed], _: &Place<'_>) -> anyhow::Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The file in which it pins tools.
    fn lock_file(&self, _: &Source) -> Option<PathBuf> {
        None
    }
}

/// A tool, prompt, resource or template, with its definition.
type Listed = (mcp_extend::Kind, Payload);

/// What a [`Section`] knows of its surroundings.
struct Place<'a> {
    /// The layer's name in the chains.
    name: &'a str,
    config: &'a Config,
    /// The server will not run, so no file is to be made.
    is_trial: bool,
}

struct Layer {
    name: String,
    offset: usize,
    section: Box<dyn Section>,
}

impl Config {
    pub(crate) fn load(path: &Path) -> anyhow::Result<Self> {
        let source = Source::read(path)?;
        let mut root = source.root()?;
        let tables = root.take_tables("layer")?;
        let Root { upstream, limits, mut http, callers, auth, upstreams } = root.rest()?;
        let upstreams = NamedUpstream::read_all(upstreams, &source)?;

        let mut secrets = Vec::new();
        for (name, variable) in callers {
            let offset = variable.span().start;
            let token = secret(variable.get_ref()).map_err(|error| source.error(offset, error))?;
            let token = token.trim().to_owned();
            if let Some((other, _)) = http.callers.iter().find(|(_, other)| *other == token) {
                let clash =
                    format!("`{name}` has the token of `{}`; give each its own", other.id());
                return Err(source.error(offset, clash));
            }
            http.callers.push((Caller::new(name), token));
            secrets.push(variable.into_inner());
        }
        if let Some(auth) = auth {
            secrets.extend(auth.get_ref().secret());
            let (span, auth) = (auth.span(), auth.into_inner().build(&http.callers, &source)?);
            http.auth = Some(Spanned::new(span, auth));
        }
        let is_known =
            |name: &str| http.auth.is_some() || http.callers.iter().any(|(it, _)| it.id() == name);
        if let Some(name) = http.metrics_callers.iter().flatten().find(|it| !is_known(it.get_ref()))
        {
            return Err(source.error(name.span().start, "this name is not in [callers]"));
        }
        let task_owners = (upstream.task_owners.as_ref())
            .map(|location| source.storage(location.get_ref(), location.span().start))
            .transpose()?;
        secrets.extend(task_owners.iter().flat_map(extensions::storage_secrets));
        let (mut layers, mut counts) = (Vec::new(), BTreeMap::new());
        for table in tables {
            let mut layer = Layer::read(table)?;
            let count =
                counts.entry(layer.name.clone()).and_modify(|count| *count += 1).or_insert(1);
            if *count > 1 {
                layer.name = format!("{}-{count}", layer.name);
            }
            secrets.extend(layer.section.secrets());
            layers.push(layer);
        }
        if layers.iter().any(|layer| matches!(layer.name.as_str(), "trace" | "metrics")) {
            secrets.extend(TELEMETRY_SECRETS.map(String::from));
        }
        Ok(Self {
            upstream,
            limits,
            http,
            secrets,
            upstreams,
            task_owners,
            layers,
            source,
            ..Self::default()
        })
    }

    /// The file that this was read from.
    pub(crate) fn path(&self) -> &Path {
        &self.source.path
    }

    /// Where the owners and tools of an upstream's tasks are kept without `task_owners`. Each
    /// configuration has a file of its own, because a name may mean another caller in another one.
    pub(crate) fn default_task_file(&self) -> Option<PathBuf> {
        let path = std::path::absolute(self.path()).ok()?;
        let name = hex::encode(Sha256::digest(path.as_os_str().as_encoded_bytes()));
        Some(crate::remote::state_folder()?.join("task-owners").join(name + ".db"))
    }

    /// The proxy under its own name, which a single upstream's replaces.
    pub(crate) fn server(&self) -> Builder<Server> {
        Server::builder("mcp-extend", env!("CARGO_PKG_VERSION")).limits(|it| self.limits.apply(it))
    }

    pub(crate) fn uses(&self, name: &str) -> bool {
        self.layers.iter().any(|layer| layer.name == name)
    }

    pub(crate) fn log_policy(&self) -> anyhow::Result<LogPolicy> {
        let mut policy = LogPolicy::default();
        self.layers.iter().try_for_each(|layer| layer.section.guard_log(&mut policy))?;
        Ok(policy)
    }

    pub(crate) fn apply(&self, server: Builder<Server>) -> anyhow::Result<Builder<Server>> {
        self.add(&self.layers, self.add_auth(server), false)
    }

    fn add_auth(&self, server: Builder<Server>) -> Builder<Server> {
        server.with(self.http.auth.clone().map(Spanned::into_inner), Builder::extension)
    }

    /// Adds only the layers that have entries of their own.
    pub(crate) fn apply_sources(&self, server: Builder<Server>) -> anyhow::Result<Builder<Server>> {
        self.add(self.layers.iter().filter(|layer| layer.section.is_source()), server, true)
    }

    /// The environment variables that a child other than the upstream must not inherit.
    fn all_secrets(&self) -> Vec<String> {
        let upstreams = self.layers.iter().flat_map(|layer| layer.section.upstream_secrets());
        self.secrets.iter().chain(upstreams).cloned().collect()
    }

    pub(crate) fn lock_file(&self) -> Option<PathBuf> {
        self.layers.iter().find_map(|layer| layer.section.lock_file(&self.source))
    }

    /// What in the file does not fit the entries that the server lists, each with its line.
    pub(crate) fn mismatches(&self, listed: &[Listed]) -> anyhow::Result<Vec<String>> {
        let mut all = Vec::new();
        for Layer { name, offset, section } in &self.layers {
            let found =
                section.mismatches(listed, &Place { name, config: self, is_trial: true })?;
            all.extend(found.iter().map(|it| self.source.error(*offset, it).to_string()));
        }
        Ok(all)
    }

    /// Builds the layers in front of a stand-in, and describes the result.
    pub(crate) fn check(&self) -> anyhow::Result<String> {
        self.server().build().context("[limits] is invalid")?;
        let client = crate::target::client().limits(|it| self.upstream.limits.apply(it));
        client.build().context("[upstream.limits] is invalid")?;
        if let Some(auth) = &self.http.auth {
            let built = self.add_auth(self.server()).build();
            built.map_err(|error| self.source.error(auth.span().start, error))?;
        }
        let trial = |layers: &[Layer]| {
            anyhow::Ok(self.add(layers, self.add_auth(self.server()), true)?.mount(StandIn).build())
        };
        let whole = match trial(&self.layers)? {
            Ok(server) => return Ok(chains(server.config())),
            Err(error) => error,
        };
        // The first layer with which the build fails is the one to point at.
        for (index, layer) in self.layers.iter().enumerate() {
            trial(&self.layers[..=index])?
                .map_err(|error| self.source.error(layer.offset, error))?;
        }
        Err(whole).context("the configuration cannot be built")
    }

    fn add<'a>(
        &self,
        layers: impl IntoIterator<Item = &'a Layer>,
        server: Builder<Server>,
        is_trial: bool,
    ) -> anyhow::Result<Builder<Server>> {
        layers.into_iter().try_fold(server, |server, Layer { name, offset, section }| {
            let added = section.add(server, &Place { name, config: self, is_trial });
            added.map_err(|error| self.source.error(*offset, error))
        })
    }
}

impl Layer {
    fn read(mut table: Table<'_>) -> anyhow::Result<Self> {
        let Some(kind) = table.take("use")? else {
            return Err(
                table.error("this layer does not say what it is; add a line like use = \"audit\"")
            );
        };
        fn read<T: Section + serde::de::DeserializeOwned + 'static>(
            table: &mut Table<'_>,
        ) -> anyhow::Result<Box<dyn Section>> {
            Ok(Box::new(table.rest::<T>()?))
        }
        let table = &mut table;
        let (name, section) = match kind {
            Kind::Access => ("access", read::<access::Access>(table)?),
            Kind::Audit => ("audit", read::<audit::Audit>(table)?),
            Kind::Cache => ("cache", read::<limits::Cache>(table)?),
            Kind::ConcurrencyLimit => {
                ("concurrency-limit", read::<limits::ConcurrencyLimit>(table)?)
            }
            Kind::Interceptors => ("interceptors", read::<extensions::Interceptors>(table)?),
            Kind::Metrics => ("metrics", read::<telemetry::Metrics>(table)?),
            Kind::Pins => ("pins", read::<access::Pins>(table)?),
            Kind::RateLimit => ("rate-limit", read::<limits::RateLimit>(table)?),
            Kind::Redact => ("redact", read::<redact::Redact>(table)?),
            Kind::Retry => ("retry", read::<limits::Retry>(table)?),
            Kind::SizeLimit => ("size-limit", read::<limits::SizeLimit>(table)?),
            Kind::Skills => ("skills", read::<mcp_extend_skills::SkillsConfig>(table)?),
            Kind::Tasks => ("tasks", Box::new(extensions::Tasks::read(table)?) as _),
            Kind::Timeout => ("timeout", read::<limits::Timeout>(table)?),
            Kind::Trace => ("trace", read::<telemetry::Trace>(table)?),
            Kind::Validate => ("validate", read::<validate::Validate>(table)?),
        };
        Ok(Self { name: name.to_owned(), offset: table.offset(), section })
    }
}

fn chains(built: &mcp_extend::Config) -> String {
    let list = |title: &str, names: Vec<&str>| {
        let names = if names.is_empty() { vec!["none"] } else { names };
        format!("{title}\n  {}\n", names.join("\n  "))
    };
    let chain = |title, names: &[String]| list(title, names.iter().map(String::as_str).collect());
    let sections = [
        chain("Receiving chain, outermost first", built.receiving()),
        chain("Sending chain, outermost first", built.sending()),
        list("Extensions", built.extensions().collect()),
    ];
    sections.join("\n")
}

/// An upstream that may have any tool, prompt or resource.
struct StandIn;

impl Provider for StandIn {
    fn manifest(&self, _: Revision) -> Option<Manifest> {
        Some(Manifest::new("the upstream", json!({"tools": {}, "prompts": {}, "resources": {}})))
    }

    async fn call(&self, call: Call) -> Result<Reply, Error> {
        Err(Error::method_not_found(call.method()))
    }
}

/// Applies a setting that the file may leave out, or give several times.
trait Apply: Sized {
    fn with<T>(
        self,
        values: impl IntoIterator<Item = T>,
        set: impl FnMut(Self, T) -> Self,
    ) -> Self {
        values.into_iter().fold(self, set)
    }
}

impl<T> Apply for T {}
