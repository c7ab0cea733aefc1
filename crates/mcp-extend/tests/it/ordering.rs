//! The order of a chain: as declared, as asked for, and as the application says.

use crate::support::*;

fn two_extensions() -> Builder<Server> {
    let layers = |setup: &mut Setup<Server>| {
        setup.receiving("1", pass).receiving("2", pass);
        Ok(())
    };
    server().extension_with("x/a", layers).receiving("own", pass).extension_with("x/b", layers)
}

fn order(builder: Builder<Server>) -> String {
    builder.build().unwrap().config().receiving().join(" ")
}

#[test]
fn layers_stand_where_they_were_added() {
    assert_eq!(order(two_extensions()), "x/a#1 x/a#2 own x/b#1 x/b#2");
}

#[test]
fn outermost_and_innermost_ties_go_by_registration() {
    let builder = server()
        .receiving("in1", Layer::new(pass).innermost())
        .receiving("plain", pass)
        .receiving("out1", Layer::new(pass).outermost())
        .receiving("in2", Layer::new(pass).innermost())
        .receiving("out2", Layer::new(pass).outermost());
    assert_eq!(order(builder), "out1 out2 plain in1 in2");
}

#[test]
fn the_application_interleaves_an_extensions_layers() {
    let builder = two_extensions()
        .receiving_after("x/a#1", "first", pass)
        .receiving_after("x/a#1", "second", pass)
        .receiving_before("x/b#2", "third", pass)
        .place_receiving("x/b#1", Place::Before("x/a#2".into()));
    assert_eq!(order(builder), "x/a#1 first second x/b#1 x/a#2 own third x/b#2");
}

#[test]
fn the_application_has_the_last_word() {
    let pushy = |setup: &mut Setup<Server>| {
        setup.receiving("out", Layer::new(pass).outermost());
        Ok(())
    };
    assert_eq!(
        order(server().receiving_before("x/a#out", "own", pass).extension_with("x/a", pushy)),
        "own x/a#out"
    );
    let whole = ["x/b#1", "x/a#1", "own", "x/b#2", "x/a#2"];
    assert_eq!(order(two_extensions().receiving_order(whole)), whole.join(" "));
}

#[test]
fn a_wish_holds_when_its_anchor_moves_later() {
    let builder = two_extensions()
        .receiving_after("own", "tail", pass)
        .place_receiving("own", Place::After("x/b#2".into()));
    assert_eq!(order(builder), "x/a#1 x/a#2 x/b#1 x/b#2 own tail");
}

#[test]
fn bad_orders_are_refused() {
    let cases = [
        (
            two_extensions().place_receiving("x/a#2", Place::Before("x/a#1".into())),
            "`x/a#1` must stay before `x/a#2`",
        ),
        (
            two_extensions().receiving_order(["x/a#2", "x/a#1", "own", "x/b#1", "x/b#2"]),
            "`x/a#1` must stay before `x/a#2`",
        ),
        (
            two_extensions().receiving_order(["x/a#1", "x/a#2", "x/b#1", "x/b#2"]),
            "leaves out `own`",
        ),
        (
            two_extensions().receiving_order(["own", "x/a#1", "x/a#2", "own", "x/b#1", "x/b#2"]),
            "repeats `own`",
        ),
        (
            two_extensions().receiving_after("x/c#1", "new", pass),
            "there is no layer `x/c#1`; the layers are: x/a#1",
        ),
        (two_extensions().receiving("own", pass), "two layers are called `own`"),
        (
            two_extensions().sending_after("own", "new", pass),
            "in the sending chain, there is no layer `own`",
        ),
        (
            two_extensions()
                .receiving_after("own", "new", pass)
                .place_receiving("own", Place::After("new".into())),
            "cannot stand after",
        ),
    ];
    for (builder, expected) in cases {
        let refusal = refusal(builder);
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[both_runtimes]
async fn calls_follow_the_reported_order_on_both_chains() {
    for way in Way::ALL {
        let events = Events::new();
        let trace = |name| events.trace::<Echo>(name);
        let server = echo_server()
            .receiving("B", trace("B"))
            .receiving_before("B", "A", trace("A"))
            .build()
            .unwrap();
        let client = way
            .connect(
                client()
                    .sending("Y", trace("Y"))
                    .sending("X", trace("X"))
                    .sending_order(["X", "Y"]),
                &server,
            )
            .await;
        assert_eq!(server.config().receiving(), ["A", "B"]);
        assert_eq!(client.config().sending(), ["X", "Y"]);
        client.call::<Echo>(text("")).await.unwrap();
        assert_eq!(
            events.take(),
            ["X in", "Y in", "A in", "B in", "B out", "A out", "Y out", "X out"]
        );
    }
}
