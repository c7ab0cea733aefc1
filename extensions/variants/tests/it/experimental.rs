//! Peers that have their settings under `experimental`, as the Go SDK does.

use mcp_extend::{Call, Next};
use mcp_extend_testkit::{Way, client};
use mcp_extend_variants::{ID, VariantsHost};

use crate::*;

#[tokio::test]
async fn hints_and_the_offer_travel_under_experimental_alone() {
    async fn older(mut call: Call, next: Next) -> Result<mcp_extend::Reply, Error> {
        if call.method() != "initialize" {
            return next.run(call).await;
        }
        call.params_mut().entry("capabilities").remove("extensions");
        let mut reply = next.run(call).await?;
        reply.payload_mut().entry("capabilities").remove("extensions");
        Ok(reply)
    }
    let terse = variant("terse").hint("contextSize", "compact");
    let server = outer(plain(&["full"]).variant(terse, inner("terse").build().unwrap()));
    for way in Way::ALL.into_iter().filter(|way| way.revision.has_handshake()) {
        let host = VariantsHost::new().prefer("contextSize", ["compact"]);
        let client = way.connect(client().extension(host).sending("older", older), &server).await;
        assert!(client.extension(ID).is_none());
        assert_eq!(offered(&client), ["terse", "full"]);
        assert_eq!(who(&client, Some("full")).await, "full");
    }
}
