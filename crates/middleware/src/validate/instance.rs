//! A [`Document`](super::document::Document) as the validator's kind of JSON.

use std::{borrow::Cow, iter::Map, ops::ControlFlow};

use jsonschema::{
    JsonType,
    json::{Array, Json, Node, NodeIdentity, Object},
};
use serde_json::Value;

use super::{
    document::{Element, Entries, Items},
    value::{self, Digits},
};

pub(super) struct InPlace;

impl Json for InPlace {
    type Node<'a> = Instance<'a>;
    type PreparedKey = Box<str>;
    type StringBuffer = ();

    // A lookup is itself a pass over the members.
    const KEYS_PER_LOOKUP: usize = 1 << 16;
    const MEMBERS_PER_PROPERTY: usize = 1 << 16;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> Box<str> {
        key.into()
    }

    fn with_string_node<T>(_: &mut (), string: &str, f: impl FnOnce(Instance<'_>) -> T) -> T {
        f(Instance::Name(string))
    }
}

#[derive(Clone, Copy)]
pub(super) enum Instance<'a> {
    Element(Element<'a>),
    /// A property's name that the validator holds by itself.
    Name(&'a str),
}

impl<'a> Instance<'a> {
    #[inline]
    fn first_byte(self) -> u8 {
        match self {
            Self::Element(element) => element.first_byte(),
            Self::Name(_) => b'"',
        }
    }

    #[inline]
    fn container(self, bracket: u8) -> Option<Element<'a>> {
        let Self::Element(element) = self else { return None };
        let is_open = element.first_byte() == bracket && element.document.budget.may_descend();
        is_open.then_some(element)
    }
}

impl<'a> Node<'a, InPlace> for Instance<'a> {
    type Object = Element<'a>;
    type Array = Element<'a>;
    type Number = Digits<'a>;

    #[inline]
    fn as_object(&self) -> Option<Element<'a>> {
        self.container(b'{')
    }

    #[inline]
    fn as_array(&self) -> Option<Element<'a>> {
        self.container(b'[')
    }

    #[inline]
    fn as_string(&self) -> Option<Cow<'a, str>> {
        match *self {
            Self::Element(element) => (element.first_byte() == b'"').then(|| element.text()),
            Self::Name(name) => Some(name.into()),
        }
    }

    #[inline]
    fn as_number(&self) -> Option<Digits<'a>> {
        let Self::Element(element) = *self else { return None };
        self.is_number().then(|| Digits::of(element))
    }

    #[inline]
    fn as_boolean(&self) -> Option<bool> {
        match self.first_byte() {
            b't' => Some(true),
            b'f' => Some(false),
            _ => None,
        }
    }

    #[inline]
    fn is_null(&self) -> bool {
        self.first_byte() == b'n'
    }

    #[inline]
    fn is_number(&self) -> bool {
        matches!(self.first_byte(), b'-' | b'0'..=b'9')
    }

    #[inline]
    fn is_string(&self) -> bool {
        self.first_byte() == b'"'
    }

    #[inline]
    fn json_type(&self) -> JsonType {
        match self.first_byte() {
            b'{' => JsonType::Object,
            b'[' => JsonType::Array,
            b'"' => JsonType::String,
            b't' | b'f' => JsonType::Boolean,
            b'n' => JsonType::Null,
            _ => JsonType::Number,
        }
    }

    fn equals_value(&self, expected: &Value) -> bool {
        match *self {
            Self::Element(element) => value::equals(element, expected),
            Self::Name(name) => expected == name,
        }
    }

    /// Only a fault asks for the value, and ours never quote it.
    fn to_value(&self) -> Cow<'a, Value> {
        if let Self::Element(Element { document, start }) = *self {
            document.first_fault.update(|first| first.or(Some(start)));
            document.budget.spend_on_fault();
        }
        Cow::Owned(Value::Null)
    }

    #[inline]
    fn identity(&self) -> Option<NodeIdentity> {
        Some(match self {
            Self::Element(element) => NodeIdentity::new(element.start),
            Self::Name(name) => NodeIdentity::tagged(name.as_ptr().addr(), 1),
        })
    }
}

pub(super) struct Members<'a>(Entries<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = (Cow<'a, str>, Instance<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|(key, value)| (key.text(), Instance::Element(value)))
    }
}

impl<'a> Object<'a, InPlace> for Element<'a> {
    type Node = Instance<'a>;
    type MemberName = Cow<'a, str>;
    type MembersIter = Members<'a>;

    #[inline]
    fn len(&self) -> usize {
        self.count()
    }

    fn get(&self, key: &Box<str>) -> Option<Instance<'a>> {
        self.members().find(|(name, _)| **name == **key).map(|(_, value)| value)
    }

    #[inline(always)]
    fn members(&self) -> Members<'a> {
        self.document.budget.spend_on_keys(Object::len(self));
        Members(self.entries())
    }

    fn try_for_each_name_node<B>(
        &self,
        _: &mut (),
        mut f: impl FnMut(Instance<'_>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        self.entries().try_for_each(|(key, _)| f(Instance::Element(key)))
    }
}

impl<'a> Array<'a, InPlace> for Element<'a> {
    type Node = Instance<'a>;
    type ElementsIter = Map<Items<'a>, fn(Element<'a>) -> Instance<'a>>;

    #[inline]
    fn len(&self) -> usize {
        self.count()
    }

    #[inline]
    fn elements(&self) -> Self::ElementsIter {
        self.items().map(Instance::Element)
    }

    fn is_unique(&self) -> bool {
        value::are_distinct(*self)
    }
}
