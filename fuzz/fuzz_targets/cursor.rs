//! A cursor for a list that is joined from three sources. It is refused as invalid, or the pages
//! from there on are the end of the whole list.
#![no_main]

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use mcp_extend::{Builder, Client, Error, Payload, Server, code};
use mcp_extend_fuzz::block_on;

const TOOLS: usize = 5;

fn source(name: &str) -> Builder<Server> {
    let server = Server::builder(name, "1").limits(|limits| limits.page_size = 2);
    (0..TOOLS).fold(server, |server, index| {
        server.tool(&format!("{name}{index}"), "Listed", |(), _| async { Ok(String::new()) })
    })
}

struct Listed {
    client: Client,
    names: Vec<String>,
}

fn listed(server: Builder<Server>) -> Listed {
    block_on(async {
        let client = Client::builder("fuzz", "1").build().unwrap();
        let client = client.connect(&server.build().unwrap()).await.unwrap();
        Listed { names: names(&client, Payload::null()).await.unwrap(), client }
    })
}

static ALONE: LazyLock<Listed> = LazyLock::new(|| listed(source("a")));
static JOINED: LazyLock<Listed> = LazyLock::new(|| {
    let nested = source("b").mount(source("c").build().unwrap());
    listed(source("a").mount(nested.build().unwrap()))
});

async fn names(client: &Client, mut cursor: Payload) -> Result<Vec<String>, Error> {
    let mut names = Vec::new();
    for _ in 0..3 * TOOLS {
        let page = client
            .call_named::<Payload>("tools/list", Payload::object().with("cursor", cursor))
            .await?;
        names
            .extend(page["tools"].items().iter().map(|tool| tool["name"].as_str().unwrap().into()));
        cursor = page["nextCursor"].clone();
        if cursor.is_null() {
            return Ok(names);
        }
    }
    panic!("the pages have no end");
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (plain, encoded) = (String::from_utf8_lossy(input), BASE64_URL_SAFE_NO_PAD.encode(input));
    // A fuzzer does not find its way through base64 alone, so the input is also put inside it.
    let nested = BASE64_URL_SAFE_NO_PAD.encode(format!(r#"[1,"{encoded}"]"#));
    let is_joined = serde_json::from_slice::<(usize, Option<String>)>(input).is_ok();
    let cases = [
        (&*ALONE, &*plain, true),
        (&*JOINED, &*plain, true),
        (&*JOINED, &encoded, is_joined),
        (&*JOINED, &nested, is_joined),
    ];
    for (listed, cursor, may_be_valid) in cases {
        match block_on(names(&listed.client, cursor.into())) {
            Ok(rest) => {
                assert!(may_be_valid && listed.names.ends_with(&rest), "{cursor:?} gave {rest:?}")
            }
            Err(error) => assert_eq!(error.code(), code::INVALID_PARAMS, "{error}"),
        }
    }
});
