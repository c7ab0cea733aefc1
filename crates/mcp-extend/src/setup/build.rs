//! Checks the collected contributions, and freezes them.

use std::{
    collections::{HashMap, HashSet},
    mem,
    sync::Arc,
};

use super::{
    Parts,
    order::{self, Placements},
    table::TableBuilder,
};
use crate::{
    base::{Lifecycle, Limits, Payload, Shares, Start},
    call::{CacheHint, Direction, Endpoint, ListenKey, Notifier, StateSealer, provider::Mounted},
    config::{BuildError, Config, Owner, Problem},
    protocol::{Kind, Revision, Revisions, Side, core},
    server::CoreMethods,
};

pub(super) struct Built {
    pub(super) endpoint: Endpoint,
    /// For each revision. A client has none.
    pub(super) core_methods: Vec<Arc<CoreMethods>>,
}

pub(super) fn build(
    side: Side,
    mut parts: Parts,
    info: Payload,
    mut limits: Limits,
    placements: &[Placements; 2],
) -> Result<Built, BuildError> {
    let mut problems = mem::take(&mut parts.problems);
    problems.extend(
        limits
            .fault()
            .map(|cause| Problem::Setup { owner: Owner::Application, cause: cause.into() }),
    );

    check_mounted_tools(&parts, &mut problems);
    let mut providers = mount(&mut parts);
    for Mounted { manifest, .. } in providers.iter().flatten() {
        if manifest.has_http_parts {
            let cause = "its authenticator and HTTP routes would have no effect; register them on the outer server";
            let owner = Owner::Mount(manifest.name.clone());
            problems.push(Problem::Setup { owner, cause: cause.into() });
        }
    }
    let opening = providers.iter().flatten().find_map(|mounted| mounted.manifest.opens_with);

    let revisions = parts.owners[0].revisions;
    if revisions.latest().is_none() {
        let cause = "no protocol version is left that it and all that it mounts can speak".into();
        problems.push(Problem::Setup { owner: Owner::Application, cause });
    }
    let open_lists = Kind::ALL
        .map(|kind| providers.iter().flatten().any(|mounted| mounted.may_serve(kind.capability())));
    let entries = register_entries(&mut parts, &providers, &mut problems);
    let methods = claim_methods(&parts, &providers, &mut problems);
    check_additions(&parts, &mut problems);
    check_rules_are_served(&parts, &mut problems);

    let chains = [(Direction::Receiving, "receiving"), (Direction::Sending, "sending")].map(
        |(direction, chain)| {
            let declared =
                parts.layers.iter().filter(|(_, named)| named.direction == direction).collect();
            let mut faults = Vec::new();
            let ordered = order::resolve(declared, &placements[direction as usize], &mut faults);
            problems.extend(faults.into_iter().map(|cause| Problem::Order { chain, cause }));
            ordered
        },
    );
    let mut core_methods = Vec::new();
    let tables = Revision::ALL.map(|revision| {
        let providers = mem::take(&mut providers[revision as usize]);
        let builder = TableBuilder { side, revision, parts: &parts, chains: &chains, providers };
        let (table, methods) = builder.build(&mut problems);
        core_methods.extend(methods);
        table
    });

    let role = if side == Side::Server { "server" } else { "client" };
    let [name, version] = ["name", "version"].map(|key| info[key].as_str().unwrap_or_default());
    let config = Config {
        title: format!("{name} {version} ({role})"),
        revisions,
        extensions: parts
            .owners
            .iter()
            .filter_map(|other| Some((other.owner.id()?.to_owned(), other.revisions)))
            .collect(),
        capabilities: tables.each_ref().map(|table| table.capabilities.clone()),
        methods,
        open_lists,
        http: parts.server.as_ref().map(|server| server.http_config.clone()).unwrap_or_default(),
        ids: entries.iter().map(|(kind, definition)| (*kind, id_of(*kind, definition))).collect(),
        entries,
        chains: chains
            .map(|chain| chain.into_iter().map(|(_, named)| named.name.clone()).collect()),
    };
    check_requirements(&mut parts, &config, &mut problems);

    // The same fault shows under each revision.
    let mut seen = HashSet::new();
    problems.retain(|problem| seen.insert(problem.to_string()));
    if !problems.is_empty() {
        return Err(BuildError(problems));
    }
    let (notifier, cache_hint, sealer) = match parts.server {
        Some(server) => {
            server.registry.freeze(tables.iter().map(|table| table.capabilities.clone()).collect());
            (server.notifier, server.cache_hint, Some(StateSealer::new(server.codec)))
        }
        None => (Notifier::new(), CacheHint::default(), None),
    };
    let listen_keys = tables.iter().flat_map(|table| &table.listen_keys);
    notifier.freeze(listen_keys.flat_map(|key| key.methods.clone()).collect());
    limits.memory = limits.memory.max(limits.message_size.saturating_mul(2));
    let endpoint = Endpoint {
        side,
        info,
        revisions,
        opens_with: opening
            .filter(|it| !parts.owners[0].names_revisions && revisions.contains(*it)),
        tables,
        config,
        lifecycle: Lifecycle::new(parts.starts, parts.background, limits.shutdown_grace),
        calls: Shares::new(limits.calls, "calls in flight"),
        streams: Shares::new(limits.streams, "streams open"),
        memory: Shares::new(limits.memory, "bytes of messages in memory"),
        limits,
        notifier,
        cache_hint,
        sealer,
    };
    Ok(Built { endpoint, core_methods })
}

/// Asks each provider whether it has one of the registered tools too.
fn check_mounted_tools(parts: &Parts, problems: &mut Vec<Problem>) {
    let tools =
        || parts.entries.iter().filter_map(|(owner, entry)| Some((*owner, entry.tool_name()?)));
    let names: Vec<_> = tools().map(|(_, name)| name).collect();
    for (_, provider) in &parts.providers {
        let known = provider.known_tools(&names);
        for (owner, id) in tools().filter(|(_, name)| known.contains(name)) {
            let manifest =
                Revision::ALL.into_iter().find_map(|revision| provider.describe(revision));
            let second = Owner::Mount(manifest.map(|it| it.name).unwrap_or_default());
            let first = parts.owners[owner].owner.clone();
            problems.push(Problem::DuplicateEntry { kind: Kind::Tool, id, first, second });
        }
    }
}

/// Reads the manifests, settles the revisions, and ties the providers to the lifecycle.
fn mount(parts: &mut Parts) -> [Vec<Mounted>; Revision::ALL.len()] {
    let mut providers = mem::take(&mut parts.providers);
    // Extensions go first: they decline what is not theirs, while the application's handler may
    // answer anything.
    providers.sort_by_key(|(owner, _)| *owner == 0);
    let manifests: Vec<_> = providers
        .iter()
        .map(|(_, provider)| Revision::ALL.map(|revision| provider.describe(revision)))
        .collect();
    let mut revisions = parts.owners[0].revisions;
    for ((owner, provider), manifests) in providers.iter().zip(&manifests) {
        if *owner == 0 {
            revisions = revisions
                .iter()
                .filter(|&revision| manifests[revision as usize].is_some())
                .collect();
        }
        let Some(manifest) = manifests.iter().flatten().next() else { continue };
        let (starting, stopping) = (provider.clone(), provider.clone());
        let work = Box::pin(async move { Ok(starting.begin().await?) });
        parts.starts.push(Start { owner: Owner::Mount(manifest.name.clone()).to_string(), work });
        parts.background.push(Box::new(|stop| {
            Box::pin(async move {
                stop.cancelled().await;
                stopping.end().await;
            })
        }));
    }
    for contributor in &mut parts.owners {
        contributor.revisions = contributor.revisions.and(revisions);
    }
    Revision::ALL.map(|revision| {
        let on = providers
            .iter()
            .zip(&manifests)
            .filter(|((owner, _), _)| parts.owners[*owner].revisions.contains(revision));
        on.filter_map(|((_, provider), manifests)| {
            Some(Mounted {
                manifest: manifests[revision as usize].clone()?,
                provider: provider.clone(),
            })
        })
        .collect()
    })
}

fn register_entries(
    parts: &mut Parts,
    providers: &[Vec<Mounted>],
    problems: &mut Vec<Problem>,
) -> Vec<(Kind, Payload)> {
    let Some(registry) = parts.server.as_ref().map(|server| &server.registry) else {
        return Vec::new();
    };
    for (owner, entry) in mem::take(&mut parts.entries) {
        let contributor = &parts.owners[owner];
        problems.extend(
            registry
                .register(entry, contributor.owner.clone(), contributor.revisions)
                .err()
                .map(|problem| *problem),
        );
    }
    let (registered, mut entries, mut seen) = (registry.definitions(), Vec::new(), HashSet::new());
    for providers in providers {
        let declared = providers.iter().flat_map(|Mounted { manifest, .. }| {
            let owner = || Owner::Mount(manifest.name.clone());
            manifest
                .entries
                .iter()
                .map(move |(kind, definition)| (*kind, definition.clone(), owner()))
        });
        let mut owners = HashMap::new();
        for (kind, definition, second) in registered.iter().cloned().chain(declared) {
            let id = id_of(kind, &definition);
            if let Some(first) = owners.insert((kind, id.clone()), second.clone()) {
                problems.push(Problem::DuplicateEntry { kind, id, first, second });
            } else if seen.insert((kind, id)) {
                entries.push((kind, definition));
            }
        }
    }
    entries
}

fn id_of(kind: Kind, definition: &Payload) -> String {
    definition[kind.id_key()].as_str().unwrap_or_default().into_owned()
}

fn claim_methods(
    parts: &Parts,
    providers: &[Vec<Mounted>],
    problems: &mut Vec<Problem>,
) -> Vec<(String, Owner)> {
    let mut all = Vec::new();
    for providers in providers {
        let registered = parts.handlers.iter().map(|(owner, claim)| {
            (&claim.method, parts.owners[*owner].owner.clone(), claim.is_input)
        });
        let mounted = providers.iter().flat_map(|Mounted { manifest, .. }| {
            manifest
                .methods
                .iter()
                .map(|method| (method, Owner::Mount(manifest.name.clone()), false))
        });
        let mut claimed: HashMap<&String, Owner> = HashMap::new();
        for (method, owner, is_input) in registered.chain(mounted) {
            if core::find(method).is_some() && !is_input {
                problems.push(Problem::CoreMethod { method: method.clone(), owner });
            } else if method.is_empty() {
                problems
                    .push(Problem::Setup { owner, cause: "one of its methods has no name".into() });
            } else if let Some(first) = claimed.get(method) {
                problems.push(Problem::DuplicateMethod {
                    method: method.clone(),
                    first: first.clone(),
                    second: owner,
                });
            } else {
                claimed.insert(method, owner.clone());
                all.push((method.clone(), owner));
            }
        }
    }
    let mut seen = HashSet::new();
    all.retain(|(method, _)| seen.insert(method.clone()));
    all
}

/// Reports each set of rules, result type and listen key that is declared twice. They are compared
/// by the phrase that describes them in the error.
fn check_additions(parts: &Parts, problems: &mut Vec<Problem>) {
    let rules = |method: &str| format!("the set of rules for `{method}`");
    let result_type = |method: &str, name: &str| format!("the result type `{name}` of `{method}`");
    let listen_key = |key: &ListenKey| {
        let gates = key.methods.iter().map(|method| format!("the listen key for `{method}`"));
        gates.chain([format!("the listen key `{}`", key.key)]).collect::<Vec<_>>()
    };

    let core_rules = core::SPECS.iter().map(|spec| rules(spec.method));
    let core_types = parts.result_types.iter().flat_map(|(_, (method, _))| {
        ["complete", "input_required"].map(|name| result_type(method, name))
    });
    let core = core_rules
        .chain(core_types)
        .chain(ListenKey::core().iter().flat_map(listen_key).collect::<Vec<_>>());
    let mut declared: HashMap<String, String> =
        core.map(|addition| (addition, "the core protocol".to_owned())).collect();

    let additions = (parts.rules.iter().map(|(owner, (method, _))| (owner, rules(method))))
        .chain(
            parts
                .result_types
                .iter()
                .map(|(owner, (method, name))| (owner, result_type(method, name))),
        )
        .chain(parts.listen_keys.iter().flat_map(|(owner, key)| {
            listen_key(key).into_iter().map(move |addition| (owner, addition))
        }));
    for (owner, addition) in additions {
        let second = parts.owners[*owner].owner.clone();
        if let Some(first) = declared.insert(addition.clone(), second.to_string()) {
            problems.push(Problem::DuplicateAddition { addition, first, second });
        }
    }
}

/// Reports rules for a method that the server does not handle, which suggests a misspelt name. The
/// check is skipped with a provider, which may serve any method, and on a client, whose rules are
/// for what it sends.
fn check_rules_are_served(parts: &Parts, problems: &mut Vec<Problem>) {
    if parts.server.is_none() || !parts.providers.is_empty() {
        return;
    }
    for (owner, (method, rules)) in &parts.rules {
        let is_served = parts.handlers.iter().any(|(_, claim)| claim.method == *method)
            || parts.layers.iter().any(|(_, named)| named.layer.methods.contains(method))
            || core::find(method).is_some();
        // `check_additions` reports repeated rules.
        let is_repeated = parts.rules.iter().filter(|(_, (other, _))| other == method).count() > 1;
        // A limit on versions also makes sense for what the server sends.
        if !is_served && !is_repeated && rules.revisions == Revisions::ALL {
            let cause =
                format!("it has rules for `{method}`, which nothing handles; check the name");
            problems.push(Problem::Setup {
                owner: parts.owners[*owner].owner.clone(),
                cause: cause.into(),
            });
        }
    }
}

fn check_requirements(parts: &mut Parts, config: &Config, problems: &mut Vec<Problem>) {
    for contributor in &parts.owners {
        for requirement in &contributor.requirements {
            let unmet: Revisions = contributor
                .revisions
                .iter()
                .filter(|&revision| !(requirement.test)(config, revision))
                .collect();
            let is_met_somewhere = unmet != contributor.revisions;
            if unmet.latest().is_none() || (is_met_somewhere && !requirement.in_every_version) {
                continue;
            }
            let revisions = is_met_somewhere.then(|| unmet.to_string());
            let fix = match revisions {
                Some(_) => "provide it there too, require it `.where_available()`, or stop serving those versions with `Builder::revisions`".to_owned(),
                None => requirement.fix.clone(),
            };
            let extension = contributor.owner.id().unwrap_or_default().to_owned();
            problems.push(Problem::UnmetRequirement {
                extension,
                requirement: requirement.description.clone(),
                revisions,
                fix,
            });
        }
    }
    for (owner, check) in mem::take(&mut parts.checks) {
        problems.extend(
            check(config)
                .err()
                .map(|cause| Problem::Setup { owner: parts.owners[owner].owner.clone(), cause }),
        );
    }
}
