//! `server/discover` and `initialize`: passes the caller's own on, so that the two peers can agree.

use http::StatusCode;

use super::{
    Upstream,
    eras::{Path, means_handshake, offers},
    pool::Owner,
    translate::{not_offered, to_handshake},
};
use crate::{
    base::{Error, ErrorKind, code, key},
    call::{Call, Context, Reply},
    protocol::{
        Request,
        method::{Discover, Initialize},
    },
    transport::is_transient,
};

impl Upstream {
    pub(super) async fn discover(&self, call: Call) -> Result<Reply, Error> {
        let translates = self.translates(&call);
        if self.eras.may_discover && !(translates && self.eras.lacks_stateless()) {
            match self.carry_discover(&call).await {
                Err(error) if means_handshake(&error) => {
                    let is_only_caller = call.http().is_none() && call.caller().is_none();
                    if is_only_caller || error.code() == code::METHOD_NOT_FOUND {
                        self.eras.set_stateless(Some(false));
                    }
                    if !translates {
                        return Err(if error.kind() == ErrorKind::Peer {
                            error
                        } else {
                            not_offered(Discover::METHOD)
                        });
                    }
                }
                outcome => return outcome.map_err(as_outage),
            }
        }
        if !translates {
            return Err(not_offered(Discover::METHOD));
        }
        match self.path(&call).await? {
            Path::ToHandshake(backend, session) => {
                let result = to_handshake::discovery(&backend, &session, &call);
                Ok(self.introduce(Reply::translated(result), &call))
            }
            _ => self.carry_discover(&call).await,
        }
    }

    async fn carry_discover(&self, call: &Call) -> Result<Reply, Error> {
        let backend = self.undecided_backend(call)?;
        let connection = backend.connection().await?;
        // A caller on a byte stream gives up on a silent server by itself. Over HTTP none expects to.
        let is_timed = call.http().is_some() || self.translates(call);
        let carried = backend.carry(&connection.stateless, call);
        let mut reply = backend.await_first_answer(&connection, is_timed, carried).await?;
        self.eras.set_stateless(Some(offers(&reply["supportedVersions"], false)));
        if backend.loses_logs() && reply["capabilities"].get("logging").is_some() {
            reply.payload_mut().entry("capabilities").remove("logging");
        }
        Ok(self.introduce(reply, call))
    }

    pub(super) async fn initialize(&self, call: Call) -> Result<Reply, Error> {
        if !self.eras.lacks_handshake() {
            self.pool.lease(Owner::session(&call), &call)?.begin_session(call.message().clone());
        }
        let reply = match self.session_path(&call).await? {
            Path::Session(_, session) => Reply::carried(session.result.clone()),
            Path::ToStateless(_, session) => Reply::translated(session.initialize_result(&call)),
            Path::Stateless(_) | Path::ToHandshake(..) => {
                unreachable!("those are for stateless callers")
            }
        };
        Ok(self.introduce(reply, &call))
    }

    /// Passes on a request that comes before `initialize`, such as a ping.
    pub(super) async fn send_early(&self, call: Call) -> Result<Reply, Error> {
        let backend = self.pool.lease(Owner::session(&call), &call)?;
        backend.carry(&backend.connection().await?.before_session(call.revision()), &call).await
    }

    /// Puts the server's own name in place of the upstream's, unless it stands in for the upstream.
    fn introduce(&self, mut reply: Reply, cx: &Context) -> Reply {
        let (is_initialize, own) = (cx.is::<Initialize>(), &cx.endpoint().info);
        let theirs =
            if is_initialize { &reply["serverInfo"] } else { &reply.meta()[&*key::SERVER_INFO] };
        self.learn_info(theirs);
        match (self.settings.is_transparent, is_initialize) {
            (true, _) => {}
            (false, true) => reply.payload_mut().set("serverInfo", own.clone()),
            (false, false) => reply.payload_mut().stamp(&key::SERVER_INFO, own.clone()),
        }
        reply
    }
}

/// Says so if the upstream is busy or down. A caller takes other errors to mean that it lacks the
/// method, and goes on in an older version.
fn as_outage(error: Error) -> Error {
    let Some(status) = error.http_status().filter(|status| is_transient(*status)) else {
        return error;
    };
    let mut text = format!("The upstream server answered HTTP {status}");
    match error.kind() {
        ErrorKind::Peer => text.extend([": ", &error.message()]),
        _ => tracing::warn!(%error, "the upstream is busy or down"),
    }
    Error::new(code::OVERLOADED, text).with_http_status(StatusCode::SERVICE_UNAVAILABLE)
}
