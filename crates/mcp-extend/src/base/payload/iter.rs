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

    /// An array of what `change` makes of each item. It is kept as text, so it takes no index.
    ///
    /// ```
    /// # use mcp_extend::Payload;
    /// let list = Payload::parse(r#"["a", 1, "b"]"#)?;
    /// let strings = list.filter_map_items(|item| item.is_string().then_some(item));
    /// assert_eq!(strings.to_json(), r#"["a","b"]"#);
    /// # Ok::<(), mcp_extend::Error>(())
    /// ```
    #[must_use]
    pub fn filter_map_items(&self, change: impl FnMut(Self) -> Option<Self>) -> Self {
        let mut text = String::with_capacity(self.size_hint());
        text.push('[');
        for item in self.iter_items().filter_map(change) {
            if text.len() > 1 {
                text.push(',');
            }
            item.write(&mut |piece| text.push_str(piece));
        }
        text.push(']');
        Self::from_text(text.into())
    }
}
