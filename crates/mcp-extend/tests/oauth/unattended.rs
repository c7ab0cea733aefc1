use mcp_extend::{
    ErrorKind,
    oauth::{ClientCredentialsConfig, EmaAuthorizationServer, OAuth},
};

use crate::world::{SECRET, World};

pub(crate) fn service(world: &World) -> OAuth {
    let config = ClientCredentialsConfig::ClientSecret {
        client_id: "service".into(),
        client_secret: format!("{SECRET}of-service"),
        scopes: Vec::new(),
        resource: None,
    };
    OAuth::client_credentials(world.issuer(), config)
}

pub(crate) fn employee(provider: &World, world: &World) -> OAuth {
    let at = |world: &World, client_id| {
        EmaAuthorizationServer::new(world.issuer(), format!("{}/token", world.issuer()), client_id)
    };
    OAuth::enterprise(at(provider, "at-provider"), at(world, "at-server"), async || {
        Ok(format!("{SECRET}of-employee"))
    })
}

#[tokio::test]
async fn a_flow_runs_again_for_more_scopes_and_after_a_revocation() {
    let (world, provider) = (World::new().await, World::new().await);
    let flows =
        [(service(&world), "client_credentials"), (employee(&provider, &world), "jwt-bearer")];
    for (oauth, grant) in flows {
        let client = world.connect(oauth).await.unwrap();
        client.call_tool("read", ()).await.unwrap();
        assert_eq!(world.steps(), [grant]);

        client.call_tool("write", ()).await.unwrap();
        client.call_tool("read", ()).await.unwrap();
        assert_eq!(world.steps(), [grant]);

        world.records().revoke("access");
        client.call_tool("read", ()).await.unwrap();
        client.call_tool("write", ()).await.unwrap();
        assert_eq!(world.steps(), [grant]);
    }
}

#[tokio::test]
async fn a_new_token_that_is_refused_ends_the_request() {
    let (world, provider) = (World::new().await, World::new().await);
    world.records().refuses_all = true;
    for oauth in [service(&world), employee(&provider, &world)] {
        assert_eq!(world.connect(oauth).await.unwrap_err().kind(), ErrorKind::Unauthorized);
        assert_eq!(world.steps().len(), 1);
    }
}
