package peer;

import com.fasterxml.jackson.annotation.JsonProperty;
import io.modelcontextprotocol.modern.McpSchema;
import io.modelcontextprotocol.modern.server.InputResponses;
import io.modelcontextprotocol.modern.server.McpAsyncResponse;
import io.modelcontextprotocol.modern.server.McpFeature;
import io.modelcontextprotocol.modern.server.McpRequestContext;
import io.modelcontextprotocol.modern.server.McpServer;
import io.modelcontextprotocol.modern.server.feature.McpAsyncTool;
import io.modelcontextprotocol.modern.server.feature.McpAsyncToolRepository;
import io.modelcontextprotocol.modern.server.feature.ToolsFeature;
import io.modelcontextprotocol.modern.server.feature.ToolsPage;
import io.modelcontextprotocol.modern.server.transport.HttpServletMcpTransport;
import io.modelcontextprotocol.modern.server.transport.StdioMcpTransport;
import jakarta.servlet.Servlet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import reactor.core.publisher.Mono;

/** The server for 2026-07-28. */
final class StatelessServer {
  private StatelessServer() {}

  static Servlet servlet() {
    return HttpServletMcpTransport.builder(build()).build();
  }

  static void serveStdio() {
    new StdioMcpTransport(build(), Contract.JSON).start().block();
  }

  private static McpServer build() {
    return McpServer.builder()
        .serverInfo(McpSchema.Implementation.builder("java-peer", "1").build())
        .feature(ToolsFeature.ofAsync(new Welcome()))
        .feature(new Shout())
        .build();
  }

  private record Shouted(
      String text, String resultType, @JsonProperty("_meta") Map<String, Object> meta)
      implements McpSchema.Result {}

  private static final class Shout implements McpFeature {
    @Override
    public Set<String> methods() {
      return Set.of(Contract.SHOUT);
    }

    @Override
    public void capabilities(McpSchema.ServerCapabilities.Builder builder) {
      builder.extension(Contract.EXTENSION, Map.of());
    }

    @Override
    public Mono<McpAsyncResponse<Shouted>> handle(McpRequestContext context, Object params) {
      String text =
          Contract.JSON.convertValue(params, Contract.Text.class).text().toUpperCase(Locale.ROOT);
      return Mono.just(
          McpAsyncResponse.result(new Shouted(text, "complete", Contract.traceOf(context.meta()))));
    }
  }

  private static final class Welcome implements McpAsyncToolRepository {
    private static final McpSchema.Tool TOOL =
        McpSchema.Tool.builder("welcome", Contract.NO_ARGUMENTS).build();

    @Override
    public Mono<ToolsPage> list(McpRequestContext context, String cursor) {
      return Mono.just(ToolsPage.of(List.of(TOOL)));
    }

    @Override
    public Mono<McpAsyncTool> find(McpRequestContext context, String name) {
      return Mono.just(
          McpAsyncTool.of(
              TOOL,
              (call, request) ->
                  Mono.just(
                      McpAsyncResponse.streaming(
                          notifier ->
                              notifier.progress(1, 1.0, null).thenReturn(greet(request))))));
    }

    private static McpSchema.CallToolOutcome greet(McpSchema.CallToolRequest request) {
      if (request.inputResponses() == null) {
        var question = new McpSchema.ElicitFormRequest("Who is there?", Contract.PERSON, null);
        return McpSchema.InputRequiredResult.builder().elicit("who", question).build();
      }
      var answer =
          InputResponses.get(
              request.inputResponses(), "who", McpSchema.ElicitResult.class, Contract.JSON);
      var greeting =
          McpSchema.TextContent.builder("Hello, " + answer.content().get("name") + "!").build();
      return McpSchema.CallToolResult.builder()
          .addContent(greeting)
          .meta(Contract.traceOf(request.meta()))
          .build();
    }
  }
}
