//! With several threads, user code that blocks one holds up no other call.

use std::{
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use rmcp::{ServerHandler, tool, tool_handler, tool_router};

use crate::support::*;

/// Blocks a thread until the test lets it go on.
#[derive(Clone)]
struct Blocker {
    blocked: mpsc::Sender<()>,
    released: Arc<Mutex<mpsc::Receiver<()>>>,
}

impl Blocker {
    fn block(&self) {
        self.blocked.send(()).unwrap();
        let _ = self.released.lock().unwrap().recv();
    }
}

#[tool_router]
impl Blocker {
    #[tool]
    fn mounted(&self) -> String {
        self.block();
        String::new()
    }
}

#[tool_handler]
impl ServerHandler for Blocker {}

fn blocking_server(blocker: Blocker) -> Server {
    let tool = |name, before: fn(Context) -> futures_util::future::BoxFuture<'static, ()>| {
        Entry::tool(
            name,
            with_state(blocker.clone(), move |blocker: Blocker, (), cx| async move {
                before(cx).await;
                blocker.block();
                Ok(String::new())
            }),
        )
    };
    let note = with_state(blocker.clone(), |blocker: Blocker, _, _| async move {
        blocker.block();
        Ok(())
    });
    echo_server()
        .entry(tool("at-once", |_| Box::pin(async {})))
        .entry(tool("after-a-wait", |_| Box::pin(tokio::time::sleep(Duration::from_millis(1)))))
        .entry(tool("after-progress", |cx| {
            Box::pin(async move { cx.progress(1.0, None, None).await })
        }))
        .on_notification::<Note>(note)
        .mount(blocker)
        .build()
        .unwrap()
}

/// The server has a runtime to itself and real sockets, so that nothing else wakes its workers.
#[test]
fn a_blocked_thread_holds_up_no_other_call() {
    let workers =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    let clients =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let ((blocked, is_blocked), (release, released)) = (mpsc::channel(), mpsc::channel());
    let server = blocking_server(Blocker { blocked, released: Arc::new(released.into()) });

    let url = workers.block_on(async { serve(server.http()).await });
    let listener = workers.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    workers.spawn(async move {
        let (reader, writer) = listener.accept().await.unwrap().0.into_split();
        server.serve(reader, writer).await
    });
    let (reader, writer) =
        clients.block_on(tokio::net::TcpStream::connect(address)).unwrap().into_split();

    for transport in [Transport::io(reader, writer), transport(&url).into()] {
        let client = clients.block_on(client().build().unwrap().connect(transport)).unwrap();
        for name in ["at-once", "after-a-wait", "after-progress", "mounted", "a notification"] {
            let caller = client.clone();
            let slow = clients.spawn(async move {
                match name {
                    "a notification" => caller.notify::<Note>(text("")).await,
                    tool => caller.call_tool(tool, ()).progress(true).await.map(drop),
                }
            });
            is_blocked.recv().unwrap();
            let quick = clients.block_on(
                client.call::<Echo>(text("")).timeout(Duration::from_secs(30)).into_future(),
            );
            release.send(()).unwrap();
            assert!(quick.is_ok(), "{name} held up another call");
            clients.block_on(slow).unwrap().unwrap();
        }
    }
}
