use std::sync::{Arc, Mutex};

use mcp_extend::{Builder, Client, Error, Payload, Server};
use mcp_extend_interceptors::{
    Direction, Event, Interceptor, Interceptors, Invocation, Mutation, Outcome, Phase, Remote,
    Validation,
};
use mcp_extend_testkit::{Way, client, server};
use serde_json::json;
use tokio::sync::mpsc;

pub(crate) const CALL: [&str; 1] = ["tools/call"];

/// Replaces `from` anywhere in the payload.
pub(crate) fn replacing(name: &str, from: &'static str, to: &'static str) -> Interceptor {
    Interceptor::mutator(name, move |it: Invocation| async move {
        Ok(Mutation::replace(Payload::parse(&it.payload.to_json().replace(from, to))?))
    })
}

/// Puts its name before the `$` in the payload, so that the text tells who ran, and in what order.
pub(crate) fn signing(name: &str) -> Interceptor {
    Interceptor::mutator(name, |it: Invocation| async move {
        let signed = it.payload.to_json().replace('$', &format!("{}$", it.name));
        Ok(Mutation::replace(Payload::parse(&signed)?))
    })
}

/// Refuses a payload with `word` in it, and is careless enough to quote it.
pub(crate) fn forbidding(name: &str, word: &'static str) -> Interceptor {
    Interceptor::validator(name, move |it: Invocation| async move {
        Ok(match it.payload.to_json().contains(word) {
            true => Validation::error(format!("found {word}")),
            false => Validation::pass(),
        })
    })
}

pub(crate) fn failing(name: &str) -> Interceptor {
    Interceptor::mutator(name, |it: Invocation| async move {
        Err(Error::internal(format!("choked on {}", it.payload)))
    })
}

/// Never answers. The receiver gets a message each time that it is dropped.
pub(crate) fn hanging(name: &str) -> (Interceptor, mpsc::UnboundedReceiver<()>) {
    struct Guard(mpsc::UnboundedSender<()>);
    impl Drop for Guard {
        fn drop(&mut self) {
            let _ = self.0.send(());
        }
    }
    let (sender, dropped) = mpsc::unbounded_channel();
    let hang = move |_| {
        let guard = Guard(sender.clone());
        async move {
            let _guard = guard;
            std::future::pending().await
        }
    };
    (Interceptor::validator(name, hang), dropped)
}

/// The invocations of a validator that passes everything.
#[derive(Clone, Default)]
pub(crate) struct Seen(Arc<Mutex<Vec<Invocation>>>);

impl Seen {
    pub(crate) fn by(&self, name: &str) -> Interceptor {
        let seen = self.clone();
        Interceptor::validator(name, move |invocation| {
            seen.0.lock().unwrap().push(invocation);
            async { Ok(Validation::pass()) }
        })
    }

    pub(crate) fn take(&self) -> Vec<Invocation> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    pub(crate) fn events(&self) -> Vec<String> {
        self.take().into_iter().map(|invocation| invocation.event).collect()
    }
}

pub(crate) fn running(interceptors: impl IntoIterator<Item = Interceptor>) -> Interceptors {
    interceptors.into_iter().fold(Interceptors::new(), Interceptors::run)
}

pub(crate) fn hosting(interceptors: impl IntoIterator<Item = Interceptor>) -> Server {
    let hosted = interceptors.into_iter().fold(Interceptors::new(), Interceptors::host);
    server().extension(hosted).build().unwrap()
}

pub(crate) async fn remote(
    way: Way,
    interceptors: impl IntoIterator<Item = Interceptor>,
) -> Remote {
    Remote::connected("policy", way.connect(client(), &hosting(interceptors)).await)
}

/// Runs on an outgoing `tools/call` request whose payload is `"$"`.
pub(crate) async fn run(interceptors: Interceptors) -> Outcome {
    let event = Event::new(CALL[0], Phase::Request, Direction::Sending, "$");
    interceptors.chain().unwrap().run(event).await
}

/// A server whose tool `echo` answers with its argument `text`.
pub(crate) fn echoing() -> Builder<Server> {
    server().tool("echo", "Repeats", |arguments: Payload, _| async move {
        Ok(arguments["text"].as_str().unwrap_or_default().into_owned())
    })
}

pub(crate) async fn echo(client: &Client, text: &str) -> Result<String, Error> {
    let result = client.call_tool("echo", json!({"text": text})).await?;
    Ok(result.payload()["content"][0]["text"].as_str().unwrap().into_owned())
}

/// A client of `application` on each way, with the chain first on the server and then on the client.
pub(crate) async fn on_each_side(
    interceptors: &Interceptors,
    application: impl Fn() -> Builder<Server>,
    user: impl Fn() -> Builder<Client>,
) -> Vec<Client> {
    let mut clients = Vec::new();
    for way in Way::ALL {
        let guarded = application().extension(interceptors.clone()).build().unwrap();
        clients.push(way.connect(user(), &guarded).await);
        let plain = application().build().unwrap();
        clients.push(way.connect(user().extension(interceptors.clone()), &plain).await);
    }
    clients
}

pub(crate) async fn everywhere(interceptors: &Interceptors) -> Vec<Client> {
    on_each_side(interceptors, echoing, client).await
}

#[track_caller]
pub(crate) fn assert_error(error: &Error, code: i32, data: serde_json::Value) {
    assert_eq!((error.code(), error.data()), (code, Some(&data.into())), "{error:?}");
}
