//! What our own handlers make fits the version that the peer speaks.

use mcp_extend::{
    Revision::*,
    model::{ElicitResult, ElicitationAction},
};

use crate::support::*;

async fn connect(revision: Revision, client: Builder<Client>, server: Builder<Server>) -> Client {
    Way { http: false, revision }.connect(client, &server.build().unwrap()).await
}

#[both_runtimes]
async fn audio_and_links_take_a_form_that_the_version_has() {
    let media = |(), _| async {
        let audio = json!({"type": "audio", "data": "AAAA", "mimeType": "audio/wav"});
        let link = json!({"type": "resource_link", "uri": "file:///a", "name": "a"});
        Ok(serde_json::from_value::<CallToolResult>(json!({"content": [audio, link]}))?)
    };
    for (revision, types) in [
        (V2024_11_05, ["resource", "text"]),
        (V2025_03_26, ["audio", "text"]),
        (V2025_06_18, ["audio", "resource_link"]),
    ] {
        let client = connect(revision, client(), server().tool("media", "", media)).await;
        let result = client.call_tool("media", ()).await.unwrap();
        let content = &result.payload()["content"];
        assert_eq!(
            [&content[0]["type"], &content[1]["type"]].map(|it| it.as_str().unwrap()),
            types
        );
        assert!(
            content[0].to_json().contains("AAAA") && content[1].to_json().contains("file:///a")
        );
    }
}

fn noting_elicitations(events: &Events) -> Builder<Client> {
    let answer = with_state(events.clone(), |events: Events, _, cx: Context| async move {
        events.push(cx.params());
        Ok(ElicitResult::new(ElicitationAction::Accept))
    });
    client().on_elicitation(answer).capability("elicitation", json!({"url": {}}))
}

#[both_runtimes]
async fn a_form_is_fitted_to_the_version_or_refused() {
    let ask = |field: Payload, cx: Context| async move {
        let schema = json!({"type": "object", "properties": {"size": field}});
        cx.peer()
            .call_named::<()>(Elicit::METHOD, json!({"message": "?", "requestedSchema": schema}))
            .await?;
        Ok("asked")
    };
    let events = Events::new();
    let client =
        connect(V2025_06_18, noting_elicitations(&events), server().tool("ask", "", ask)).await;

    let titled = json!({"type": "string", "oneOf": [{"const": "s", "title": "Small"}]});
    client.call_tool("ask", titled).await.unwrap();
    let field =
        &Payload::parse(&events.next().await).unwrap()["requestedSchema"]["properties"]["size"];
    assert_eq!(*field, payload(json!({"type": "string", "enum": ["s"], "enumNames": ["Small"]})));

    let several = json!({"type": "array", "items": {"type": "string", "enum": ["s"]}});
    let error = client.call_tool("ask", several).await.unwrap_err();
    assert_eq!(error.message(), "the client speaks 2025-06-18, which has no multi-select fields");
}

#[both_runtimes]
async fn the_error_that_asks_for_a_url_exists_in_one_version() {
    let needs_url = |(), cx: Context| async move {
        let url = json!({"mode": "url", "message": "Sign in", "url": "https://example.com/", "elicitationId": "1"});
        let error = Error::new(code::URL_ELICITATION_REQUIRED, "Sign in first");
        if cx.params().get("inputResponses").is_some() {
            Ok("done")
        } else {
            Err(error.with_data(json!({"elicitations": [url]})))
        }
    };
    for (revision, expected) in
        [(V2025_06_18, Err(code::INTERNAL_ERROR)), (V2025_11_25, Err(-32042)), (V2026_07_28, Ok(1))]
    {
        let events = Events::new();
        let client =
            connect(revision, noting_elicitations(&events), server().tool("t", "", needs_url))
                .await;
        let outcome = client.call_tool("t", ()).await;
        assert_eq!(outcome.map(|_| events.take().len()).map_err(|error| error.code()), expected);
    }
}

#[both_runtimes]
async fn an_error_without_an_id_has_a_null_one_where_the_version_needs_it() {
    let server = server().build().unwrap();
    let url = serve(server.http()).await;
    for (version, id) in [("2025-06-18", Some(Payload::null())), ("2025-11-25", None)] {
        let mut wire = Wire::new(&server);
        ask(&mut wire, initialize(version)).await;
        assert_eq!(ask(&mut wire, "{").await.get("id"), id.as_ref());
        let (_, response) = fetch(post(&url, "{").header("mcp-protocol-version", version)).await;
        assert_eq!(response.get("id"), id.as_ref());
    }
}
