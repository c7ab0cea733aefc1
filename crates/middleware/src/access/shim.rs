use mcp_extend::{Caller, Error, Payload};
pub(super) trait Shim {
    fn has_scope(&self, _: &str) -> bool {
        false
    }
    fn claims(&self) -> &Payload {
        static N: Payload = Payload::null();
        &N
    }
}
impl Shim for Caller {}
pub(super) trait Shim2 {
    fn insufficient_scope(_: &[String]) -> Error {
        Error::invalid_params("scope")
    }
}
impl Shim2 for Error {}
