//! Reads the HTTP response to a request, up to the request's JSON-RPC response.

use std::sync::Arc;

use http::HeaderMap;
use memchr::memmem;
use reqwest::Response;
use rmcp::model::RequestId;

use super::{
    body,
    events::{Event, Events, Reconnection},
    get_stream::can_retry,
    link::{HttpLink, protocol_headers, revision_of},
    web::sent_token,
};
use crate::{
    base::{Error, ErrorKind, Payload},
    call::{Attempt, Origin},
    engine::{Connection, Source},
    protocol::{
        Message,
        frame::{Frame, as_issued, no_outcome, quote},
        method::Progress,
    },
    transport::http::{EVENTS, has_content_type},
};

/// How many attempts in a row to resume a stream may fail.
const RESUME_ATTEMPTS: usize = 5;

type Outcome = Result<Payload, Error>;

/// Why the HTTP response brought no JSON-RPC response.
pub(super) enum Unanswered {
    /// It broke off, so the answer was lost on the way.
    Broken(Error),
    /// The server sent something else, and would do so again.
    Unusable(Error),
    /// It is the stream of the HTTP+SSE transport, from a server that takes a POST for a GET.
    Endpoint,
}

impl From<Error> for Unanswered {
    fn from(error: Error) -> Self {
        if error.kind() == ErrorKind::Transport {
            Self::Broken(error)
        } else {
            Self::Unusable(error)
        }
    }
}

pub(super) struct ResponseReader<'a> {
    link: &'a HttpLink,
    connection: &'a Arc<Connection>,
    attempt: &'a Arc<Attempt>,
    /// The id on the wire. A request that is made again gets a new one.
    pub(super) id: RequestId,
    /// The highest progress so far, and the highest of the attempts before this one.
    progress: Option<f64>,
    earlier_progress: Option<f64>,
    /// The last message that could have been the answer, but could not be used.
    unusable: Option<Error>,
}

impl<'a> ResponseReader<'a> {
    pub(super) fn new(
        link: &'a HttpLink,
        connection: &'a Arc<Connection>,
        attempt: &'a Arc<Attempt>,
    ) -> Self {
        let id = attempt.id.clone();
        Self {
            link,
            connection,
            attempt,
            id,
            progress: None,
            earlier_progress: None,
            unusable: None,
        }
    }

    pub(super) async fn read(&mut self, response: Response) -> Result<Outcome, Unanswered> {
        self.earlier_progress = self.progress;
        if has_content_type(response.headers(), EVENTS) {
            return Box::pin(self.read_stream(response)).await;
        }
        let limits = &self.connection.endpoint.limits;
        let (status, token) = (response.status(), sent_token(&response));
        let body = body::read(response, limits).await?;
        let outcome = match Frame::parse(&body, limits.nesting) {
            Frame::Response(id, outcome) if self.is_ours(id.as_ref()) => Some(outcome),
            // Nothing else is answered here, so an error is ours whatever its id.
            Frame::Response(_, Err(error)) => Some(Err(error)),
            Frame::Batch(messages) => Box::pin(self.read_array(&messages)).await,
            _ => None,
        };
        let quoted =
            || quote(&self.link.web.secrets_with(token).redact(&String::from_utf8_lossy(&body)));
        match outcome {
            // A malformed error may say what is wrong. A result is not quoted, since it may be confidential.
            Some(Err(error))
                if error.kind() == ErrorKind::Invalid
                    && memmem::find(&body, br#""result""#).is_none() =>
            {
                Ok(Err(Error::invalid(format!("{error}: {}", quoted()))))
            }
            Some(outcome) => Ok(outcome),
            None => Err(Unanswered::Unusable(Error::invalid(format!(
                "the server answered HTTP {status} without a response to the request: {}",
                quoted()
            )))),
        }
    }

    fn is_ours(&self, id: Option<&RequestId>) -> bool {
        id.is_none_or(|id| *id == self.id)
    }

    async fn read_array(&mut self, messages: &Payload) -> Option<Outcome> {
        for message in messages.items() {
            let text = message.to_json();
            let frame = Frame::parse(text.as_bytes(), self.connection.endpoint.limits.nesting);
            if let Some(outcome) = self.receive(frame, text.len()).await {
                return Some(outcome);
            }
        }
        None
    }

    /// In a session, a stream that breaks off after an event id is resumed.
    async fn read_stream(&mut self, mut response: Response) -> Result<Outcome, Unanswered> {
        let limits = &self.connection.endpoint.limits;
        let (mut resume, session) = (Reconnection::default(), self.link.session.newest_id());
        loop {
            let mut events = Events::new(response, limits);
            let cause = loop {
                match events.next(&mut resume).await {
                    Ok(Some(Event::Message(message))) => {
                        let outcome = match Frame::parse(&message, limits.nesting) {
                            Frame::Batch(messages) if has_response(&messages) => {
                                Box::pin(self.read_array(&messages)).await
                            }
                            frame => self.receive(frame, message.len()).await,
                        };
                        if let Some(outcome) = outcome {
                            events.finish(limits);
                            return Ok(outcome);
                        }
                    }
                    Ok(Some(Event::Endpoint(_))) => return Err(Unanswered::Endpoint),
                    Ok(None) => match self.unusable.take() {
                        Some(error) => return Err(Unanswered::Unusable(error)),
                        None => {
                            break Error::transport(
                                "the server's stream ended before its response",
                            );
                        }
                    },
                    Err(error) => break error,
                }
            };
            let can_resume =
                self.attempt.sender.revision().has_handshake() && resume.last_event_id.is_some();
            if !can_resume || cause.kind() != ErrorKind::Transport {
                return Err(cause.into());
            }
            let headers = protocol_headers(revision_of(self.connection), session.clone());
            response = self.resume(headers, &mut resume).await?;
        }
    }

    async fn resume(
        &self,
        headers: HeaderMap,
        resume: &mut Reconnection,
    ) -> Result<Response, Error> {
        let mut attempts = 0;
        loop {
            resume.wait().await;
            attempts += 1;
            match self.link.get(self.connection, headers.clone(), resume).await {
                Err(error) if can_retry(&error) && attempts < RESUME_ATTEMPTS => {}
                Err(error) if error.kind() != ErrorKind::Unauthorized => {
                    return Err(Error::transport(format!(
                        "the server's stream broke off, and could not be resumed: {error}"
                    )));
                }
                outcome => return outcome,
            }
        }
    }

    /// Takes in one message, and gives the request's outcome if that is what it is.
    async fn receive(&mut self, frame: Frame, size: usize) -> Option<Outcome> {
        match frame {
            Frame::Response(id, outcome) if self.is_ours(id.as_ref()) => return Some(outcome),
            Frame::Empty(id) if as_issued(id.clone()) == self.id => return Some(Err(no_outcome())),
            Frame::Notification(ref message) if self.is_repeated_progress(message) => return None,
            Frame::Response(Some(ref id), _) => {
                self.unusable = Some(Error::invalid(format!(
                    "the server answered request {} with the id {id}",
                    self.id
                )));
            }
            Frame::Refused(None, _) => {
                self.unusable = Some(Error::invalid(
                    "the server's stream ended with a message that cannot be read",
                ));
            }
            _ => {}
        }
        let source =
            Source { response_to: Some(self.attempt), ..self.connection.source(Origin::default()) };
        self.connection.serve(source, frame, size).await;
        None
    }

    /// A request that was made again starts over, but its progress must not run backwards.
    fn is_repeated_progress(&mut self, message: &Message) -> bool {
        let progress = message.params["progress"].as_f64().filter(|_| message.is::<Progress>());
        if progress > self.progress {
            self.progress = progress;
        }
        progress.is_some() && progress <= self.earlier_progress
    }
}

fn has_response(messages: &Payload) -> bool {
    messages.items().iter().any(|message| message.get("method").is_none())
}
