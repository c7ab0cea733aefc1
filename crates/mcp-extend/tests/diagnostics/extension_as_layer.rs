use mcp_extend::{Extension, Server, Setup, SetupError};

struct Billing;

impl Extension<Server> for Billing {
    const ID: &'static str = "com.example/billing";

    fn install(self, _: &mut Setup<Server>) -> Result<(), SetupError> {
        Ok(())
    }
}

fn main() {
    let _ = Server::builder("a", "1").receiving("billing", Billing);
}

//~ `Billing` is not middleware
//~ an extension is added with `.extension(…)`
