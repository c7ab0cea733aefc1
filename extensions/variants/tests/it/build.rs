use mcp_extend::Revision;
use mcp_extend_variants::Deprecation;

use crate::*;

#[test]
fn a_bad_set_of_variants_is_refused_with_its_cause() {
    let one = |variant| Variants::new().variant(variant, inner("a").build().unwrap());
    let replaced = Deprecation { replacement: Some("b".into()), ..Deprecation::default() };
    let with_setting = |id, n: u32| {
        let install = |setup: &mut mcp_extend::Setup<Server>| {
            setup.advertise(serde_json::json!({"n": n}));
            Ok(())
        };
        (id, inner(id).extension_with("com.example/x", install))
    };
    for (variants, cause) in [
        (plain(&["a", "a"]), "two variants are called `a`"),
        (one(variant("")), "a variant has no id"),
        (one(variant("a").experimental()), "no variant is stable"),
        (one(variant("a").deprecated(replaced)), "`b`, the replacement of `a`, is not a variant"),
        (plain(&["a"]).offer_at_most(1), "make it 2 or more"),
        (
            serving([("a", inner("a").revisions(Revision::LATEST..))]),
            "`a` does not speak 2025-11-25",
        ),
        (
            serving([with_setting("a", 1), with_setting("b", 2)]),
            "`a` and `b` advertise different settings",
        ),
    ] {
        let error = server().extension(variants).build().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn variants_start_with_the_outer_server() {
    let broken = inner("b").on_start(async { Err("no database".into()) });
    let error = outer(serving([("a", inner("a")), ("b", broken)])).start().await.unwrap_err();
    assert!(error.to_string().contains("no database"), "{error}");
}
