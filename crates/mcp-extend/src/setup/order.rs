//! The order of one chain.

use super::NamedLayer;

/// Where the application wants a layer, relative to the one with this name.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// Just outside it. Several placed there stand in the order in which they were placed.
    Before(String),
    /// Just inside it. Several placed there stand in the order in which they were placed.
    After(String),
}

#[derive(Debug, Default)]
pub(super) struct Placements {
    pub(super) whole: Option<Vec<String>>,
    pub(super) places: Vec<(String, Place)>,
}

/// A layer with the index of its owner, where 0 is the application.
pub(super) type Owned<'a> = &'a (usize, NamedLayer);

/// Orders the layers, outermost first. What cannot be honoured is added to `faults`.
pub(super) fn resolve<'a>(
    mut declared: Vec<Owned<'a>>,
    placements: &Placements,
    faults: &mut Vec<String>,
) -> Vec<Owned<'a>> {
    declared.sort_by_key(|(_, named)| named.layer.position);
    let names: Vec<&str> = declared.iter().map(|(_, named)| named.name.as_str()).collect();
    for (index, name) in names.iter().enumerate() {
        if name.is_empty() || name.ends_with('#') {
            faults.push(format!("the layer `{name}` has no name; give it one"));
        } else if names[..index].contains(name) {
            faults.push(format!("two layers are called `{name}`; rename one"));
        }
    }
    let mut find = |name: &str| {
        let found = names.iter().position(|other| *other == name);
        if found.is_none() {
            faults
                .push(format!("there is no layer `{name}`; the layers are: {}", names.join(", ")));
        }
        found
    };

    let whole = placements
        .whole
        .as_ref()
        .map(|whole| whole.iter().filter_map(|name| find(name)).collect::<Vec<_>>());
    let moves: Vec<Move> = placements
        .places
        .iter()
        .filter_map(|(name, place)| {
            let (Place::Before(anchor) | Place::After(anchor)) = place;
            let (layer, anchor) = (find(name), find(anchor));
            Some(Move { layer: layer?, anchor: anchor?, after: matches!(place, Place::After(_)) })
        })
        .collect();

    let mut order: Vec<usize> = (0..names.len()).collect();
    match whole {
        Some(whole) => order = whole_order(whole, &names, faults).unwrap_or(order),
        None => apply(&moves, &mut order),
    }
    for Move { layer, anchor, after } in moves.into_iter().filter(|wish| !wish.holds(&order)) {
        let side = if after { "after" } else { "before" };
        faults.push(format!(
            "`{}` cannot stand {side} `{}`, given the rest of the order; drop one wish",
            names[layer], names[anchor]
        ));
    }
    for (place, &outer) in order.iter().enumerate() {
        let owner = declared[outer].0;
        if let Some(&inner) = order[place..]
            .iter()
            .find(|&&inner| inner < outer && owner != 0 && declared[inner].0 == owner)
        {
            let (first, second) = (names[inner], names[outer]);
            faults.push(format!("`{first}` must stay before `{second}`, as their extension declares; interleave its layers without swapping them"));
        }
    }
    order.into_iter().map(|index| declared[index]).collect()
}

fn whole_order(whole: Vec<usize>, names: &[&str], faults: &mut Vec<String>) -> Option<Vec<usize>> {
    let before = faults.len();
    for (index, name) in names.iter().enumerate() {
        match whole.iter().filter(|&&other| other == index).count() {
            0 => faults.push(format!("the given order leaves out `{name}`; name every layer")),
            1 => {}
            _ => faults.push(format!("the given order repeats `{name}`; name each layer once")),
        }
    }
    (faults.len() == before).then_some(whole)
}

struct Move {
    layer: usize,
    anchor: usize,
    after: bool,
}

impl Move {
    fn holds(&self, order: &[usize]) -> bool {
        let place = |layer| order.iter().position(|&other| other == layer);
        if self.after {
            place(self.layer) > place(self.anchor)
        } else {
            place(self.layer) < place(self.anchor)
        }
    }
}

fn apply(moves: &[Move], order: &mut Vec<usize>) {
    // Moving a layer can undo an earlier move that had it as its anchor, so those are tried again.
    for pass in 0..moves.len() {
        for (index, wish) in moves.iter().enumerate() {
            if wish.layer == wish.anchor || (pass > 0 && wish.holds(order)) {
                continue;
            }
            order.retain(|&layer| layer != wish.layer);
            let mut at = order
                .iter()
                .position(|&layer| layer == wish.anchor)
                .expect("the anchor is in the chain");
            if wish.after {
                let came_first = |layer: &&usize| {
                    moves[..index]
                        .iter()
                        .any(|m| m.after && m.anchor == wish.anchor && m.layer == **layer)
                };
                at += 1 + order[at + 1..].iter().take_while(came_first).count();
            }
            order.insert(at, wish.layer);
        }
    }
}
