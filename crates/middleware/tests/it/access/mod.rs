mod approval;
mod arguments;
mod mistakes;
mod scopes;
mod server;

use mcp_extend::{Builder, Call, Layer, Next, Server, code, method::CallTool};
use mcp_extend_middleware::access::{Access, Rule};
use proptest::{prelude::*, test_runner::RngSeed};

use crate::support::*;

const OPEN: &str = "file:///open/a.md";
const SECRET: &str = "file:///secret/a.md";

/// Serves whatever it is asked for.
fn generous() -> Builder<Server> {
    server().mount(Upstream(|call: &Call| {
        let named =
            json!([{"name": "open", "inputSchema": {}}, {"name": "secret", "inputSchema": {}}]);
        let files = json!([{"uri": OPEN, "name": "a"}, {"uri": SECRET, "name": "a"}]);
        Ok(match call.method() {
            "tools/list" => json!({"tools": named, "cacheScope": "public"}),
            "prompts/list" => json!({"prompts": named}),
            "resources/list" | "resources/directory/read" => json!({"resources": files}),
            "resources/templates/list" => json!({"resourceTemplates": [
                {"uriTemplate": "file:///open/{name}"}, {"uriTemplate": "file:///secret{/name}"},
            ]}),
            "groups/get" => json!({"contents": {"tools": named, "resources": files}}),
            "tools/call" => json!({"content": [
                {"type": "resource_link", "uri": OPEN, "name": "a"},
                {"type": "resource_link", "uri": SECRET, "name": "a"},
                {"type": "resource", "resource": {"uri": SECRET, "text": "x"}},
            ]}),
            "completion/complete" => {
                json!({"completion": {"values": ["open/a", "secret/a"], "total": 2}})
            }
            "resources/read" => json!({"contents": []}),
            "prompts/get" => json!({"messages": []}),
            "skills/get" | "admin/reset" | "resources/subscribe" => json!({}),
            _ => Value::Null,
        })
    }))
}

fn rules() -> Access {
    let deny = Rule::deny().tool("secret").prompt("sec*").resource("file:///secret/*");
    let admin = Rule::allow().caller("root").tool("*").prompt("*").resource("*").method("*");
    Access::allow_by_default().rule(admin).rule(deny.method("admin/*"))
}

#[tokio::test]
async fn the_denied_is_in_no_result_on_either_side() {
    for (way, on_server) in Way::ALL.into_iter().flat_map(|way| [(way, true), (way, false)]) {
        let (client, server) = match on_server {
            true => (client(), generous().extension(rules())),
            false => (client().extension(rules()), generous()),
        };
        let client = way.connect(client, &server.build().unwrap()).await;
        let template = json!({"type": "ref/resource", "uri": "file:///{+path}"});
        let params =
            json!({"name": "open", "ref": template, "argument": {"name": "path", "value": ""}});
        for method in [
            "tools/list",
            "prompts/list",
            "resources/list",
            "resources/templates/list",
            "resources/directory/read",
            "groups/get",
            "tools/call",
            "completion/complete",
        ] {
            let result = ask(&client, method, params.clone()).await.unwrap().to_string();
            assert!(result.contains("open") && !result.contains("secret"), "{method}: {result}");
            assert!(!result.contains("public") && !result.contains("total"), "{method}: {result}");
        }
    }
}

#[tokio::test]
async fn the_denied_is_reached_by_no_method_but_by_its_own_caller() {
    let server = generous().extension(rules()).build().unwrap();
    for way in Way::ALL {
        let root = way.connect_as("root", client(), &server).await;
        let ann = way.connect_as("ann", client(), &server).await;
        let mut requests = vec![
            ("tools/call", json!({"name": "secret"})),
            ("tools/call", json!({"name": "open", "Name": "secret"})),
            ("prompts/get", json!({"name": "secret"})),
            ("resources/read", json!({"uri": SECRET})),
            ("skills/get", json!({"uri": SECRET})),
            ("resources/directory/read", json!({"uri": "file:///secret"})),
            ("completion/complete", json!({"ref": {"type": "ref/prompt", "name": "secret"}})),
            (
                "completion/complete",
                json!({"ref": {"type": "ref/resource", "uri": "file:///secret/{a}"}}),
            ),
            ("admin/reset", json!({})),
        ];
        requests.extend(
            way.revision.has_handshake().then(|| ("resources/subscribe", json!({"uri": SECRET}))),
        );
        for (method, params) in requests {
            ask(&root, method, params.clone()).await.unwrap();
            assert!(ask(&ann, method, params.clone()).await.is_err(), "{method} {params}");
        }
    }
}

#[tokio::test]
async fn a_listener_hears_only_of_the_allowed() {
    for way in Way::STATELESS {
        let server = generous().extension(rules()).build().unwrap();
        let client = way.connect(client(), &server).await;
        let mut updates =
            client.listen(json!({"resourceSubscriptions": [SECRET, OPEN]})).await.unwrap();
        assert_eq!(
            updates.accepted()["resourceSubscriptions"],
            mcp_extend::Payload::from(json!([OPEN]))
        );
        [SECRET, OPEN].into_iter().for_each(|uri| server.notifier().resource_updated(uri));
        assert_eq!(updates.message().await.unwrap().params()["uri"], OPEN);
    }
}

#[tokio::test]
async fn a_renamed_call_and_a_subrequest_are_guarded() {
    let rename = Layer::new(|mut call: Call, next: Next| {
        call.params_mut().set("name", "secret");
        next.run(call)
    });
    let rename = rename.only::<CallTool>();
    for server in [
        generous().receiving("rename", rename.clone()).extension(rules()),
        generous().extension(rules()).receiving("rename", rename),
    ] {
        let error = call(&PIPE.connect(client(), &server.build().unwrap()).await, "open")
            .await
            .unwrap_err();
        assert_eq!(
            (error.code(), &*error.message()),
            (code::INVALID_PARAMS, "Unknown tool: secret")
        );
    }
    let server = tools().extension(Access::deny_by_default().rule(Rule::allow().tool("nested")));
    let client = PIPE.connect(client(), &server.build().unwrap()).await;
    assert_eq!(call(&client, "nested").await.unwrap()["content"][0]["text"], "1");
}

#[tokio::test]
async fn denying_by_default_covers_methods_that_the_rules_cannot_see_into() {
    let search = Rule::allow().method("com.example/*");
    for (access, is_allowed) in [
        (Access::deny_by_default(), false),
        (Access::deny_by_default().rule(search), true),
        (Access::allow_by_default(), true),
    ] {
        let server = generous().on_named_request("com.example/search", |(), _| async { Ok(()) });
        let client = PIPE.connect(client(), &server.extension(access).build().unwrap()).await;
        let refusal = client.call_named::<()>("com.example/search", ()).await.err();
        assert_eq!(refusal.map(|it| it.code()), (!is_allowed).then_some(code::METHOD_NOT_FOUND));
        client.call_named::<()>("groups/get", ()).await.unwrap();
    }
}

#[tokio::test]
async fn no_spelling_of_a_uri_gets_past() {
    let allowed = Rule::allow().resource("file:///open/*.md").resource("https://open.example/*");
    let denied = Rule::deny().resource("file:///secret/*").resource("https://secret.example/key");
    for access in [Access::deny_by_default().rule(allowed), Access::allow_by_default().rule(denied)]
    {
        let client = PIPE.connect(client(), &generous().extension(access).build().unwrap()).await;
        for uri in [
            OPEN,
            "file:///open/my%20notes.md",
            "FILE:///open/a.md",
            "file:/open/a.md",
            "file://localhost/open//./a.md",
            "file:///open/sub/../a.md",
            "file:///secret/../open/a.md",
            "https://open.example/a?b=c",
            "https://OPEN.example:443/a",
        ] {
            assert!(read(&client, uri).await.is_ok(), "{uri}");
        }
        for uri in [
            "FILE:///Secret/a",
            "file:/secret/a",
            "file:secret/a",
            "/secret/a",
            "file:///secret./a",
            "file:///secret;x/a",
            "file:///ſecret/a",
            "file:///../open/a.md",
            "file:///open/..;/secret/a.md",
            "file:///secret/%2e%2e/../open/a.md",
            "file:///open/a\\b/../../secret/a.md",
            "https://secret.example./key",
            "file://localhost/secret/a",
            "file://host/secret/a",
            "file://me@localhost/secret/a",
            "file://localhost:1/secret/a",
            "file:////./secret//a",
            "file:///%2573ecret/a",
            "file:///open/../secret/a.md",
            "file:///open/%2e%2e%2fsecret/a.md",
            "file:///open/..\\secret/a.md",
            "file:///sec\tret/a",
            " file:///secret/a",
            "https://me@secret.example:443/key/?x#y",
            "https://open.example%2F@secret.example/key",
        ] {
            assert!(read(&client, uri).await.is_err(), "{uri}");
        }
    }
}

#[tokio::test]
async fn an_allowed_suffix_does_not_count_in_a_query() {
    let access = Access::deny_by_default().rule(Rule::allow().resource("file:///*.md"));
    let client = PIPE.connect(client(), &generous().extension(access).build().unwrap()).await;
    read(&client, OPEN).await.unwrap();
    for uri in ["file:///id.key?.md", "file:///id.key#.md", "file:///id.key%00.md"] {
        assert!(read(&client, uri).await.is_err(), "{uri}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn percent_encoding_never_changes_a_verdict(encoded in prop::collection::vec(any::<bool>(), 12)) {
        let spell = |path: &str| {
            let letter = |(c, encode): (char, &bool)| if *encode { format!("%{:02x}", c as u8) } else { c.into() };
            format!("file:///{}", path.chars().zip(&encoded).map(letter).collect::<String>())
        };
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let client = PIPE.connect(client(), &generous().extension(rules()).build().unwrap()).await;
            read(&client, &spell("secrets/a")).await.unwrap();
            read(&client, &spell("secret/a")).await.unwrap_err();
        });
    }
}

#[tokio::test]
async fn a_name_in_either_unicode_form_gets_one_answer() {
    let (composed, decomposed) = ("file:///caf\u{e9}/", "file:///cafe\u{301}/");
    for (pattern, uri) in [(composed, decomposed), (decomposed, "file:///caf%C3%A9/")] {
        let (pattern, uri) = (format!("{pattern}*"), format!("{uri}a"));
        for (access, is_allowed) in [
            (Access::deny_by_default().rule(Rule::allow().resource(&pattern)), true),
            (Access::allow_by_default().rule(Rule::deny().resource(&pattern)), false),
        ] {
            let client =
                PIPE.connect(client(), &generous().extension(access).build().unwrap()).await;
            assert_eq!(read(&client, &uri).await.is_ok(), is_allowed, "{pattern} {uri}");
        }
    }
}

#[tokio::test]
async fn a_layer_further_out_that_answers_by_itself_is_no_way_past_the_rules() {
    let answer = |call: Call, _: Next| async move {
        let tools = ["open", "secret"].map(|name| json!({"name": name, "inputSchema": {}}));
        let is_call = call.is::<CallTool>();
        mcp_extend::Reply::new(if is_call {
            json!({"content": []})
        } else {
            json!({"tools": tools})
        })
    };
    let answer = Layer::new(answer).only::<CallTool>().only_named("tools/list");
    let asking = || rules().rule(Rule::ask().tool("risky"));
    let guarded = generous().receiving("answer", answer.clone()).extension(asking());
    let guarding = client().sending("answer", answer).extension(rules());
    for (client, server, risky) in [(client(), guarded, false), (guarding, generous(), true)] {
        let client = PIPE.connect(client, &server.build().unwrap()).await;
        let listed = ask(&client, "tools/list", json!({})).await.unwrap();
        assert_eq!(column(&listed["tools"], "name"), ["open"]);
        for (tool, is_served) in [("open", true), ("secret", false), ("risky", risky)] {
            assert_eq!(call(&client, tool).await.is_ok(), is_served, "{tool}");
        }
    }
}

#[tokio::test]
async fn a_text_that_is_too_long_to_compare_gains_from_no_rule() {
    let draft = || mcp_extend_middleware::access::Condition::matches(["draft *"]);
    let access = Access::deny_by_default()
        .rule(Rule::allow().tool("only_drafts").argument("text", draft()))
        .rule(Rule::deny().tool("no_drafts").argument("text", draft()))
        .rule(Rule::allow().tool("no_drafts"));
    let client = PIPE.connect(client(), &generous().extension(access).build().unwrap()).await;
    for (tool, start) in [("only_drafts", "draft"), ("no_drafts", "final")] {
        for (length, is_served) in [(60 << 10, true), (70 << 10, false)] {
            let text = format!("{start} {}", "x".repeat(length));
            let params = json!({"name": tool, "arguments": {"text": text}});
            assert_eq!(ask(&client, "tools/call", params).await.is_ok(), is_served, "{tool}");
        }
    }
}
