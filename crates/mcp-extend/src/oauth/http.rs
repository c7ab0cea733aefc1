//! The HTTP client of the flows. `rmcp`'s own has no `User-Agent`, which some firewalls demand, and
//! would send a web proxy the secrets that are meant for this machine.

use std::{net::ToSocketAddrs, time::Duration};

use http::header::LOCATION;
use reqwest::{
    Client, Request, Response, Url,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect::Policy,
};
use rmcp::transport::{
    OAuthAddressPolicy,
    auth::{OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRedirectPolicy, OAuthHttpRequest},
};

use crate::{
    base::BoxError,
    transport::http::client::{OUR_USER_AGENT, is_local},
};

const LARGEST_RESPONSE: usize = 1 << 20;
const REDIRECTS: usize = 10;
const TIMEOUT: Duration = Duration::from_secs(30);

/// The hosts of the web proxies that the environment names.
pub(super) fn web_proxies() -> Vec<String> {
    let names =
        ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"];
    let host = |proxy: String| {
        let url = if proxy.contains("://") { proxy } else { format!("http://{proxy}") };
        Url::parse(&url).ok()?.host_str().map(String::from)
    };
    names.iter().filter_map(|name| host(std::env::var(name).ok()?)).collect()
}

pub(super) struct FlowClient {
    /// For this machine, which is reached without a web proxy.
    direct: Client,
    others: Client,
    /// Limits the addresses that discovery may lead to.
    policy: Option<OAuthAddressPolicy>,
}

impl FlowClient {
    pub(super) fn new(policy: Option<OAuthAddressPolicy>) -> Result<Self, BoxError> {
        let builder = |proxies| {
            let builder = Client::builder().user_agent(OUR_USER_AGENT).redirect(Policy::none());
            match policy {
                Some(policy) => builder.dns_resolver(AllowedAddresses { policy, proxies }),
                None => builder,
            }
        };
        let direct = builder(Vec::new()).no_proxy().build()?;
        Ok(Self { direct, others: builder(web_proxies()).build()?, policy })
    }

    async fn send(&self, mut request: Request, follows: bool) -> Result<Response, BoxError> {
        for _ in 0..=REDIRECTS {
            if self.policy.is_some_and(|policy| !policy.allows_url(request.url())) {
                return Err("the address is not allowed for this server".into());
            }
            let client = if is_local(request.url()) { &self.direct } else { &self.others };
            let again = request.try_clone().filter(|_| follows);
            let response = client.execute(request).await?;
            let location = response.headers().get(LOCATION);
            let (Some(again), Some(location), 307 | 308) =
                (again, location, response.status().as_u16())
            else {
                return Ok(response);
            };
            request = again;
            *request.url_mut() = response.url().join(location.to_str()?)?;
        }
        Err(format!("the server redirected more than {REDIRECTS} times").into())
    }
}

impl OAuthHttpClient for FlowClient {
    fn execute(&self, operation: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let mut request = Request::try_from(operation.request)?;
            *request.timeout_mut() = Some(operation.timeout.unwrap_or(TIMEOUT));
            let follows = operation.redirect_policy == OAuthHttpRedirectPolicy::Follow;
            let mut response = self.send(request, follows).await?;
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

/// Gives only those addresses of a name that the policy allows, so they are the ones connected to.
struct AllowedAddresses {
    policy: OAuthAddressPolicy,
    /// A web proxy is often on a private network, and resolves the target by itself.
    proxies: Vec<String>,
}

impl Resolve for AllowedAddresses {
    fn resolve(&self, name: Name) -> Resolving {
        let (host, policy) = (name.as_str().to_owned(), self.policy);
        let is_proxy = self.proxies.contains(&host);
        let look_up = move || -> Result<Addrs, BoxError> {
            let mut addresses: Vec<_> = (host.as_str(), 0).to_socket_addrs()?.collect();
            addresses.retain(|address| is_proxy || policy.allows_resolved_ip(address.ip()));
            if addresses.is_empty() {
                return Err(format!("no address of `{host}` is allowed for this server").into());
            }
            Ok(Box::new(addresses.into_iter()))
        };
        Box::pin(async move { tokio::task::spawn_blocking(look_up).await? })
    }
}
