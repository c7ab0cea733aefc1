//! Where tokens and secrets must not go.

use std::io::Read;

use mcp_extend::{ErrorKind, oauth::OAuth, rmcp::transport::auth::InMemoryCredentialStore};

use crate::{
    unattended::{employee, service},
    world::{SECRET, World, consent, request, user},
};

#[track_caller]
fn assert_lacks(texts: &[String], secret: &str) {
    assert!(!texts.is_empty(), "nothing was recorded");
    assert_eq!(texts.iter().find(|text| text.contains(secret)), None);
}

#[tokio::test]
async fn secrets_reach_no_log_no_message_and_no_other_party() {
    let log = tempfile::NamedTempFile::new().unwrap();
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_writer(log.reopen().unwrap())
        .init();

    let (world, provider) = (World::new().await, World::new().await);
    for oauth in [user(), service(&world), employee(&provider, &world)] {
        tracing::info!(?oauth);
        let client = world.connect(oauth).await.unwrap();
        client.call_tool("write", ()).await.unwrap();
        world.records().revoke("access");
        let result = client.call_tool("read", ()).await.unwrap();
        world.records().redirects_to = Some(provider.url());
        let error = client.call_tool("read", ()).await.unwrap_err();
        world.records().redirects_to = None;
        tracing::info!(?client, ?result, ?error);
    }

    let mut logged = String::new();
    log.as_file().read_to_string(&mut logged).unwrap();
    assert!(logged.contains("rmcp::transport::auth"), "rmcp's debug output is in the log");
    assert_lacks(&logged.lines().map(String::from).collect::<Vec<_>>(), SECRET);
    assert_lacks(&world.records().to_server, SECRET);
    assert_lacks(&world.records().to_issuer, "secret-access");
    assert_lacks(&world.records().to_issuer, "secret-of-employee");
    assert_lacks(&provider.records().to_issuer, "secret-access");
    assert_eq!(provider.records().to_server, [""; 0], "no redirect was followed");
}

#[tokio::test]
async fn registered_credentials_go_to_their_issuer_alone() {
    let (world, other) = (World::new().await, World::new().await);
    world.records().names = Some(other.clone());
    let registered = request().with_preregistered_client("app").with_client_secret(SECRET);

    for oauth in [service(&world), OAuth::user(registered.clone(), consent).issuer(world.issuer())]
    {
        let error = world.connect(oauth).await.unwrap_err();
        assert!(error.to_string().contains("issuer mismatch"), "{error}");
    }
    let error = OAuth::user(registered, consent).transport(&world.url()).unwrap_err();
    assert!(error.to_string().contains("needs `.issuer(…)`"), "{error}");
    assert_eq!(other.steps(), [""; 0]);
}

#[tokio::test]
async fn a_stored_refresh_token_does_not_follow_the_server_to_a_new_issuer() {
    let (world, other) = (World::new().await, World::new().await);
    let store = InMemoryCredentialStore::new();
    world.connect(user().store(store.clone())).await.unwrap();
    world.records().revoke("access");
    world.records().refuses_all = true;
    world.records().names = Some(other.clone());

    world.connect(user().store(store)).await.unwrap_err();
    assert_eq!(other.steps(), ["register", "authorize read", "authorization_code"]);
    assert_lacks(&other.records().to_issuer, "secret-refresh");
}

#[tokio::test]
async fn a_stored_token_is_not_sent_to_another_server_of_its_issuer() {
    let (world, other) = (World::new().await, World::new().await);
    other.records().names = Some(world.clone());
    let store = InMemoryCredentialStore::new();
    world.connect(user().store(store.clone())).await.unwrap();
    world.steps();

    let declining = OAuth::user(request(), async |_| Err("declined".into()));
    other.connect(declining.store(store)).await.unwrap_err();
    assert_eq!(other.records().tokens, 0);
    assert_eq!(world.steps(), ["register"]);
}

#[tokio::test]
async fn plain_http_is_for_this_machine_alone() {
    // Both are refused by their form: nothing connects to them.
    let error = user().transport("http://mcp.invalid/mcp").unwrap_err();
    assert_eq!(error.to_string(), "the server's URL must use HTTPS, unless it is on this machine");

    let world = World::new().await;
    world.records().token_endpoint = Some("http://auth.invalid/token".into());
    let declining = OAuth::user(request(), async |_| Err("declined".into()));
    let error = world.connect(declining).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unauthorized);
    assert_eq!(world.steps(), [""; 0], "{error}");
}

#[tokio::test]
async fn a_secret_that_the_issuer_quotes_is_not_in_the_error() {
    let world = World::new().await;
    world.records().is_confidential = true;
    world.records().quotes_requests = true;
    for oauth in [user(), service(&world)] {
        let error = world.connect(oauth).await.unwrap_err();
        assert!(error.to_string().contains("invalid_client"), "{error}");
        assert_lacks(&[format!("{error} {error:?}")], SECRET);
    }
}

/// The environment is the whole process's, so this runs other tests in a process of their own.
#[tokio::test]
async fn nothing_for_this_machine_goes_to_a_web_proxy() {
    let proxy = World::new().await;
    let mut tests = tokio::process::Command::new(std::env::current_exe().unwrap());
    tests.args(["user::each_request_has_a_user_agent", "unattended::a_flow_runs_again"]);
    tests.env("HTTP_PROXY", proxy.issuer()).env("NO_PROXY", "").env("no_proxy", "");
    let report = String::from_utf8(tests.output().await.unwrap().stdout).unwrap();
    assert!(report.contains("2 passed; 0 failed"), "{report}");
    assert_eq!(proxy.records().to_issuer, [""; 0]);
}

#[tokio::test]
async fn a_token_request_follows_no_redirect_to_another_origin() {
    let (world, other) = (World::new().await, World::new().await);
    let redirect = axum::response::Redirect::temporary(&format!("{}/token", other.issuer()));
    let endpoint = mcp_extend_testkit::serve_router(axum::Router::new().fallback(redirect)).await;
    world.records().token_endpoint = Some(endpoint);
    for oauth in [user(), service(&world)] {
        assert_eq!(world.connect(oauth).await.unwrap_err().kind(), ErrorKind::Unauthorized);
    }
    assert_eq!(other.records().to_issuer, [""; 0]);
}
