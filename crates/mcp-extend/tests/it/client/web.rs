//! What a client gets from `fetch` or httpx without asking.

use async_compression::tokio::bufread::{GzipEncoder, ZlibEncoder};
use axum::{body::Body, response::Redirect};
use mcp_extend::http::HttpTransport;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};
use tokio_util::io::ReaderStream;

use super::mock::*;
use crate::support::*;

#[both_runtimes]
async fn a_redirect_within_the_origin_is_followed_with_the_token() {
    let mock = Mock::new(|seen| {
        (seen.uri == "/mcp").then(|| Redirect::temporary("/mcp/").into_response())
    })
    .await;
    let client = connect(HttpTransport::new(&mock.url).bearer("token")).await.unwrap();
    work(&client).await.unwrap();
    client.close().await;
    assert!(mock.all("DELETE").iter().any(|seen| seen.uri == "/mcp/"));
    for seen in mock.all("") {
        assert_eq!(seen.header("authorization"), "Bearer token");
        assert!(seen.header("user-agent").starts_with("mcp-extend/"));
    }
}

#[both_runtimes]
async fn a_redirect_to_another_origin_is_named_and_a_loop_ends() {
    let other = Mock::new(|_| None).await;
    let target = format!("{}?key=of-the-other", other.url);
    let mock = Mock::new(move |seen| {
        let target = if seen.uri == "/mcp" { &target } else { "/mcp/loop" };
        Some(Redirect::temporary(target).into_response())
    })
    .await;
    let error = connect(HttpTransport::new(&mock.url)).await.unwrap_err().to_string();
    assert!(error.contains(&format!("{}, which is another origin", other.url)), "{error}");
    assert!(other.all("").is_empty());

    let error = connect(HttpTransport::new(mock.url + "/loop")).await.unwrap_err();
    assert_eq!(error.to_string(), "the server redirected more than 10 times");
}

#[both_runtimes]
async fn a_cookie_goes_back_within_its_connection_alone() {
    let mock = Mock::new(|seen| {
        let cookie = format!("node=n{}; Path=/; HttpOnly", seen.earlier);
        (seen.method == "server/discover")
            .then(|| (StatusCode::BAD_REQUEST, [("set-cookie", cookie)]).into_response())
    })
    .await;
    let shared = transport(&mock.url);
    let clients = [connect(shared.clone()).await.unwrap(), connect(shared).await.unwrap()];
    for client in &clients {
        work(client).await.unwrap();
    }
    let cookies = |method| -> Vec<_> {
        mock.all(method).iter().map(|seen| seen.header("cookie").to_owned()).collect()
    };
    assert_eq!(cookies("server/discover"), ["", ""]);
    assert_eq!(cookies("work"), ["node=n0", "node=n1"]);
}

#[both_runtimes]
async fn a_user_and_password_in_the_url_are_basic_authorization() {
    let mock = Mock::new(|_| None).await;
    connect(transport(&mock.url.replace("//", "//ada:p%40ss@"))).await.unwrap();
    assert_eq!(mock.all("initialize")[0].header("authorization"), "Basic YWRhOnBAc3M=");
}

#[both_runtimes]
async fn headers_may_be_many_and_folded() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let mut stream = BufReader::new(listener.accept().await.unwrap().0);
        stream.read_until(b'}', &mut Vec::new()).await.unwrap();
        let headers = "X-Note: one\r\n two\r\n".repeat(400);
        let response = format!("HTTP/1.1 402 Pay\r\n{headers}Content-Length: 4\r\n\r\ncoin");
        stream.write_all(response.as_bytes()).await.unwrap();
        stream.read_to_end(&mut Vec::new()).await
    });
    let client = client().revisions(Revision::LATEST..).build().unwrap();
    let error = client.connect(HttpTransport::new(url)).await.unwrap_err();
    assert!(error.to_string().contains("coin"), "{error}");
}

#[both_runtimes]
async fn a_compressed_response_is_read_and_counts_at_its_full_size() {
    let mock = Mock::new(|seen| {
        let size = seen.body["params"]["size"].as_u64()?;
        let result = seen.result(json!({"text": "a".repeat(size as usize)}));
        let text = |text: String| std::io::Cursor::new(text.into_bytes());
        Some(match &*seen.method {
            "gzip" => {
                let body = ReaderStream::new(GzipEncoder::new(text(format!("data: {result}\n\n"))));
                ([("content-encoding", "gzip")], events(Body::from_stream(body))).into_response()
            }
            _ => {
                let body = ReaderStream::new(ZlibEncoder::new(text(result.to_string())));
                ([("content-encoding", "deflate")], Body::from_stream(body)).into_response()
            }
        })
    })
    .await;
    let client = client().limits(|limits| limits.message_size = 10_000).build().unwrap();
    let client = client.connect(transport(&mock.url)).await.unwrap();
    for method in ["gzip", "deflate"] {
        let call = |size: u32| client.call_named::<Text>(method, json!({"size": size}));
        assert_eq!(call(3).await.unwrap().text, "aaa");
        let error = call(100_000).await.unwrap_err();
        assert!(error.to_string().contains("limit of 10000 bytes"), "{error}");
    }
}

#[both_runtimes]
async fn a_failure_shows_the_start_of_its_body_without_our_secrets() {
    let mock = Mock::new(|seen| {
        let (token, key) = (seen.header("authorization"), seen.header("x-api-key"));
        let page = format!("<h1>Blocked</h1>\n{token} {key} {} {}", seen.uri, "-".repeat(9000));
        let status = StatusCode::from_u16(seen.method.parse().ok()?).unwrap();
        Some((status, page).into_response())
    })
    .await;
    let headers =
        HeaderMap::from_iter([("x-api-key".parse().unwrap(), "secret-key".parse().unwrap())]);
    let url = format!("{}?key=secret-query", mock.url);
    let client = connect(transport(&url).bearer("secret-token").headers(headers)).await.unwrap();
    for status in ["200", "403", "502"] {
        let error = client.call_named::<Payload>(status, ()).await.unwrap_err();
        let text = error.to_string();
        assert!(text.contains(status) && text.contains(r"<h1>Blocked</h1>\n"), "{text}");
        assert!(text.len() < 400 && !format!("{error:?}").contains("secret"), "{text}");
    }
}

#[both_runtimes]
async fn a_mirrored_integer_is_written_in_plain_decimals() {
    let mock = Mock::new(|seen| {
        let schema = json!({"type": "object", "properties": {"n": {"type": "integer", "x-mcp-header": "N"}}});
        Some(match &*seen.method {
            "server/discover" => seen.discovered(),
            "tools/list" => seen.reply(json!({"tools": [{"name": "t", "inputSchema": schema}]})),
            _ => seen.reply(json!({"content": []})),
        })
    })
    .await;
    let client = mock.connect().await.unwrap();
    client.list_tools().await.unwrap();
    for (number, header) in
        [("42.0", "42"), ("1e3", "1000"), ("-7", "-7"), ("9007199254740993", "9007199254740993")]
    {
        let params = Payload::parse(&format!(r#"{{"name":"t","arguments":{{"n":{number}}}}}"#));
        client.request(Message::raw("tools/call", params.unwrap())).await.unwrap();
        assert_eq!(mock.all("tools/call").pop().unwrap().header("mcp-param-n"), header);
    }
}

#[tokio::test]
async fn a_token_for_another_host_over_plain_http_is_warned_of() {
    let (mock, (log, _guard)) = (Mock::new(|_| None).await, capture_log());
    connect(transport(&mock.url).bearer("token")).await.unwrap();
    let loopback = ([127, 0, 0, 1], 0).into();
    let http = reqwest::Client::builder().no_proxy().resolve("mcp.test", loopback);
    let named = HttpTransport::new(mock.url.replace("127.0.0.1", "mcp.test"));
    let named = named.client(http.build().unwrap());
    connect(named.clone()).await.unwrap();
    assert!(!log().contains("unencrypted"), "{}", log());

    connect(named.bearer("token")).await.unwrap();
    assert!(log().contains("unencrypted") && log().contains("mcp.test"), "{}", log());
}

#[both_runtimes]
async fn a_header_mismatch_that_no_definition_explains_is_not_repeated() {
    let mock = Mock::new(|seen| {
        let error = json!({"code": -32020, "message": "Mcp-Name differs"});
        let error = axum::Json(json!({"jsonrpc": "2.0", "id": seen.body["id"], "error": error}));
        Some(match &*seen.method {
            "server/discover" => seen.discovered(),
            "tools/list" => seen.reply(json!({"tools": [{"name": "t", "inputSchema": {}}]})),
            _ => (StatusCode::BAD_REQUEST, error).into_response(),
        })
    })
    .await;
    let error = mock.connect().await.unwrap().call_tool("t", ()).await.unwrap_err();
    assert_eq!(error.message(), "Mcp-Name differs");
    assert_eq!((mock.all("tools/list").len(), mock.all("tools/call").len()), (1, 1));
}
