//! What an extension may add to a contract: result types, listen keys, headers, long-lived methods.

use crate::support::*;

const ID: &str = "com.example/more";

fn deferring() -> Server {
    let defer = |_: Call<CallTool>, _: Next<CallTool>| async {
        Reply::new(json!({"resultType": "ticket", "ticket": "t1"}))
    };
    let server = echo_server().extension_with(ID, |setup| {
        setup.advertise(()).result_type::<CallTool>("ticket").receiving("defer", defer);
        Ok(())
    });
    server.build().unwrap()
}

#[both_runtimes]
async fn a_further_result_type_goes_only_to_a_peer_that_advertised_its_extension() {
    async fn redeem(call: Call<CallTool>, next: Next<CallTool>) -> Result<Reply<CallTool>, Error> {
        let reply = next.run(call).await?;
        assert!(reply.result()?.is_none());
        Reply::new(json!({"content": [{"type": "text", "text": reply["ticket"]}]}))
    }
    for way in Way::ALL {
        let error =
            way.connect(client(), &deferring()).await.call_tool("echo", ()).await.unwrap_err();
        assert_eq!(error.code(), code::MISSING_CAPABILITY);
        assert!(error.data().unwrap()["requiredCapabilities"]["extensions"][ID].is_object());

        let unprepared =
            way.connect(client().capability("extensions", json!({ID: {}})), &deferring()).await;
        assert!(
            unprepared
                .call_tool("echo", ())
                .await
                .unwrap_err()
                .to_string()
                .contains("has no `resultType` \"ticket\"")
        );
        assert_eq!(unprepared.call_tool("echo", ()).single_round().await.unwrap()["ticket"], "t1");

        let prepared = client().extension_with(ID, |setup| {
            setup.advertise(()).result_type::<CallTool>("ticket").sending("redeem", redeem);
            Ok(())
        });
        assert_eq!(
            first_text(
                &way.connect(prepared, &deferring()).await.call_tool("echo", ()).await.unwrap()
            ),
            "t1"
        );
    }
}

#[both_runtimes]
async fn a_listen_key_gates_its_notifications() {
    let own_only = |values: Vec<String>, cx: Context| async move {
        Ok(values.into_iter().filter(|value| value == cx.caller().unwrap().id()).collect())
    };
    let server = server().extension_with(ID, |setup| {
        setup.listen_key(ListenKey::list::<Note>("notes", "text", own_only));
        Ok(())
    });
    let server = server.build().unwrap();
    assert_eq!(
        server
            .notifier()
            .publish_message(&Message::raw("ungated", Payload::object()))
            .unwrap_err()
            .kind(),
        ErrorKind::NotAllowed
    );
    for way in Way::STATELESS {
        let client = way.connect_as("ada", client(), &server).await;
        assert_eq!(
            client.listen(json!({"notes": true})).await.unwrap_err().code(),
            code::INVALID_PARAMS
        );
        let mut notes = client.listen(json!({"notes": ["ada", "bob"]})).await.unwrap();
        assert_eq!(notes.accepted()["notes"], payload(json!(["ada"])));
        for name in ["bob", "ada"] {
            server.notifier().publish::<Note>(text(name)).unwrap();
        }
        assert_eq!(notes.message().await.unwrap().params()["text"], "ada");
    }
}

#[both_runtimes]
async fn routing_headers_are_written_after_the_chain_and_checked() {
    async fn rename(mut call: Call<Echo>, next: Next<Echo>) -> Result<Reply<Echo>, Error> {
        call.edit(|params| params.text = "renamed é".into())?;
        next.run(call).await
    }
    let rules = || Rules::new().name_header("text");
    let header = |_: Text, cx: Context| async move {
        Ok(text(cx.http().unwrap().headers["mcp-name"].to_str().unwrap()))
    };
    let server = server().on_request::<Echo>(header).rules(Echo::METHOD, rules()).build().unwrap();

    let knowing = Way::STATELESS[1]
        .connect(client().rules(Echo::METHOD, rules()).sending("rename", rename), &server)
        .await;
    assert_eq!(knowing.call::<Echo>(text("a")).await.unwrap().text, "=?base64?cmVuYW1lZCDDqQ==?=");
    let ignorant = Way::STATELESS[1].connect(client(), &server).await;
    assert_eq!(ignorant.call::<Echo>(text("a")).await.unwrap_err().code(), code::HEADER_MISMATCH);
}

#[tokio::test(start_paused = true)]
async fn a_long_lived_method_has_no_timeout_takes_no_slot_and_owns_its_messages() {
    let feed = |(), cx: Context| async move {
        tokio::time::sleep(std::time::Duration::from_secs(3600)).await;
        cx.notify::<Note>(text("late")).await?;
        cx.closing().await;
        Ok(())
    };
    let server = echo_server()
        .on_named_request("feed", feed)
        .rules("feed", Rules::new().long_lived())
        .limits(|limits| limits.calls = 1)
        .build()
        .unwrap();
    let client =
        Way::ALL[0].connect(client().rules("feed", Rules::new().long_lived()), &server).await;
    let mut stream = client.call_named::<()>("feed", ()).stream();
    assert_eq!(stream.message().await.unwrap().params()["text"], "late");
    client.call::<Echo>(text("")).await.unwrap();
    server.shutdown().await;
    stream.finish().await.unwrap();
}

#[test]
fn clashing_additions_are_build_errors() {
    let additions = |setup: &mut Setup<Server>| {
        setup
            .result_type::<CallTool>("ticket")
            .listen_key(ListenKey::flag::<Note>("notes"))
            .rules("feed", Rules::new());
        Ok(())
    };
    let error = server()
        .extension_with("x/a", additions)
        .extension_with("x/b", additions)
        .build()
        .unwrap_err();
    assert_eq!(error.problems().len(), 4, "{error}");
    assert!(error.to_string().contains("the result type `ticket` of `tools/call` is declared by the extension `x/a` and by the extension `x/b`"));

    let core = server().rules("tools/call", Rules::new()).extension_with("x/a", |setup| {
        setup
            .result_type::<Echo>("input_required")
            .listen_key(ListenKey::flag::<Note>("toolsListChanged"));
        Ok(())
    });
    assert_eq!(refusal(core).matches("declared by the core protocol").count(), 3);
}
