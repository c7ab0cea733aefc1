//! Gathers all that is on under one revision.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Owner, Parts, Problem, capabilities::Capabilities, order::Owned};
use crate::{
    ListenKey, Payload, Revision, Rules,
    engine::{Contract, Direction, Route, Routes, Table, Target},
    protocol::{Side, core},
    provider::Mounted,
};

pub(super) struct Tabler<'a> {
    pub(super) side: Side,
    pub(super) revision: Revision,
    pub(super) parts: &'a Parts,
    pub(super) chains: &'a [Vec<Owned<'a>>; 2],
    pub(super) providers: Vec<Mounted>,
}

impl Tabler<'_> {
    /// The contributions whose owners are on.
    fn on<'a, T: 'a>(
        &'a self,
        items: impl IntoIterator<Item = &'a (usize, T)>,
    ) -> impl Iterator<Item = (&'a Owner, &'a T)> {
        items.into_iter().filter_map(|(owner, item)| {
            let contributor = &self.parts.owners[*owner];
            contributor.revisions.contains(self.revision).then_some((&contributor.owner, item))
        })
    }

    pub(super) fn table(self, problems: &mut Vec<Problem>) -> Table {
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

        let named =
            self.named_methods().map(|method| (method.to_owned(), self.routes(Some(method))));
        Table {
            routes: named.collect::<HashMap<_, _>>(),
            unknown: self.routes(None),
            capabilities: capabilities.get(),
            own_capabilities,
            listen_keys: ListenKey::core()
                .into_iter()
                .chain(self.on(&self.parts.listen_keys).map(|(_, key)| key.clone()))
                .collect(),
            providers: self.providers,
        }
    }

    fn own_capabilities(&self, problems: &mut Vec<Problem>) -> Capabilities {
        let mut capabilities = Capabilities::default();
        if self.side == Side::Server {
            capabilities.add(
                &Owner::Application,
                &self.parts.serving.registry.capabilities(self.revision),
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

    /// `None` stands for the methods that nothing names.
    fn routes(&self, method: Option<&str>) -> Routes {
        let extensions = self
            .providers
            .iter()
            .flat_map(|mounted| mounted.manifest.capabilities["extensions"].members());
        let foreign_extensions = extensions.map(|(id, _)| id.into_owned()).collect();
        let contract = Arc::new(Contract {
            foreign_extensions,
            ..method.map(|method| self.contract(method)).unwrap_or_default()
        });
        let route = |direction: Direction| {
            let layers = self.on(self.chains[direction as usize].iter().copied());
            let steps =
                layers.filter_map(|(_, named)| named.layer.step_for(&named.name, method)).collect();
            Route::new(direction, steps, &contract)
        };
        Routes { receiving: route(Direction::Receiving), sending: route(Direction::Sending) }
    }

    fn contract(&self, method: &str) -> Contract {
        let parts = self.parts;
        let mut rules = self.on(&parts.rules).map(|(_, rules)| rules).chain(self.mounted_rules());
        let rules =
            rules.find(|(other, _)| other == method).filter(|_| core::find(method).is_none());
        let rules = rules.map_or_else(|| Rules::of_core(method), |(_, rules)| rules.clone());
        let handler = self
            .on(&parts.handlers)
            .find(|(_, claim)| claim.method == method)
            .map(|(_, claim)| claim.target.clone());
        let provider = self
            .providers
            .iter()
            .position(|mounted| mounted.manifest.methods.iter().any(|other| other == method));
        let watchers = self.on(&parts.watchers).filter(|(_, (other, _))| other == method);
        let result_types = self.on(&parts.result_types).filter(|(_, (other, _))| other == method);
        Contract {
            core: core::find(method),
            target: handler.or(provider.map(Target::Provider)),
            watchers: watchers.map(|(_, (_, watcher))| watcher.clone()).collect(),
            result_types: result_types
                .filter_map(|(owner, (_, name))| Some((name.clone(), owner.id()?.to_owned())))
                .collect(),
            foreign_extensions: Vec::new(),
            rules,
        }
    }
}
