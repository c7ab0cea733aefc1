//! A client's side of `subscriptions/listen`.

use serde_json::{Value, json};

use super::streaming::{expect_cleanup, expect_inside_layers};
use super::support::{chain, expect_trail, instruct, member_of_each};
use crate::combination::Direction;
use crate::driver::{Driver, MessageRef};
use crate::failure::{Checked, expect_eq};
use crate::session::Session;

super::list! { Streaming, since contract 2:
    request, "stream-listen-request", Full, StatelessClient,
        "A client's layers wrap `subscriptions/listen` like any request, and clean up when it is cancelled.";
    notifications, "stream-listen-notifications", Full, StatelessClient,
        "Each notification of a subscription passes the client's layers, which can suppress one without ending the subscription.";
}

const LISTEN: &str = "subscriptions/listen";
const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

struct Subscription {
    call: MessageRef,
    /// The request, as the fixture put it on the wire.
    request: Value,
    uri: String,
}

impl Subscription {
    /// Has the fixture subscribe to a resource, and acknowledges that.
    async fn open(driver: &mut Driver<'_>) -> Checked<Self> {
        let uri = format!("test://sep3371/{}", driver.session.next_number());
        driver.session.order(json!({ "do": "listen", "key": LISTEN, "uri": uri }));
        let filter = json!({ "resourceSubscriptions": [uri] });
        let find_request = |session: &Session| {
            let mut requests = session.received().filter(|message| message["method"] == LISTEN);
            let subscribed = |request: &&Value| {
                request["params"]["notifications"]["resourceSubscriptions"] == json!([uri])
            };
            requests.find(subscribed).cloned()
        };
        let request = driver.session.wait("a request to listen", find_request).await?;
        let id = request["id"].clone();
        let params = json!({ "notifications": filter, "_meta": { SUBSCRIPTION_ID: id } });
        driver.session.notify("notifications/subscriptions/acknowledged", params, Some(id.clone()));
        Ok(Self { call: MessageRef::sent_by_fixture(LISTEN, id), request, uri })
    }

    /// Tells the fixture that the resource has changed.
    fn update(&self, driver: &mut Driver, mut meta: Value) -> MessageRef {
        meta[SUBSCRIPTION_ID] = self.request["id"].clone();
        let params = json!({ "uri": self.uri, "_meta": meta });
        let method = "notifications/resources/updated";
        driver.notify_within(Direction::Receiving, method, params, Some(&self.call))
    }

    /// Waits for the application to get `count` updates, and returns how many it has got.
    async fn delivered(&self, driver: &mut Driver<'_>, count: usize) -> Checked<usize> {
        let enough = |session: &Session| {
            let updates = session.events("updated").filter(|event| event["uri"] == self.uri);
            Some(updates.count()).filter(|delivered| *delivered >= count)
        };
        driver.session.wait(&format!("the application to get update {count}"), enough).await
    }
}

async fn request(driver: &mut Driver<'_>) -> Checked {
    let subscription = Subscription::open(driver).await?;
    expect_trail("the request", &subscription.request["params"], chain(Direction::Sending))?;
    subscription.update(driver, json!({}));
    subscription.delivered(driver, 1).await?;
    expect_inside_layers(driver, &subscription.call).await?;
    driver.cancel(&subscription.call);
    driver.cancellation(&subscription.call).await?;
    expect_cleanup(driver, &subscription.call).await
}

async fn notifications(driver: &mut Driver<'_>) -> Checked {
    let subscription = Subscription::open(driver).await?;
    let first = subscription.update(driver, json!({}));
    subscription.delivered(driver, 1).await?;
    let layers = member_of_each(&driver.events("enter", &first), "layer");
    expect_eq("the layers that saw the notification", &layers, chain(Direction::Receiving))?;

    subscription.update(driver, instruct("app", "drop"));
    let last = subscription.update(driver, json!({}));
    driver.await_events("enter", &last, chain(Direction::Receiving).len()).await?;
    Driver::round_trip(driver.session).await?;
    let delivered = subscription.delivered(driver, 2).await?;
    expect_eq("the number of updates, of three with one suppressed,", &delivered.into(), 2)?;
    driver.cancel(&subscription.call);
    Ok(())
}
