package peer;

import static peer.Contract.expect;

import io.modelcontextprotocol.client.transport.ServerParameters;
import io.modelcontextprotocol.modern.JsonRpc.JSONRPCRequest;
import io.modelcontextprotocol.modern.JsonRpc.JSONRPCResponse;
import io.modelcontextprotocol.modern.McpSchema;
import io.modelcontextprotocol.modern.client.McpClient;
import io.modelcontextprotocol.modern.client.transport.HttpClientMcpTransport;
import io.modelcontextprotocol.modern.client.transport.McpClientTransport;
import io.modelcontextprotocol.modern.client.transport.McpTransportRequest;
import io.modelcontextprotocol.modern.client.transport.StdioMcpClientTransport;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import reactor.core.publisher.Mono;

/** The client for 2026-07-28. */
final class StatelessClient {
  private StatelessClient() {}

  static void check(String url, ServerParameters command) {
    McpClientTransport transport =
        url == null
            ? StdioMcpClientTransport.builder(command).start()
            : HttpClientMcpTransport.builder(url).build();
    var progress = new CopyOnWriteArrayList<Double>();
    var client =
        McpClient.async(transport)
            .formElicitation(
                question -> Mono.just(McpSchema.ElicitResult.accept(Map.of("name", "Zoë"))))
            .progress(update -> Mono.fromRunnable(() -> progress.add(update.progress())))
            .build();
    expect(
        "the extension",
        client.discover().block().capabilities().extensions().get(Contract.EXTENSION),
        Map.of());
    var tools = client.listTools().list().block().tools();
    expect(
        "whether welcome is listed",
        tools.stream().anyMatch(tool -> tool.name().equals("welcome")),
        true);

    var shouted =
        Contract.JSON.convertValue(send(transport, Contract.SHOUT).result(), Contract.Text.class);
    expect("the shout", shouted.text(), "HÉLLO");
    expect("the trace of the shout", Contract.traceOf(shouted.meta()), Contract.META);

    var greeted = client.tool("welcome").meta(Contract.META).call().block();
    expect(
        "the greeting", ((McpSchema.TextContent) greeted.content().get(0)).text(), "Hello, Zoë!");
    expect("the trace of the greeting", Contract.traceOf(greeted.meta()), Contract.META);
    expect("whether progress came", progress.contains(1.0), true);
    expect(
        "the code of an unknown method", send(transport, Contract.UNKNOWN).error().code(), -32601);
  }

  /** The client has no custom requests, but its transport takes any complete request. */
  private static JSONRPCResponse send(McpClientTransport transport, String method) {
    var meta = new HashMap<>(Contract.META);
    meta.put("io.modelcontextprotocol/protocolVersion", Contract.STATELESS);
    meta.put("io.modelcontextprotocol/clientCapabilities", Map.of());
    var request = new JSONRPCRequest(method, method, new Contract.Text("héllo", meta));
    return transport
        .exchange(McpTransportRequest.builder(request, Contract.STATELESS).build())
        .ofType(JSONRPCResponse.class)
        .blockFirst();
  }
}
