//! A custom method that streams notifications before its result.
//!
//! ```sh
//! cargo run -p mcp-extend --example custom_method
//! ```

use mcp_extend::{BoxError, Client, Context, Error, Server, declare_methods};
use serde::{Deserialize, Serialize};

declare_methods! { Request: Countdown = "com.example/countdown", Number => (); }
declare_methods! { Notification: Tick = "com.example/tick", Number; }

/// Params and results are JSON objects, so even one number needs a struct.
#[derive(Serialize, Deserialize)]
pub struct Number {
    value: u8,
}

async fn countdown(start: Number, cx: Context) -> Result<(), Error> {
    for value in (1..=start.value).rev() {
        cx.notify::<Tick>(Number { value }).await?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let server = Server::builder("pad", "1.0").on_request::<Countdown>(countdown).build()?;
    let client = Client::builder("control", "1.0").build()?.connect(&server).await?;

    // Dropping `call` before its end would cancel the handler.
    let mut call = client.call::<Countdown>(Number { value: 3 }).stream();
    while let Some(message) = call.message().await {
        if let Some(tick) = message.decode::<Tick>()? {
            print!("{}, ", tick.value);
        }
    }
    call.finish().await?;
    println!("lift-off");
    Ok(())
}
