//! Cards, as a server serves them and as a client fetches them.

mod client;
mod server;
