//! What `rmcp`'s types make of a message counts against the memory budget.

use mcp_extend::code;
use mcp_extend_testkit::{self as testkit, Way};
use serde_json::{Value, json};

use crate::{shop::Shop, support::*};

#[tokio::test]
async fn arguments_that_would_outgrow_the_budget_are_refused_before_they_are_decoded() {
    let server = mounting(&Shop::default());
    let server = server.limits(|limits| (limits.message_size, limits.memory) = (500_000, 0));
    let server = server.build().unwrap();
    let wide: Value = (0..20_000).map(|number| (number.to_string(), 0)).collect();
    for way in Way::ALL {
        let client = way.connect(testkit::client(), &server).await;
        let lists = [json!([0]), json!({}), json!({"": 0})].map(|item| json!(vec![item; 50_000]));
        for shape in lists.into_iter().chain([wide.clone()]) {
            // Structure within a string is only text, whatever its escapes.
            let arguments = json!({"text": "a\\", "padding": shape.to_string()[..100_000]});
            assert_eq!(run(&client, "echo", arguments).await, "a\\");

            let arguments = json!({"a": "\\", "padding": shape, "text": "a"});
            let call = json!({"name": "echo", "arguments": arguments});
            let refusal = ask(&client, "tools/call", call).await.unwrap_err();
            assert_eq!(refusal.code(), code::OVERLOADED);
            assert!(refusal.message().contains("once it is decoded"), "{refusal}");
        }
    }
}

#[tokio::test]
async fn decoded_arguments_count_until_their_handler_ends() {
    let shop = Shop::default();
    let server =
        mounting(&shop).limits(|limits| (limits.message_size, limits.memory) = (500_000, 0));
    let client = Way::STATELESS[0].connect(testkit::client(), &server.build().unwrap()).await;
    // More than half of the budget, whichever features of serde_json are on.
    let arguments = json!({"text": "a", "padding": vec![0; 300_000 / size_of::<Value>()]});
    let _waiting = tokio::spawn(client.call_tool("wait", &arguments).into_future());
    shop.events.next().await;
    let refusal = client.call_tool("echo", &arguments).await.unwrap_err();
    assert_eq!(refusal.code(), code::OVERLOADED);
}
