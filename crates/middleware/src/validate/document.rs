//! JSON text that the validator reads in place. A tree of values would take up to forty times the
//! memory, and could not hold all that JSON can: `1e999`, half a surrogate pair, or deep nesting.

use std::{borrow::Cow, cell::Cell, collections::HashMap};

use super::budget::Budget;
use crate::common::json;

pub(super) struct Document<'a> {
    text: &'a str,
    /// At the first byte of each key and value, its length. At each closing bracket, how many keys
    /// and values it closes over. [`LARGE`] refers to `large`.
    sizes: Vec<u16>,
    large: HashMap<usize, usize>,
    has_escapes: bool,
    pub(super) budget: Budget,
    /// Where the value starts that the validator first found fault with.
    pub(super) first_fault: Cell<Option<usize>>,
}

const LARGE: u16 = u16::MAX;

impl<'a> Document<'a> {
    /// Indexes valid JSON, and shows each key to `on_key` on the way.
    pub(super) fn new(text: &'a str, mut on_key: impl FnMut(&str)) -> Self {
        let bytes = text.as_bytes();
        let mut document = Self {
            text,
            sizes: vec![0; text.len()],
            large: HashMap::new(),
            has_escapes: memchr::memchr(b'\\', bytes).is_some(),
            budget: Budget::default(),
            first_fault: Cell::new(None),
        };
        // The start of each open bracket, with the count so far of the one around it.
        let (mut open, mut count, mut at) = (Vec::new(), 0, 0);
        while let Some(byte) = bytes.get(at) {
            let mut start = at;
            match byte {
                ..=b' ' | b',' | b':' => {
                    at += 1;
                    continue;
                }
                b'{' | b'[' => {
                    open.push((at, count));
                    (at, count) = (at + 1, 0);
                    continue;
                }
                b'}' | b']' => {
                    document.set_size(at, count);
                    (start, count) = open.pop().expect("the JSON is valid");
                    at += 1;
                }
                b'"' => {
                    at = json::string_end(bytes, at);
                    if count % 2 == 0 && open.last().is_some_and(|(it, _)| bytes[*it] == b'{') {
                        on_key(&document.unquote(&text[start..at]));
                    }
                }
                _ => at = json::word_end(bytes, at),
            }
            document.set_size(start, at - start);
            count += 1;
        }
        document
    }

    #[inline]
    fn set_size(&mut self, at: usize, size: usize) {
        self.sizes[at] = u16::try_from(size).unwrap_or(LARGE);
        if self.sizes[at] == LARGE {
            self.large.insert(at, size);
        }
    }

    #[inline]
    fn size(&self, at: usize) -> usize {
        match self.sizes[at] {
            LARGE => self.large[&at],
            size => size.into(),
        }
    }

    #[inline]
    fn unquote(&self, string: &'a str) -> Cow<'a, str> {
        let inner = &string[1..string.len() - 1];
        if self.has_escapes && inner.contains('\\') {
            json::unquote(string.as_bytes())
        } else {
            inner.into()
        }
    }

    pub(super) fn root(&self) -> Element<'_> {
        Element { document: self, start: 0 }
    }

    /// The JSON Pointer of the key or value that starts at `target`.
    pub(super) fn pointer(&self, target: usize) -> String {
        let (bytes, mut pointer, mut start) = (self.text.as_bytes(), String::new(), 0);
        while start != target {
            let (mut key, mut index, mut at) = (start, 0, json::next_token(bytes, start + 1));
            while at + self.size(at) <= target {
                (key, index) = (at, index + 1);
                at = json::next_token(bytes, at + self.size(at));
            }
            let step = if bytes[start] == b'[' {
                index.to_string()
            } else {
                let key = if index % 2 == 0 { at } else { key };
                let name = self.unquote(&self.text[key..key + self.size(key)]);
                name.replace('~', "~0").replace('/', "~1")
            };
            pointer.extend(["/", &step]);
            start = at;
        }
        pointer
    }
}

/// A key or value of a document. Going through it is charged to the document's budget.
#[derive(Clone, Copy)]
pub(super) struct Element<'a> {
    pub(super) document: &'a Document<'a>,
    pub(super) start: usize,
}

impl<'a> Element<'a> {
    #[inline]
    pub(super) fn first_byte(self) -> u8 {
        self.document.budget.spend(1);
        self.document.text.as_bytes()[self.start]
    }

    #[inline]
    pub(super) fn json(self) -> &'a str {
        &self.document.text[self.start..self.start + self.document.size(self.start)]
    }

    /// The text of a string or key.
    #[inline]
    pub(super) fn text(self) -> Cow<'a, str> {
        let json = self.json();
        self.document.budget.spend_on_text(json);
        self.document.unquote(json)
    }

    /// How many keys and values an object or array holds.
    #[inline]
    pub(super) fn count(self) -> usize {
        self.document.size(self.start + self.document.size(self.start) - 1)
    }

    #[inline]
    pub(super) fn children(self) -> Children<'a> {
        Children { document: self.document, at: self.start + 1, left: self.count() }
    }

    #[inline]
    pub(super) fn entries(self) -> Entries<'a> {
        Entries(self.children())
    }
}

/// An array's items, or an object's keys and values in turn.
pub(super) struct Children<'a> {
    document: &'a Document<'a>,
    at: usize,
    left: usize,
}

impl<'a> Iterator for Children<'a> {
    type Item = Element<'a>;

    #[inline]
    fn next(&mut self) -> Option<Element<'a>> {
        self.left = self.left.checked_sub(1)?;
        self.document.budget.spend(1);
        let start = json::next_token(self.document.text.as_bytes(), self.at);
        self.at = start + self.document.size(start);
        Some(Element { document: self.document, start })
    }
}

/// An object's keys, each with its value.
pub(super) struct Entries<'a>(Children<'a>);

impl<'a> Iterator for Entries<'a> {
    type Item = (Element<'a>, Element<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.next()?, self.0.next()?))
    }
}
