//! Reads members and items one by one, since an index of many small ones is many times their size.

use std::borrow::Cow;

use super::{Member, Parts, Payload};

impl Payload {
    /// As [`members`](Self::members), but keeps no index of an object with very many small ones. A
    /// layer that goes through what a peer sent thus takes no memory for it.
    pub fn iter_members(&self) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, Self>)> {
        let (indexed, wide) = match self.object_parts() {
            Parts::Object(members) => (&members[..], None),
            Parts::Wide(object) => (&[][..], Some(object)),
            _ => (&[][..], None),
        };
        let own = |Member { key, value }| (key.name().into_owned().into(), Cow::Owned(value));
        let indexed = indexed.iter().map(|it| (it.key.name(), Cow::Borrowed(&it.value)));
        indexed.chain(wide.into_iter().flat_map(move |object| Box::new(object.iter()).map(own)))
    }
}
