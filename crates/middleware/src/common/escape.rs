//! The ways in which software writes one character as several. Text that is not a well-formed escape
//! reads as itself, so any text can be decoded.

use std::ops::Range;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Escape {
    /// The zero bytes around each character of Latin text in UTF-16 or UTF-32.
    Wide,
    /// The codes that colour text on a terminal.
    Colour,
    /// `%2F`, as in a URL or a form.
    Percent,
    /// `&amp;` and `&#47;`, as in HTML and XML.
    Entity,
    /// `\/`, `\u002f`, `\x2f` and `\057`, as in JSON and the literals of most languages, `\$` as in a shell,
    /// and the `\` that joins a line to the next.
    Backslash,
    /// `=2F`, and the `=` that joins a line to the next, as in mail.
    QuotedPrintable,
    /// What a diff, a quotation, a comment or a listing puts before each line of wrapped base64.
    Margin,
}

/// What one escape stands for.
#[derive(Clone, Copy)]
pub(crate) enum Meaning {
    Nothing,
    Byte(u8),
    Char(char),
}

impl Meaning {
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Nothing => 0,
            Self::Byte(_) => 1,
            Self::Char(character) => character.len_utf8(),
        }
    }
}

impl Escape {
    /// Those that ordinary text seldom holds by chance. Backslashes come last, since the others can
    /// hide the quote that a backslash escapes.
    pub(crate) const USUAL: [Self; 6] =
        [Self::Wide, Self::Colour, Self::Percent, Self::Entity, Self::Backslash, Self::Margin];

    /// Quoted-printable comes first, since it may break a line within any other escape.
    pub(crate) const ALL: [Self; 7] = [
        Self::QuotedPrintable,
        Self::Wide,
        Self::Colour,
        Self::Percent,
        Self::Entity,
        Self::Backslash,
        Self::Margin,
    ];

    /// The text with one level of these escapes undone, or `None` if it has none.
    pub(crate) fn decode(self, text: &[u8]) -> Option<Vec<u8>> {
        let mut escapes = self.find_all(text).peekable();
        escapes.peek()?;
        let (mut decoded, mut end) = (Vec::with_capacity(text.len()), 0);
        for (range, meaning) in escapes {
            decoded.extend_from_slice(&text[end..range.start]);
            match meaning {
                Meaning::Nothing => {}
                Meaning::Byte(byte) => decoded.push(byte),
                Meaning::Char(it) => decoded.extend(it.encode_utf8(&mut [0; 4]).as_bytes()),
            }
            end = range.end;
        }
        decoded.extend_from_slice(&text[end..]);
        Some(decoded)
    }

    /// Each escape, in order.
    pub(crate) fn find_all(self, text: &[u8]) -> impl Iterator<Item = (Range<usize>, Meaning)> {
        let first = match self {
            Self::Wide => 0,
            Self::Colour => 0x1b,
            Self::Margin => b'\n',
            Self::Percent => b'%',
            Self::Entity => b'&',
            Self::Backslash => b'\\',
            Self::QuotedPrintable => b'=',
        };
        let mut at = 0;
        std::iter::from_fn(move || {
            loop {
                let start = at + memchr::memchr(first, &text[at..])?;
                if let Some((len, meaning)) = self.read(text, start) {
                    at = start + len;
                    return Some((start..at, meaning));
                }
                at = start + 1;
            }
        })
    }

    /// The length and meaning of the escape at `start`.
    fn read(self, text: &[u8], start: usize) -> Option<(usize, Meaning)> {
        let (before, text) = text.split_at(start);
        match self {
            Self::Wide => {
                Some((text.iter().take_while(|byte| **byte == 0).count(), Meaning::Nothing))
            }
            Self::Percent => Some((3, byte(text.get(1..3)?, 16)?)),
            Self::Colour => Some((colour(text)?, Meaning::Nothing)),
            Self::Margin => Some((1 + margin(before, &text[1..])?, Meaning::Byte(b'\n'))),
            Self::Entity => entity(text),
            Self::Backslash => backslash(text),
            Self::QuotedPrintable => quoted_printable(before, text),
        }
    }
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    digits.first()?;
    digits.iter().try_fold(0_u32, |number, digit| {
        number.checked_mul(radix)?.checked_add(char::from(*digit).to_digit(radix)?)
    })
}

fn byte(digits: &[u8], radix: u32) -> Option<Meaning> {
    Some(Meaning::Byte(number(digits, radix)?.try_into().ok()?))
}

fn character(digits: &[u8], radix: u32) -> Option<Meaning> {
    Some(Meaning::Char(char::from_u32(number(digits, radix)?)?))
}

fn entity(text: &[u8]) -> Option<(usize, Meaning)> {
    let end = text.iter().take(12).position(|byte| *byte == b';')?;
    let meaning = match &text[1..end] {
        b"amp" => Meaning::Byte(b'&'),
        b"apos" => Meaning::Byte(b'\''),
        b"gt" => Meaning::Byte(b'>'),
        b"lt" => Meaning::Byte(b'<'),
        b"quot" => Meaning::Byte(b'"'),
        [b'#', b'x' | b'X', digits @ ..] => character(digits, 16)?,
        [b'#', digits @ ..] => character(digits, 10)?,
        _ => return None,
    };
    Some((end + 1, meaning))
}

/// The length of a control sequence, such as `ESC[1;31m`.
fn colour(text: &[u8]) -> Option<usize> {
    let rest = text[1..].strip_prefix(b"[")?;
    let numbers = rest.iter().take_while(|byte| matches!(byte, b'0'..=b'?')).count();
    rest.get(numbers)?.is_ascii_alphabetic().then_some(numbers + 3)
}

/// The length of the margin that `line` starts with, if the text `before` it ends in a line of base64.
fn margin(before: &[u8], line: &[u8]) -> Option<usize> {
    /// Tools wrap at 60, 64 or 76 columns.
    const NARROWEST_LINE: usize = 60;

    let is_symbol = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+/-_".contains(byte);
    let before = before.strip_suffix(b"\r").unwrap_or(before);
    let width = before.iter().rev().take_while(is_symbol).count();
    if width < NARROWEST_LINE {
        return None;
    }
    // The signs of a diff are symbols too. They make each line one longer than a multiple of four.
    if let [sign @ (b'+' | b'-'), next, ..] = line
        && is_symbol(&next)
    {
        let own_width = line.iter().take_while(|byte| is_symbol(byte) || **byte == b'=').count();
        return (before[before.len() - width] == *sign && width % 4 == 1 && own_width % 4 == 1)
            .then_some(1);
    }
    let skip =
        |at: usize, kind: &[u8]| at + line[at..].iter().take_while(|it| kind.contains(it)).count();
    let indent = skip(0, b" \t");
    let number_end = skip(indent, b"0123456789");
    let marks: &[&str] = match number_end > indent {
        true => &["\t", ":", "→", " | "],
        false => &[">", "#", ";", "* ", "// ", "+ ", "- "],
    };
    let mark = marks.iter().find(|mark| line[number_end..].starts_with(mark.as_bytes()))?;
    let end = skip(number_end + mark.len(), b" \t>");
    line[end..].iter().next().filter(is_symbol).map(|_| end)
}

fn quoted_printable(before: &[u8], text: &[u8]) -> Option<(usize, Meaning)> {
    let next_line = match &text[1..] {
        [b'\r', b'\n', next_line @ ..] | [b'\n', next_line @ ..] => next_line,
        [b'0'..=b'9' | b'A'..=b'F', b'0'..=b'9' | b'A'..=b'F', ..] => {
            return Some((3, byte(&text[1..3], 16)?));
        }
        _ => return None,
    };
    // In a file of settings, a line ends so where its value is base64. Mail is wrapped at 76 columns.
    let width = before.iter().rev().take(80).take_while(|byte| **byte != b'\n').count() + 1;
    let is_join = before.last() != Some(&b'=')
        && !matches!(next_line, [b'\r' | b'\n', ..])
        && ((72..=77).contains(&width) || !starts_setting(next_line));
    is_join.then_some((text.len() - next_line.len(), Meaning::Nothing))
}

/// Whether a line starts with a space, a comment, a section, `NAME=` or `name: `.
fn starts_setting(line: &[u8]) -> bool {
    let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte);
    match line.split_at(line.iter().take(64).take_while(is_name).count()) {
        (b"", [b' ' | b'\t' | b'#' | b'[', ..]) | (b"export", [b' ', ..]) => true,
        (b"", _) => false,
        (
            _,
            [b'=', b'\r' | b'\n', ..] | [b'=', b'0' | b'2' | b'3', b'0'..=b'9' | b'A'..=b'F', ..],
        ) => false,
        (_, [b'=', ..] | [b' ', b'=', b' ', ..] | [b':', b' ' | b'\r' | b'\n', ..]) => true,
        _ => false,
    }
}

fn backslash(text: &[u8]) -> Option<(usize, Meaning)> {
    let byte = match *text.get(1)? {
        b'u' if text.get(2) == Some(&b'{') => {
            let end = text.iter().take(10).position(|byte| *byte == b'}')?;
            return Some((end + 1, character(&text[3..end], 16)?));
        }
        b'u' => return unicode(text),
        b'U' => return Some((10, character(text.get(2..10)?, 16)?)),
        b'0'..=b'3' => return Some((4, byte(text.get(1..4)?, 8)?)),
        b'x' => return Some((4, byte(text.get(2..4)?, 16)?)),
        b'\r' | b'\n' => {
            let line = text[1..].strip_prefix(b"\r\n").unwrap_or(&text[2..]);
            let indent = line.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
            return Some((text.len() - line.len() + indent, Meaning::Nothing));
        }
        b'b' => 0x08,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        same if same.is_ascii_punctuation() || same == b' ' => same,
        _ => return None,
    };
    Some((2, Meaning::Byte(byte)))
}

/// Half of a surrogate pair, which JSON allows and Rust does not, reads as U+FFFD.
fn unicode(text: &[u8]) -> Option<(usize, Meaning)> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::try_from(number(digits, 16)?).ok()
    };
    let units = std::iter::once(unit(0)?).chain(std::iter::once_with(|| unit(6)).flatten());
    let character = char::decode_utf16(units).next()?.unwrap_or(char::REPLACEMENT_CHARACTER);
    Some((6 * character.len_utf16(), Meaning::Char(character)))
}
