package peer;

import static peer.Contract.expect;

import io.modelcontextprotocol.client.transport.HttpClientStreamableHttpTransport;
import io.modelcontextprotocol.client.transport.ServerParameters;
import io.modelcontextprotocol.client.transport.StdioClientTransport;
import io.modelcontextprotocol.json.TypeRef;
import io.modelcontextprotocol.spec.McpClientSession;
import io.modelcontextprotocol.spec.McpClientTransport;
import io.modelcontextprotocol.spec.McpError;
import io.modelcontextprotocol.spec.McpSchema;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import reactor.core.publisher.Mono;

/**
 * The client for 2025-11-25 and earlier. It uses a session, since `McpClient` takes no custom
 * methods.
 */
final class HandshakeClient {
  private HandshakeClient() {}

  static void check(String version, String url, ServerParameters command) {
    McpClientTransport transport =
        url == null
            ? new StdioClientTransport(command, Contract.JSON)
            : HttpClientStreamableHttpTransport.builder(url).build();
    var progress = new CompletableFuture<Double>();
    var accepted =
        McpSchema.ElicitResult.builder(McpSchema.ElicitResult.Action.ACCEPT)
            .content(Map.of("name", "Zoë"))
            .build();
    var session =
        new McpClientSession(
            Duration.ofMinutes(1),
            transport,
            Map.of("elicitation/create", params -> Mono.just(accepted)),
            Map.of(
                "notifications/progress",
                params ->
                    Mono.fromRunnable(
                        () ->
                            progress.complete(
                                Contract.JSON
                                    .convertValue(params, McpSchema.ProgressNotification.class)
                                    .progress()))),
            Function.identity());

    var capabilities = McpSchema.ClientCapabilities.builder().elicitation().build();
    var request =
        McpSchema.InitializeRequest.builder(
                version, capabilities, McpSchema.Implementation.builder("java-peer", "1").build())
            .build();
    var server =
        session
            .sendRequest("initialize", request, new TypeRef<McpSchema.InitializeResult>() {})
            .block();
    session.sendNotification("notifications/initialized", null).block();
    expect("the protocol version", server.protocolVersion(), version);
    expect("the extension", server.capabilities().extensions().get(Contract.EXTENSION), Map.of());
    var tools =
        session
            .sendRequest("tools/list", Map.of(), new TypeRef<McpSchema.ListToolsResult>() {})
            .block()
            .tools();
    expect(
        "whether welcome is listed",
        tools.stream().anyMatch(tool -> tool.name().equals("welcome")),
        true);

    var text = new Contract.Text("héllo", Contract.META);
    var shouted =
        session.sendRequest(Contract.SHOUT, text, new TypeRef<Contract.Text>() {}).block();
    expect("the shout", shouted.text(), "HÉLLO");
    expect("the trace of the shout", Contract.traceOf(shouted.meta()), Contract.META);

    var meta = new HashMap<>(Contract.META);
    meta.put("progressToken", "welcome");
    var call = new McpSchema.CallToolRequest("welcome", Map.of(), meta);
    var greeted =
        session.sendRequest("tools/call", call, new TypeRef<McpSchema.CallToolResult>() {}).block();
    expect(
        "the greeting", ((McpSchema.TextContent) greeted.content().get(0)).text(), "Hello, Zoë!");
    expect("the trace of the greeting", Contract.traceOf(greeted.meta()), Contract.META);
    expect("the progress", progress.join(), 1.0);

    Object code =
        session
            .sendRequest(Contract.UNKNOWN, text, new TypeRef<Object>() {})
            .onErrorResume(McpError.class, error -> Mono.just(error.getJsonRpcError().code()))
            .block();
    expect("the code of an unknown method", code, -32601);
    transport.closeGracefully().block();
  }
}
