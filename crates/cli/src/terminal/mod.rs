//! All output passes here, so that a server's text cannot steer the terminal.

mod child;
mod log;
mod queue;

use std::{
    fmt::{Display, Write as _},
    io::{self, Write},
};

use anyhow::Context;

pub(crate) use self::{
    child::{child_stderr, last_words},
    log::{LogPolicy, eprint, flush, install_logger, set_log_policy, start_serving},
};

/// Spells control codes, line separators and changes of direction as JSON does, so JSON keeps its meaning.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        let is_layout = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if is_layout || character.is_control() && !matches!(character, '\n' | '\t') {
            let _ = write!(escaped, "\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Puts JSON or a server's text on one line, so that it cannot pass for a line of ours.
pub(crate) fn one_line(text: impl Display) -> String {
    text.to_string().replace(['\n', '\r', '\t'], " ")
}

/// Writes to standard output. A reader that has had enough is no error.
pub(crate) fn print(text: impl AsRef<str>) -> anyhow::Result<()> {
    match io::stdout().write_all(escape(text.as_ref()).as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write the output"),
    }
}
