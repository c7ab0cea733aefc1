//! One pass that validates JSON and indexes as much of it as is asked for.
//!
//! It is stricter than the grammar in one way: an object must have a single reading. Parsers
//! disagree about a repeated key, and serde_json gives its own private keys a meaning, so either
//! could show a guard one value and the handler another.

use std::{borrow::Cow, fmt, hash::BuildHasher, ops::Range};

use arcstr::Substr;
use ecow::EcoVec;
use smallvec::SmallVec;

use super::{Key, Member, Parts, Payload, USUAL_MEMBERS, WideObject, string::Window, unescape_key};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    Syntax(usize),
    TooDeep(usize),
    RepeatedKey(usize),
    PrivateKey(usize),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syntax(at) => write!(f, "invalid JSON at byte {at}"),
            Self::TooDeep(at) => write!(f, "JSON nested past the limit at byte {at}"),
            Self::RepeatedKey(at) => write!(f, "a key is repeated in the object at byte {at}"),
            Self::PrivateKey(at) => write!(f, "a key private to serde_json at byte {at}"),
        }
    }
}

type Scan<T> = Result<T, Fault>;

/// An object is indexed whole if it has no more members than this, or if they are large enough on
/// average for the index to be smaller than the text.
const ALWAYS_INDEXED: usize = 256;

/// In an object with more keys, sorting them costs less than comparing each with those before.
const MOST_KEYS_COMPARED: usize = 32;

pub(super) const PRIVATE_PREFIX: &str = "$serde_json::private::";

/// Validates `text`, and indexes it if it is an object.
pub(crate) fn value(text: &Substr, depth: usize) -> Scan<Payload> {
    let mut scanner = Scanner::new(text);
    let (payload, end) = {
        let start = scanner.space(0);
        scanner.payload(start, depth, scanner.byte(start) == b'{')?
    };
    scanner.finish(end).map(|()| payload)
}

/// Indexes the top level of valid text.
pub(super) fn index(text: &Substr) -> Parts {
    Scanner::of_valid(text).index(0, usize::MAX).expect("a payload's text is valid").0
}

/// The items of a valid array.
pub(super) fn items(array: &Substr) -> impl Iterator<Item = Payload> {
    let (mut scanner, mut end) = (Scanner::of_valid(array), 0);
    std::iter::from_fn(move || {
        // After the bracket or the comma. At the closing bracket there is no value.
        let item;
        (item, end) =
            scanner.payload(scanner.space(scanner.space(end) + 1), usize::MAX, false).ok()?;
        Some(item)
    })
}

/// The members in a valid run of them, each with its place.
pub(super) fn run_members(run: &Substr) -> impl Iterator<Item = (Member, Range<usize>)> {
    let (mut scanner, mut at) = (Scanner::of_valid(run), 0);
    std::iter::from_fn(move || {
        let start = scanner.space(at);
        let (key, value_start) = scanner.key(start).ok()?;
        let (value, end) = scanner.payload(value_start, usize::MAX, false).ok()?;
        at = scanner.space(end) + 1;
        Some((scanner.member(key, value), start..end))
    })
}

/// Validates `text` and passes on each of its members, indexed. What is no object comes back whole.
pub(crate) fn members(
    text: &Substr,
    depth: usize,
    mut visit: impl FnMut(&str, Payload),
) -> Scan<Option<Payload>> {
    let mut scanner = Scanner::new(text);
    let start = scanner.space(0);
    if scanner.byte(start) != b'{' {
        let (other, end) = scanner.payload(start, depth, false)?;
        return scanner.finish(end).map(|()| Some(other));
    }
    let end = scanner.object(start, depth, |scanner, key, at| {
        let (value, end) = scanner.payload(at, depth - 1, scanner.byte(at) == b'{')?;
        visit(&key.name(text), value);
        Ok(end)
    })?;
    scanner.finish(end).map(|()| None)
}

/// Where a key lies, without its quotes.
#[derive(Clone, Copy)]
struct Span {
    start: usize,
    end: usize,
    escaped: bool,
}

impl Span {
    fn name(self, text: &str) -> Cow<'_, str> {
        let written = &text[self.start..self.end];
        if self.escaped { unescape_key(written) } else { written.into() }
    }
}

/// A key of an object that is still being read. It takes less memory than its text.
#[derive(Clone, Copy)]
struct SeenKey {
    /// Is the same for keys that are written alike.
    hash: u32,
    start: u32,
}

struct Scanner<'a> {
    source: &'a Substr,
    text: &'a str,
    /// The keys of every open object, innermost last.
    keys: SmallVec<[SeenKey; 24]>,
    /// Whether the keys still have to be checked.
    checks_keys: bool,
    window: Window,
}

impl<'a> Scanner<'a> {
    fn new(source: &'a Substr) -> Self {
        Self {
            source,
            text: source,
            keys: SmallVec::new(),
            checks_keys: true,
            window: Window::default(),
        }
    }

    fn of_valid(source: &'a Substr) -> Self {
        Self { checks_keys: false, ..Self::new(source) }
    }

    fn finish(&self, end: usize) -> Scan<()> {
        let end = self.space(end);
        if end == self.text.len() { Ok(()) } else { Err(Fault::Syntax(end)) }
    }

    /// Past the end this is NUL, which no rule accepts.
    #[inline]
    fn byte(&self, at: usize) -> u8 {
        self.text.as_bytes().get(at).copied().unwrap_or(0)
    }

    #[inline]
    fn space(&self, mut at: usize) -> usize {
        // Most JSON has no spacing, which the first comparison settles.
        while self.byte(at) <= b' ' && matches!(self.byte(at), b' ' | b'\n' | b'\t' | b'\r') {
            at += 1;
        }
        at
    }

    #[inline(always)]
    fn payload(&mut self, start: usize, depth: usize, index: bool) -> Scan<(Payload, usize)> {
        let (parts, end) = match index {
            true => self.index(start, depth)?,
            false => (Parts::unread(), self.skip(start, depth)?),
        };
        Ok((Payload { text: Some(self.source.substr(start..end)), parts }, end))
    }

    fn index(&mut self, start: usize, depth: usize) -> Scan<(Parts, usize)> {
        Ok(match self.byte(start) {
            b'{' => {
                let mut members = Some(EcoVec::with_capacity(USUAL_MEMBERS));
                let end = self.object(start, depth, |scanner, key, at| {
                    let budget = (at - start) / size_of::<Member>();
                    members.take_if(|members| members.len() > ALWAYS_INDEXED.max(budget));
                    let Some(members) = &mut members else { return scanner.skip(at, depth - 1) };
                    // The protocol reads `_meta` on every message, so it is indexed on the way.
                    let is_meta = &scanner.text.as_bytes()[key.start..key.end] == b"_meta"
                        && scanner.byte(at) == b'{';
                    let (value, end) = scanner.payload(at, depth - 1, is_meta)?;
                    members.push(scanner.member(key, value));
                    Ok(end)
                })?;
                let wide = || {
                    Parts::Wide(Box::new(WideObject::new(self.source.substr(start + 1..end - 1))))
                };
                (members.map_or_else(wide, Parts::Object), end)
            }
            b'[' => {
                let mut items = Vec::new();
                let end = self.array(start, depth, |scanner, at| {
                    let (item, end) = scanner.payload(at, depth - 1, false)?;
                    items.push(item);
                    Ok(end)
                })?;
                (Parts::Array(items), end)
            }
            _ => (Parts::unread(), self.skip(start, depth)?),
        })
    }

    #[inline(always)]
    fn skip(&mut self, at: usize, depth: usize) -> Scan<usize> {
        match self.byte(at) {
            b'"' => self.string(at + 1).map(|(end, _)| end + 1),
            b'{' | b'[' => self.skip_container(at, depth),
            b't' => self.word(at, b"true"),
            b'f' => self.word(at, b"false"),
            b'n' => self.word(at, b"null"),
            _ => self.number(at),
        }
    }

    #[inline(never)]
    fn skip_container(&mut self, at: usize, depth: usize) -> Scan<usize> {
        if self.byte(at) == b'{' {
            self.object(at, depth, |scanner, _, at| scanner.skip(at, depth - 1))
        } else {
            self.array(at, depth, |scanner, at| scanner.skip(at, depth - 1))
        }
    }

    /// Walks what lies between a bracket and `close`; `entry` consumes one item or member.
    #[inline(always)]
    fn sequence(
        &mut self,
        start: usize,
        depth: usize,
        close: u8,
        mut entry: impl FnMut(&mut Self, usize) -> Scan<usize>,
    ) -> Scan<usize> {
        if depth == 0 {
            return Err(Fault::TooDeep(start));
        }
        let mut at = self.space(start + 1);
        if self.byte(at) == close {
            return Ok(at + 1);
        }
        loop {
            at = entry(self, at)?;
            at = self.space(at);
            match self.byte(at) {
                b',' => at = self.space(at + 1),
                byte if byte == close => return Ok(at + 1),
                _ => return Err(Fault::Syntax(at)),
            }
        }
    }

    #[inline(always)]
    fn array(
        &mut self,
        start: usize,
        depth: usize,
        item: impl FnMut(&mut Self, usize) -> Scan<usize>,
    ) -> Scan<usize> {
        self.sequence(start, depth, b']', item)
    }

    #[inline(always)]
    fn object(
        &mut self,
        start: usize,
        depth: usize,
        mut value: impl FnMut(&mut Self, Span, usize) -> Scan<usize>,
    ) -> Scan<usize> {
        let first = self.keys.len();
        // A bit for each hash so far. Most objects are cleared without comparing any keys.
        let (mut seen, mut suspect) = (0_u64, false);
        let end = self.sequence(start, depth, b'}', |scanner, at| {
            let (key, value_start) = scanner.key(at)?;
            if scanner.checks_keys {
                let (head, tail) = (scanner.byte(key.start), scanner.byte(key.end - 1));
                // A payload holds less than 4 GiB.
                let (start, end) = (key.start as u32, key.end as u32);
                let hash = (end - start) ^ (u32::from(head) * 0x1_0005 + u32::from(tail) * 0x10b);
                let bit = 1 << (hash % 64);
                if seen & bit != 0 || key.escaped || head == b'$' {
                    suspect = suspect || scanner.is_suspect(first, key, hash);
                }
                seen |= bit;
                scanner.keys.push(SeenKey { hash, start });
            }
            value(scanner, key, value_start)
        })?;
        if suspect {
            self.check_keys(first, start)?;
        }
        self.keys.truncate(first);
        Ok(end)
    }

    /// Reads a key and its colon, and tells where the value starts.
    #[inline(always)]
    fn key(&mut self, at: usize) -> Scan<(Span, usize)> {
        if self.byte(at) != b'"' {
            return Err(Fault::Syntax(at));
        }
        let (end, escaped) = self.string(at + 1)?;
        let colon = self.space(end + 1);
        if self.byte(colon) != b':' {
            return Err(Fault::Syntax(colon));
        }
        Ok((Span { start: at + 1, end, escaped }, self.space(colon + 1)))
    }

    #[inline(always)]
    fn member(&self, key: Span, value: Payload) -> Member {
        Member {
            key: Key { text: self.source.substr(key.start..key.end), escaped: key.escaped },
            value,
        }
    }

    /// Whether the object, whose keys start at `first`, needs [`check_keys`](Self::check_keys).
    #[inline(never)]
    fn is_suspect(&self, first: usize, key: Span, hash: u32) -> bool {
        let earlier = &self.keys[first..];
        key.escaped
            || earlier.len() > MOST_KEYS_COMPARED
            || earlier.iter().any(|it| it.hash == hash)
            || self.text[key.start..].starts_with(PRIVATE_PREFIX)
    }

    /// Sorts the keys by a hash of their names, so that only those with equal hashes need comparing.
    #[inline(never)]
    fn check_keys(&mut self, first: usize, object: usize) -> Scan<()> {
        let (text, keys) = (self.text, &mut self.keys[first..]);
        let name_of = |key: &SeenKey| {
            let start = key.start as usize;
            let end = Window::default().end(text.as_bytes(), start).map_err(Fault::Syntax);
            end.map(|(end, escaped)| Span { start, end, escaped }.name(text))
        };
        let hasher = foldhash::fast::RandomState::default();
        for key in keys.iter_mut() {
            let name = name_of(key)?;
            if name.starts_with(PRIVATE_PREFIX) {
                return Err(Fault::PrivateKey(object));
            }
            key.hash = hasher.hash_one(&name) as u32;
        }
        keys.sort_unstable_by_key(|key| key.hash);
        for alike in keys.chunk_by(|a, b| a.hash == b.hash) {
            for (index, key) in alike.iter().enumerate().skip(1) {
                if alike[..index].iter().any(|earlier| name_of(earlier) == name_of(key)) {
                    return Err(Fault::RepeatedKey(object));
                }
            }
        }
        Ok(())
    }

    /// Finds the closing quote, and tells whether there was an escape on the way.
    #[inline(always)]
    fn string(&mut self, at: usize) -> Scan<(usize, bool)> {
        self.window.end(self.text.as_bytes(), at).map_err(Fault::Syntax)
    }

    #[inline]
    fn word(&self, at: usize, word: &[u8]) -> Scan<usize> {
        let matches = self.text.as_bytes()[at..].starts_with(word);
        if matches { Ok(at + word.len()) } else { Err(Fault::Syntax(at)) }
    }

    #[inline(always)]
    fn number(&self, mut at: usize) -> Scan<usize> {
        at += usize::from(self.byte(at) == b'-');
        at = if self.byte(at) == b'0' { at + 1 } else { self.digits(at)? };
        if self.byte(at) == b'.' {
            at = self.digits(at + 1)?;
        }
        if matches!(self.byte(at), b'e' | b'E') {
            at = self.digits(at + 1 + usize::from(matches!(self.byte(at + 1), b'+' | b'-')))?;
        }
        Ok(at)
    }

    #[inline(always)]
    fn digits(&self, start: usize) -> Scan<usize> {
        let mut at = start;
        while self.byte(at).is_ascii_digit() {
            at += 1;
        }
        if at > start { Ok(at) } else { Err(Fault::Syntax(at)) }
    }
}
