//! Calls are dropped, cancelled, stalled and disconnected at random points. The seeds are fixed.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    task::{JoinSet, yield_now},
    time::timeout,
};

use crate::support::*;

const CALLS: u32 = 24;
const STALL: Duration = Duration::from_millis(20);
/// No call takes anything like this long, unless it is lost.
const FOR_EVER: Duration = Duration::from_secs(120);

/// What the handler of one call does.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Plan {
    call: u32,
    messages: u32,
    ending: Ending,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Ending {
    Result,
    Error,
    Panic,
    Never,
}

/// What the caller does.
#[derive(Debug, Clone, Copy)]
enum Conduct {
    Wait,
    Stream,
    DropAfter(u32),
    StallAfter(u32),
}

/// How often each call has entered and left the server's chain.
type Passages = Arc<Mutex<HashMap<u32, (u32, u32)>>>;

struct Leaving(Passages, u32);

impl Drop for Leaving {
    fn drop(&mut self) {
        self.0.lock().unwrap().entry(self.1).or_default().1 += 1;
    }
}

async fn follow(passages: Passages, plan: Plan, cx: Context) -> Result<Plan, Error> {
    passages.lock().unwrap().entry(plan.call).or_default().0 += 1;
    let _leaving = Leaving(passages, plan.call);
    for step in 0..plan.messages {
        cx.progress(step.into(), None, None).await;
    }
    match plan.ending {
        Ending::Result => Ok(plan),
        Ending::Error => Err(Error::new(1, plan.call.to_string())),
        Ending::Panic => std::panic::resume_unwind(Box::new("planned")),
        Ending::Never => std::future::pending().await,
    }
}

async fn pause(turns: u32) {
    for _ in 0..turns {
        yield_now().await;
    }
}

/// Makes one call, and checks that its outcome is one that its plan allows.
async fn make(client: Client, plan: Plan, conduct: Conduct) {
    let call = client.call_named::<Plan>("plan", plan);
    let call = if plan.ending == Ending::Never { call.timeout(STALL) } else { call.no_timeout() };
    let (outcome, heard) = match conduct {
        Conduct::Wait => (call.await, None),
        Conduct::DropAfter(turns) => tokio::select! {
            outcome = call.into_future() => (outcome, None),
            () = pause(turns) => return,
        },
        Conduct::Stream | Conduct::StallAfter(_) => {
            let (mut stream, mut heard) = (call.stream(), 0);
            while let Some(message) = stream.message().await {
                assert_eq!(message.params()["progress"].as_f64(), Some(heard.into()), "{plan:?}");
                heard += 1;
                if matches!(conduct, Conduct::StallAfter(count) if count == heard) {
                    tokio::time::sleep(2 * STALL).await;
                }
            }
            (stream.finish().await, Some(heard))
        }
    };
    match outcome {
        Ok(result) => {
            assert_eq!((result.call, plan.ending), (plan.call, Ending::Result));
            assert!(heard.is_none_or(|heard| heard == plan.messages), "{plan:?} lost messages");
        }
        Err(error) if error.code() == 1 => assert_eq!(error.message(), plan.call.to_string()),
        Err(error) if error.message() == "Internal error" => assert_eq!(plan.ending, Ending::Panic),
        Err(error) => assert!(
            matches!(error.kind(), ErrorKind::Cancelled(_))
                || error.message().starts_with("Ended early")
                || error.message() == "Shutting down",
            "{plan:?} ended with {error:?}"
        ),
    }
}

type Lines = Arc<Mutex<Vec<Payload>>>;

/// Passes on at most `count` lines, and then breaks this direction of the connection.
async fn relay(
    from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    count: usize,
    seen: Lines,
) {
    let mut lines = BufReader::new(from).lines();
    for _ in 0..count {
        let Ok(Some(line)) = lines.next_line().await else { break };
        // A shutdown whose grace is over may cut the last line short.
        let Ok(message) = Payload::parse(&line) else { break };
        seen.lock().unwrap().push(message);
        if to.write_all((line + "\n").as_bytes()).await.is_err() {
            break;
        }
    }
    let _ = to.shutdown().await;
}

async fn play(seed: u64) {
    println!("seed {seed}");
    let mut random = StdRng::seed_from_u64(seed);
    let tight = |limits: &mut Limits| {
        (limits.stream_buffer, limits.write_buffer, limits.notification_buffer) = (2, 256, 4096);
        (limits.stall_timeout, limits.shutdown_grace) = (STALL, STALL);
    };
    let passages = Passages::default();
    let server = server()
        .on_named_request("plan", with_state(passages.clone(), follow))
        .limits(tight)
        .build()
        .unwrap();

    // The first few lines are the opening, which is left alone.
    let mut breaks_at =
        || if random.random_ratio(1, 3) { random.random_range(3..60) } else { usize::MAX };
    let [to_relay, to_server, to_relay_back, to_client] = [(); 4].map(|()| tokio::io::duplex(512));
    let answers = Lines::default();
    let mut wire = JoinSet::new();
    wire.spawn(relay(to_relay.1, to_server.0, breaks_at(), Lines::default()));
    wire.spawn(relay(to_relay_back.1, to_client.0, breaks_at(), answers.clone()));
    let serving = server.clone();
    wire.spawn(async move { drop(serving.serve(to_server.1, to_relay_back.0).await) });
    let revision = Way::ALL[random.random_range(0..4)].revision;
    let connector = client().revisions(revision..=revision).limits(tight).build().unwrap();
    let client = connector.connect(Transport::io(to_client.1, to_relay.0)).await.unwrap();

    let mut calls = JoinSet::new();
    for call in 0..CALLS {
        let endings = [Ending::Result, Ending::Result, Ending::Error, Ending::Panic, Ending::Never];
        let plan = Plan {
            call,
            messages: random.random_range(0..8),
            ending: endings[random.random_range(0..5)],
        };
        let conducts = [
            Conduct::Wait,
            Conduct::Stream,
            Conduct::DropAfter(random.random_range(0..20)),
            Conduct::StallAfter(random.random_range(1..4)),
        ];
        calls.spawn(make(client.clone(), plan, conducts[random.random_range(0..4)]));
        pause(random.random_range(0..4)).await;
    }
    pause(random.random_range(0..40)).await;
    match random.random_range(0..6) {
        0 => server.shutdown().await,
        1 => client.close().await,
        _ => {}
    }
    timeout(FOR_EVER, calls.join_all()).await.expect("a call never ended");
    client.close().await;
    timeout(FOR_EVER, wire.join_all()).await.expect("the connection never ended");

    let has_left = || passages.lock().unwrap().values().all(|passage| *passage == (1, 1));
    let all_left = async {
        while !has_left() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    timeout(FOR_EVER, all_left).await.expect("a handler ran twice, or was never dropped");
    let answers = answers.lock().unwrap();
    let mut ids: Vec<_> = answers.iter().filter_map(|line| line["id"].as_i64()).collect();
    ids.sort_unstable();
    assert!(ids.windows(2).all(|pair| pair[0] != pair[1]), "a request was answered twice");
}

#[tokio::test(start_paused = true)]
async fn each_call_has_exactly_one_outcome_on_one_thread() {
    for seed in 0..200 {
        play(seed).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_call_has_exactly_one_outcome_on_several_threads() {
    futures_util::future::join_all((200..260).map(play)).await;
}
