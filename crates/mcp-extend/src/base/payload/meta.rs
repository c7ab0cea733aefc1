//! `_meta`, on any object.

use serde::Serialize;

use super::Payload;
use crate::base::Error;

/// Keys that the library reads or writes on every message.
pub(crate) mod key {
    use crate::base::payload::Key;

    macro_rules! keys {
        ($($name:ident = $text:literal,)*) => {$(
            pub(crate) static $name: Key = Key::plain(arcstr::literal_substr!($text));
        )*};
    }

    keys! {
        META = "_meta",
        RESULT_TYPE = "resultType",
        NAME = "name",
        ARGUMENTS = "arguments",
        PROGRESS_TOKEN = "progressToken",
        VERSION = "io.modelcontextprotocol/protocolVersion",
        CLIENT_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities",
        CLIENT_INFO = "io.modelcontextprotocol/clientInfo",
        SERVER_INFO = "io.modelcontextprotocol/serverInfo",
        LOG_LEVEL = "io.modelcontextprotocol/logLevel",
        SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId",
    }
}

impl Payload {
    /// This object's `_meta`, or `null` where it has none.
    pub fn meta(&self) -> &Self {
        &self[&*key::META]
    }

    /// This object's `_meta`, for editing. It comes to exist with its first entry.
    pub fn meta_mut(&mut self) -> MetaMut<'_> {
        MetaMut(self)
    }

    /// Sets a key of the protocol's own, past the checks of [`MetaMut`].
    pub(crate) fn stamp(&mut self, key: &super::Key, value: Self) {
        *self.slot(&key::META).slot(key) = value;
    }
}

/// Edits the `_meta` of one object, within the protocol's rules.
#[derive(Debug)]
pub struct MetaMut<'a>(&'a mut Payload);

impl MetaMut<'_> {
    /// Adds or replaces an entry.
    ///
    /// Fails for a new key that breaks the naming rules, and for the keys that carry the protocol
    /// version, the client's capabilities and the subscription id.
    pub fn insert(&mut self, key: &str, value: impl Serialize) -> Result<&mut Self, Error> {
        refuse_protected(key)?;
        let meta = self.0.meta();
        if !self.0.is_object() || !(meta.is_object() || meta.is_null()) {
            return Err(Error::invalid("`_meta` must be an object within an object"));
        }
        if meta.get(key).is_none() && !is_meta_key(key) {
            return Err(Error::invalid(format!(
                "{key:?} is not a valid `_meta` key; use a form such as \"com.example/name\""
            )));
        }
        let value = Payload::encode(&value)?;
        self.0.slot(&key::META).set(key, value);
        Ok(self)
    }

    /// Adds an entry unless the key is there already.
    pub fn insert_if_absent(
        &mut self,
        key: &str,
        value: impl Serialize,
    ) -> Result<&mut Self, Error> {
        if self.0.meta().get(key).is_some() { Ok(self) } else { self.insert(key, value) }
    }

    /// Takes an entry out. Fails for the keys that [`insert`](Self::insert) protects.
    pub fn remove(&mut self, key: &str) -> Result<Option<Payload>, Error> {
        refuse_protected(key)?;
        Ok(self.0.get_mut(&key::META).and_then(|meta| meta.remove(key)))
    }
}

fn refuse_protected(name: &str) -> Result<(), Error> {
    if [&key::VERSION, &key::CLIENT_CAPABILITIES, &key::SUBSCRIPTION_ID]
        .iter()
        .any(|key| key.is(name))
    {
        return Err(Error::not_allowed(format!(
            "the `_meta` key {name:?} belongs to the protocol"
        )));
    }
    Ok(())
}

/// Whether `key` is an optional prefix of dotted labels and a slash, and then a name.
pub(crate) fn is_meta_key(key: &str) -> bool {
    let word = |text: &str, inner: &[char]| {
        !text.starts_with(inner)
            && !text.ends_with(inner)
            && text.chars().all(|c| c.is_ascii_alphanumeric() || inner.contains(&c))
    };
    let label =
        |text: &str| text.starts_with(|c: char| c.is_ascii_alphabetic()) && word(text, &['-']);
    let name = |text: &str| word(text, &['-', '_', '.']);
    match key.split_once('/') {
        Some((prefix, rest)) => prefix.split('.').all(label) && name(rest),
        None => name(key),
    }
}
