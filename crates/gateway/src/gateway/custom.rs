//! Finds the member behind a method that the protocol does not define.
//!
//! Such a message may have side effects or confidential params, so at most one member gets it.

use mcp_extend::{Call, Error, Payload, Reply};

use super::{Shared, absence::Audience};

impl Shared {
    pub(super) async fn serve_custom(&self, call: Call) -> Result<Reply, Error> {
        let configured = self.place_by_prefix(call.method(), |source| &source.prefixes.methods);
        let uri = &call.params()["uri"];
        if configured.is_none() && call.method().starts_with("resources/") && uri.is_string() {
            return self.serve_resource(uri, &call).await;
        }
        let place = match configured {
            None if self.sources.len() == 1 => Some(0),
            None => self.advertiser(&call).await,
            place => place,
        };
        let Some(place) = place else {
            tracing::warn!(
                method = ?call.method(),
                "no single upstream is known to have a method; put it into the `method_prefixes` of one"
            );
            return Err(Error::method_not_found(call.method()));
        };
        let audience = Audience::of(&call);
        let reply = self.sources[place].call(call).await?;
        self.resources.note_uris(&audience, place, &reply);
        Ok(reply)
    }

    /// The member whose capabilities fit the method better than any other's.
    async fn advertiser(&self, call: &Call) -> Option<usize> {
        let method = call.method().strip_prefix("notifications/").unwrap_or(call.method());
        let mut fits: Vec<_> = (self.reachable(call).await.into_iter())
            .filter_map(|(place, capabilities)| Some((best_fit(&capabilities, method)?, place)))
            .collect();
        fits.sort_unstable();
        let (best, place) = fits.pop()?;
        fits.last().is_none_or(|(next, _)| *next < best).then_some(place)
    }
}

/// How a method is named after a capability such as `com.example/search`, the loosest way first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// `com.example/find`
    Vendor,
    /// `search/find`
    Name,
    /// `com.example/search` or `com.example/search/find`
    Whole,
}

fn best_fit(capabilities: &Payload, method: &str) -> Option<Fit> {
    let holders = [capabilities, &capabilities["extensions"], &capabilities["experimental"]];
    holders.into_iter().flat_map(Payload::members).filter_map(|(id, _)| fit(&id, method)).max()
}

fn fit(id: &str, method: &str) -> Option<Fit> {
    let (vendor, name) = id.split_once('/').unwrap_or((id, id));
    let start = method.split('/').next()?;
    if method.strip_prefix(id).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')) {
        Some(Fit::Whole)
    } else if start.trim_end_matches('s') == name.trim_end_matches('s') {
        // Interceptors has both `interceptors/list` and `interceptor/invoke`.
        Some(Fit::Name)
    } else {
        (start == vendor).then_some(Fit::Vendor)
    }
}
