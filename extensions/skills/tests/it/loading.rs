use std::{fs, path::Path};

use mcp_extend::model::sha256_digest;
use mcp_extend_skills::{MAX_BYTES, MAX_FILES, Skills, SkillsClient};
use mcp_extend_testkit::{Way, server};
use tempfile::{TempDir, tempdir};

use crate::{GIT, SAMPLE, connect, document, serve};

fn write(root: &Path, path: &str, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    fs::write(root.join(path), bytes).unwrap();
}

/// A folder with the sound skill `a`.
fn folder() -> TempDir {
    let root = tempdir().unwrap();
    write(root.path(), "a/SKILL.md", document("a"));
    root
}

#[track_caller]
fn assert_refused(skills: Skills, expected: &[&str]) {
    let error = server().extension(skills).build().unwrap_err().to_string();
    assert!(expected.iter().all(|part| error.contains(part)), "{expected:?} not in: {error}");
}

#[tokio::test]
async fn a_document_loads_as_people_save_it_and_is_hashed_as_served() {
    let clean = "---\nname: a\ndescription: >\n  Café\n  返金\n---\nBody\n";
    let windows = clean.replace('\n', "\r\n");
    let padded = clean.replace("\n---\n", "\n--- \t\n");
    let utf16 = format!("\u{feff}{windows}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: [(Vec<u8>, &str); 8] = [
        (clean.replace('\n', "\r").into(), clean),
        (clean.into(), clean),
        (windows.clone().into(), &windows),
        (format!("\u{feff}{windows}").into(), &windows),
        (utf16, &windows),
        (format!("\n\n{clean}").into(), clean),
        (padded.clone().into(), &padded),
        (clean.trim_end().into(), clean.trim_end()),
    ];
    for (saved, served) in cases {
        let root = folder();
        write(root.path(), "a/SKILL.md", saved);
        let server = serve(Skills::folder(root.path()));
        for way in Way::STATELESS {
            let skill =
                connect(way, &server).await.skills("s").get("skill://a/SKILL.md").await.unwrap();
            assert_eq!(skill.entry().frontmatter.description, "Café 返金\n");
            assert_eq!(skill.files().unwrap()[0].digest, sha256_digest(served.as_bytes()));
            let loaded = skill.load().await.unwrap();
            assert_eq!(loaded.body().trim_end(), "Body");
            assert_eq!(loaded.read("SKILL.md").await.unwrap().text(), Some(served));
        }
    }
}

#[tokio::test]
async fn supporting_files_arrive_byte_for_byte_whatever_their_names() {
    let files: [(&str, &[u8], &str); 5] = [
        ("logo.png", b"\x89PNG\0\xff", "image/png"),
        ("bom.txt", b"\xef\xbb\xbfa\r\n", "text/plain"),
        ("表/50% off #1?.md", b"", "text/markdown"),
        ("run.ts", b"export {}", "text/plain"),
        ("latin", b"caf\xe9", "application/octet-stream"),
    ];
    let own = files.map(|(path, bytes, _)| (format!("返金/{path}"), bytes.to_vec()));
    let skill = ("返金/SKILL.md".to_owned(), document("返金").into_bytes());
    let server = serve(Skills::files(own.into_iter().chain([skill])));
    for way in Way::ALL {
        let listing = connect(way, &server).await.skills("s").list().await.unwrap();
        let loaded = listing.skills[0].load().await.unwrap();
        for (path, bytes, mime_type) in files {
            let file = loaded.read(path).await.unwrap();
            assert_eq!((&*file.bytes, file.mime_type.as_deref()), (bytes, Some(mime_type)));
        }
    }
}

#[test]
fn a_broken_document_is_reported_with_file_and_cause() {
    let with = |fields: &str| format!("---\nname: a\ndescription: d\n{fields}\n---\n").into_bytes();
    let aliases = format!("x: &x [{}]\ny: [{}]", "0,".repeat(1000), "*x,".repeat(1000));
    for (bytes, cause) in [
        (Vec::new(), "must begin with YAML frontmatter"),
        (b"---\nname: a\n".into(), "no closing `---`"),
        (b"---\n---\n".into(), "`name` is missing"),
        (b"---\nname: a\n---\n".into(), "`description` is missing"),
        (b"---\nname: a\ndescription: ''\n---\n".into(), "1 to 1024 characters"),
        (b"\n---\nname: a\ndescription: Use when: always\n---\n".into(), "line 4"),
        (b"---\nname: a\ndescription: caf\xe9\n---\n".into(), "line 3 is not UTF-8"),
        (document("b").into(), r#"`name` is "b", but its directory is "a""#),
        (with("name: a"), "duplicate"),
        (with("metadata:\n  version: 1.10"), "put its value in quotes"),
        (with(&"#".repeat(70_000)), "longer than 65536 bytes"),
        (with(&aliases), "aliases expand too far"),
        (with(&format!("x: {}", "[".repeat(60_000))), "line 4"),
        (with(&format!("x: {}{}", "[".repeat(32), "]".repeat(32))), "more than 32 deep"),
        (with("x: &x [*x]"), "line 4"),
        (with("x: .inf"), "line 4: JSON cannot hold the number .inf; put it in quotes"),
        (with("x: 1e999"), "put it in quotes"),
        (with("x: 123456789012345678901234567890"), "put it in quotes"),
        (with("x: !secret y"), "remove the tag"),
    ] {
        assert_refused(Skills::files([("a/SKILL.md", bytes)]), &["a/SKILL.md", cause]);
    }
    assert_refused(Skills::files([("A_b/SKILL.md", document("A_b"))]), &["invalid skill name"]);
}

#[test]
fn mistakes_of_layout_and_configuration_are_named() {
    let one = |path: &str| Skills::files([(path, document("a"))]);
    assert_refused(one("a/skill.md"), &["a/skill.md", "letter case"]);
    assert_refused(one("SKILL.md"), &["in a directory that has the skill's name"]);
    assert_refused(one("../a/SKILL.md"), &["not a relative path"]);
    assert_refused(one("a/SKILL.md/x"), &["it is not a file"]);
    assert_refused(one("a/SKILL.md").unlisted("b"), &["no skill has that path"]);
    assert_refused(one("a/SKILL.md").base("acme"), &["cannot begin a URI"]);
    assert_refused(Skills::files([("a/b", ""), ("a/b/c", "")]), &["\"a/b\" is given twice"]);
    assert_refused(
        Skills::folder("no-such-folder"),
        &["cannot read the folder \"no-such-folder\""],
    );
}

#[tokio::test]
async fn every_broken_skill_is_reported_or_else_skipped_whole() {
    let root = folder();
    ["b/SKILL.md", "b/notes.md", "c/SKILL.md"]
        .into_iter()
        .for_each(|path| write(root.path(), path, "broken"));
    assert_refused(Skills::folder(root.path()), &["b/SKILL.md", "c/SKILL.md"]);

    let server = serve(Skills::folder(root.path()).skip_broken());
    let client = connect(Way::STATELESS[0], &server).await;
    assert_eq!(client.skills("s").list().await.unwrap().skills.len(), 1);
    assert!(client.read_resource("skill://b/notes.md").await.is_err());
}

#[tokio::test]
async fn a_skill_at_both_limits_loads_and_one_past_either_is_refused() {
    let skill = |files: usize, bytes: u64| {
        let big = vec![b'x'; bytes as usize - document("a").len()];
        let empty = (2..files).map(|n| (format!("a/{n}"), Vec::new()));
        Skills::files(
            empty.chain([("a/SKILL.md".into(), document("a").into()), ("a/big".into(), big)]),
        )
    };
    let server = serve(skill(MAX_FILES, MAX_BYTES));
    let listing = connect(Way::STATELESS[1], &server).await.skills("s").list().await.unwrap();
    let big = listing.skills[0].load().await.unwrap().read("big").await.unwrap();
    assert_eq!(big.bytes.len() + document("a").len(), 16_777_216);

    assert_refused(skill(MAX_FILES + 1, 100), &["513 files"]);
    assert_refused(skill(2, MAX_BYTES + 1), &["16777217 bytes"]);
}

#[tokio::test]
async fn hidden_and_stray_files_are_not_served_and_later_edits_change_nothing() {
    let root = folder();
    let hidden = ["a/.env", "a/.git/config", "README.md"];
    hidden.iter().for_each(|path| write(root.path(), path, "secret"));
    let server = serve(Skills::folder(root.path()));
    write(root.path(), "a/SKILL.md", "edited");
    for way in Way::STATELESS {
        let client = connect(way, &server).await;
        for path in hidden {
            assert!(client.read_resource(&format!("skill://{path}")).await.is_err());
        }
        let loaded = client.skills("s").list().await.unwrap().skills[0].load().await.unwrap();
        assert_eq!(loaded.read_directory("").await.unwrap(), ["SKILL.md"]);
    }
}

#[tokio::test]
async fn the_folder_may_be_one_skill() {
    let server = serve(Skills::folder(format!("{SAMPLE}/git-workflow/.")));
    let skill = connect(Way::STATELESS[0], &server).await.skills("s").get(GIT).await.unwrap();
    assert_eq!(skill.files().unwrap().len(), 2);
}

#[cfg(unix)]
#[tokio::test]
async fn no_link_is_followed() {
    use std::os::unix::fs::symlink;

    let outside = tempdir().unwrap();
    write(outside.path(), "b/SKILL.md", document("b"));
    let (file, directory) = (outside.path().join("b/SKILL.md"), outside.path().join("b"));
    for (link, target, uri) in [
        ("a/file", &*file, "skill://a/file"),
        ("a/directory", &directory, "skill://a/directory/SKILL.md"),
        ("a/hidden", Path::new("../.env"), "skill://a/hidden"),
        ("a/loop", Path::new("."), "skill://a/loop/SKILL.md"),
        ("b", &directory, "skill://b/SKILL.md"),
    ] {
        let root = folder();
        write(root.path(), ".env", "secret");
        symlink(target, root.path().join(link)).unwrap();
        assert_refused(Skills::folder(root.path()), &[link, "links are not followed"]);
        let server = serve(Skills::folder(root.path()).skip_broken());
        for way in Way::STATELESS {
            assert!(connect(way, &server).await.read_resource(uri).await.is_err());
        }
    }

    // A link between two files that belong to no skill is none of our business.
    let root = folder();
    write(root.path(), "README.md", "");
    symlink("README.md", root.path().join("AGENTS.md")).unwrap();
    assert!(server().extension(Skills::folder(root.path())).build().is_ok());
}
