//! JSON that stays as it was sent until someone touches it.

mod convert;
mod edit;
mod encode;
mod iter;
mod meta;
mod ops;
pub(crate) mod scan;
mod string;
mod wide;
mod write;

use std::{
    borrow::Cow,
    sync::{Arc, OnceLock},
};

use arcstr::Substr;
use ecow::EcoVec;

pub use self::meta::MetaMut;
pub(crate) use self::meta::{is_meta_key, key};
use self::wide::WideObject;
use crate::base::Error;

/// No payload is nested deeper, which bounds every recursion over one.
pub(crate) const MAX_DEPTH: usize = 512;

/// The room that a new object starts with.
const USUAL_MEMBERS: usize = 4;

/// From this length on, a string that we make is kept as it is, and escaped as it is written.
pub(crate) const LONG_STRING: usize = 1024;

/// A JSON value that is parsed only as deep as it is read, and rewritten only where it is changed.
///
/// Whatever is left alone goes on byte for byte: unknown members, their order, and numbers of any
/// size. Clones share the text, and what has been read of an object.
///
/// ```
/// use mcp_extend::Payload;
///
/// let mut result = Payload::parse(r#"{"content":[{"type":"text","text":"hi"}],"n":1e999}"#)?;
/// assert_eq!(result["content"][0]["text"], "hi");
///
/// result.pointer_mut("/content/0").unwrap().meta_mut().insert("com.example/seen", true)?;
/// assert_eq!(
///     result.to_json(),
///     r#"{"content":[{"type":"text","text":"hi","_meta":{"com.example/seen":true}}],"n":1e999}"#
/// );
/// # Ok::<(), mcp_extend::Error>(())
/// ```
#[derive(Clone)]
pub struct Payload {
    /// Valid JSON without space around it; `None` once `parts` may have changed.
    text: Option<Substr>,
    parts: Parts,
}

#[derive(Clone)]
enum Parts {
    Unread(OnceLock<Box<Parts>>),
    /// Clones share the members until one of them makes a change.
    Object(EcoVec<Member>),
    Wide(Box<WideObject>),
    Array(Vec<Payload>),
    /// Not escaped.
    String(Arc<String>),
}

impl Parts {
    const fn unread() -> Self {
        Self::Unread(OnceLock::new())
    }
}

#[derive(Clone)]
struct Member {
    key: Key,
    value: Payload,
}

/// A key as it stands between its quotes.
#[derive(Clone)]
pub(crate) struct Key {
    text: Substr,
    escaped: bool,
}

impl Key {
    pub(crate) const fn plain(text: Substr) -> Self {
        Self { text, escaped: false }
    }

    fn name(&self) -> Cow<'_, str> {
        if self.escaped { unescape_key(&self.text) } else { Cow::Borrowed(&self.text) }
    }

    #[inline]
    fn is(&self, name: &str) -> bool {
        // An escape only makes a key longer.
        match self.text.len() == name.len() {
            true => !self.escaped && self.text == name,
            false => self.escaped && unescape_key(&self.text) == name,
        }
    }
}

impl From<&str> for Key {
    fn from(name: &str) -> Self {
        let quoted = convert::quote(name);
        let text = quoted.substr(1..quoted.len() - 1);
        Self { escaped: text.len() != name.len(), text }
    }
}

impl std::ops::Deref for Key {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

/// Reads a valid string with its quotes. Half of a surrogate pair, which JSON allows and Rust does
/// not, becomes replacement characters.
fn unescape(quoted: &str) -> Cow<'static, str> {
    let lossy = |_| {
        let bytes: bytes::Bytes = serde_json::from_str(quoted).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    };
    serde_json::from_str(quoted).unwrap_or_else(lossy).into()
}

#[cold]
fn unescape_key(key: &str) -> Cow<'static, str> {
    unescape(&format!("\"{key}\""))
}

static NULL: Payload = Payload::null();

/// Stands for params that were left out. It is told from `{}` by its address.
static ABSENT: Substr = arcstr::literal_substr!("{}");

impl Payload {
    /// JSON's `null`.
    pub const fn null() -> Self {
        Self::from_text(arcstr::literal_substr!("null"))
    }

    /// An empty object.
    pub const fn object() -> Self {
        Self { text: None, parts: Parts::Object(EcoVec::new()) }
    }

    /// Validates JSON text. An object that repeats a key is refused.
    pub fn parse(json: &str) -> Result<Self, Error> {
        if u32::try_from(json.len()).is_err() {
            return Err(Error::invalid("a payload holds less than 4 GiB"));
        }
        scan::value(&json.into(), MAX_DEPTH).map_err(|fault| Error::invalid(fault.to_string()))
    }

    /// `text` must be valid JSON.
    pub(crate) const fn from_text(text: Substr) -> Self {
        Self { text: Some(text), parts: Parts::unread() }
    }

    pub(crate) fn absent() -> Self {
        Self::from_text(ABSENT.clone())
    }

    pub(crate) fn is_absent(&self) -> bool {
        self.text.as_ref().is_some_and(|text| text.as_ptr() == ABSENT.as_ptr())
    }

    #[inline]
    fn first_byte(&self) -> u8 {
        match (&self.parts, &self.text) {
            (Parts::Unread(_), Some(text)) => text.as_bytes()[0],
            (Parts::Array(_), _) => b'[',
            (Parts::String(_), _) => b'"',
            _ => b'{',
        }
    }

    /// Whether this is an object.
    pub fn is_object(&self) -> bool {
        self.first_byte() == b'{'
    }

    /// Whether this is an array.
    pub fn is_array(&self) -> bool {
        self.first_byte() == b'['
    }

    /// Whether this is a string.
    pub fn is_string(&self) -> bool {
        self.first_byte() == b'"'
    }

    /// Whether this is `null`.
    pub fn is_null(&self) -> bool {
        self.first_byte() == b'n'
    }

    /// The string, if this is one.
    pub fn as_str(&self) -> Option<Cow<'_, str>> {
        if let Parts::String(string) = &self.parts {
            return Some(string.as_str().into());
        }
        let quoted = self.text.as_deref().filter(|text| text.as_bytes()[0] == b'"')?;
        let inner = &quoted[1..quoted.len() - 1];
        Some(if string::has_escape(inner) { unescape(quoted) } else { inner.into() })
    }

    /// The string, sharing the payload's text where it can.
    pub(crate) fn as_shared_str(&self) -> Option<Substr> {
        Some(match (self.as_str()?, &self.text) {
            (Cow::Borrowed(inner), Some(text)) => text.substr_from(inner),
            (inner, _) => inner.as_ref().into(),
        })
    }

    /// The boolean, if this is one.
    pub fn as_bool(&self) -> Option<bool> {
        self.text.as_ref()?.parse().ok()
    }

    /// The integer, if this is one that fits.
    pub fn as_i64(&self) -> Option<i64> {
        self.text.as_ref()?.parse().ok()
    }

    /// The nearest float, if this is a number.
    pub fn as_f64(&self) -> Option<f64> {
        self.text.as_ref()?.parse().ok()
    }

    #[inline]
    fn parts(&self) -> &Parts {
        match &self.parts {
            Parts::Unread(cell) => self.read(cell),
            parts => parts,
        }
    }

    /// The parts for finding members. An array has none, and is not indexed to learn that.
    fn object_parts(&self) -> &Parts {
        match &self.parts {
            Parts::Unread(cell) if !self.is_array() => self.read(cell),
            parts => parts,
        }
    }

    fn read<'a>(&'a self, cell: &'a OnceLock<Box<Parts>>) -> &'a Parts {
        match self.text.as_ref().filter(|_| self.is_object() || self.is_array()) {
            Some(text) => cell.get_or_init(|| Box::new(scan::index(text))),
            None => &self.parts,
        }
    }

    /// Gives up the text of an object or array, which the caller is about to change.
    fn parts_mut(&mut self) -> &mut Parts {
        self.parts();
        if let Parts::Unread(cell) = &mut self.parts {
            match cell.take() {
                Some(parts) => self.parts = *parts,
                None => return &mut self.parts,
            }
        }
        self.text = None;
        &mut self.parts
    }

    #[inline]
    fn member_list(&self) -> &[Member] {
        match self.object_parts() {
            Parts::Object(members) => members,
            Parts::Wide(object) => object.members(),
            _ => &[],
        }
    }

    fn member_list_mut(&mut self) -> Option<&mut EcoVec<Member>> {
        let parts = self.is_object().then(|| self.parts_mut())?;
        if let Parts::Wide(object) = parts {
            *parts = Parts::Object(object.iter().collect());
        }
        match parts {
            Parts::Object(members) => Some(members),
            _ => None,
        }
    }

    /// Whether this is an object that is best edited without an index.
    fn is_wide(&self) -> bool {
        matches!(self.parts(), Parts::Wide(object) if !object.is_fragmented())
    }

    fn wide_mut(&mut self) -> &mut WideObject {
        match self.parts_mut() {
            Parts::Wide(object) => object,
            _ => unreachable!("the caller has checked"),
        }
    }

    fn position(&self, key: &str) -> Option<usize> {
        self.member_list().iter().position(|member| member.key.is(key))
    }

    /// An object's member.
    pub fn get(&self, key: &str) -> Option<&Self> {
        match self.object_parts() {
            Parts::Object(members) => members.iter().find(|it| it.key.is(key)).map(|it| &it.value),
            Parts::Wide(object) => object.get(key),
            _ => None,
        }
    }

    /// An object's member, for editing.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        self.get(key)?;
        Some(self.entry(key))
    }

    /// Gives each of an object's members to `visit`, and keeps no index of them.
    pub(crate) fn visit_members(&self, mut visit: impl FnMut(&str, &Self)) {
        match self.share_text().parts() {
            Parts::Wide(object) => object.iter().for_each(|it| visit(&it.key.name(), &it.value)),
            Parts::Object(members) => {
                members.iter().for_each(|it| visit(&it.key.name(), &it.value))
            }
            _ => {}
        }
    }

    /// An array's items one by one, with no index of them.
    pub fn iter_items(&self) -> impl Iterator<Item = Self> {
        let text = self.text.as_ref().filter(|_| self.is_array());
        let edited = if text.is_some() { &[] } else { self.items() };
        text.into_iter().flat_map(scan::items).chain(edited.iter().map(Self::share_text))
    }

    /// An object's members, in order. Any other value has none.
    pub fn members(&self) -> impl ExactSizeIterator<Item = (Cow<'_, str>, &Self)> {
        self.member_list().iter().map(|member| (member.key.name(), &member.value))
    }

    /// An object's members, for editing.
    pub fn members_mut(&mut self) -> impl Iterator<Item = (Cow<'_, str>, &mut Self)> {
        self.member_list_mut()
            .into_iter()
            .flat_map(EcoVec::make_mut)
            .map(|member| (member.key.name(), &mut member.value))
    }

    /// An array's items. Any other value has none.
    pub fn items(&self) -> &[Self] {
        match self.parts() {
            Parts::Array(items) => items,
            _ => &[],
        }
    }

    /// An array's items, to filter, reorder or edit.
    pub fn items_mut(&mut self) -> Option<&mut Vec<Self>> {
        match self.is_array().then(|| self.parts_mut())? {
            Parts::Array(items) => Some(items),
            _ => None,
        }
    }

    /// The value at a JSON Pointer, such as `/content/0`.
    pub fn pointer(&self, pointer: &str) -> Option<&Self> {
        steps(pointer)?.try_fold(self, |value, step| match value.is_array() {
            true => value.items().get(step.parse::<usize>().ok()?),
            false => value.get(&step),
        })
    }

    /// The value at a JSON Pointer, for editing.
    pub fn pointer_mut(&mut self, pointer: &str) -> Option<&mut Self> {
        steps(pointer)?.try_fold(self, |value, step| match value.is_array() {
            true => value.items_mut()?.get_mut(step.parse::<usize>().ok()?),
            false => value.get_mut(&step),
        })
    }

    /// Adds or replaces a member. A value that is not an object becomes one first.
    pub fn set(&mut self, key: &str, value: impl Into<Self>) {
        *self.entry(key) = value.into();
    }

    /// [`set`](Self::set), for building an object in one expression.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl Into<Self>) -> Self {
        self.set(key, value);
        self
    }

    /// A member for editing, which is added as an empty object if it is missing. A value that is
    /// not an object becomes one first.
    pub fn entry(&mut self, key: &str) -> &mut Self {
        self.entry_with(key, || key.into())
    }

    /// [`entry`](Self::entry) for a constant key, which needs no allocation.
    pub(crate) fn slot(&mut self, key: &Key) -> &mut Self {
        self.entry_with(key, || key.clone())
    }

    fn entry_with(&mut self, name: &str, key: impl FnOnce() -> Key) -> &mut Self {
        if !self.is_object() {
            *self = Self::object();
        }
        if self.is_wide() {
            return self.wide_mut().entry(name, key);
        }
        let position = self.position(name);
        let members = self.member_list_mut().expect("this is an object");
        let position = position.unwrap_or_else(|| {
            // Most objects that get one member get a few.
            members.reserve(if members.is_empty() { USUAL_MEMBERS } else { 1 });
            members.push(Member { key: key(), value: Self::object() });
            members.len() - 1
        });
        &mut members.make_mut()[position].value
    }

    /// Takes a member out of an object.
    pub fn remove(&mut self, key: &str) -> Option<Self> {
        if self.is_wide() {
            self.get(key)?;
            return self.wide_mut().remove(key);
        }
        let position = self.position(key)?;
        Some(self.member_list_mut()?.remove(position).value)
    }

    /// The same value as one piece of text, which is the cheapest to clone and to write.
    pub(crate) fn flattened(&self) -> Self {
        Self::from_text(self.to_json().as_ref().into())
    }

    /// A clone without the index, which a reader would have to make again.
    pub(crate) fn share_text(&self) -> Self {
        self.text.clone().map_or_else(|| self.clone(), Self::from_text)
    }
}

fn steps(pointer: &str) -> Option<impl Iterator<Item = String>> {
    let mut steps = pointer.split('/');
    steps.next()?.is_empty().then(|| steps.map(|step| step.replace("~1", "/").replace("~0", "~")))
}
