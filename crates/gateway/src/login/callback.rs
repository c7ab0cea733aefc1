//! The page on this machine that the browser is sent back to.

use std::{
    future::ready,
    net::Ipv4Addr,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use http::{Response, header::CONTENT_TYPE};
use mcp_extend::{BoxError, Error, Server, http::Route};
use tokio::{net::TcpListener, sync::oneshot, task::JoinSet, time::timeout};

/// How long a person has to sign in.
pub(super) const WAIT: Duration = Duration::from_secs(600);

/// The `state` of the sign-in that is under way, and who waits for its query.
type Expected = Arc<Mutex<Option<(String, oneshot::Sender<String>)>>>;

pub(super) struct Callback {
    pub(super) url: String,
    expected: Expected,
    /// Dropping it closes the port.
    _serving: JoinSet<()>,
}

pub(super) fn url(port: u16) -> String {
    format!("http://127.0.0.1:{port}/callback")
}

impl Callback {
    pub(super) async fn listen(port: u16) -> Result<Self, Error> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let (url, expected) = (url(listener.local_addr()?.port()), Expected::default());
        let shared = expected.clone();
        let page = Route::get("/callback", move |request, _| {
            let response = receive(&shared, request.uri().query().unwrap_or_default());
            ready(response.map(|response| response.map(Into::into)))
        });
        let server = Server::builder("callback", "1").http_route(page.public()).build();
        let service = server.map_err(Error::internal)?.http();
        let mut serving = JoinSet::new();
        serving.spawn(async move { drop(service.serve(listener).await) });
        Ok(Self { url, expected, _serving: serving })
    }

    /// Waits for the browser to come back from `authorization`, and gives the URL that it came to.
    pub(super) fn expect(
        &self,
        authorization: &str,
    ) -> impl Future<Output = Result<String, BoxError>> + use<> {
        let (sender, receiver) = oneshot::channel();
        let state = state(authorization.split_once('?').unwrap_or_default().1);
        *self.expected.lock().unwrap_or_else(PoisonError::into_inner) = state.zip(Some(sender));
        let url = self.url.clone();
        async move {
            let query = timeout(WAIT, receiver).await.map_err(|_| "nobody signed in in time")??;
            Ok(format!("{url}?{query}"))
        }
    }
}

/// Any page can send the browser here, so a request without the right `state` changes nothing.
fn receive(expected: &Expected, query: &str) -> Result<Response<&'static str>, Error> {
    let mut expected = expected.lock().unwrap_or_else(PoisonError::into_inner);
    let awaited = expected.take_if(|(awaited, _)| state(query).as_ref() == Some(awaited));
    let (_, sender) =
        awaited.ok_or_else(|| Error::invalid_params("No such sign-in is under way"))?;
    let _ = sender.send(query.to_owned());
    let response = Response::builder().header(CONTENT_TYPE, "text/plain");
    response
        .body("You can close this page, and go back to the terminal.\n")
        .map_err(Error::internal)
}

fn state(query: &str) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(query.as_bytes());
    pairs.find(|(name, _)| name == "state").map(|(_, value)| value.into_owned())
}
