//! An object with so many small members that an index of them would be many times its size.
//!
//! Its members stay in runs of text. A lookup reads through the runs, and an edit splits one.

use std::sync::OnceLock;

use arcstr::Substr;

use super::{Key, Member, Payload, scan};

/// After this many different lookups, reading the text for each costs more than an index.
const LOOKUPS: usize = 64;

#[derive(Clone)]
pub(super) struct WideObject {
    pieces: Vec<Piece>,
    /// What has been looked up in the runs so far, found or not.
    lookups: OnceLock<Box<Lookup>>,
    /// Every member, once somebody has asked for them all.
    index: OnceLock<Vec<Member>>,
}

#[derive(Clone)]
enum Piece {
    Member(Member),
    /// One or more members, with the commas between them.
    Run(Substr),
}

#[derive(Clone)]
struct Lookup {
    name: Box<str>,
    value: Option<Payload>,
    next: OnceLock<Box<Lookup>>,
}

impl WideObject {
    /// `run` is what stands between the braces.
    pub(super) fn new(run: Substr) -> Self {
        Self { pieces: vec![Piece::Run(run)], lookups: OnceLock::new(), index: OnceLock::new() }
    }

    pub(super) fn get(&self, name: &str) -> Option<&Payload> {
        let mut next = &self.lookups;
        for _ in 0..LOOKUPS {
            let lookup = next.get_or_init(|| {
                let value = self.iter().find(|member| member.key.is(name)).map(|it| it.value);
                Box::new(Lookup { name: name.into(), value, next: OnceLock::new() })
            });
            if *lookup.name == *name {
                return lookup.value.as_ref();
            }
            next = &lookup.next;
        }
        self.members().iter().find(|member| member.key.is(name)).map(|member| &member.value)
    }

    /// The members one by one, without keeping them.
    pub(super) fn iter(&self) -> impl Iterator<Item = Member> {
        self.pieces.iter().flat_map(|piece| {
            let (member, run) = match piece {
                Piece::Member(member) => (Some(member.clone()), None),
                Piece::Run(run) => (None, Some(scan::run_members(run))),
            };
            member.into_iter().chain(run.into_iter().flatten().map(|(member, _)| member))
        })
    }

    pub(super) fn members(&self) -> &[Member] {
        self.index.get_or_init(|| self.iter().collect())
    }

    /// Gives a member a piece of its own, and tells which. All that was remembered is forgotten,
    /// since the caller is about to make a change.
    fn isolate(&mut self, name: &str) -> Option<usize> {
        (self.lookups, self.index) = Default::default();
        for (place, piece) in self.pieces.iter().enumerate() {
            let run = match piece {
                Piece::Member(member) if member.key.is(name) => return Some(place),
                Piece::Member(_) => continue,
                Piece::Run(run) => run,
            };
            let Some((member, range)) = scan::run_members(run).find(|(it, _)| it.key.is(name))
            else {
                continue;
            };
            let side = |text: &str| {
                let text = text.trim_matches([',', ' ', '\t', '\r', '\n']);
                (!text.is_empty()).then(|| Piece::Run(run.substr_from(text)))
            };
            let (before, after) = (side(&run[..range.start]), side(&run[range.end..]));
            let isolated = place + usize::from(before.is_some());
            self.pieces.splice(
                place..=place,
                [before, Some(Piece::Member(member)), after].into_iter().flatten(),
            );
            return Some(isolated);
        }
        None
    }

    /// Whether it has been edited in so many places that an index would do better.
    pub(super) fn is_fragmented(&self) -> bool {
        self.pieces.len() > LOOKUPS
    }

    pub(super) fn entry(&mut self, name: &str, key: impl FnOnce() -> Key) -> &mut Payload {
        let place = self.isolate(name).unwrap_or_else(|| {
            self.pieces.push(Piece::Member(Member { key: key(), value: Payload::object() }));
            self.pieces.len() - 1
        });
        match &mut self.pieces[place] {
            Piece::Member(member) => &mut member.value,
            Piece::Run(_) => unreachable!("the member has a piece of its own"),
        }
    }

    pub(super) fn remove(&mut self, name: &str) -> Option<Payload> {
        let place = self.isolate(name)?;
        match self.pieces.remove(place) {
            Piece::Member(member) => Some(member.value),
            Piece::Run(_) => unreachable!("the member has a piece of its own"),
        }
    }

    pub(super) fn write(&self, out: &mut impl FnMut(&str)) {
        out("{");
        for (place, piece) in self.pieces.iter().enumerate() {
            match piece {
                Piece::Member(member) => member.write(place == 0, out),
                Piece::Run(run) => {
                    out(if place == 0 { "" } else { "," });
                    out(run);
                }
            }
        }
        out("}");
    }
}
