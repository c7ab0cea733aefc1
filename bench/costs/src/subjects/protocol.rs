//! The library, without extensions.

use mcp_extend::{
    Client, Context, Entry, Error, Kind, Notification, Request, Revision, Server,
    http::HttpTransport,
};
use serde::{Deserialize, Serialize};
use tokio::{net::TcpListener, sync::mpsc};

use crate::{
    input,
    measure::{Case, Meter, Outcome, check},
    rig::{self, Text, call_echo, connect},
};

enum Echo {}

impl Request for Echo {
    const METHOD: &'static str = "com.example/echo";
    type Params = Text;
    type Result = Text;
}

enum Note {}

impl Notification for Note {
    const METHOD: &'static str = "com.example/note";
    type Params = Text;
}

pub async fn custom(meter: Meter) -> Outcome {
    let (heard, mut notes) = mpsc::unbounded_channel();
    let note =
        move |note: Text, _| std::future::ready(heard.send(note.text).map_err(Error::internal));
    let notified = connect(rig::server().on_notification::<Note>(note), rig::client()).await?;
    let asked =
        connect(rig::server().on_request::<Echo>(|text, _| async { Ok(text) }), rig::client())
            .await?;
    let (text, texts) = (input::prose(20), [(); 100].map(|()| input::prose(20)));
    let cases = vec![
        connect(rig::server(), rig::client()).await?.echo("A tool call", 20),
        asked.case("A custom request", async move |client| {
            check(client.call::<Echo>(Text { text: text.clone() }).await?.text == text, "echo")
        }),
        notified
            .case("A custom notification, 100 at a time", async move |client| {
                for text in &texts {
                    client.notify::<Note>(Text { text: text.clone() }).await?;
                }
                for text in &texts {
                    check(notes.recv().await.as_ref() == Some(text), "note")?;
                }
                Ok(())
            })
            .per(100),
    ];
    meter.compare("Custom methods", cases).await
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
struct Steps {
    steps: usize,
}

pub async fn stream(meter: Meter) -> Outcome {
    async fn count(Steps { steps }: Steps, cx: Context) -> Result<String, Error> {
        for step in 1..=steps {
            cx.progress(step as f64, Some(steps as f64), None).await;
        }
        Ok(String::new())
    }
    let mut cases = Vec::new();
    for steps in [1000, 10_000, 100_000] {
        let pair = connect(rig::server().tool("count", "Counts", count), rig::client()).await?;
        let case = pair.case("Progress of one call", async move |client| {
            let (mut stream, mut seen) =
                (client.call_tool("count", Steps { steps }).progress(true).stream(), 0);
            while let Some(message) = stream.message().await {
                seen += 1;
                check(message.params()["progress"].as_f64() == Some(seen as f64), "order")?;
            }
            stream.finish().await?;
            check(seen == steps, "count")
        });
        cases.push(case.size(steps));
    }
    meter.grow("A stream", "Messages", cases).await
}

pub async fn tools(meter: Meter) -> Outcome {
    let [mut lists, mut first_lists, mut raw_lists, mut calls] = [(); 4].map(|()| Vec::new());
    for count in [10, 500, 5000] {
        let names = [input::names(count - 1), vec!["echo".to_owned()]].concat();
        let pair = connect(rig::server_with(&names), rig::client()).await?;
        calls.push(pair.echo("Calling one of them", 20).size(count));
        let pair = connect(rig::server_with(&names), rig::client()).await?;
        let raw = pair.case("`tools/list`, all pages, as payloads", async move |client| {
            check(client.definitions(Kind::Tool).await?.len() == count, "tools")
        });
        raw_lists.push(raw.size(count));
        let (server, connector) = (rig::server_with(&names).build()?, rig::client().build()?);
        let first = Case::new("Connecting and `tools/list`, all pages, decoded", async move || {
            check(connector.connect(&server).await?.list_tools().await?.len() == count, "tools")
        });
        first_lists.push(first.size(count));
        let pair = connect(rig::server_with(&names), rig::client()).await?;
        lists.push(pair.list_tools("`tools/list` again, all pages, decoded", names).size(count));
    }
    lists.extend(first_lists);
    lists.extend(raw_lists);
    lists.extend(calls);
    meter.grow("Many tools", "Tools", lists).await
}

pub async fn resource(meter: Meter) -> Outcome {
    let mut cases = Vec::new();
    for kib in [1638, 16_384] {
        let text = input::prose(kib << 10);
        let served = text.clone();
        let entry = Entry::resource("file:///book", "book", move |(), _| {
            std::future::ready(Ok(served.clone()))
        });
        let pair = connect(rig::server().entry(entry), rig::client()).await?;
        let case = pair.case("`resources/read` of text, decoded", async move |client| {
            use mcp_extend::model::ResourceContents::TextResourceContents;
            let result = client.read_resource("file:///book").await?;
            check(matches!(&result.contents[..], [TextResourceContents { text: read, .. }] if *read == text), "text")
        });
        cases.push(case.size(kib));
    }
    meter.grow("A large resource", "KiB", cases).await
}

async fn serve(server: &Server) -> Outcome<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/mcp", listener.local_addr()?);
    tokio::spawn(server.http().serve(listener));
    Ok(url)
}

pub async fn sessions(meter: Meter) -> Outcome {
    let server = rig::server().build()?;
    let http = reqwest::Client::builder().no_proxy().build()?;
    let url = serve(&server).await?;
    let mut cases = Vec::new();
    for is_http in [false, true] {
        for revision in [Revision::V2026_07_28, Revision::V2025_11_25] {
            let connector = rig::client().revisions(revision..=revision).build()?;
            let (server, url, http) = (server.clone(), url.clone(), http.clone());
            let open = async move || -> Outcome<Client> {
                let client = match is_http {
                    true => {
                        connector.connect(HttpTransport::new(&url).client(http.clone())).await?
                    }
                    false => connector.connect(&server).await?,
                };
                check(client.revision() == revision, "revision").map(|()| client)
            };
            let way = format!("{revision}, {}", if is_http { "HTTP" } else { "pipe" });
            let (client, text) = (open().await?, input::prose(20));
            cases.push(Case::new(format!("A call: {way}"), async move || {
                call_echo(&client, &text).await
            }));
            cases.push(Case::new(format!("Opening and closing: {way}"), async move || {
                open().await?.close().await;
                Ok(())
            }));
        }
    }
    meter.compare("Handshake sessions, beside stateless connections", cases).await
}
