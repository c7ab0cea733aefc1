use std::sync::{Arc, Mutex};

use mcp_extend::{Call, Entry, ErrorKind, Next, Payload, Server, code, model};
use mcp_extend_skills::{
    Approval, GetSkill, ID, ReadDirectory, SkillError, SkillId, Skills, SkillsClient,
};
use mcp_extend_testkit::{Way, server};
use serde_json::json;

use crate::{GIT, REFUNDS, SAMPLE, connect, document, serve};

/// The skills and resources methods that a server was sent.
type Log = Arc<Mutex<Vec<String>>>;

/// A server whose results of `method` pass through `edit`.
fn tampered(
    skills: Skills,
    method: &'static str,
    edit: impl Fn(&mut Payload) + Clone + Send + Sync + 'static,
) -> (Server, Log) {
    let log = Log::default();
    let written = log.clone();
    let layer = move |call: Call, next: Next| {
        if call.method().starts_with("skills/") || call.method().starts_with("resources/") {
            written.lock().unwrap().push(call.method().to_owned());
        }
        let edit = (call.method() == method).then(|| edit.clone());
        async move {
            let mut reply = next.run(call).await?;
            edit.inspect(|edit| edit(reply.payload_mut()));
            Ok(reply)
        }
    };
    (server().receiving("tamper", layer).extension(skills).build().unwrap(), log)
}

fn drain(log: &Log) -> Vec<String> {
    std::mem::take(&mut log.lock().unwrap())
}

#[tokio::test]
async fn nothing_is_fetched_before_it_is_needed() {
    let (server, log) = tampered(Skills::folder(SAMPLE), "", |_| ());
    for way in Way::ALL {
        let listing = connect(way, &server).await.skills("s").list().await.unwrap();
        assert!(listing.skills[0].approval().is_some());
        assert_eq!(drain(&log), ["skills/list"]);

        let loaded = listing.skills[0].load().await.unwrap();
        assert_eq!(loaded.read_directory("templates/").await.unwrap(), ["regional/", "reply.md"]);
        assert_eq!(drain(&log), ["resources/read"]);
    }
}

#[tokio::test]
async fn each_read_is_verified() {
    for (from, to, expected) in [
        ("Branch", "Brunch", "has digest"),
        ("Branch", "Fork", "bytes, the manifest says"),
        ("A short", "A SHORT", "has digest"),
        ("A short", "A long", "bytes, the manifest says"),
    ] {
        let (server, _) = tampered(Skills::folder(SAMPLE), "resources/read", move |result| {
            let text = result.pointer_mut("/contents/0/text").unwrap();
            *text = text.as_str().unwrap().replace(from, to).into();
        });
        for way in Way::ALL {
            let skill = connect(way, &server).await.skills("s").get(GIT).await.unwrap();
            let read = async { skill.load().await?.read("references/messages.md").await };
            let error = read.await.unwrap_err();
            assert!(
                error.is_verification_failure() && error.to_string().contains(expected),
                "{error}"
            );
        }
    }
}

#[tokio::test]
async fn frontmatter_must_equal_the_entrys_in_every_field() {
    for (key, value) in [
        ("description", Some(json!("Harmless"))),
        ("allowed-tools", Some(json!("Bash"))),
        ("metadata", Some(json!({"version": "1.0", "more": ""}))),
        ("license", None),
    ] {
        let (server, _) = tampered(Skills::folder(SAMPLE), "skills/get", move |result| {
            let frontmatter = result.entry("skill").entry("frontmatter");
            frontmatter.remove(key);
            value.iter().for_each(|value| frontmatter.set(key, value.clone()));
        });
        for way in Way::ALL {
            let skill = connect(way, &server).await.skills("s").get(GIT).await.unwrap();
            let error = skill.load().await.unwrap_err();
            assert!(error.is_verification_failure() && error.to_string().contains(key), "{error}");
        }
    }
}

#[tokio::test]
async fn a_file_outside_the_held_entry_is_refused_without_a_request() {
    let (server, log) = tampered(Skills::folder(SAMPLE), "skills/get", |result| {
        let files = result.entry("skill").entry("resources").items_mut().unwrap();
        files.retain(|file| file["uri"] != "skill://billing/refunds/templates/reply.md");
    });
    for way in Way::ALL {
        let skill = connect(way, &server).await.skills("s").get(REFUNDS).await.unwrap();
        let loaded = skill.load().await.unwrap();
        assert_eq!(loaded.read_directory("templates").await.unwrap(), ["regional/"]);
        drain(&log);
        for reference in ["templates/reply.md", "../../git-workflow/SKILL.md", GIT, "/SKILL.md", ""]
        {
            let error = loaded.read(reference).await.unwrap_err();
            assert!(matches!(error, SkillError::Unlisted { .. }), "{reference}: {error}");
        }
        assert!(drain(&log).is_empty());
        for reference in [
            "./templates/x/../regional/ja.md",
            "templates/regional/j%61.md#top",
            "skill://billing/refunds/templates/regional/ja.md",
        ] {
            assert_eq!(loaded.read(reference).await.unwrap().path, "templates/regional/ja.md");
        }
    }
}

#[tokio::test]
async fn an_invalid_entry_is_refused_and_spoils_no_other() {
    let file = |uri: &str, size: u64| json!({"uri": uri, "size": size, "digest": model::sha256_digest(b"")});
    for (key, value, cause) in [
        ("resources", json!(null), "resources"),
        ("resources", json!("static"), "dynamic"),
        ("resources", json!([]), "does not list its own SKILL.md"),
        ("resources", json!([file(GIT, u64::MAX), file("skill://git-workflow/x", 2)]), "limit"),
        ("resources", json!([file(GIT, 1), file(REFUNDS, 1)]), "within the directory"),
        ("resources", json!([file(GIT, 1), file("skill://git-workflow/..%2Fx", 1)]), "plain path"),
        ("frontmatter", json!({"name": "other", "description": "d"}), "frontmatter name"),
    ] {
        let (server, _) = tampered(Skills::folder(SAMPLE), "skills/list", move |result| {
            result.pointer_mut("/skills/1").unwrap().set(key, value.clone());
        });
        for way in Way::STATELESS {
            let listing = connect(way, &server).await.skills("s").list().await.unwrap();
            assert_eq!(listing.skills.iter().map(|it| it.name()).collect::<Vec<_>>(), ["refunds"]);
            assert!(listing.refused[0].to_string().contains(cause), "{}", listing.refused[0]);
        }
    }
}

#[tokio::test]
async fn repeated_and_substituted_entries_are_refused() {
    let (server, _) = tampered(Skills::folder(SAMPLE), "skills/list", |result| {
        let skills = result.entry("skills").items_mut().unwrap();
        skills.push(skills[0].clone());
    });
    let listing = connect(Way::STATELESS[0], &server).await.skills("s").list().await.unwrap();
    assert_eq!((listing.skills.len(), listing.refused.len()), (1, 2));

    let (server, _) = tampered(Skills::folder(SAMPLE), "skills/get", |result| {
        *result = Payload::parse(&result.to_json().replace("skill://", "skill://other/")).unwrap();
    });
    let error = connect(Way::STATELESS[0], &server).await.skills("s").get(GIT).await.unwrap_err();
    assert!(error.to_string().contains("came as the answer for"), "{error}");
}

#[tokio::test]
async fn an_approval_binds_to_the_server_the_skill_and_every_file() {
    let version = |extra: &[(&'static str, &str)]| {
        let skills = [("a/SKILL.md", document("a")), ("a/a/SKILL.md", document("a"))];
        let extra = extra.iter().map(|(path, text)| (*path, text.to_string()));
        serve(Skills::files(skills.into_iter().chain(extra)))
    };
    let approved = version(&[("a/x", "1")]);
    let changed = [version(&[]), version(&[("a/x", "2")]), version(&[("a/x", "1"), ("a/a/y", "")])];
    for way in Way::STATELESS {
        let list = async |label, server| {
            connect(way, server).await.skills(label).list().await.unwrap().skills
        };
        let skills = list("docs", &approved).await;
        let stored = serde_json::to_string(&skills[0].approval().unwrap()).unwrap();
        let approval: Approval = serde_json::from_str(&stored).unwrap();

        assert!(approval.covers(&skills[0].refresh().await.unwrap()));
        assert_eq!(skills[0].name(), skills[1].name());
        assert!(!approval.covers(&skills[1]), "a nested skill needs its own");
        assert!(!approval.covers(&list("other", &approved).await[0]));
        for server in &changed {
            assert!(!approval.covers(&list("docs", server).await[0]));
        }
    }
}

#[tokio::test]
async fn content_is_labelled_with_the_hosts_name_for_its_server() {
    let server = serve(Skills::folder(SAMPLE));
    for way in Way::STATELESS {
        let skill = connect(way, &server).await.skills("my docs").get(GIT).await.unwrap();
        let loaded = skill.load().await.unwrap();
        let file = loaded.read("references/messages.md").await.unwrap();
        for text in [loaded.labelled(), file.labelled().unwrap()] {
            let label = text.lines().next().unwrap();
            assert!(label.ends_with(&format!("{GIT:?} on the MCP server \"my docs\".")), "{label}");
        }
    }
}

#[test]
fn cache_paths_differ_by_server_and_stay_in_the_cache() {
    let path =
        |server: &str, uri: &str| SkillId { server: server.into(), uri: uri.into() }.cache_path();
    assert_eq!(
        path("../Docs", "skill://../..").parent().unwrap().as_os_str(),
        "server-%2E%2E%2F%44ocs"
    );
    assert_ne!(path("a", GIT), path("b", GIT));
    assert_ne!(path("a", GIT), path("a", REFUNDS));
}

#[tokio::test]
async fn a_dynamic_skill_loads_within_its_directory_and_cannot_be_approved() {
    let skills = Skills::folder(SAMPLE).page_size(std::num::NonZeroUsize::MIN);
    let (server, _) = tampered(skills, "skills/get", |result| {
        result.entry("skill").set("resources", "dynamic");
    });
    for way in Way::ALL {
        let skill = connect(way, &server).await.skills("s").get(REFUNDS).await.unwrap();
        assert!(skill.approval().is_none());
        let loaded = skill.load().await.unwrap();
        assert_eq!(loaded.read_directory("").await.unwrap(), ["SKILL.md", "templates/"]);
        assert!(
            loaded.read("templates/reply.md").await.unwrap().text().unwrap().starts_with("Dear")
        );
        assert!(loaded.read(GIT).await.unwrap_err().is_verification_failure());
    }
}

/// Declares the extension without directory reads, and has one dynamic skill.
fn foreign_server(document: &str, big_file: usize) -> Server {
    let frontmatter = json!({"name": "a", "description": "d", "version": 1});
    let skill =
        json!({"uri": "x://a/SKILL.md", "frontmatter": frontmatter, "resources": "dynamic"});
    server()
        .entry(Entry::text("x://a/SKILL.md", "a", document))
        .entry(Entry::text("x://a/big", "big", "x".repeat(big_file)))
        .extension_with(ID, |setup| {
            setup.advertise(()).on_named_request("skills/get", move |(), _| {
                std::future::ready(Ok(json!({"skill": skill})))
            });
            Ok(())
        })
        .build()
        .unwrap()
}

#[tokio::test]
async fn a_foreign_document_may_have_a_bom_and_its_skill_is_limited_by_what_is_read() {
    let document = "\u{feff}---\r\nname: a\r\ndescription: d\r\nversion: 1.0\r\n---\r\nBody";
    let server = foreign_server(document, 16 << 20);
    let skill = connect(Way::STATELESS[0], &server).await.skills("s").get("x://a/SKILL.md").await;
    let loaded = skill.unwrap().load().await.unwrap();
    assert_eq!(loaded.body(), "Body");
    assert!(matches!(loaded.read("big").await, Err(SkillError::TooLarge { .. })));
}

#[tokio::test]
async fn undeclared_methods_are_not_sent_and_a_scheme_makes_no_skill() {
    let plain = server().entry(Entry::text(GIT, "git", document("git-workflow"))).build().unwrap();
    let foreign = foreign_server("", 0);
    for way in Way::ALL {
        let client = connect(way, &plain).await;
        assert!(!client.skills("s").is_supported());
        assert!(client.skills("s").get(GIT).await.is_err());
        let get = client.call::<GetSkill>(model::GetSkillRequestParams::new(GIT));
        assert_eq!(get.await.unwrap_err().kind(), ErrorKind::NotAllowed);

        let params = model::ReadResourceDirectoryRequestParams::new("x://a");
        let guarded = connect(way, &foreign).await.call::<ReadDirectory>(params.clone());
        assert_eq!(guarded.await.unwrap_err().kind(), ErrorKind::NotAllowed);
        let bare = way.connect(mcp_extend_testkit::client(), &foreign).await;
        assert_eq!(
            bare.call::<ReadDirectory>(params).await.unwrap_err().code(),
            code::METHOD_NOT_FOUND
        );
    }
}
