//! A fixture on raw JSON-RPC over stdio, for the suite's own tests.
//!
//! It keeps the contract, but for the one fault that its argument names.

mod engine;
mod layers;
mod opening;

use std::env;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::{LazyLock, mpsc};
use std::thread;

use serde_json::Value;

use crate::engine::Engine;

static CONTROL: LazyLock<TcpStream> = LazyLock::new(|| {
    let stream = TcpStream::connect(format!("127.0.0.1:{}", setting("CONTROL_PORT"))).unwrap();
    stream.set_nodelay(true).unwrap();
    stream
});

fn setting(name: &str) -> String {
    env::var(format!("SEP3371_{name}")).expect("the suite starts this program")
}

fn is_server() -> bool {
    env::args().nth(1).is_some_and(|role| role == "server")
}

fn fault(name: &str) -> bool {
    env::args().nth(2).is_some_and(|fault| fault == name)
}

fn report(event: Value) {
    (&*CONTROL)
        .write_all(format!("{event}\n").as_bytes())
        .unwrap();
}

fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    println!("{message}");
}

type Input = (fn(&mut Engine, Value), Value);

fn forward(
    from: impl Read + Send + 'static,
    handle: fn(&mut Engine, Value),
    to: mpsc::Sender<Input>,
) {
    thread::spawn(move || {
        for line in BufReader::new(from).lines().map_while(Result::ok) {
            to.send((handle, serde_json::from_str(&line).unwrap()))
                .unwrap();
        }
    });
}

fn main() {
    let (sender, inputs) = mpsc::channel();
    forward(&*CONTROL, Engine::obey, sender.clone());
    forward(io::stdin(), Engine::receive, sender);
    opening::begin();
    let mut engine = Engine::default();
    for (handle, input) in inputs {
        handle(&mut engine, input);
    }
}
