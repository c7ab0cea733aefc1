//! `com.example/audit`: one JSON line for each request and notification that arrives.
//!
//! It knows no other extension, and works on a client as on a server.

use std::{
    io::{self, Write},
    sync::Mutex,
};

use mcp_extend::{
    Call, Caller, Error, Extension, Layer, Middleware, Next, Reply, Role, Setup, SetupError,
};
use serde_json::json;

/// The extension: `.extension(Audit::to_stderr())`.
pub struct Audit(Mutex<Box<dyn Write + Send>>);

impl Audit {
    /// Writes to standard error.
    pub fn to_stderr() -> Self {
        Self::to(io::stderr())
    }

    /// Writes to `log`.
    pub fn to(log: impl Write + Send + 'static) -> Self {
        Self(Mutex::new(Box::new(log)))
    }
}

impl<R: Role> Extension<R> for Audit {
    const ID: &'static str = "com.example/audit";

    fn install(self, setup: &mut Setup<R>) -> Result<(), SetupError> {
        // Outermost, so that it also sees what other layers refuse.
        setup.advertise(()).receiving("log", Layer::new(self).outermost());
        Ok(())
    }
}

impl Middleware for Audit {
    async fn call(&self, call: Call, next: Next) -> Result<Reply, Error> {
        if !call.is_subrequest() {
            let kind = if call.is_notification() { "notification" } else { "request" };
            let line = json!({"method": call.method(), "kind": kind, "id": call.id(), "caller": call.caller().map(Caller::id)});
            // A call that cannot be recorded is not served.
            let mut log = self.0.lock().map_err(|_| Error::internal("the audit log is broken"))?;
            log.write_all(format!("{line}\n").as_bytes())?;
        }
        next.run(call).await
    }
}
