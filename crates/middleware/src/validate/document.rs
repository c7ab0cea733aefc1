//! JSON text that the validator reads in place. A tree of values would take up to forty times the
//! memory, and could not hold all that JSON can: `1e999`, half a surrogate pair, or deep nesting.

use std::{borrow::Cow, cell::Cell, collections::HashMap, ops::Range};

use super::budget::Budget;
use crate::common::json;

pub(super) struct Document<'a> {
    text: &'a str,
    /// At the first byte of each key and value, its length. At each closing bracket, how many
    /// members or items it closes over. [`LARGE`] refers to `large`.
    sizes: Vec<u16>,
    large: HashMap<usize, usize>,
    has_escapes: bool,
    pub(super) budget: Budget,
    /// Where the value starts that the validator first found fault with.
    pub(super) first_fault: Cell<Option<usize>>,
}

const LARGE: u16 = u16::MAX;
const SHORT_KEY: usize = 16;

impl<'a> Document<'a> {
    /// Indexes valid JSON, and shows each key to `on_key` on the way.
    pub(super) fn new(text: &'a str, mut on_key: impl FnMut(&[u8])) -> Self {
        let mut document = Self {
            text,
            sizes: vec![0; text.len()],
            large: HashMap::new(),
            has_escapes: memchr::memchr(b'\\', text.as_bytes()).is_some(),
            budget: Budget::default(),
            first_fault: Cell::new(None),
        };
        document.index_value(0, &mut on_key);
        document
    }

    /// Gives the end of the value at `start`.
    #[inline(always)]
    fn index_value(&mut self, start: usize, on_key: &mut impl FnMut(&[u8])) -> usize {
        let bytes = self.text.as_bytes();
        let end = match bytes[start] {
            b'"' => json::string_end(bytes, start),
            b'{' | b'[' => self.index_children(start, on_key),
            _ => json::word_end(bytes, start),
        };
        self.set_size(start, end - start);
        end
    }

    /// Gives the end of the object or array at `start`. A payload's depth bounds the recursion.
    fn index_children(&mut self, start: usize, on_key: &mut impl FnMut(&[u8])) -> usize {
        let bytes = self.text.as_bytes();
        let (is_object, mut count) = (bytes[start] == b'{', 0);
        let mut at = json::next_token(bytes, start + 1);
        while !matches!(bytes[at], b'}' | b']') {
            if is_object {
                let end = json::string_end(bytes, at);
                self.set_size(at, end - at);
                if self.has_escapes {
                    on_key(self.unquote(at..end).as_bytes());
                } else {
                    on_key(&bytes[at + 1..end - 1]);
                }
                at = json::next_token(bytes, end + 1);
            }
            let end = self.index_value(at, on_key);
            at = json::next_token(bytes, end + usize::from(bytes[end] == b','));
            count += 1;
        }
        self.set_size(at, count);
        at + 1
    }

    #[inline]
    fn set_size(&mut self, at: usize, size: usize) {
        match u16::try_from(size) {
            Ok(size) if size != LARGE => self.sizes[at] = size,
            _ => self.set_large_size(at, size),
        }
    }

    #[cold]
    fn set_large_size(&mut self, at: usize, size: usize) {
        self.sizes[at] = LARGE;
        self.large.insert(at, size);
    }

    #[inline]
    fn size(&self, at: usize) -> usize {
        match self.sizes[at] {
            LARGE => self.large_size(at),
            size => size.into(),
        }
    }

    #[cold]
    fn large_size(&self, at: usize) -> usize {
        self.large[&at]
    }

    /// The start of what follows the key or value that ends at `end`, which must not be the last
    /// in its object or array.
    #[inline]
    fn after(&self, end: usize) -> usize {
        json::next_token(self.text.as_bytes(), end + 1)
    }

    /// The text of the string that lies here with its quotes.
    #[inline(always)]
    fn unquote(&self, string: Range<usize>) -> Cow<'a, str> {
        let written = &self.text[string.start + 1..string.end - 1];
        // Most keys are too short for a call to pay.
        let is_plain = || written.len() <= SHORT_KEY && !written.bytes().any(|byte| byte == b'\\');
        if !self.has_escapes || is_plain() { written.into() } else { json::unescape(written) }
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
                let name = self.unquote(key..key + self.size(key));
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
    #[inline(always)]
    pub(super) fn text(self) -> Cow<'a, str> {
        let size = self.document.size(self.start);
        self.document.budget.spend_on_text(size);
        self.document.unquote(self.start..self.start + size)
    }

    /// The items of an array.
    #[inline(always)]
    pub(super) fn items(self) -> Items<'a> {
        Items { document: self.document, end: self.start, left: self.count() }
    }

    /// The keys of an object, each with its value.
    #[inline]
    pub(super) fn entries(self) -> Entries<'a> {
        Entries(self.items())
    }

    /// How many members or items an object or array holds.
    #[inline]
    pub(super) fn count(self) -> usize {
        self.document.size(self.start + self.document.size(self.start) - 1)
    }
}

pub(super) struct Items<'a> {
    document: &'a Document<'a>,
    /// The end of the last element that was given, or at first the place of the opening bracket.
    end: usize,
    left: usize,
}

impl<'a> Items<'a> {
    #[inline(always)]
    fn step(&mut self) -> Element<'a> {
        let start = self.document.after(self.end);
        self.end = start + self.document.size(start);
        Element { document: self.document, start }
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Element<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Element<'a>> {
        self.left = self.left.checked_sub(1)?;
        self.document.budget.spend(1);
        Some(self.step())
    }
}

pub(super) struct Entries<'a>(Items<'a>);

impl<'a> Iterator for Entries<'a> {
    type Item = (Element<'a>, Element<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.next()?, self.0.step()))
    }
}
