# The traceability file of SEP-3371, in the format of SEP-2484. The texts are paraphrases.
#
# A row has a wire `check`, or is `excluded` from the wire with a reason. Beyond that format, `tests` names the SDK-local
# tests of mcp-extend and `docs` its pages. `cargo test -p mcp-extend-fixture` fails if any name here does not exist.
sep: 3371
spec_url: https://github.com/modelcontextprotocol/modelcontextprotocol/pull/3371
requirements:
  # General
  - text: "MUST offer the extension points through documented public APIs, with no fork or allowlist"
    excluded: "Established by reviewing the fixture. Ours is a separate crate, so the compiler allows it only the public API."
    docs: [conformance/fixtures/rust, docs/reference.md]
  - text: "The requirements hold for clients and servers in each direction that the version and transport allow"
    excluded: "Not a check of its own: the suite runs each check in each such direction."
    tests:
      - conformance/fixtures/rust/tests/it/main.rs::the_fixture_passes_the_whole_suite

  # 1. Registration, capabilities and dependencies
  - text: "MUST let an application enable several independently packaged extensions on one client or server"
    check: sep-3371-capability-declared
  - text: "A package MUST be able to install its capabilities, handlers and middleware in one step"
    excluded: "How a fixture enables an extension is not visible on the wire."
    tests:
      - examples/catalog/tests/command.rs::a_folder_is_searched_over_stdio_and_each_message_is_audited
      - conformance/fixtures/rust/tests/it/main.rs::the_fixture_passes_the_whole_suite
  - text: "Applications and extensions MUST be able to read the registered identifiers before start-up"
    excluded: "Happens before any message."
    tests:
      - crates/mcp-extend/tests/it/registration.rs::registrations_can_be_read_before_any_message
  - text: "MUST refuse a second extension with the same identifier"
    excluded: "Happens before any message."
    tests:
      - crates/mcp-extend/tests/it/registration.rs::a_repeated_identifier_is_refused_on_both_roles
  - text: "A failed registration MUST leave no usable, partly configured client or server"
    excluded: "Happens before any message."
    tests:
      - crates/mcp-extend/tests/it/registration.rs::every_problem_is_reported_at_once
      - crates/mcp-extend/tests/it/lifecycle.rs::nothing_is_served_after_a_failed_start_up
  - text: "MUST let a package declare its support and settings, and preserve the settings"
    check: sep-3371-capability-settings
  - text: "Declarations use the extensions map, under the identifier of the registration"
    check: sep-3371-capability-declared
  - text: "MUST preserve unrelated capability entries"
    check: sep-3371-capability-unrelated-kept
  - text: "MUST refuse conflicting local settings for one identifier"
    excluded: "Happens before any message."
    tests:
      - crates/mcp-extend/tests/it/registration.rs::conflicting_settings_for_one_identifier_are_refused
  - text: "Empty settings declare support; a dependency declaration adds nothing to the wire"
    check: sep-3371-capability-empty-settings
  - text: "Extension code MUST be able to read the peer's capabilities"
    check: sep-3371-capability-peer-readable
  - text: "On 2026-07-28 a server reads the client's capabilities from the current request"
    check: sep-3371-capability-per-request
  - text: "MUST check dependencies against the completed configuration and its derived capabilities, so they may be registered later"
    excluded: "Happens before any message."
    tests:
      - crates/mcp-extend/tests/it/dependencies.rs::a_dependency_may_be_registered_later
  - text: "MUST check every extension's dependencies, and those of its dependencies"
    excluded: "Happens before any message."
    tests:
      - crates/mcp-extend/tests/it/dependencies.rs::the_dependencies_of_a_dependency_are_checked
  - text: "A missing extension, or a missing, disabled, unknown or inapplicable capability, MUST fail validation"
    excluded: "Happens before any message."
    tests:
      - crates/mcp-extend/tests/it/dependencies.rs::disabled_unknown_and_inapplicable_capabilities_fail
      - crates/mcp-extend/tests/it/dependencies.rs::the_form_of_the_sep_is_understood
  - text: "The error MUST name the extension and the unmet requirement"
    excluded: "A local error."
    tests:
      - crates/mcp-extend/tests/it/dependencies.rs::an_unmet_dependency_names_the_extension_the_requirement_and_the_fix
  - text: "Checking dependencies enables no capability"
    excluded: "Happens before any message."
    tests:
      - crates/mcp-extend/tests/it/dependencies.rs::an_unmet_dependency_names_the_extension_the_requirement_and_the_fix
      - crates/mcp-extend/tests/it/dependencies.rs::a_requirement_adds_nothing_to_the_wire

  # 2. Custom RPC methods
  - text: "MUST offer APIs to handle and to call custom requests, with typed params and results"
    check: sep-3371-custom-request
  - text: "A custom request's params follow the type that the package supplies"
    check: sep-3371-custom-invalid-params
  - text: "A custom request's result follows the type that the package supplies"
    check: sep-3371-custom-invalid-result
  - text: "MUST offer APIs to handle and to send custom notifications"
    check: sep-3371-custom-notification
  - text: "MUST document whether a handler gets params, a request or a separate context"
    excluded: "Documentation."
    docs: [docs/reference.md]
  - text: "MUST refuse a repeated method name, also between a request and a notification, and any replacement of a handler"
    excluded: "Happens before any message."
    tests:
      - crates/mcp-extend/tests/it/registration.rs::a_method_claimed_twice_names_both_claimants
  - text: "MUST refuse a claim on a core method"
    excluded: "Happens before any message."
    tests:
      - crates/mcp-extend/tests/it/registration.rs::core_methods_of_any_version_are_refused_by_exact_name
  - text: "A refused handler MUST leave no usable partial configuration, and existing handlers unchanged"
    excluded: "Happens before any message. In mcp-extend the whole configuration is refused."
    tests:
      - crates/mcp-extend/tests/it/registration.rs::every_problem_is_reported_at_once
      - crates/mcp-extend/tests/it/lifecycle.rs::nothing_is_served_after_a_failed_start_up
  - text: "Custom messages MUST use normal dispatch"
    check: sep-3371-custom-unknown-method
  - text: "Custom messages MUST use normal request correlation"
    check: sep-3371-custom-correlation
  - text: "Custom messages MUST use normal error handling"
    check: sep-3371-custom-error
  - text: "Custom messages MUST use normal cancellation"
    check: sep-3371-stream-cancellation
  - text: "Custom messages MUST pass the middleware"
    check: sep-3371-middleware-order

  # 3. Middleware
  - text: "The chains cover core requests and responses, sent and received"
    check: sep-3371-middleware-core-request
  - text: "The chains cover requests whose answer is a long-lived stream"
    check: sep-3371-stream-subscription
  - text: "The chains cover a client's request for such a stream"
    check: sep-3371-stream-listen-request
  - text: "The chains cover each notification that a client receives on such a stream"
    check: sep-3371-stream-listen-notifications
  - text: "The chains cover the request that opens a connection, and its response"
    check: sep-3371-middleware-handshake
  - text: "Middleware alone registers no method"
    check: sep-3371-standalone-no-method
  - text: "Middleware alone advertises no capability"
    check: sep-3371-standalone-no-declaration
  - text: "Middleware MUST be able to read the context that the SDK exposes, which is not serialized"
    excluded: "The context is local, and differs between SDKs."
    tests:
      - crates/mcp-extend/tests/it/context.rs::handlers_read_the_caller_the_transport_and_the_peer
      - crates/mcp-extend/tests/it/context.rs::the_typed_map_goes_inward_and_is_neither_shared_nor_sent
      - crates/mcp-extend/tests/it/context.rs::a_streamed_message_names_its_operation_on_both_sides
  - text: "The SDK closes what middleware has open when processing completes"
    check: sep-3371-stream-cleanup-on-completion
  - text: "The SDK closes what middleware has open when processing is cancelled"
    check: sep-3371-stream-cleanup-on-cancel
  - text: "Middleware may change or replace params"
    check: sep-3371-middleware-edit-params
  - text: "Middleware may change or replace a result"
    check: sep-3371-middleware-edit-result
  - text: "Middleware may skip next and give a result; the outer layers get it and the handler is skipped"
    check: sep-3371-middleware-early-return
  - text: "Middleware may skip next and give an error"
    check: sep-3371-middleware-refusal
  - text: "Middleware may replace an error with an outcome that the method allows"
    check: sep-3371-middleware-error-recovery
  - text: "Middleware works within the method's contract, intermediate results and follow-up exchanges included"
    check: sep-3371-input-round-trip
    tests:
      - crates/mcp-extend/tests/it/input.rs::one_handler_asks_in_both_eras_and_each_round_passes_the_chains
  - text: "Middleware cannot change a method's identity or allowed types; the SDK owns the envelope and correlation"
    excluded: "A typed SDK has no API with which a fixture could try."
    tests:
      - crates/mcp-extend/tests/it/middleware.rs::next_refuses_another_call
      - crates/mcp-extend/tests/it/middleware.rs::a_result_that_breaks_the_contract_is_logged_with_the_layers_name
      - crates/mcp-extend/tests/it/middleware.rs::a_retry_gets_a_fresh_id_and_unchanged_params
  - text: "MUST let _meta entries be added, updated and removed, on nested objects too, visibly to later layers and the recipient"
    check: sep-3371-meta-edited
  - text: "Edits of _meta MUST keep the protocol's rules for reserved fields"
    excluded: "SDKs may refuse, ignore or repair such an edit, so there is no one outcome to check."
    tests:
      - crates/mcp-extend/tests/it/middleware.rs::a_layer_cannot_break_the_keys_that_the_protocol_requires
  - text: "Typed APIs and serialization MUST preserve unknown metadata of custom requests and results"
    check: sep-3371-meta-preserved
    tests:
      - crates/mcp-extend/tests/it/payloads.rs::a_typed_result_keeps_its_raw_payload
      - crates/mcp-extend/tests/it/payloads.rs::a_typed_edit_of_a_list_keeps_what_rmcp_does_not_know
      - crates/mcp-extend/tests/it/payloads.rs::results_and_error_data_arrive_as_sent_through_idle_layers
  - text: "Typed APIs and serialization MUST preserve unknown metadata of core types"
    check: sep-3371-meta-preserved-core
  - text: "Typed APIs and serialization MUST preserve unknown metadata of notifications"
    check: sep-3371-meta-preserved-notification
  - text: "A request's metadata is not copied into its result"
    check: sep-3371-meta-not-copied
  - text: "For a notification, next forwards it and the handler MUST run; middleware can inspect and change it"
    check: sep-3371-middleware-notification
  - text: "A notification's completion is local and makes no response"
    check: sep-3371-custom-notification-no-response
  - text: "Middleware can suppress a notification"
    check: sep-3371-middleware-notification-suppressed
  - text: "Suppressing a notification does not end the operation or stream around it"
    check: sep-3371-stream-suppressed
  - text: "Middleware MUST cover each message of a stream as it is produced or consumed"
    check: sep-3371-stream-edited
  - text: "Wrappers MUST preserve incremental delivery; middleware MUST NOT need the whole stream buffered"
    check: sep-3371-stream-incremental
  - text: "Wrappers MUST preserve message order"
    check: sep-3371-stream-order
  - text: "Wrappers MUST preserve flow control"
    check: sep-3371-stream-flow-control
    tests:
      - crates/mcp-extend/tests/it/streams.rs::a_long_stream_through_small_buffers_is_whole_and_in_order
      - crates/mcp-extend/tests/it/streams.rs::a_stuck_consumer_loses_its_own_call_and_no_other
  - text: "Wrappers MUST preserve cancellation"
    check: sep-3371-stream-cancellation
  - text: "Wrappers MUST preserve errors, which return through the layers from the inside out"
    check: sep-3371-middleware-error-outward
  - text: "Wrappers MUST preserve cleanup"
    check: sep-3371-stream-cleanup-on-cancel
  - text: "Applications MUST be able to order middleware explicitly, also between one extension's layers, with none installed twice"
    check: sep-3371-middleware-order
  - text: "Results return through the layers in the opposite order"
    check: sep-3371-middleware-result-order
  - text: "Applications and extensions MUST be able to read the order before any message"
    excluded: "Happens before any message."
    tests:
      - crates/mcp-extend/tests/it/registration.rs::registrations_can_be_read_before_any_message
      - crates/mcp-extend/tests/it/ordering.rs::calls_follow_the_reported_order_on_both_chains
  - text: "Dependencies do not determine order, and sending and receiving may have separate orders"
    check: sep-3371-middleware-order
  - text: "MUST document how registering decides the order, and where middleware sits relative to parsing, validation, dispatch and serialization"
    excluded: "Documentation."
    docs: [docs/reference.md]
  - text: "Changes to request-local state MUST NOT leak into independent calls"
    check: sep-3371-middleware-isolation

  # Packaging and publishing
  - text: "SHOULD give a minimal example of packaging an extension, declaring SDK compatibility and enabling it"
    excluded: "Documentation."
    docs: [examples/search, examples/audit, examples/catalog]
  - text: "SHOULD document package names for the MCP organisation's extensions, and agree publishing access with its Infrastructure Working Group"
    excluded: "Governance of the official SDKs. mcp-extend is not one."
  - text: "MUST support third-party extensions without organisation-managed namespaces or publishing access"
    check: sep-3371-capability-declared

  # Backward compatibility, and the baseline scenarios
  - text: "An extension that is not enabled adds no method"
    check: sep-3371-off-no-method
  - text: "An extension that is not enabled adds no advertisement"
    check: sep-3371-off-no-declaration
  - text: "Middleware works without any extension"
    check: sep-3371-standalone-middleware
  - text: "With neither extensions nor middleware, core calls are unchanged"
    check: sep-3371-plain-core-call
  - text: "With neither extensions nor middleware, core progress and cancellation are unchanged"
    check: sep-3371-plain-core-stream

  # Security
  - text: "MUST keep protocol validation and authorization checks; middleware does not replace transport authentication"
    excluded: "The official suite covers the checks themselves. That no layer can skip them depends on the SDK's structure."
    tests:
      - crates/mcp-extend/tests/it/http_server.rs::host_and_origin_are_checked
      - crates/mcp-extend/tests/it/contracts.rs::routing_headers_are_written_after_the_chain_and_checked
      - crates/mcp-extend/tests/it/sessions.rs::a_session_belongs_to_its_caller_until_it_is_deleted
      - crates/mcp-extend/tests/it/middleware.rs::a_layer_cannot_break_the_keys_that_the_protocol_requires
  - text: "Extensions SHOULD keep credentials out of _meta"
    excluded: "Advice to extension authors, not behaviour of an SDK."
    docs: [docs/reference.md]

  # What the proposal's later revision adds
  - text: "An extension's layers keep its declared order, and no extension can remove or reorder another's or the application's"
    excluded: "Happens before any message."
    tests:
      - crates/mcp-extend/tests/it/ordering.rs::layers_stand_where_they_were_added
      - crates/mcp-extend/tests/it/ordering.rs::bad_orders_are_refused
  - text: "The order is deterministic, and ties are documented"
    excluded: "Happens before any message."
    tests:
      - crates/mcp-extend/tests/it/ordering.rs::outermost_and_innermost_ties_go_by_registration
    docs: [docs/reference.md]
  - text: "A dependency may be a predicate, whose description the error quotes"
    excluded: "Happens before any message."
    tests:
      - crates/mcp-extend/tests/it/dependencies.rs::a_predicate_is_quoted
  - text: "An extension's handlers and middleware never run while its dependencies are unmet"
    excluded: "Happens before any message."
    tests:
      - crates/mcp-extend/tests/it/dependencies.rs::an_extension_is_never_on_where_its_dependency_is_off
  - text: "Sending middleware sees the outgoing message and all that comes back for it, intermediate results included"
    check: sep-3371-input-required-result
    tests:
      - crates/mcp-extend/tests/it/input.rs::one_handler_asks_in_both_eras_and_each_round_passes_the_chains
  - text: "Middleware ends through the language's own cleanup, and is never detached"
    check: sep-3371-stream-cleanup-on-cancel
  - text: "Portable extensions define their own notifications, avoid reserved error codes and put extra data in _meta"
    excluded: "Advice to extension authors, not behaviour of an SDK."
    docs: [docs/reference.md]
