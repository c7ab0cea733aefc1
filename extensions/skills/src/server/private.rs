//! Which of a folder's files are kept from clients.

/// Hidden directories in which collections keep their published skills.
const COLLECTIONS: [&str; 3] = [".curated", ".experimental", ".system"];

/// Hidden names in a skill that hold no secrets. Each may have an extension, as `.eslintrc.json` has.
const SETTINGS: [&str; 18] = [
    ".babelrc",
    ".browserslistrc",
    ".clang-format",
    ".editorconfig",
    ".eslintrc",
    ".flake8",
    ".gitattributes",
    ".github",
    ".gitkeep",
    ".gitlab-ci",
    ".keep",
    ".markdownlint",
    ".node-version",
    ".nvmrc",
    ".pre-commit-config",
    ".prettierrc",
    ".python-version",
    ".tool-versions",
];

/// Words that mark a file as a pattern to fill in, as in `.env.example`.
const PATTERNS: [&str; 5] = ["dist", "example", "sample", "template", "tmpl"];

/// Why a file or directory of this name is left out, if it is.
pub(super) fn by_name(name: &str, is_in_skill: bool) -> Option<&'static str> {
    let is_hidden = name.starts_with('.');
    if !is_in_skill {
        return (is_hidden && !COLLECTIONS.contains(&name))
            .then_some("its name begins with `.`; to serve skills in it, give it as the folder");
    }
    let name = name.to_ascii_lowercase();
    let is_setting = |known: &&str| {
        name.strip_prefix(known).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    if name.split('.').any(|word| PATTERNS.contains(&word)) {
        None
    } else if name.ends_with(".env") {
        Some("an environment file may hold secrets")
    } else if is_hidden && !name.ends_with("ignore") && !SETTINGS.iter().any(is_setting) {
        Some("its name begins with `.`, and it may hold secrets")
    } else {
        None
    }
}

/// Whether a file is a private key, as OpenSSL, OpenSSH and GnuPG save one.
pub(super) fn is_key(bytes: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(bytes) else { return false };
    text.trim_start_matches(['\u{feff}', '\r', '\n']).starts_with("-----BEGIN ")
        && text.lines().any(|line| line.contains("-----BEGIN ") && line.contains("PRIVATE KEY"))
}
