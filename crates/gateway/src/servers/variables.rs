//! `${…}` in a definition, and the variables that a program inherits.

use std::{env, path::Path};

/// What programs need to find their files, their language and the network.
const INHERITED: &str = "PATH HOME USER LOGNAME SHELL TERM TZ LANG LANGUAGE TMPDIR TEMP TMP \
    HTTP_PROXY HTTPS_PROXY NO_PROXY ALL_PROXY \
    SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE \
    APPDATA LOCALAPPDATA COMSPEC HOMEDRIVE HOMEPATH PATHEXT PROCESSOR_ARCHITECTURE PROGRAMDATA \
    PROGRAMFILES SYSTEMDRIVE SYSTEMROOT USERNAME USERPROFILE WINDIR";

pub(super) fn is_inherited(name: &str) -> bool {
    name.starts_with("LC_")
        || name.starts_with("XDG_")
        || INHERITED.split(' ').any(|it| it.eq_ignore_ascii_case(name))
}

enum Reference<'a> {
    Folder,
    Home,
    Variable { name: String, default: Option<&'a str> },
}

impl<'a> Reference<'a> {
    /// Reads what stands between the braces. Anything else, such as a shell's `${1}`, is just text.
    fn parse(text: &'a str) -> Option<Self> {
        let (name, default) = text.split_once(":-").map_or((text, None), |it| (it.0, Some(it.1)));
        let name = match (name, name.strip_prefix("input:")) {
            ("workspaceFolder", _) => return Some(Self::Folder),
            ("userHome", _) => return Some(Self::Home),
            (_, Some(id)) => id.to_ascii_uppercase().replace(|it| !is_name_character(it), "_"),
            _ => name.strip_prefix("env:").unwrap_or(name).to_owned(),
        };
        let is_name = name.starts_with(|it: char| !it.is_ascii_digit())
            && name.chars().all(is_name_character);
        is_name.then_some(Self::Variable { name, default })
    }
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// The reference that `text` starts with, after its `${`, and the text after it.
fn split(text: &str) -> Option<(Reference<'_>, &str)> {
    let (inside, rest) = text.split_once('}')?;
    Some((Reference::parse(inside)?, rest))
}

pub(super) fn names(text: &str) -> impl Iterator<Item = String> {
    text.split("${").skip(1).filter_map(|piece| match split(piece)? {
        (Reference::Variable { name, .. }, _) => Some(name),
        _ => None,
    })
}

/// Replaces the references in `text`, but for those to variables that are to be left.
pub(super) fn expand(
    text: &str,
    folder: &Path,
    is_left: impl Fn(&str) -> bool,
) -> Result<String, String> {
    let mut pieces = text.split("${");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (value, rest) = match split(piece) {
            Some((Reference::Folder, rest)) => (folder.display().to_string(), rest),
            Some((Reference::Home, rest)) => {
                (env::home_dir().ok_or("there is no home folder")?.display().to_string(), rest)
            }
            Some((Reference::Variable { name, default }, rest)) if !is_left(&name) => {
                let value = env::var(&name).ok().filter(|value| !value.is_empty());
                let unset =
                    || format!("the environment variable `{name}` is unset or empty; set it");
                (value.or(default.map(String::from)).ok_or_else(unset)?, rest)
            }
            _ => ("${".to_owned(), piece),
        };
        expanded.extend([&value, rest]);
    }
    Ok(expanded)
}
