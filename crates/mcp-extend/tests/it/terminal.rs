//! A child that prompts. Each test runs [`host`] on a new terminal, which `script` provides.
#![cfg(target_os = "linux")]

use std::{process::Stdio, time::Duration};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::Command,
};

use crate::support::client;

const SERVER: &str = r#"stty -echo </dev/tty && echo "password?" >/dev/tty && read word </dev/tty
[ "$word" = sesame ] || exit 1; stty echo </dev/tty; read request
echo '{"jsonrpc":"2.0","id":1,"result":{"supportedVersions":["2026-07-28"],"capabilities":{}}}'
eval "${AT_END-cat >/dev/null}"
"#;

/// Connects to the server, and then asks a question of its own.
#[tokio::test]
#[ignore = "the other tests run it"]
async fn host() {
    let mut server = Command::new("sh");
    server.args(["-c", SERVER]);
    let _client = client().build().unwrap().connect(server).await.unwrap();
    println!("name?");
    println!("hello {}", std::io::stdin().lines().next().unwrap().unwrap());
}

/// Runs `line` in a shell, types each answer after its cue, and gives all that the terminal showed.
async fn on_a_terminal(line: &str, answers: &[(&str, &str)]) -> String {
    let host = r#"host() { "$TESTS" terminal::host --exact --ignored --nocapture; }"#;
    // Tests that a script has started in the background inherit an ignored SIGINT.
    let mut script = Command::new("env");
    script.args(["--default-signal=INT", "script", "-qc", &format!("{host}; {line}"), "/dev/null"]);
    script.env("SHELL", "/bin/sh").env("TESTS", std::env::current_exe().unwrap());
    script.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    let mut script = script.spawn().unwrap();
    let mut keys = script.stdin.take().unwrap();
    let (mut screen, mut shown) = (BufReader::new(script.stdout.take().unwrap()), String::new());
    let session = async {
        for (cue, answer) in answers {
            while !shown.contains(cue) {
                assert_ne!(screen.read_line(&mut shown).await.unwrap(), 0, "{shown}");
            }
            keys.write_all(answer.as_bytes()).await.unwrap();
        }
        screen.read_to_string(&mut shown).await.unwrap();
    };
    let ended = tokio::time::timeout(Duration::from_secs(60), session).await;
    assert!(ended.is_ok(), "{shown}");
    shown
}

#[tokio::test]
async fn a_child_can_prompt_and_then_the_host_can() {
    let shown = on_a_terminal("host", &[("password?", "sesame\n"), ("name?", "Ada\n")]).await;
    assert!(shown.contains("hello Ada") && !shown.contains("sesame"), "{shown}");
}

#[tokio::test]
async fn ctrl_c_at_the_prompt_reaches_the_host_and_echo_is_restored() {
    let line = "trap : INT; host; echo status $?; stty -a";
    let shown = on_a_terminal(line, &[("password?", "\x03")]).await;
    assert!(shown.contains("status 130") && shown.contains(" echo "), "{shown}");
}

#[tokio::test]
async fn a_prompt_that_nobody_could_answer_fails_at_once() {
    // Under a full-screen program, and in the background.
    for line in ["stty raw; host", "set -m; host & wait"] {
        let shown = on_a_terminal(line, &[]).await;
        assert!(shown.contains("the server ended before it answered"), "{shown}");
    }
}

#[tokio::test]
async fn a_child_that_has_prompted_does_not_outlive_a_killed_host() {
    // `cat` ends when all who have its pipe open have ended, among them the child's `sleep`.
    let line = r#"export AT_END='trap "" TERM; sleep 600 & kill -s KILL $PPID; wait'
        host 2>&1 | cat; echo ended"#;
    let shown = on_a_terminal(line, &[("password?", "sesame\n")]).await;
    assert!(shown.contains("ended") && !shown.contains("test result"), "{shown}");
}
