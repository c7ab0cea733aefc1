//! Random conversations in every version: each end reads what the other wrote, byte for byte and in
//! order, but for the ids.

use mcp_extend::Revision;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::json;

use crate::script::{End, between, parse, shake_hands, stateless};

/// Stands for the id of the request that a message is, answers or names.
const ID: &str = "<id>";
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

/// A request that has not been answered, with its id at each end.
#[derive(Clone)]
struct Open {
    ids: [String; 2],
    is_listen: bool,
}

enum Draft {
    Request {
        text: String,
        is_listen: bool,
    },
    /// It answers or names this request, if any.
    Other(String, Option<Open>),
}

const CALLER: usize = 0;
const UPSTREAM: usize = 1;

struct Conversation {
    random: StdRng,
    revision: Revision,
    ends: [End; 2],
    /// By the end that sent them.
    open: [Vec<Open>; 2],
    /// The progress tokens that each end has given out, also of requests that have ended.
    tokens: [Vec<String>; 2],
    serial: usize,
}

impl Conversation {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices.choose(&mut self.random).unwrap()
    }

    /// An object with `members`, and with something unknown in it and in its `_meta`.
    fn object(&mut self, members: &str, meta: &str) -> String {
        let (unknown, entry) = (self.pick(&VALUES), self.pick(&VALUES));
        match meta.is_empty() && self.random.random() {
            true => format!(r#"{{{members},"x":{unknown}}}"#),
            false => format!(r#"{{"_meta":{{{meta}"x y":{entry}}},{members},"x":{unknown}}}"#),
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
        let is_listen = method == "subscriptions/listen";
        let mut meta = String::new();
        if !has_handshake {
            meta += r#""io.modelcontextprotocol/protocolVersion":"2026-07-28","#;
            meta += r#""io.modelcontextprotocol/clientCapabilities":{"future":{}},"#;
        }
        if !is_listen && self.random.random() {
            let token = self.fresh_id();
            meta += &format!(r#""progressToken":{token},"#);
            self.tokens[from].push(token);
        }
        let params = self.object(members, &meta);
        Draft::Request {
            text: format!(r#""id":{ID},"method":"{method}","params":{params}"#),
            is_listen,
        }
    }

    fn fresh_id(&mut self) -> String {
        self.serial += 1;
        if self.random.random() {
            self.serial.to_string()
        } else {
            format!(r#""s{}""#, self.serial)
        }
    }

    fn notification(&mut self, method: &str, members: &str, meta: &str) -> String {
        format!(r#""method":"notifications/{method}","params":{}"#, self.object(members, meta))
    }

    fn take_open(&mut self, sender: usize) -> Option<Open> {
        let count = self.open[sender].len();
        (count > 0).then(|| self.open[sender].remove(self.random.random_range(..count)))
    }

    fn draft(&mut self, from: usize) -> Option<Draft> {
        let (to, has_handshake) = (1 - from, self.revision.has_handshake());
        let subscription = format!(r#""io.modelcontextprotocol/subscriptionId":{ID},"#);
        Some(match self.random.random_range(0..7) {
            0 | 1 if from == CALLER || has_handshake => self.request(from),
            0 | 1 => {
                let stream = self.open[CALLER].iter().find(|it| it.is_listen)?.clone();
                let text = self.notification("resources/updated", r#""uri":"a:b""#, &subscription);
                Draft::Other(text, Some(stream))
            }
            2 | 3 => {
                let request = self.take_open(to)?;
                let members = self.pick(&RESULTS);
                let result =
                    self.object(members, if request.is_listen { &subscription } else { "" });
                Draft::Other(format!(r#""id":{ID},"result":{result}"#), Some(request))
            }
            4 => {
                let request = self.take_open(to)?;
                let code = self.pick(&["-32601", "-32002", "-32602", "-32042", "7"]);
                let error = self.object(&format!(r#""code":{code},"message":"No""#), "");
                Draft::Other(format!(r#""id":{ID},"error":{error}"#), Some(request))
            }
            5 => {
                let token = self.tokens[to].choose(&mut self.random)?;
                let members = format!(r#""progressToken":{token},"progress":1"#);
                Draft::Other(self.notification("progress", &members, ""), None)
            }
            _ => {
                let method = match from {
                    CALLER if has_handshake => self.pick(&["roots/list_changed", "custom"]),
                    CALLER => "custom",
                    _ => self.pick(&["message", "tools/list_changed", "tasks/status"]),
                };
                Draft::Other(self.notification(method, r#""level":"debug""#, ""), None)
            }
        })
    }

    /// Writes the messages at once, and checks that the other end reads them.
    async fn pass(&mut self, from: usize, drafts: Vec<Draft>) {
        let to = 1 - from;
        let line =
            |text: &str, id: &str| format!(r#"{{"jsonrpc":"2.0",{}}}"#, text.replace(ID, id));
        let ids: Vec<_> = drafts.iter().map(|_| self.fresh_id()).collect();
        let lines = drafts.iter().zip(&ids).map(|(draft, id)| match draft {
            Draft::Request { text, .. } => line(text, id),
            Draft::Other(text, open) => line(text, open.as_ref().map_or("", |it| &it.ids[from])),
        });
        let lines: Vec<_> = lines.collect();
        println!("{from}: {}", lines.join("\n   "));
        self.ends[from].write(&lines).await;

        let mut streams = Vec::new();
        for (draft, own_id) in drafts.into_iter().zip(ids) {
            let read = self.ends[to].line().await.unwrap();
            match draft {
                Draft::Other(text, open) => {
                    assert_eq!(read, line(&text, open.as_ref().map_or("", |it| &it.ids[to])));
                }
                Draft::Request { text, is_listen } => {
                    let mut ids = [own_id, parse(&read)["id"].to_string()];
                    assert_eq!(read, line(&text, &ids[1]));
                    ids.rotate_left(from);
                    self.open[from].push(Open { ids, is_listen });
                    streams.extend(self.open[from].last().filter(|it| it.is_listen).cloned());
                }
            }
        }
        for stream in streams {
            let meta = format!(r#""io.modelcontextprotocol/subscriptionId":{ID},"#);
            let members = r#""notifications":{"resourceSubscriptions":["a:b"]}"#;
            let text = self.notification("subscriptions/acknowledged", members, &meta);
            Box::pin(self.pass(UPSTREAM, vec![Draft::Other(text, Some(stream))])).await;
        }
    }

    async fn turn(&mut self) {
        let from = self.random.random_range(0..2);
        let mut drafts = Vec::new();
        if self.random.random_ratio(1, 5)
            && let Some(request) = self.take_open(from)
        {
            let members = format!(r#""requestId":{ID},"reason":"The user left""#);
            drafts.push(Draft::Other(self.notification("cancelled", &members, ""), Some(request)));
        }
        for _ in 0..self.random.random_range(1..8) {
            drafts.extend(self.draft(from));
        }
        if !drafts.is_empty() {
            self.pass(from, drafts).await;
        }
    }
}

#[tokio::test]
async fn each_end_reads_what_the_other_wrote() {
    for (revision, seed) in Revision::all().flat_map(|it| (0..20).map(move |seed| (it, seed))) {
        println!("{revision}, seed {seed}");
        let (mut caller, mut upstream, starts) = between(|proxy| proxy).await;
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
            open: Default::default(),
            tokens: Default::default(),
            serial: 0,
        };
        for _ in 0..30 {
            conversation.turn().await;
        }
        assert!(starts.are_over());
    }
}
