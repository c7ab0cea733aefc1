//! One set of capabilities for all variants, as the draft demands.

use mcp_extend::{Payload, Revision};

use crate::server::Slot;

/// Whatever any variant has is on.
pub(crate) fn unite(slots: &[Slot], revision: Revision) -> Result<Payload, String> {
    let mut united = Payload::object();
    for (index, slot) in slots.iter().enumerate() {
        let theirs = slot.capabilities(revision);
        for (id, settings) in theirs["extensions"].members() {
            let differs = |earlier: &&Slot| {
                earlier.capabilities(revision)["extensions"]
                    .get(&id)
                    .is_some_and(|it| it != settings)
            };
            if let Some(earlier) = slots[..index].iter().find(differs) {
                return Err(format!(
                    "the variants `{}` and `{}` advertise different settings for `{id}`; make them agree, or move that extension to the outer server",
                    earlier.variant.id, slot.variant.id
                ));
            }
        }
        united.supplement(theirs);
    }
    Ok(united)
}

/// Takes out the named capabilities that only variants which are not `offered` have.
pub(crate) fn conceal(united: &mut Payload, all: &[Slot], offered: &[&Slot], revision: Revision) {
    for map in ["extensions", "experimental"] {
        for (id, _) in all.iter().flat_map(|slot| slot.capabilities(revision)[map].members()) {
            if offered.iter().all(|slot| slot.capabilities(revision)[map].get(&id).is_none()) {
                united.get_mut(map).map(|map| map.remove(&id));
            }
        }
    }
}
