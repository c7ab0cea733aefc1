use std::{num::NonZeroUsize, time::Duration};

use mcp_extend::{
    Call, Client, Entry, Error, Next, Payload, Reply, code,
    method::ReadResource,
    model::{self, CacheScope},
    rmcp::{ErrorData, RoleServer, ServerHandler, service::RequestContext},
};
use mcp_extend_skills::{ID, Skills, SkillsClient, SkillsConfig};
use mcp_extend_testkit::{Way, server};
use serde_json::{Value, json};

use crate::{GIT, REFUNDS, SAMPLE, connect, document, serve};

const DIRECTORY: &str = "resources/directory/read";

async fn call(client: &Client, method: &str, params: Value) -> Result<Payload, Error> {
    Ok(client.call_named::<Payload>(method, params).await?.into_inner())
}

fn uris(entries: &Payload) -> Vec<String> {
    entries.items().iter().map(|entry| entry["uri"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn a_folder_and_its_embedded_copy_serve_the_same_entries() {
    static EMBEDDED: include_dir::Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/sample");
    let servers = [serve(Skills::folder(SAMPLE)), serve(Skills::embedded(&EMBEDDED))];
    for way in Way::ALL {
        let mut lists = Vec::new();
        for server in &servers {
            let client = connect(way, server).await;
            assert_eq!(
                *client.extension(ID).unwrap(),
                Payload::from(json!({"directoryRead": true}))
            );
            assert!(client.capabilities()["resources"].is_object());
            lists.push(call(&client, "skills/list", json!({})).await.unwrap()["skills"].clone());
        }
        assert_eq!(lists[0], lists[1]);
        assert_eq!(uris(&lists[0]), [REFUNDS, GIT]);
        assert_eq!(lists[0][1]["frontmatter"]["metadata"]["version"], "1.0");
    }
}

#[tokio::test]
async fn a_manifest_has_each_file_once_with_those_of_nested_skills() {
    let server = serve(Skills::files([
        ("a/SKILL.md", document("a")),
        ("a/b/SKILL.md", document("b")),
        ("a/b/x", "abc".into()),
        ("a/template/SKILL.md", "not a skill".into()),
        ("a-sibling/SKILL.md", document("a-sibling")),
        ("outside.md", String::new()),
    ]));
    for way in Way::ALL {
        let client = connect(way, &server).await;
        let skills = &call(&client, "skills/list", json!({})).await.unwrap()["skills"];
        let [sibling, a, b] = ["a-sibling", "a", "a/b"].map(|it| format!("skill://{it}/SKILL.md"));
        assert_eq!(uris(skills), [&*sibling, &a, &b]);
        assert_eq!(
            uris(&skills[1]["resources"]),
            [&a, &b, "skill://a/b/x", "skill://a/template/SKILL.md"]
        );
        let digest = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        let x = json!({"uri": "skill://a/b/x", "digest": digest, "size": 3});
        assert_eq!(skills[2]["resources"].items()[1..], [Payload::from(x)]);
    }
}

#[tokio::test]
async fn an_unlisted_skill_is_in_no_list_and_can_still_be_loaded() {
    let server = serve(Skills::folder(SAMPLE).base("git://host").unlisted("billing/refunds"));
    for way in Way::ALL {
        let client = connect(way, &server).await;
        for (method, key) in [("skills/list", "skills"), ("resources/list", "resources")] {
            let listed = &call(&client, method, json!({})).await.unwrap()[key];
            assert_eq!(uris(listed), ["git://host/git-workflow/SKILL.md"]);
        }
        assert!(call(&client, DIRECTORY, json!({"uri": "git://host/billing"})).await.is_err());
        let skill = client.skills("s").get("git://host/billing/refunds/SKILL.md").await.unwrap();
        assert!(skill.load().await.unwrap().body().starts_with("# Refunds"));
    }
}

#[tokio::test]
async fn a_directory_read_gives_one_level_in_pages() {
    let server = serve(Skills::folder(SAMPLE).page_size(NonZeroUsize::MIN));
    for way in Way::ALL {
        let client = connect(way, &server).await;
        let uri = "skill://billing/refunds/templates";
        let first = call(&client, DIRECTORY, json!({"uri": uri})).await.unwrap();
        let regional = json!([{"uri": format!("{uri}/regional"), "name": "regional", "mimeType": "inode/directory"}]);
        assert_eq!(first["resources"], Payload::from(regional));

        let params = json!({"uri": uri, "cursor": first["nextCursor"]});
        let second = call(&client, DIRECTORY, params).await.unwrap();
        assert_eq!(uris(&second["resources"]), [format!("{uri}/reply.md")]);
        assert_eq!(second["resources"][0]["mimeType"], "text/markdown");
        assert!(second.get("nextCursor").is_none());

        let prefix = call(&client, DIRECTORY, json!({"uri": "skill://billing"})).await.unwrap();
        assert_eq!(uris(&prefix["resources"]), ["skill://billing/refunds"]);
    }
}

#[tokio::test]
async fn what_is_not_served_is_invalid_params() {
    let server = serve(Skills::folder(SAMPLE));
    for way in Way::STATELESS {
        let client = connect(way, &server).await;
        for (method, params) in [
            ("skills/get", json!({"uri": "skill://nothing/SKILL.md"})),
            ("skills/get", json!({"uri": "skill://git-workflow/references/messages.md"})),
            ("skills/get", json!({})),
            ("skills/list", json!({"cursor": "made up"})),
            (DIRECTORY, json!({"uri": GIT})),
            (DIRECTORY, json!({"uri": "skill://git-workflow/"})),
            (DIRECTORY, json!({"uri": "skill://git-workflow/.."})),
            ("resources/read", json!({"uri": "skill://git-workflow/../../Cargo.toml"})),
            ("resources/read", json!({"uri": "skill://git-workflow/%2E%2E/%2E%2E/Cargo.toml"})),
            ("resources/read", json!({"uri": "skill://git-workflow"})),
        ] {
            let error = call(&client, method, params.clone()).await.unwrap_err();
            assert_eq!(error.code(), code::INVALID_PARAMS, "{method} {params}");
        }
    }
}

#[tokio::test]
async fn results_have_cache_hints_where_the_revision_does() {
    let server = serve(Skills::folder(SAMPLE).cache(Duration::from_secs(2), CacheScope::Public));
    for way in Way::ALL {
        let client = connect(way, &server).await;
        for (method, params) in [
            ("skills/list", json!({})),
            ("skills/get", json!({"uri": GIT})),
            (DIRECTORY, json!({"uri": "skill://git-workflow"})),
            ("resources/read", json!({"uri": GIT})),
        ] {
            let result = call(&client, method, params).await.unwrap();
            let hint = json!([result["ttlMs"], result["cacheScope"]]);
            let is_old = way.revision.has_handshake();
            assert_eq!(hint, if is_old { json!([null, null]) } else { json!([2000, "public"]) });
        }
    }
}

#[tokio::test]
async fn a_thousand_skills_are_one_page_and_more_are_paged_whole() {
    let files = (0..1001).map(|n| (format!("s{n}/SKILL.md"), document(&format!("s{n}"))));
    let server = serve(Skills::files(files));
    for way in Way::STATELESS {
        let client = connect(way, &server).await;
        let page = call(&client, "skills/list", json!({})).await.unwrap();
        assert_eq!(page["skills"].items().len(), 1000);
        assert_eq!(client.skills("s").list().await.unwrap().skills.len(), 1001);
    }
}

#[tokio::test]
async fn large_entries_end_a_page_early() {
    let skill = |n| {
        let padding = format!("\nnotes: {}\n---", "x".repeat(60_000));
        (format!("s{n}/SKILL.md"), document(&format!("s{n}")).replace("\n---", &padding))
    };
    let client = connect(Way::STATELESS[0], &serve(Skills::files((0..80).map(skill)))).await;
    let page = call(&client, "skills/list", json!({})).await.unwrap();
    assert_eq!(page["skills"].items().len(), 70);
    assert!(page["nextCursor"].is_string());
}

/// Answers for every URI, as many handlers do.
struct Notes;

impl ServerHandler for Notes {
    fn get_info(&self) -> model::ServerConfig {
        model::ServerConfig::new(model::ServerCapabilities::builder().enable_resources().build())
    }

    async fn list_resources(
        &self,
        _: Option<model::PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<model::ListResourcesResult, ErrorData> {
        Ok(model::ListResourcesResult::with_all_items(vec![model::Resource::new("note:1", "note")]))
    }

    async fn read_resource(
        &self,
        request: model::ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<model::ReadResourceResponse, ErrorData> {
        let contents = model::ResourceContents::text("mounted", request.uri);
        Ok(model::ReadResourceResult::new(vec![contents]).into())
    }
}

#[tokio::test]
async fn skills_from_a_configuration_file_stand_beside_own_and_mounted_resources() {
    let config: SkillsConfig = toml::from_str(&format!("folder = {SAMPLE:?}")).unwrap();
    let server = server()
        .entry(Entry::text("about:us", "about", "own"))
        .mount(Notes)
        .extension(Skills::from(config))
        .build()
        .unwrap();
    for way in Way::ALL {
        let client = connect(way, &server).await;
        let listed = client.list_resources().await.unwrap();
        let mut names: Vec<_> = listed.iter().map(|resource| &resource.name).collect();
        names.sort();
        assert_eq!(names, ["about", "git-workflow", "note", "refunds"]);
        for (uri, text) in [("about:us", "own"), ("note:1", "mounted")] {
            let read = client.read_resource(uri).await.unwrap();
            assert_eq!(read.payload()["contents"][0]["text"], text);
        }
        let skill = client.skills("s").get(GIT).await.unwrap().load().await.unwrap();
        skill.read("references/messages.md").await.unwrap();
    }
    assert!(toml::from_str::<SkillsConfig>("folder = 'a'\nskipbroken = true").is_err());
}

#[tokio::test]
async fn the_applications_guards_apply_to_skill_files() {
    async fn refuse(
        _: Call<ReadResource>,
        _: Next<ReadResource>,
    ) -> Result<Reply<ReadResource>, Error> {
        Err(Error::new(403, "Forbidden"))
    }
    let server =
        server().extension(Skills::folder(SAMPLE)).receiving("guard", refuse).build().unwrap();
    for way in Way::ALL {
        assert_eq!(connect(way, &server).await.read_resource(GIT).await.unwrap_err().code(), 403);
    }
}

#[test]
fn a_resource_that_would_shadow_a_skill_file_fails_the_build() {
    let shadow = Entry::text("skill://git-workflow/references/messages.md", "shadow", "");
    let error = server().entry(shadow).extension(Skills::folder(SAMPLE)).build().unwrap_err();
    assert!(error.to_string().contains("messages.md` is also a skill's file"), "{error}");
}
