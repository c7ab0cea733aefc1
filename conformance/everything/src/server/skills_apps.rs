//! The sample skills, and a view that uses every member of the Apps metadata.

use mcp_extend::{Builder, Server};
use mcp_extend_apps::{Apps, Audience, Csp, DisplayMode, Entrypoint, Permission, ToolUi, View};
use mcp_extend_skills::Skills;

static SKILLS: include_dir::Dir =
    include_dir::include_dir!("$CARGO_MANIFEST_DIR/../../extensions/skills/sample");

const VIEW: &str = "ui://everything/clock";

pub(super) fn add(server: Builder<Server>) -> Builder<Server> {
    let csp = Csp::new()
        .connect("wss://time.example.com")
        .resource("https://*.example.com")
        .frame("https://maps.example.com")
        .base_uri("https://example.com");
    let view = View::new(VIEW, "clock", "<!DOCTYPE html><title>Clock</title>")
        .description("Shows the time")
        .csp(csp)
        .permission(Permission::Camera)
        .permission(Permission::Microphone)
        .permission(Permission::Geolocation)
        .permission(Permission::ClipboardWrite)
        .domain("clock.example.com")
        .prefers_border(true)
        .display_modes([DisplayMode::Inline, DisplayMode::Fullscreen, DisplayMode::Pip]);
    let show = ToolUi::view(VIEW).entrypoint(Entrypoint::Global).entrypoint(Entrypoint::Thread);
    let apps = Apps::new()
        .view(view)
        .tool("show_clock", show.only(Audience::Model))
        .tool("wind_clock", ToolUi::view(VIEW).only(Audience::App));
    server
        .tool("show_clock", "Shows a clock", |(), _| async { Ok("It is noon.".to_owned()) })
        .tool("wind_clock", "Winds the clock", |(), _| async { Ok("It is wound.".to_owned()) })
        .extension(apps)
        .extension(Skills::embedded(&SKILLS))
}
