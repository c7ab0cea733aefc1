use mcp_extend::{Client, Error, Extension, Outgoing, Setup, SetupError};

use crate::{Hit, Query, Search, SearchParams, SearchResult, Selected, Selection, Settings};

impl Extension<Client> for Search {
    const ID: &'static str = crate::ID;

    fn install(self, setup: &mut Setup<Client>) -> Result<(), SetupError> {
        setup.advertise(());
        Ok(())
    }
}

/// The extension's methods, on a [`Client`].
pub trait SearchClient {
    /// Prepares a search. Await it, or stream it to see its progress.
    fn search(&self, query: &str) -> Outgoing<SearchResult>;

    /// Tells the server which hit was chosen, if it wants to know.
    fn select(&self, query: &str, hit: &Hit) -> impl Future<Output = Result<(), Error>> + Send;
}

impl SearchClient for Client {
    fn search(&self, query: &str) -> Outgoing<SearchResult> {
        self.call::<Query>(SearchParams::new(query))
    }

    async fn select(&self, query: &str, hit: &Hit) -> Result<(), Error> {
        let settings: Option<Settings> =
            self.extension(crate::ID).map(|settings| settings.decode()).transpose()?;
        if settings.is_some_and(|settings| settings.selection_notifications) {
            self.notify::<Selected>(Selection {
                query: query.to_owned(),
                uri: Some(hit.uri.clone()),
            })
            .await?;
        }
        Ok(())
    }
}
