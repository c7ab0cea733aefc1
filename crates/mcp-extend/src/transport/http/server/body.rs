//! Responses: empty, one JSON object, or a stream of events.

use std::{
    convert::Infallible,
    fmt,
    future::poll_fn,
    mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http::{
    HeaderValue, Response, StatusCode,
    header::{CACHE_CONTROL, CONTENT_TYPE},
};
use http_body::{Frame, SizeHint};
use tokio::time::{Sleep, sleep};

use super::{
    SMALL_BODY, Shared, auth,
    sender::{Sender, Socket},
    session::{Attendance, Session},
    unsent::Unsent,
};
use crate::{
    base::{Caller, CancelOnDrop, Error, Tenant},
    call::{Exchange, Outbox},
    protocol::frame::Outbound,
    server::Server,
    transport::http::{EVENTS, JSON},
};

const KEEP_ALIVE: &[u8] = b":\n\n";

/// The body of an [`HttpService`](super::HttpService)'s response.
pub struct ResponseBody {
    unsent: Unsent,
    events: Option<Box<Events>>,
}

impl ResponseBody {
    pub(super) fn whole(bytes: Bytes) -> Self {
        Self { unsent: Unsent::Whole(bytes), events: None }
    }

    /// Has what waits for the reader count against the memory of the request's sender.
    pub(super) fn count(&mut self, shared: &Shared, sender: &Sender) -> Result<(), Error> {
        let socket = &sender.socket;
        match (&mut self.events, &mut self.unsent) {
            (Some(events), _) => events.reader = Some((sender.tenant(shared), socket.clone())),
            (None, Unsent::Whole(bytes)) if bytes.len() > SMALL_BODY => {
                let (endpoint, tenant) = (shared.server.endpoint(), sender.tenant(shared));
                self.unsent = Unsent::counted(mem::take(bytes), endpoint, &tenant, socket)?;
            }
            (None, _) => {}
        }
        Ok(())
    }
}

pub(super) fn empty(status: StatusCode) -> Response<ResponseBody> {
    let mut response = Response::new(ResponseBody::whole(Bytes::new()));
    *response.status_mut() = status;
    response
}

pub(super) fn message(status: StatusCode, message: Outbound<'_>) -> Response<ResponseBody> {
    let mut response = empty(status).map(|_| ResponseBody::whole(message.to_bytes()));
    // hyper reads the next request's headers into this map.
    response.headers_mut().reserve(8);
    response.headers_mut().insert(CONTENT_TYPE, const { HeaderValue::from_static(JSON) });
    response
}

/// A session's stream for messages that belong to no request. It replaces the one before it.
pub(super) fn standalone(
    shared: &Shared,
    session: Arc<Session>,
    caller: Option<&Caller>,
) -> Response<ResponseBody> {
    let turn = session.attach();
    let expiry = caller.and_then(Caller::expiry).into_iter().chain(session.expiry()).min();
    let attendance = Some(session.attend());
    let mut events = Events::of(shared, Source::Session(session, turn), attendance);
    events.expiry = expiry.map(|expiry| Box::pin(auth::sleep_until(expiry)));
    events.taken.extend_from_slice(KEEP_ALIVE);
    events.into_response()
}

pub(super) struct Events {
    source: Source,
    taken: Vec<u8>,
    keep_alive: Duration,
    silence: Option<Pin<Box<Sleep>>>,
    /// When the rights end that a session's stream was opened with.
    expiry: Option<Pin<Box<Sleep>>>,
    /// A response may outlive the service that made it.
    server: Server,
    /// Whose memory the events count against until they are read.
    reader: Option<(Tenant, Socket)>,
    _attendance: Option<Attendance>,
}

enum Source {
    Request {
        outbox: Arc<Outbox>,
        hang_up: Option<CancelOnDrop>,
        request: Arc<Exchange>,
    },
    /// With this stream's turn at reading.
    Session(Arc<Session>, u64),
}

impl Events {
    pub(super) fn new(
        shared: &Shared,
        outbox: Arc<Outbox>,
        hang_up: Option<CancelOnDrop>,
        request: Arc<Exchange>,
        attendance: Option<Attendance>,
    ) -> Self {
        Self::of(shared, Source::Request { outbox, hang_up, request }, attendance)
    }

    fn of(shared: &Shared, source: Source, attendance: Option<Attendance>) -> Self {
        Self {
            source,
            taken: Vec::new(),
            keep_alive: shared.keep_alive,
            silence: None,
            expiry: None,
            server: shared.server.clone(),
            reader: None,
            _attendance: attendance,
        }
    }

    /// Waits for the first bytes, and tells whether there are any.
    pub(super) async fn start(&mut self) -> bool {
        poll_fn(|cx| self.poll_fill(cx)).await
    }

    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        if !self.taken.is_empty() {
            return Poll::Ready(true);
        }
        if self.expiry.as_mut().is_some_and(|expiry| expiry.as_mut().poll(cx).is_ready()) {
            return Poll::Ready(false);
        }
        let taken = match &self.source {
            Source::Request { outbox, .. } => outbox.poll_take(cx, &mut self.taken),
            Source::Session(session, turn) => session.poll_take(*turn, cx, &mut self.taken),
        };
        if taken.is_pending() {
            ready!(
                self.silence
                    .get_or_insert_with(|| Box::pin(sleep(self.keep_alive)))
                    .as_mut()
                    .poll(cx)
            );
            // From here on the answer has to come as an event.
            if let Source::Request { outbox, .. } = &self.source
                && !outbox.mark_used()
            {
                return outbox.poll_take(cx, &mut self.taken);
            }
            self.taken.extend_from_slice(KEEP_ALIVE);
        }
        self.silence = None;
        Poll::Ready(!self.taken.is_empty())
    }

    /// The next events. `None` at the end, or if there is no memory for them to wait in.
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Unsent>> {
        if !ready!(self.poll_fill(cx)) {
            return Poll::Ready(None);
        }
        let bytes = mem::take(&mut self.taken).into();
        Poll::Ready(match &self.reader {
            Some((tenant, socket)) => {
                Unsent::counted(bytes, self.server.endpoint(), tenant, socket)
                    .inspect_err(|error| tracing::warn!(%error, "ended a stream"))
                    .ok()
            }
            None => Some(Unsent::Whole(bytes)),
        })
    }

    pub(super) fn into_response(self) -> Response<ResponseBody> {
        let unsent = Unsent::Whole(Bytes::new());
        let mut response = Response::new(ResponseBody { unsent, events: Some(Box::new(self)) });
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(EVENTS));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
        response
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        match self {
            Self::Request { outbox, hang_up, request } => {
                if let Some(mut hang_up) = hang_up.take()
                    && !request.is_open()
                {
                    hang_up.disarm();
                }
                outbox.close();
            }
            Self::Session(session, turn) => session.detach(*turn),
        }
    }
}

impl http_body::Body for ResponseBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        if self.unsent.len() == 0 {
            let Some(events) = &mut self.events else { return Poll::Ready(None) };
            let Some(next) = ready!(events.poll_next(cx)) else { return Poll::Ready(None) };
            self.unsent = next;
        }
        Poll::Ready(self.unsent.take().map(|bytes| Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        self.events.is_none() && self.unsent.len() == 0
    }

    fn size_hint(&self) -> SizeHint {
        match self.events {
            Some(_) => SizeHint::default(),
            None => SizeHint::with_exact(self.unsent.len() as u64),
        }
    }
}

impl fmt::Debug for ResponseBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
