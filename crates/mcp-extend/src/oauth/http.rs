//! The HTTP client of the flows. `rmcp`'s own has no `User-Agent`, which some firewalls demand, and
//! would send a web proxy the secrets that are meant for this machine.

use std::{net::ToSocketAddrs, time::Duration};

use reqwest::{
    Client, NoProxy, Proxy, Request, Url,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect::{Action, Attempt, Policy},
};
use rmcp::transport::{
    OAuthAddressPolicy,
    auth::{OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest},
};

use crate::{
    base::BoxError,
    transport::http::client::{OUR_USER_AGENT, fixed_addresses, is_local},
};

const LARGEST_RESPONSE: usize = 1 << 20;
const REDIRECTS: usize = 10;
const TIMEOUT: Duration = Duration::from_secs(30);

/// The client. `policy` limits the addresses that a name may lead to.
pub(super) fn client(policy: Option<OAuthAddressPolicy>) -> reqwest::Result<Client> {
    let mut builder = Client::builder()
        .user_agent(OUR_USER_AGENT)
        .timeout(TIMEOUT)
        .redirect(Policy::custom(redirect))
        .dns_resolver(AllowedAddresses(policy));
    if web_proxies().next().is_some() {
        let choose = |url: &Url| web_proxy(url.scheme()).filter(|_| !is_local(url));
        builder = builder.proxy(Proxy::custom(choose).no_proxy(NoProxy::from_env()));
    }
    builder.build()
}

/// A request may hold a secret, so it never leaves its origin. `rmcp` follows the other redirects
/// of discovery by itself, with its checks.
fn redirect(attempt: Attempt<'_>) -> Action {
    let stays = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
    let keeps_method = matches!(attempt.status().as_u16(), 307 | 308);
    if stays && keeps_method && attempt.previous().len() <= REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

/// The web proxy that the environment names for URLs of this scheme.
fn web_proxy(scheme: &str) -> Option<Url> {
    let names = [scheme, "all"].map(|scheme| format!("{scheme}_proxy"));
    let spellings = names.into_iter().flat_map(|name| [name.to_ascii_uppercase(), name]);
    let proxy = spellings.filter_map(|name| std::env::var(name).ok()).find(|it| !it.is_empty())?;
    Url::parse(&if proxy.contains("://") { proxy } else { format!("http://{proxy}") }).ok()
}

fn web_proxies() -> impl Iterator<Item = Url> {
    ["http", "https"].into_iter().filter_map(web_proxy)
}

/// Gives only those addresses of a name that the policy allows, so they are the ones connected to.
struct AllowedAddresses(Option<OAuthAddressPolicy>);

impl Resolve for AllowedAddresses {
    fn resolve(&self, name: Name) -> Resolving {
        let host = name.as_str().to_owned();
        // A web proxy is often on a private network, and resolves the target by itself.
        let policy = self.0.filter(|_| !web_proxies().any(|it| it.host_str() == Some(&host)));
        let look_up = move || -> Result<Addrs, BoxError> {
            let mut addresses: Vec<_> = match fixed_addresses(&host) {
                Some(addresses) => addresses.into(),
                None => (host.as_str(), 0).to_socket_addrs()?.collect(),
            };
            addresses.retain(|it| policy.is_none_or(|policy| policy.allows_resolved_ip(it.ip())));
            if addresses.is_empty() {
                return Err(format!("no address of `{host}` is allowed for this server").into());
            }
            Ok(Box::new(addresses.into_iter()))
        };
        Box::pin(async move { tokio::task::spawn_blocking(look_up).await? })
    }
}

/// The client, in the form that `rmcp`'s enterprise exchange takes.
pub(super) struct ExchangeClient(pub(super) Client);

impl OAuthHttpClient for ExchangeClient {
    fn execute(&self, operation: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let mut request = Request::try_from(operation.request)?;
            *request.timeout_mut() = operation.timeout;
            let mut response = self.0.execute(request).await?;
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

/// A flow for a public server cannot be run on loopback, so this tests its client alone.
#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_name_does_not_lead_from_a_public_server_to_this_machine() {
        let origin = mcp_extend_testkit::serve_router(axum::Router::new()).await;
        // These two only give the policy its class. Nothing connects to them.
        let [public, local] = ["https://mcp.invalid", "http://localhost"]
            .map(|server| OAuthAddressPolicy::new(&server.parse().unwrap()));
        for name in ["localhost", "auth.localhost"] {
            let get = |policy| client(Some(policy)).unwrap().get(origin.replace("127.0.0.1", name));
            assert_eq!(get(local).send().await.unwrap().status(), 404);
            for policy in [public, public.allowing_private_addresses()] {
                let error = format!("{:?}", get(policy).send().await.unwrap_err());
                assert!(error.contains(&format!("no address of `{name}` is allowed")), "{error}");
            }
        }
    }
}
