//! Random conversations in every version and on both transports: each end reads what the other wrote,
//! byte for byte, but for the ids. Byte streams keep the order of all messages, and HTTP that of each
//! response stream and of a caller's notifications.

use mcp_extend::{Revision, Upstream};
use mcp_extend_testkit::{self as testkit, both_runtimes};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::json;

use crate::{
    bridges::{self, CANCELLED},
    script::{End, parse, scripted, shake_hands, stateless},
};

/// These stand for the id and the progress token of the request that a message is, answers or names.
const ID: &str = "<id>";
const TOKEN: &str = "<token>";
const VALUES: [&str; 9] = [
    "null",
    "{}",
    "[]",
    "123456789012345678901234567890",
    "1.50e-7",
    r#""\u00e9 \"世界\"""#,
    r#"{"_meta":{"odd key":[null]}}"#,
    r#"[{"type":"hologram"}]"#,
    "false",
];
/// Each with the params that it cannot do without.
const OF_CLIENTS: [(&str, &str); 11] = [
    ("tools/call", r#""name":"t","arguments":{"n":1e400}"#),
    ("tools/call", r#""name":"t","task":{"ttl":5}"#),
    ("tools/list", r#""cursor":"c""#),
    ("prompts/get", r#""name":"p""#),
    ("prompts/list", r#""a":1"#),
    ("resources/read", r#""uri":"file:///a""#),
    ("resources/templates/list", r#""a":1"#),
    ("completion/complete", r#""ref":{"type":"ref/prompt","name":"p"}"#),
    ("tasks/result", r#""taskId":"1""#),
    ("com.example/custom", r#""a":1"#),
    ("ping", r#""a":1"#),
];
const OF_SESSIONS: [(&str, &str); 3] = [
    ("logging/setLevel", r#""level":"error""#),
    ("resources/subscribe", r#""uri":"file:///a""#),
    ("resources/unsubscribe", r#""uri":"file:///a""#),
];
const OF_SERVERS: [(&str, &str); 5] = [
    ("roots/list", r#""a":1"#),
    ("sampling/createMessage", r#""tools":[]"#),
    ("elicitation/create", r#""mode":"url""#),
    ("com.example/custom", r#""a":1"#),
    ("ping", r#""a":1"#),
];
const RESULTS: [&str; 7] = [
    r#""content":[{"type":"text","text":"a"}]"#,
    r#""structuredContent":[1]"#,
    r#""resultType":"complete","ttlMs":5,"cacheScope":"public""#,
    r#""resultType":"com.example/later""#,
    r#""task":{"taskId":"1"}"#,
    r#""tools":[{"name":"t","outputSchema":{"type":"array"}}]"#,
    r#""contents":null"#,
];

const SUBSCRIPTION: &str = r#""io.modelcontextprotocol/subscriptionId":<id>,"#;

const CALLER: usize = 0;
const UPSTREAM: usize = 1;

/// A request, with its id and its progress token at each end.
#[derive(Clone, Default)]
struct Request {
    n: usize,
    ids: [String; 2],
    tokens: [String; 2],
    is_listen: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Request,
    Answer,
    Notification,
    Cancellation,
    /// A notification that names no request, on a byte stream that stateless HTTP callers share.
    Lost,
}

struct Draft {
    kind: Kind,
    /// A number that it has as its member `n`, by which the other end tells it from the others.
    n: usize,
    text: String,
    /// The request that it is, answers or names.
    request: Request,
    /// The `n` of the request on whose response stream it belongs, if the proxy can know that.
    stream: Option<usize>,
}

impl Draft {
    fn line(&self, end: usize) -> String {
        let Request { ids, tokens, .. } = &self.request;
        let text = self.text.replace(ID, &ids[end]).replace(TOKEN, &tokens[end]);
        format!(r#"{{"jsonrpc":"2.0",{text}}}"#)
    }
}

struct Conversation {
    random: StdRng,
    revision: Revision,
    ends: [End; 2],
    is_http: [bool; 2],
    /// The requests that have not ended, by the end that sent them.
    open: [Vec<Request>; 2],
    /// The requests that asked for progress, also those that have ended.
    with_tokens: [Vec<Request>; 2],
    serial: usize,
}

impl Conversation {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices.choose(&mut self.random).unwrap()
    }

    /// Whether all messages need a request's stream, and closing that is how to cancel.
    fn has_only_request_streams(&self) -> bool {
        !self.revision.has_handshake() && self.is_http.contains(&true)
    }

    fn shares_upstream(&self) -> bool {
        !self.revision.has_handshake() && self.is_http[CALLER]
    }

    /// A message that ends with an object. That has `members`, and something unknown in it and in
    /// its `_meta`.
    fn message(&mut self, kind: Kind, start: &str, members: &str, meta: &str) -> Draft {
        self.serial += 1;
        let (n, unknown, entry) = (self.serial, self.pick(&VALUES), self.pick(&VALUES));
        let meta = match meta.is_empty() && self.random.random() {
            true => String::new(),
            false => format!(r#""_meta":{{{meta}"x y":{entry}}},"#),
        };
        let text = format!(r#"{start}:{{{meta}{members},"n":{n},"x":{unknown}}}"#);
        Draft { kind, n, text, request: Request::default(), stream: None }
    }

    fn notification(&mut self, method: &str, members: &str, meta: &str) -> Draft {
        let start = format!(r#""method":"notifications/{method}","params""#);
        self.message(Kind::Notification, &start, members, meta)
    }

    /// A notification of the upstream that names the caller's `request`, and goes on its stream.
    fn about(&mut self, request: Request, method: &str, members: &str, meta: &str) -> Draft {
        let members = format!(r#"{members},"during":{}"#, request.n);
        Draft { stream: Some(request.n), request, ..self.notification(method, &members, meta) }
    }

    /// Over HTTP, the upstream may send a message that names no request on the stream of any call.
    /// Gives that call's `n`, and `members` with it.
    fn choose_stream(&mut self, from: usize, members: &str) -> (Option<usize>, String) {
        let uses_one = self.has_only_request_streams() || self.random.random();
        let calls: Vec<_> = self.open[CALLER].iter().filter(|it| !it.is_listen).collect();
        match calls.choose(&mut self.random) {
            Some(call) if from == UPSTREAM && self.is_http[UPSTREAM] && uses_one => {
                (Some(call.n), format!(r#"{members},"during":{}"#, call.n))
            }
            _ => (None, members.to_owned()),
        }
    }

    fn request(&mut self, from: usize) -> Draft {
        let has_handshake = self.revision.has_handshake();
        let methods = match from {
            UPSTREAM => OF_SERVERS.to_vec(),
            _ if has_handshake => [&OF_CLIENTS[..], &OF_SESSIONS].concat(),
            _ => [&OF_CLIENTS[..], &[("subscriptions/listen", r#""notifications":{}"#)]].concat(),
        };
        let (method, members) = *methods.choose(&mut self.random).unwrap();
        let mut request =
            Request { is_listen: method == "subscriptions/listen", ..Request::default() };
        request.ids[from] = self.fresh_id();
        let mut meta = String::new();
        if !has_handshake {
            meta += r#""io.modelcontextprotocol/protocolVersion":"2026-07-28","#;
            meta += r#""io.modelcontextprotocol/clientCapabilities":{"future":{}},"#;
        }
        if !request.is_listen && self.random.random() {
            request.tokens.fill(self.fresh_id());
            meta += &format!(r#""progressToken":{TOKEN},"#);
        }
        let (stream, members) = self.choose_stream(from, members);
        let start = format!(r#""id":{ID},"method":"{method}","params""#);
        let draft = self.message(Kind::Request, &start, &members, &meta);
        Draft { request: Request { n: draft.n, ..request }, stream, ..draft }
    }

    fn fresh_id(&mut self) -> String {
        self.serial += 1;
        if self.random.random() {
            self.serial.to_string()
        } else {
            format!(r#""s{}""#, self.serial)
        }
    }

    fn take_open(&mut self, sender: usize) -> Option<Request> {
        let count = self.open[sender].len();
        (count > 0).then(|| self.open[sender].remove(self.random.random_range(..count)))
    }

    fn answer(&mut self, from: usize) -> Option<Draft> {
        let request = self.take_open(1 - from)?;
        let draft = if self.random.random_ratio(2, 3) {
            let (members, meta) =
                (self.pick(&RESULTS), if request.is_listen { SUBSCRIPTION } else { "" });
            self.message(Kind::Answer, &format!(r#""id":{ID},"result""#), members, meta)
        } else {
            let code = self.pick(&["-32601", "-32002", "-32602", "-32042", "7"]);
            let members = format!(r#""code":{code},"message":"No""#);
            self.message(Kind::Answer, &format!(r#""id":{ID},"error""#), &members, "")
        };
        Some(Draft { stream: (from == UPSTREAM).then_some(request.n), request, ..draft })
    }

    fn progress(&mut self, from: usize) -> Option<Draft> {
        let request = self.with_tokens[1 - from].choose(&mut self.random)?.clone();
        let members = format!(r#""progressToken":{TOKEN},"progress":1"#);
        if from == UPSTREAM && self.open[CALLER].iter().any(|it| it.n == request.n) {
            return Some(self.about(request, "progress", &members, ""));
        }
        let draft = Draft { request, ..self.notification("progress", &members, "") };
        (!self.has_only_request_streams()).then_some(draft)
    }

    fn unrelated(&mut self, from: usize) -> Option<Draft> {
        let method = match from {
            CALLER if self.revision.has_handshake() => self.pick(&["roots/list_changed", "custom"]),
            CALLER => "custom",
            _ => self.pick(&["message", "tools/list_changed", "tasks/status"]),
        };
        let (stream, members) = self.choose_stream(from, r#""level":"debug""#);
        let draft = Draft { stream, ..self.notification(method, &members, "") };
        if from == CALLER || stream.is_some() || !self.has_only_request_streams() {
            return Some(draft);
        }
        (!self.is_http[UPSTREAM]).then_some(Draft { kind: Kind::Lost, ..draft })
    }

    fn draft(&mut self, from: usize) -> Option<Draft> {
        match self.random.random_range(0..7) {
            0 | 1 if from == CALLER || self.revision.has_handshake() => Some(self.request(from)),
            0 | 1 => {
                let listen = self.open[CALLER].iter().find(|it| it.is_listen)?.clone();
                Some(self.about(listen, "resources/updated", r#""uri":"a:b""#, SUBSCRIPTION))
            }
            2..=4 => self.answer(from),
            5 => self.progress(from),
            _ => self.unrelated(from),
        }
    }

    /// Whether a message must arrive before one that was written after it.
    fn keeps_order(&self, from: usize, first: &Draft, second: &Draft) -> bool {
        match from {
            _ if !self.is_http.contains(&true) => true,
            CALLER => first.kind == Kind::Notification && second.kind == Kind::Notification,
            _ => first.stream.is_some() && first.stream == second.stream,
        }
    }

    /// Writes the messages at once, and checks that the other end reads them.
    async fn pass(&mut self, from: usize, mut drafts: Vec<Draft>) {
        let lines: Vec<_> = drafts.iter().map(|draft| draft.line(from)).collect();
        println!("{from}: {}", lines.join("\n   "));
        self.ends[from].write(&lines).await;

        drafts.retain(|draft| draft.kind != Kind::Lost);
        let mut listens = Vec::new();
        while !drafts.is_empty() {
            let line = self.ends[1 - from].line().await.unwrap();
            let is_read = |draft: &Draft| match draft.kind {
                Kind::Cancellation => line.contains(CANCELLED),
                _ => line.contains(&format!(r#""n":{},"#, draft.n)),
            };
            let place = drafts.iter().position(is_read).expect(&line);
            let draft = drafts.remove(place);
            let overtaken = drafts[..place].iter().find(|it| self.keeps_order(from, it, &draft));
            assert_eq!(overtaken.map(|it| it.n), None, "{line} came early");
            listens.extend(self.check(from, draft, &line).filter(|it| it.is_listen));
        }
        for listen in listens {
            let members = r#""notifications":{"resourceSubscriptions":["a:b"]}"#;
            let draft = self.about(listen, "subscriptions/acknowledged", members, SUBSCRIPTION);
            Box::pin(self.pass(UPSTREAM, vec![draft])).await;
        }
    }

    /// Compares the line that was read with its draft. Gives the request that it opens, if any.
    fn check(&mut self, from: usize, mut draft: Draft, line: &str) -> Option<Request> {
        let (to, read) = (1 - from, parse(line));
        if draft.kind == Kind::Cancellation && self.has_only_request_streams() {
            assert_eq!(read["params"]["requestId"].to_string(), draft.request.ids[to]);
            return None;
        }
        if draft.kind != Kind::Request {
            assert_eq!(line, draft.line(to));
            return None;
        }
        draft.request.ids[to] = read["id"].to_string();
        if self.shares_upstream() {
            draft.request.tokens[to] = read["params"]["_meta"]["progressToken"].to_string();
        }
        assert_eq!(line, draft.line(to));
        self.open[from].push(draft.request.clone());
        if draft.text.contains(TOKEN) {
            self.with_tokens[from].push(draft.request.clone());
        }
        Some(draft.request)
    }

    async fn turn(&mut self) {
        let from = self.random.random_range(0..2);
        let mut drafts = Vec::new();
        if self.random.random_ratio(1, 5)
            && let Some(request) = self.take_open(from)
        {
            let members = format!(r#""requestId":{ID},"reason":"The user left""#);
            let notice = self.notification("cancelled", &members, "");
            drafts.push(Draft { kind: Kind::Cancellation, request, ..notice });
        }
        for _ in 0..self.random.random_range(1..8) {
            drafts.extend(self.draft(from));
        }
        if !drafts.is_empty() {
            self.pass(from, drafts).await;
        }
    }
}

async fn converse(is_http: [bool; 2], seeds: u64) {
    for (revision, seed) in Revision::all().flat_map(|it| (0..seeds).map(move |seed| (it, seed))) {
        println!("{revision}, seed {seed}");
        let (mut builder, mut starts) = scripted();
        let mut over_http = None;
        if is_http[UPSTREAM] {
            let (end, url) = bridges::upstream(revision).await;
            builder = Upstream::builder(move || testkit::transport(&url)).transparent();
            over_http = Some(end);
        }
        let mounted = builder.build();
        mounted.warm_up().await.unwrap();
        let mut upstream = match over_http {
            Some(end) => end,
            None => starts.next().await,
        };
        let proxy = testkit::server().mount(mounted).build().unwrap();
        let mut caller = match is_http[CALLER] {
            true => bridges::caller(testkit::serve(proxy.http()).await, revision),
            false => End::calling(&proxy),
        };

        if revision.has_handshake() {
            shake_hands(&mut caller, &mut upstream, revision).await;
        } else {
            caller.send(stateless(0, "server/discover", json!({}), &json!({}))).await;
            let discovery = json!({"supportedVersions": ["2026-07-28"], "capabilities": {}});
            upstream.answer("server/discover", discovery.clone()).await;
            assert_eq!(caller.receive().await["result"], discovery);
        }
        let mut conversation = Conversation {
            random: StdRng::seed_from_u64(seed * 5 + revision as u64),
            revision,
            ends: [caller, upstream],
            is_http,
            open: Default::default(),
            with_tokens: Default::default(),
            serial: 0,
        };
        for _ in 0..30 {
            conversation.turn().await;
        }
        assert!(starts.are_over());
    }
}

/// With several threads, requests that arrive together run side by side, and so have no order.
#[tokio::test]
async fn between_byte_streams() {
    converse([false, false], 20).await;
}

#[both_runtimes]
async fn from_http_to_a_byte_stream() {
    converse([true, false], 3).await;
}

#[both_runtimes]
async fn from_a_byte_stream_to_http() {
    converse([false, true], 3).await;
}

#[both_runtimes]
async fn over_http_on_both_sides() {
    converse([true, true], 3).await;
}
