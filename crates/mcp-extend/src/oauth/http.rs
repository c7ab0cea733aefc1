//! The HTTP client of the flows, where `rmcp`'s own would send secrets to a web proxy.

use reqwest::{Url, redirect::Policy};
use rmcp::transport::{
    OAuthAddressPolicy,
    auth::{OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest, default_oauth_http_client},
};

use crate::{base::BoxError, transport::http::client::is_loopback};

const LARGEST_RESPONSE: usize = 1 << 20;

/// Whether the environment names a proxy that would get plain HTTP requests.
pub(super) fn has_web_proxy() -> bool {
    ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"]
        .iter()
        .any(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty()))
}

/// Reaches this machine directly, and leaves other hosts to `rmcp`'s client.
pub(super) struct DirectLoopback {
    direct: reqwest::Client,
    others: Box<dyn OAuthHttpClient>,
    /// Limits the addresses that discovery may lead to.
    policy: Option<OAuthAddressPolicy>,
}

impl DirectLoopback {
    pub(super) fn new(policy: Option<OAuthAddressPolicy>) -> Result<Self, BoxError> {
        let direct = reqwest::Client::builder().no_proxy().redirect(Policy::none()).build()?;
        Ok(Self { direct, others: Box::new(default_oauth_http_client()?), policy })
    }
}

impl OAuthHttpClient for DirectLoopback {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let url = Url::parse(&request.request.uri().to_string())?;
            if self.policy.is_some_and(|policy| !policy.allows_url(&url)) {
                return Err("the address is not allowed for this server".into());
            }
            if !is_loopback(&url) {
                return self.others.execute(request).await;
            }
            let mut direct = reqwest::Request::try_from(request.request)?;
            *direct.timeout_mut() = request.timeout;
            let mut response = self.direct.execute(direct).await?;
            let mut whole = http::Response::new(Vec::new());
            *whole.status_mut() = response.status();
            *whole.headers_mut() = response.headers().clone();
            while let Some(chunk) = response.chunk().await? {
                whole.body_mut().extend_from_slice(&chunk);
                if whole.body().len() > LARGEST_RESPONSE {
                    return Err("the response is larger than 1 MiB".into());
                }
            }
            Ok(whole)
        })
    }
}
