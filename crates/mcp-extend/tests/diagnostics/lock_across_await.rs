use std::sync::Mutex;

use mcp_extend::{Call, Error, Next, Reply, Server};

static COUNT: Mutex<u32> = Mutex::new(0);

async fn count(call: Call, next: Next) -> Result<Reply, Error> {
    let mut count = COUNT.lock().unwrap();
    *count += 1;
    next.run(call).await
}

fn main() {
    let _ = Server::builder("a", "1").receiving("count", count);
}

//~ future returned by `count` is not `Send`
//~ has type `std::sync::MutexGuard<'_, u32>` which is not `Send`
