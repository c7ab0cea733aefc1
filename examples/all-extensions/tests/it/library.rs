//! The library is general: it knows none of the extensions that are built on it.

use std::{fs, path::Path};

use walkdir::WalkDir;

use crate::subsets::traces;

/// Names in code, which never reach the wire.
const IDENTIFIERS: [&str; 9] = [
    "mcp_extend_tasks",
    "TASKS_EXTENSION_ID",
    "CreateTask",
    "GetTask",
    "Skill",
    "SKILLS_",
    "Interceptor",
    "ActionMetadata",
    "TrustAnnotations",
];

/// Each name of an extension in `folder`, with its file. A folder called `except` is passed over.
fn mentions(folder: &str, except: &str) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(folder);
    let names: Vec<_> =
        all_extensions::Part::ALL.into_iter().flat_map(traces).chain(&IDENTIFIERS).collect();
    let mut found = Vec::new();
    for file in WalkDir::new(&root).into_iter().filter_entry(|it| it.path() != root.join(except)) {
        let path = file.unwrap().into_path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            let source = fs::read_to_string(&path).unwrap();
            let named = names.iter().filter(|name| source.contains(**name));
            found.extend(named.map(|name| format!("{name} in {}", path.display())));
        }
    }
    found
}

#[test]
fn the_library_names_no_extension() {
    // A mounted `rmcp` handler has methods for the extensions that `rmcp` bundles.
    assert_eq!(mentions("crates/mcp-extend/src", "mount"), [""; 0]);
}

#[test]
fn the_same_search_finds_each_extension_in_its_own_crate() {
    let found = mentions("extensions", "target");
    for part in all_extensions::Part::ALL {
        let is_found = |name: &&str| found.iter().any(|mention| mention.starts_with(name));
        assert!(traces(part).iter().any(is_found), "{part:?}");
    }
}
