use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::future::{join_all, try_join_all};
use mcp_extend::{
    ErrorKind, Revision, oauth::OAuth, rmcp::transport::auth::InMemoryCredentialStore,
};
use mcp_extend_testkit as testkit;
use tokio::{sync::Notify, time};

use crate::world::{World, consent, request, user};

const SIGN_IN: [&str; 3] = ["register", "authorize read", "authorization_code"];

async fn signed_in() -> (World, mcp_extend::Client) {
    let world = World::new().await;
    let client = world.connect(user()).await.unwrap();
    assert_eq!(world.steps(), SIGN_IN);
    (world, client)
}

#[tokio::test]
async fn signs_in_once_and_steps_up_without_losing_a_scope_in_either_era() {
    for revision in [Revision::V2026_07_28, Revision::V2025_11_25] {
        let world = World::new().await;
        let client = testkit::client().revisions(revision..=revision).build().unwrap();
        let client = client.connect(user().transport(&world.url()).unwrap()).await.unwrap();
        let caller = client.call_tool("read", ()).await.unwrap();
        assert_eq!(caller.payload()["content"][0]["text"], "ada");
        assert_eq!(world.steps(), SIGN_IN);

        client.call_tool("write", ()).await.unwrap();
        client.call_tool("read", ()).await.unwrap();
        assert_eq!(world.steps(), ["authorize read write", "authorization_code"]);
    }
}

#[tokio::test]
async fn requests_that_are_refused_together_share_one_refresh() {
    let (world, client) = signed_in().await;
    world.records().revoke("access");
    try_join_all((0..8).map(|_| client.call_tool("read", ()).into_future())).await.unwrap();
    assert_eq!(world.steps(), ["refresh_token"]);
}

#[tokio::test]
async fn an_expiring_token_is_renewed_before_the_server_refuses_it() {
    let world = World::new().await;
    world.records().expires_in = Some(0);
    let client = world.connect(user()).await.unwrap();
    world.steps();
    world.records().expires_in = None;

    client.call_tool("read", ()).await.unwrap();
    client.call_tool("read", ()).await.unwrap();
    assert_eq!(world.steps(), ["refresh_token"]);
}

#[tokio::test]
async fn a_rejected_refresh_token_leads_to_a_new_sign_in() {
    let (world, client) = signed_in().await;
    world.records().revoke("access");
    world.records().revoke("refresh");
    client.call_tool("read", ()).await.unwrap();
    assert_eq!(world.steps(), [&["refresh_token"][..], &SIGN_IN].concat());
}

#[tokio::test]
async fn a_refresh_outlives_the_request_that_started_it() {
    let (world, client) = signed_in().await;
    let pause = Arc::new([Notify::new(), Notify::new()]);
    world.records().revoke("access");
    world.records().pause = Some(pause.clone());
    tokio::select! {
        _ = client.call_tool("read", ()) => panic!("the token endpoint has not answered"),
        () = pause[0].notified() => pause[1].notify_one(),
    }
    client.call_tool("read", ()).await.unwrap();
    assert!(world.steps().iter().all(|step| step == "refresh_token"), "no new sign-in is needed");
}

#[tokio::test]
async fn a_server_that_refuses_new_tokens_costs_one_sign_in() {
    let world = World::new().await;
    world.records().refuses_all = true;
    assert_eq!(world.connect(user()).await.unwrap_err().kind(), ErrorKind::Unauthorized);
    assert_eq!(world.steps(), SIGN_IN);
}

#[tokio::test]
async fn a_scope_that_was_withheld_is_not_asked_for_again() {
    let (world, client) = signed_in().await;
    world.records().withholds_write = true;
    for _ in 0..3 {
        let error = client.call_tool("write", ()).await.unwrap_err();
        assert_eq!(error.http_status().unwrap(), 403);
    }
    assert_eq!(world.steps(), ["authorize read write", "authorization_code"]);
}

#[tokio::test]
async fn other_requests_go_on_during_a_step_up_and_those_that_wait_share_its_failure() {
    let world = World::new().await;
    let (prompts, signals) =
        (Arc::new(AtomicUsize::new(0)), Arc::new([Notify::new(), Notify::new()]));
    let (counted, [opened, declined]) = (prompts.clone(), &*signals.clone());
    let oauth = OAuth::user(request(), move |url| {
        let (is_first, signals) = (counted.fetch_add(1, Ordering::Relaxed) == 0, signals.clone());
        async move {
            if is_first {
                return consent(url).await;
            }
            signals[0].notify_one();
            signals[1].notified().await;
            Err("the window was closed".into())
        }
    });
    let client = world.connect(oauth).await.unwrap();

    let writes = join_all((0..3).map(|_| client.call_tool("write", ()).into_future()));
    let (writes, ()) = tokio::join!(writes, async {
        opened.notified().await;
        client.call_tool("read", ()).await.unwrap();
        declined.notify_one();
    });
    for write in writes {
        assert_eq!(write.unwrap_err().to_string(), "the window was closed");
    }
    assert_eq!(prompts.load(Ordering::Relaxed), 2);
}

#[tokio::test]
async fn a_person_may_take_longer_than_a_request() {
    let world = World::new().await;
    let slow = OAuth::user(request(), async |url| {
        time::pause();
        time::sleep(Duration::from_secs(300)).await;
        time::resume();
        consent(url).await
    });
    world.connect(slow).await.unwrap();
    assert_eq!(world.steps(), SIGN_IN);
}

#[tokio::test]
async fn closing_a_session_asks_nobody_to_sign_in() {
    let world = World::new().await;
    let client = testkit::client().revisions(..=Revision::V2025_11_25).build().unwrap();
    let client = client.connect(user().transport(&world.url()).unwrap()).await.unwrap();
    world.steps();
    world.records().refuses_all = true;
    client.close().await;
    assert_eq!(world.steps(), [""; 0]);
}

#[tokio::test]
async fn stored_tokens_serve_a_later_run_and_can_be_refreshed_there() {
    let (world, store) = (World::new().await, InMemoryCredentialStore::new());
    world.connect(user().store(store.clone())).await.unwrap();
    assert_eq!(world.steps(), SIGN_IN);

    let client = world.connect(user().store(store)).await.unwrap();
    assert_eq!(world.steps(), [""; 0]);
    world.records().revoke("access");
    client.call_tool("read", ()).await.unwrap();
    assert_eq!(world.steps(), ["refresh_token"]);
}

#[tokio::test]
async fn a_redirect_with_another_state_is_refused() {
    let world = World::new().await;
    let stale = OAuth::user(request(), async |url| Ok(consent(url).await? + "-of-another-sign-in"));
    assert_eq!(world.connect(stale).await.unwrap_err().kind(), ErrorKind::Unauthorized);
    assert_eq!(world.steps(), SIGN_IN[..2]);
}

#[tokio::test]
async fn a_registered_clients_secret_serves_later_runs() {
    let (world, store) = (World::new().await, InMemoryCredentialStore::new());
    world.records().is_confidential = true;
    world.connect(user().store(store.clone())).await.unwrap();
    world.steps();
    for _ in 0..2 {
        world.records().revoke("access");
        world.connect(user().store(store.clone())).await.unwrap();
        assert_eq!(world.steps(), ["refresh_token"]);
    }
}

#[tokio::test]
async fn a_server_that_does_not_state_pkce_support_is_not_used() {
    let world = World::new().await;
    world.records().omits_pkce = true;
    let error = world.connect(user()).await.unwrap_err();
    assert!(error.to_string().contains("does not state that it supports PKCE"), "{error}");
    assert_eq!(world.steps(), [""; 0]);
}

#[tokio::test]
async fn a_denial_is_reported_as_such() {
    let denying = OAuth::user(request(), async |url| {
        Ok(consent(url).await?.replace("code=", "error=access_denied&error_description=No&x="))
    });
    let error = World::new().await.connect(denying).await.unwrap_err();
    assert_eq!(error.to_string(), r#"the authorization was refused with `access_denied`: "No""#);
}

#[tokio::test]
async fn each_request_has_a_user_agent_under_any_name_of_this_machine() {
    for host in ["127.0.0.1", "localhost", "mcp.localhost"] {
        for oauth in [user(), user().allow_private_addresses()] {
            let world = World::at(host).await;
            world.connect(oauth).await.unwrap();
            assert_eq!(world.steps(), SIGN_IN);
            let records = world.records();
            let all = records.to_issuer.iter().chain(&records.to_server);
            // That one is the browser's.
            for request in all.filter(|request| !request.contains("/authorize")) {
                assert!(request.contains("mcp-extend/"), "{request}");
            }
        }
    }
}
