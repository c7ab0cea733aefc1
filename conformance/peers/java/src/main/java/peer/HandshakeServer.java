package peer;

import io.modelcontextprotocol.server.McpAsyncServerExchange;
import io.modelcontextprotocol.server.McpRequestHandler;
import io.modelcontextprotocol.server.transport.HttpServletStreamableServerTransportProvider;
import io.modelcontextprotocol.server.transport.StdioServerTransportProvider;
import io.modelcontextprotocol.spec.DefaultMcpStreamableServerSessionFactory;
import io.modelcontextprotocol.spec.McpSchema;
import io.modelcontextprotocol.spec.McpServerSession;
import jakarta.servlet.Servlet;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import reactor.core.publisher.Mono;

/**
 * The server for 2025-11-25 and earlier. It uses sessions, since `McpServer` takes no custom
 * methods.
 */
final class HandshakeServer {
  private static final Duration TIMEOUT = Duration.ofMinutes(1);
  private static final McpSchema.Tool TOOL =
      McpSchema.Tool.builder("welcome", Contract.NO_ARGUMENTS).build();
  private static final Map<String, McpRequestHandler<?>> HANDLERS =
      Map.of(
          "tools/list",
          (exchange, params) -> Mono.just(McpSchema.ListToolsResult.builder(List.of(TOOL)).build()),
          "tools/call",
          (exchange, params) -> welcome(exchange, params).cast(Object.class),
          Contract.SHOUT,
          (exchange, params) -> Mono.just(shout(params)));

  private HandshakeServer() {}

  static Servlet servlet() {
    var servlet = HttpServletStreamableServerTransportProvider.builder().build();
    servlet.setSessionFactory(
        new DefaultMcpStreamableServerSessionFactory(
            TIMEOUT, HandshakeServer::initialize, HANDLERS, Map.of(), id -> Mono.empty(), null));
    return servlet;
  }

  static void serveStdio() {
    // The transport's threads would keep the process alive after the end of its input.
    new StdioServerTransportProvider(Contract.JSON)
        .setSessionFactory(
            transport ->
                new McpServerSession(
                    "stdio",
                    TIMEOUT,
                    transport,
                    HandshakeServer::initialize,
                    HANDLERS,
                    Map.of(),
                    () -> Mono.fromRunnable(() -> System.exit(0))));
  }

  private static Mono<McpSchema.InitializeResult> initialize(McpSchema.InitializeRequest request) {
    var capabilities =
        McpSchema.ServerCapabilities.builder()
            .tools(false)
            .extensions(Map.of(Contract.EXTENSION, Map.of()))
            .build();
    // Like the SDK's own server, it offers its newest version to a client that asks for a later
    // one.
    String version =
        request.protocolVersion().compareTo(Contract.STATELESS) < 0
            ? request.protocolVersion()
            : "2025-11-25";
    var info = McpSchema.Implementation.builder("java-peer", "1").build();
    return Mono.just(McpSchema.InitializeResult.builder(version, capabilities, info).build());
  }

  private static Contract.Text shout(Object params) {
    var text = Contract.JSON.convertValue(params, Contract.Text.class);
    return new Contract.Text(text.text().toUpperCase(Locale.ROOT), Contract.traceOf(text.meta()));
  }

  private static Mono<McpSchema.CallToolResult> welcome(
      McpAsyncServerExchange exchange, Object params) {
    var request = Contract.JSON.convertValue(params, McpSchema.CallToolRequest.class);
    return exchange
        .progressNotification(
            McpSchema.ProgressNotification.builder(request.progressToken(), 1).total(1.0).build())
        .then(
            exchange.createElicitation(
                McpSchema.ElicitFormRequest.builder("Who is there?", Contract.PERSON).build()))
        .map(
            answer ->
                McpSchema.CallToolResult.builder()
                    .addTextContent("Hello, " + answer.content().get("name") + "!")
                    .meta(Contract.traceOf(request.meta()))
                    .build());
  }
}
