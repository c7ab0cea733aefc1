//! `[auth]` in the proxy, and the card in `inspect`. `.ci/checks/oauth` has the flows of real clients.

use std::collections::HashMap;

use axum::{Form, Json, Router, http::HeaderMap, routing};
use mcp_extend::{Context, ErrorKind, Payload};
use mcp_extend_server_card::ServerCard;
use mcp_extend_testkit as testkit;
use serde_json::json;

use crate::support::{Proxy, command, configured, origin, proxy_command, run, say, serve};

const RESOURCE: &str = "https://mcp.example.com/mcp";

/// An issuer whose tokens are `SUBJECT+SCOPE`.
async fn issuer() -> String {
    let metadata = async |headers: HeaderMap| {
        let url = format!("http://{}", headers["host"].to_str().unwrap());
        Json(json!({"issuer": url, "introspection_endpoint": format!("{url}/introspect")}))
    };
    let introspect = async |Form(form): Form<HashMap<String, String>>| {
        Json(match form["token"].split_once('+') {
            Some((sub, scope)) => {
                json!({"active": true, "aud": RESOURCE, "sub": sub, "scope": scope})
            }
            None => json!({"active": false}),
        })
    };
    let app = Router::new()
        .route("/.well-known/openid-configuration", routing::get(metadata))
        .route("/introspect", routing::post(introspect));
    testkit::serve_router(app).await
}

#[tokio::test]
async fn tokens_and_named_callers_meet_the_rules_and_stay_in_the_proxy() {
    let folder = configured(format!(
        "[auth]\nissuer = '{}'\nresource = '{RESOURCE}'\nimplied_scopes = {{ admin = ['say'] }}\n\
         introspection = {{ client_id = 'proxy', secret_env = 'SECRET' }}\n\
         [callers]\nann = 'ANN'\n\
         [[layer]]\nuse = 'access'\ndefault = 'deny'\nrules = [\n\
         {{ effect = 'allow', tools = ['*'], callers = ['ann', 'carol'] }},\n\
         {{ effect = 'allow', tools = ['*'], scopes = ['say'] }}]",
        issuer().await
    ));
    let headers = |(), cx: Context| async move { Ok(format!("{:?}", cx.http())) };
    let upstream = serve(origin().tool("headers", "Shows the request", headers)).await;
    let mut command = proxy_command(folder.path());
    let command = command.env("SECRET", "s").env("ANN", "static");
    let proxy = Proxy::start(command, &["--url", &upstream]).await;

    for token in ["static", "bob+say", "bob+admin", "carol+other"] {
        let client = proxy.connect(token).await.unwrap();
        assert_eq!(say(&client, "hi").await.unwrap(), "hi");
        let seen = client.call_tool("headers", ()).await.unwrap().payload().to_string();
        assert!(seen.contains("content-type") && !seen.contains("authorization"), "{seen}");
    }
    let lacking = say(&proxy.connect("bob+other").await.unwrap(), "hi").await.unwrap_err();
    assert_eq!(lacking.http_status(), Some(http::StatusCode::FORBIDDEN));
    for token in ["unknown", "ann+say"] {
        assert_eq!(proxy.connect(token).await.unwrap_err().kind(), ErrorKind::Unauthorized);
    }
}

#[tokio::test]
async fn mistakes_are_reported_with_their_line() {
    let auth = format!("\n[auth]\nresource = '{RESOURCE}'\n");
    let good = format!("{auth}issuer = 'http://127.0.0.1:1'\n");
    let rule = "rules = [{ effect = 'allow', tools = ['*'], scopes = ['a'] }]";
    for (config, line, text) in [
        (auth.clone(), 2, "missing field `issuer`"),
        (format!("{auth}issuer = 'ftp://127.0.0.1'"), 2, "must use https"),
        (format!("{good}required_scope = ['a']"), 5, "did you mean `required_scopes`"),
        (
            format!("{good}introspection = {{ client_id = 'a', secret_env = 'UNSET' }}"),
            5,
            "`UNSET`",
        ),
        (format!("[[layer]]\nuse = 'access'\ndefault = 'deny'\n{rule}"), 1, "add [auth]"),
    ] {
        let ran = run(proxy_command(configured(&config).path()).arg("--check")).await;
        let has_line = ran.stderr.contains(&format!("proxy.toml:{line}"));
        assert!(ran.code == 2 && has_line && ran.stderr.contains(text), "{config}\n{ran:?}");
    }
    let folder = configured(good);
    let public = run(proxy_command(folder.path()).args(["--check", "--http", "0.0.0.0:1"])).await;
    assert_eq!(public.code, 0, "{public:?}");
    let stdio = run(proxy_command(folder.path()).args(["--", "absent"])).await;
    assert!(stdio.code == 2 && stdio.stderr.contains("add --http"), "{stdio:?}");
}

#[tokio::test]
async fn inspect_shows_the_card() {
    let service = origin().extension(ServerCard::new(RESOURCE)).build().unwrap().http();
    let url = testkit::serve_router(Router::new().fallback_service(service)).await + "/mcp";
    let inspect = async |url: &str, flags: &[&str]| {
        run(command(&["inspect", "--url", url]).args(flags)).await
    };
    let whole = inspect(&url, &[]).await.stdout;
    assert!(whole.contains("Tools\n") && whole.contains("com.example.mcp/test-server"), "{whole}");
    let alone = inspect(&url, &["--card"]).await.stdout;
    assert!(alone.starts_with("Server card\n") && whole.ends_with(&alone), "{alone}");
    let report = Payload::parse(&inspect(&url, &["--json"]).await.stdout).unwrap();
    assert_eq!(report["serverCard"]["remotes"].items()[0]["url"], RESOURCE);

    let plain = serve(origin()).await;
    assert!(!inspect(&plain, &[]).await.stdout.contains("card"));
    assert!(inspect(&plain, &["--card"]).await.stderr.contains("has no card"));
}
