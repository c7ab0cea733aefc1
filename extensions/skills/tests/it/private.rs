//! What is left out of a folder, and the log that says so.

use std::{fs, sync::Arc};

use mcp_extend_skills::{Skills, SkillsClient};
use mcp_extend_testkit::Way;
use tempfile::{NamedTempFile, tempdir};

use crate::{connect, document, serve};

const KEY: &str = "-----BEGIN OPENSSH PRIVATE KEY-----\nAAAA\n";

/// In the order of their URIs.
const SERVED: [&str; 5] = [
    ".curated/a/.github/workflows/ci.yml",
    ".curated/a/.gitignore",
    ".curated/a/SKILL.md",
    ".curated/a/assets/.env.example",
    ".curated/a/assets/.eslintrc.json",
];

/// Each with the path that the log names.
const LEFT_OUT: [(&str, &str); 8] = [
    (".curated/a/.env", ".env"),
    (".curated/a/.env.local", ".env.local"),
    (".curated/a/.git/hooks/pre-commit.sample", ".git"),
    (".curated/a/.github/.npmrc", ".npmrc"),
    (".curated/a/assets/prod.env", "prod.env"),
    (".curated/a/deploy", "deploy"),
    (".drafts/a/SKILL.md", ".drafts"),
    (".git/a/SKILL.md", ".git"),
];

#[tokio::test]
async fn collections_and_patterns_are_served_and_secrets_are_named_in_the_log() {
    let contents = |path: &str| if path.ends_with("deploy") { KEY.into() } else { document("a") };
    let paths = SERVED.into_iter().chain(LEFT_OUT.map(|(path, _)| path));
    let files: Vec<_> = paths.map(|path| (path, contents(path))).collect();
    let folder = tempdir().unwrap();
    for (path, text) in &files {
        fs::create_dir_all(folder.path().join(path).parent().unwrap()).unwrap();
        fs::write(folder.path().join(path), text).unwrap();
    }

    let log = NamedTempFile::new().unwrap();
    // Global, since a subscriber for one thread misses events that another thread reached first.
    tracing_subscriber::fmt().with_writer(Arc::new(log.reopen().unwrap())).init();
    for skills in [Skills::folder(folder.path()), Skills::files(files)] {
        let start = fs::read(log.path()).unwrap().len();
        let client = connect(Way::STATELESS[0], &serve(skills)).await;
        let listing = client.skills("s").list().await.unwrap();
        let [skill] = &listing.skills[..] else { panic!("{listing:?}") };
        let uris: Vec<_> = skill.files().unwrap().iter().map(|file| file.uri.clone()).collect();
        assert_eq!(uris, SERVED.map(|path| format!("skill://{path}")));

        let logged = String::from_utf8_lossy(&fs::read(log.path()).unwrap()[start..]).into_owned();
        for (path, named) in LEFT_OUT {
            assert!(client.read_resource(&format!("skill://{path}")).await.is_err(), "{path}");
            assert!(logged.contains(&format!("{named}\": ")), "{named} not in: {logged}");
        }
    }
}
