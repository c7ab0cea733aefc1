//! Chains with interceptors on other servers.

use std::sync::{Arc, Mutex};

use mcp_extend::{Call, Client, Error, ErrorKind, Next, Payload, Provider, code};
use mcp_extend_interceptors::{
    Hook, Interceptor, Interceptors, Mode, Overrides, Phase, Remote, Status,
};
use mcp_extend_testkit::{Way, client, server};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use crate::support::*;

fn from(remote: Remote) -> Interceptors {
    Interceptors::new().run_remote(remote)
}

#[tokio::test]
async fn local_and_remote_mutators_share_one_order() {
    for way in Way::ALL {
        let hosted = [signing("c"), signing("a"), forbidding("guard", "secret")];
        let remote = remote(way, hosted.map(|it| it.on_request(CALL))).await;
        for client in everywhere(&from(remote).run(signing("b").on_request(CALL))).await {
            assert_eq!(echo(&client, "$").await.unwrap(), "abc$");
            assert_eq!(echo(&client, "secret").await.unwrap_err().code(), code::INVALID_PARAMS);
        }
    }
}

#[tokio::test]
async fn the_invokers_policy_goes_before_the_hosts() {
    let none = Overrides::default;
    for way in Way::ALL {
        let seen = Seen::default();
        let hosted = [
            signing("a"),
            signing("b").audit(),
            signing("c"),
            signing("d"),
            failing("e"),
            seen.by("f"),
        ];
        let narrow = vec![Hook::new(Phase::Request, ["tools/list"])];
        let remote = remote(way, hosted.map(|it| it.on_request(["tools/*"])))
            .await
            .only(["a", "b", "c", "e", "f"])
            .overrides(Overrides { mode: Some(Mode::Active), timeout_ms: Some(9000), ..none() })
            .overrides_for("a", Overrides { priority_hint: Some(1.into()), ..none() })
            .overrides_for("c", Overrides { hooks: Some(narrow), ..none() })
            .overrides_for("e", Overrides { fail_open: Some(true), ..none() })
            .overrides_for("f", Overrides { config: Some(json!({"k": 1})), ..none() });
        assert_eq!(run(from(remote)).await.into_result().unwrap(), "ba$");
        let invocation = seen.take().remove(0);
        assert_eq!((invocation.config, invocation.timeout_ms), (Some(json!({"k": 1})), Some(9000)));
    }
}

#[tokio::test]
async fn a_policy_that_does_not_fit_the_host_blocks_and_is_explained() {
    let wide =
        Overrides { hooks: Some(vec![Hook::new(Phase::Request, ["*"])]), ..Overrides::default() };
    for way in Way::ALL {
        let remote = remote(way, [signing("a").on_request(CALL)]).await;
        for (remote, cause) in [
            (remote.clone().overrides_for("a", wide.clone()), "can only narrow"),
            (remote.only(["b"]), "`policy`: it lists no interceptor `b`"),
        ] {
            let error = from(remote.clone()).chain().unwrap().discover().await.unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
            assert_eq!(run(from(remote)).await.status(), Status::ValidationFailed);
        }
    }
}

#[tokio::test]
async fn a_timeout_cancels_the_work_on_the_host() {
    for way in Way::ALL {
        let (slow, mut dropped) = hanging("slow");
        let brief = Overrides { timeout_ms: Some(200), ..Overrides::default() };
        let remote = remote(way, [slow.on_request(CALL)]).await.overrides_for("slow", brief);
        let interceptors = from(remote);
        assert_eq!(run(interceptors.clone()).await.status(), Status::Timeout);
        dropped.recv().await.unwrap();
    }
}

#[tokio::test]
async fn a_host_that_is_down_blocks_unless_told_otherwise() {
    let down = Remote::lazy("policy", || async {
        Err(Error::local(ErrorKind::Transport, "no route to 10.1.2.3"))
    });
    for client in everywhere(&from(down.clone())).await {
        let data = json!({"interceptor": "policy", "reason": "It gave no verdict"});
        assert_error(&echo(&client, "hi").await.unwrap_err(), code::INTERNAL_ERROR, data);
    }
    let open = Overrides { fail_open: Some(true), ..Overrides::default() };
    let audit = Overrides { mode: Some(Mode::Audit), ..Overrides::default() };
    for overrides in [open, audit] {
        assert_eq!(run(from(down.clone().overrides(overrides))).await.status(), Status::Success);
    }
}

#[tokio::test]
async fn a_lazy_host_is_connected_once_and_again_when_lost() {
    for way in Way::ALL {
        let host = hosting([signing("a").on_request(CALL)]);
        let connections: Arc<Mutex<Vec<Client>>> = Arc::default();
        let made = connections.clone();
        let interceptors = from(Remote::lazy("policy", move || {
            let (host, made) = (host.clone(), made.clone());
            async move {
                let client = way.connect(client(), &host).await;
                made.lock().unwrap().push(client.clone());
                Ok(client)
            }
        }));
        assert!(connections.lock().unwrap().is_empty());
        for _ in 0..2 {
            let (first, second) =
                tokio::join!(run(interceptors.clone()), run(interceptors.clone()));
            assert!(first.into_result().unwrap() == "a$" && second.into_result().unwrap() == "a$");
            let [only] = std::mem::take(&mut *connections.lock().unwrap()).try_into().unwrap();
            only.close().await;
        }
    }
}

#[tokio::test]
async fn a_foreign_host_is_read_leniently_and_never_trusted_to_pass() {
    let hooks = json!([{"events": ["*"], "phase": "request"}]);
    for (r#type, answer, expected) in [
        ("mutation", json!({"modified": true, "payload": "new"}), Some("new")),
        ("mutation", json!({"modified": false, "payload": "ignored"}), Some("$")),
        ("mutation", json!({"modified": true}), None),
        ("validation", json!({"valid": true, "signature": {}}), Some("$")),
        ("validation", json!({"valid": true, "modified": true, "payload": "new"}), Some("$")),
        ("validation", json!({"validation": {"valid": false}}), None),
        ("sink", json!({"valid": false}), Some("$")),
    ] {
        let listed = json!({"interceptors": [{"name": "a", "type": r#type, "hooks": hooks, "mode": "enforce"}]});
        let constant =
            |value: serde_json::Value| move |(), _| std::future::ready(Ok(value.clone()));
        let host = server()
            .on_named_request("interceptors/list", constant(listed))
            .on_named_request("interceptor/invoke", constant(answer))
            .build()
            .unwrap();
        for way in Way::ALL {
            let remote = Remote::connected("foreign", way.connect(client(), &host).await);
            assert_eq!(run(from(remote)).await.into_result().ok(), expected.map(Payload::from));
        }
    }
}

#[tokio::test]
async fn a_cancelled_call_cancels_its_interceptors_on_the_host() {
    for way in Way::ALL {
        // The interceptor holds a sender for as long as it runs.
        let (started, mut runs) = mpsc::unbounded_channel();
        let hang = move |_| {
            let (alive, ended) = oneshot::channel::<()>();
            started.send(ended).unwrap();
            async move {
                let _alive = alive;
                std::future::pending().await
            }
        };
        let endless = Overrides { timeout_ms: Some(u64::MAX), ..Overrides::default() };
        let remote = remote(way, [Interceptor::validator("slow", hang).on_request(CALL)]).await;
        let interceptors = from(remote.overrides(endless)).timeout(std::time::Duration::MAX);
        let client =
            way.connect(client(), &echoing().extension(interceptors).build().unwrap()).await;
        let ended = tokio::select! {
            answer = echo(&client, "hi") => panic!("{answer:?}"),
            ended = runs.recv() => ended.unwrap(),
        };
        ended.await.unwrap_err();
    }
}

#[tokio::test]
async fn a_host_that_disowns_an_interceptor_is_listed_again() {
    for way in Way::ALL {
        let current = Arc::new(Mutex::new(hosting([signing("a").on_request(CALL)])));
        let behind = current.clone();
        let forward = move |call: Call, _: Next| {
            let host = behind.lock().unwrap().clone();
            async move { host.call(call).await }
        };
        let host = server().receiving("forward", forward).build().unwrap();
        let interceptors = from(Remote::connected("policy", way.connect(client(), &host).await));
        assert_eq!(run(interceptors.clone()).await.into_result().unwrap(), "a$");

        *current.lock().unwrap() = hosting([signing("b").on_request(CALL)]);
        assert_eq!(run(interceptors.clone()).await.status(), Status::MutationFailed);
        assert_eq!(run(interceptors).await.into_result().unwrap(), "b$");
    }
}
