//! The catalog's resources: a sample, or the text files of a folder.

use std::{fs, path::Path};

use anyhow::{Context, ensure};
use mcp_extend::Entry;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use walkdir::WalkDir;

/// A larger file would not fit in one message.
const LARGEST_FILE: u64 = 32 << 20;

pub(crate) fn sample() -> Vec<Entry> {
    vec![
        document("invoices-2026.txt", include_str!("../sample/invoices-2026.txt")),
        document("onboarding.md", include_str!("../sample/onboarding.md")),
        document("payment-terms.md", include_str!("../sample/payment-terms.md")),
    ]
}

/// Reads the folder once. Hidden files and links are passed over, so nothing outside it is served.
pub(crate) fn in_folder(folder: &Path) -> anyhow::Result<Vec<Entry>> {
    ensure!(folder.is_dir(), "{folder:?} is not a folder");
    let walk = WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
    let mut documents = Vec::new();
    for file in walk.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        let read = || {
            let file = file?;
            let name = file.path().strip_prefix(folder)?;
            file.file_type()
                .is_file()
                .then(|| read(file.path(), name).with_context(|| format!("{name:?}")))
                .transpose()
        };
        match read() {
            Ok(document) => documents.extend(document),
            Err(cause) => eprintln!("left out {cause:#}"),
        }
    }
    Ok(documents)
}

fn read(path: &Path, name: &Path) -> anyhow::Result<Entry> {
    let name =
        name.to_str().context("its name is not UTF-8")?.replace(std::path::MAIN_SEPARATOR, "/");
    ensure!(fs::metadata(path)?.len() <= LARGEST_FILE, "it is larger than {LARGEST_FILE} bytes");
    let bytes = fs::read(path)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        !is_malformed && !text.contains('\0'),
        "it is not text in UTF-8, or in UTF-16 with a byte order mark"
    );
    Ok(document(&name, &text))
}

fn document(name: &str, text: &str) -> Entry {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    Entry::text(&format!("catalog:///{}", utf8_percent_encode(name, ESCAPED)), name, text)
}
