//! Puts the variants' layer and router on a server.

use std::sync::Arc;

use mcp_extend::{Config, Extension, Revision, Server, Setup, SetupError, with_state};

use crate::{Variants, capabilities, layer, offer::Catalog, router::Router, server::Slot};

impl Extension<Server> for Variants {
    const ID: &'static str = crate::ID;

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        self.check()?;
        let united = Revision::all().map(|revision| capabilities::unite(&self.slots, revision));
        let united = united.collect::<Result<_, _>>()?;
        let catalog = Arc::new(Catalog::new(self));
        setup.receiving("select", with_state(catalog.clone(), layer::select));
        if !catalog.slots().is_empty() {
            setup.advertise(()).mount(Router { catalog: catalog.clone(), capabilities: united });
            setup.check(move |config| Ok(check_revisions(catalog.slots(), config)?));
        }
        Ok(())
    }
}

fn check_revisions(slots: &[Slot], config: &Config) -> Result<(), String> {
    for Slot { variant, server } in slots {
        let lacks = |wanted: &Revision| server.config().revisions().all(|own| own != *wanted);
        if let Some(revision) = config.revisions().find(lacks) {
            return Err(format!(
                "the variant `{}` does not speak {revision}; leave that version out with `.revisions(…)`",
                variant.id
            ));
        }
    }
    Ok(())
}
