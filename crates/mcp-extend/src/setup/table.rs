//! Builds the routes and capabilities of one revision.

use std::sync::Arc;

use foldhash::HashMap;

use super::{
    Parts,
    capabilities::Capabilities,
    handlers::{Candidates, Registered},
    order::Owned,
};
use crate::{
    base::Payload,
    call::{
        Contract, Direction, ListenKey, Route, Routes, Rules, Table, handler::Erased,
        provider::Mounted,
    },
    config::{Owner, Problem},
    protocol::{Notification, Revision, Side, core, method::Progress},
    server::CoreMethods,
};

pub(super) struct TableBuilder<'a> {
    pub(super) side: Side,
    pub(super) revision: Revision,
    pub(super) parts: &'a Parts,
    pub(super) chains: &'a [Vec<Owned<'a>>; 2],
    pub(super) providers: Vec<Mounted>,
}

impl TableBuilder<'_> {
    /// The contributions whose owners are enabled under this revision.
    fn on<'a, T: 'a>(
        &'a self,
        items: impl IntoIterator<Item = &'a (usize, T)>,
    ) -> impl Iterator<Item = (&'a Owner, &'a T)> {
        items.into_iter().filter_map(|(owner, item)| {
            let contributor = &self.parts.owners[*owner];
            contributor.revisions.contains(self.revision).then_some((&contributor.owner, item))
        })
    }

    pub(super) fn build(self, problems: &mut Vec<Problem>) -> (Table, Option<Arc<CoreMethods>>) {
        let mut capabilities = self.own_capabilities(problems);
        let own_capabilities = capabilities.get();
        for Mounted { manifest, .. } in &self.providers {
            let mount = Owner::Mount(manifest.name.clone());
            let mut declared = manifest.capabilities.clone();
            for id in self
                .parts
                .owners
                .iter()
                .filter(|other| other.revisions.contains(self.revision))
                .filter_map(|other| other.owner.id())
            {
                if declared
                    .get_mut("extensions")
                    .and_then(|extensions| extensions.remove(id))
                    .is_some()
                {
                    problems
                        .push(Problem::AlreadyMounted { id: id.to_owned(), mount: mount.clone() });
                }
            }
            capabilities.add(&mount, &declared, problems);
        }

        let core_methods = self.parts.server.as_ref().map(|server| {
            Arc::new(CoreMethods {
                registry: server.registry.clone(),
                providers: self.providers.clone(),
                instructions: server.instructions.clone(),
                own_capabilities,
            })
        });
        let routes = |method| self.routes(method, core_methods.as_ref());
        let named = self.named_methods().map(|method| (method.to_owned(), routes(Some(method))));
        let extension_keys = self.on(&self.parts.listen_keys).map(|(_, key)| key.clone());
        let has_mounted_client = self.side == Side::Client && !self.providers.is_empty();
        let table = Table {
            routes: named.collect::<HashMap<_, _>>(),
            unknown: routes(None),
            capabilities: capabilities.get(),
            listen_keys: ListenKey::core().into_iter().chain(extension_keys).collect(),
            relays: self.providers.iter().any(|mounted| mounted.manifest.relays),
            wants_progress: has_mounted_client || !self.watchers(Progress::METHOD).is_empty(),
        };
        (table, core_methods)
    }

    fn own_capabilities(&self, problems: &mut Vec<Problem>) -> Capabilities {
        let mut capabilities = Capabilities::default();
        if let Some(server) = &self.parts.server {
            capabilities.add(
                &Owner::Application,
                &server.registry.capabilities(self.revision),
                problems,
            );
        }
        for (owner, declared) in self.on(&self.parts.capabilities) {
            capabilities.add(owner, declared, problems);
        }
        for contributor in
            self.parts.owners.iter().filter(|other| other.revisions.contains(self.revision))
        {
            if let (Some(id), Some(settings)) = (contributor.owner.id(), &contributor.settings) {
                let declared = Payload::object()
                    .with("extensions", Payload::object().with(id, settings.clone()));
                capabilities.add(&contributor.owner, &declared, problems);
            }
        }
        capabilities
    }

    fn mounted_rules(&self) -> impl Iterator<Item = &(String, Rules)> {
        self.providers.iter().flat_map(|mounted| &mounted.manifest.rules)
    }

    fn named_methods(&self) -> impl Iterator<Item = &str> {
        let parts = self.parts;
        let layers = parts.layers.iter().flat_map(|(_, named)| &named.layer.methods);
        let claimed = parts.handlers.iter().map(|(_, claim)| &claim.method);
        let watched = parts.watchers.iter().map(|(_, (method, _))| method);
        let ruled = parts
            .rules
            .iter()
            .map(|(_, rules)| rules)
            .chain(self.mounted_rules())
            .map(|(method, _)| method);
        let extended = parts.result_types.iter().map(|(_, (method, _))| method);
        let mounted = self.providers.iter().flat_map(|mounted| &mounted.manifest.methods);
        let custom =
            layers.chain(claimed).chain(watched).chain(ruled).chain(extended).chain(mounted);
        core::SPECS.iter().map(|spec| spec.method).chain(custom.map(String::as_str))
    }

    /// With `None`, the routes of any method that has none of its own.
    fn routes(&self, method: Option<&str>, core_methods: Option<&Arc<CoreMethods>>) -> Routes {
        let claim = self.on(&self.parts.handlers).find(|(_, claim)| Some(&*claim.method) == method);
        let registered = claim.map(|(_, claim)| claim.handler.clone());
        let extensions =
            self.providers.iter().flat_map(|it| it.manifest.capabilities["extensions"].members());
        let contract = Arc::new(Contract {
            result: match registered {
                Some(Registered::Request(_, check)) => Some(check),
                _ => None,
            },
            foreign_extensions: extensions.map(|(id, _)| id.into_owned()).collect(),
            ..method.map(|method| self.contract(method)).unwrap_or_default()
        });
        let declares =
            |it: &&Mounted| it.manifest.methods.iter().any(|other| Some(&**other) == method);
        let candidates = Candidates {
            side: self.side,
            revision: self.revision,
            contract: &contract,
            registered,
            watchers: method.map(|method| self.watchers(method)).unwrap_or_default(),
            providers: self
                .providers
                .iter()
                .find(declares)
                .map_or(&self.providers, std::slice::from_ref),
            core_methods,
        };
        let route = |direction: Direction, end| {
            let layers = self.on(self.chains[direction as usize].iter().copied());
            let steps = layers.filter_map(|(_, named)| named.layer.step_for(&named.name, method));
            Route::new(steps.collect(), &contract, end)
        };
        Routes {
            receiving: route(Direction::Receiving, candidates.receiving_end()),
            sending: route(Direction::Sending, candidates.sending_end()),
            subscribers: candidates.subscribers(),
        }
    }

    fn watchers(&self, method: &str) -> Vec<Erased> {
        let watchers = self.on(&self.parts.watchers).filter(|(_, (other, _))| other == method);
        watchers.map(|(_, (_, watcher))| watcher.clone()).collect()
    }

    fn contract(&self, method: &str) -> Contract {
        let mut rules =
            self.on(&self.parts.rules).map(|(_, rules)| rules).chain(self.mounted_rules());
        let rules =
            rules.find(|(other, _)| other == method).filter(|_| core::find(method).is_none());
        let result_types =
            self.on(&self.parts.result_types).filter(|(_, (other, _))| other == method);
        Contract {
            core: core::find(method),
            rules: rules.map_or_else(|| Rules::of_core(method), |(_, rules)| rules.clone()),
            result_types: result_types
                .filter_map(|(owner, (_, name))| Some((name.clone(), owner.id()?.to_owned())))
                .collect(),
            ..Contract::default()
        }
    }
}
