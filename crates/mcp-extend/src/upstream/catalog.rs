//! The upstream's definitions, so that finding one does not cost a listing.
//!
//! They are forgotten on a change notification, on a restart, and whenever a caller lists: what is
//! found here is never older than what a caller has been told.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    sync::OnceCell,
    time::{Instant, timeout},
};

use crate::{
    base::{Error, Payload, key, lock},
    call::Context,
    protocol::{Kind, Message},
};

/// For the changes that nobody is told of.
const LIFETIME: Duration = Duration::from_secs(1);
const MAX_VIEWS: usize = 64;

type Entries = Arc<HashMap<String, Payload>>;

/// One list, as the callers with one `_meta` see it.
struct View {
    made: Instant,
    entries: OnceCell<Entries>,
    /// What the view before it had, of which no change has been heard.
    earlier: Option<Entries>,
}

#[derive(Default)]
pub(super) struct Catalog(Mutex<HashMap<(Kind, String), Arc<View>>>);

impl Catalog {
    pub(super) fn forget(&self) {
        lock(&self.0).clear();
    }

    pub(super) fn observe(&self, message: &Message) {
        if Kind::ALL.iter().any(|kind| kind.changed_method() == message.method()) {
            self.forget();
        }
    }

    pub(super) async fn find<F: Future<Output = Result<Vec<Payload>, Error>>>(
        &self,
        kind: Kind,
        id: &str,
        cx: &Context,
        list: impl Fn() -> F,
    ) -> Result<Option<Payload>, Error> {
        let fill = || async {
            let entries = list().await?.into_iter();
            let named = |entry: Payload| Some((entry[kind.id_key()].as_str()?.into_owned(), entry));
            Ok::<_, Error>(Arc::new(entries.filter_map(named).collect()))
        };
        let kept = self.view(kind, cx, |view| view.made.elapsed() < LIFETIME);
        let was_listed_before = kept.entries.initialized();
        let listing = kept.entries.get_or_try_init(fill);
        let entries = match &kept.earlier {
            // No layer's timeout covers this wait, so a busy upstream must not prolong it.
            Some(earlier) if !was_listed_before && earlier.contains_key(id) => {
                Box::pin(timeout(LIFETIME, listing)).await.unwrap_or(Ok(earlier))?
            }
            _ => listing.await?,
        };
        let entry = entries.get(id);
        if entry.is_some() || !was_listed_before {
            return Ok(entry.cloned());
        }
        // It may have been added since.
        let view = self.view(kind, cx, |view| !view.entries.initialized());
        Ok(view.entries.get_or_try_init(fill).await?.get(id).cloned())
    }

    fn view(&self, kind: Kind, cx: &Context, is_fresh: impl Fn(&View) -> bool) -> Arc<View> {
        let (key, mut views) = ((kind, selector(cx)), lock(&self.0));
        if let Some(view) = views.get(&key).filter(|view| is_fresh(view)) {
            return view.clone();
        }
        let earlier = views
            .remove(&key)
            .and_then(|view| view.entries.get().or(view.earlier.as_ref()).cloned());
        if views.len() >= MAX_VIEWS {
            views.clear();
        }
        let view = Arc::new(View { made: Instant::now(), entries: OnceCell::new(), earlier });
        views.insert(key, view.clone());
        view
    }
}

/// All that the upstream may choose a list by: the capabilities and the `_meta` that outlasts a call.
fn selector(cx: &Context) -> String {
    let passing: [&str; 7] = [
        &key::VERSION,
        &key::CLIENT_CAPABILITIES,
        &key::PROGRESS_TOKEN,
        &key::LOG_LEVEL,
        "traceparent",
        "tracestate",
        "baggage",
    ];
    let mut selector = cx.peer().capabilities().to_json().into_owned();
    for (name, value) in cx.meta().members().filter(|(name, _)| !passing.contains(&&**name)) {
        selector.extend(["\0", &name, "\0", &value.to_json()]);
    }
    selector
}
