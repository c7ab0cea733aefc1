package bench;

import io.modelcontextprotocol.json.McpJsonDefaults;
import io.modelcontextprotocol.json.McpJsonMapper;
import io.modelcontextprotocol.json.schema.JsonSchemaValidator;
import io.modelcontextprotocol.modern.McpSchema;
import io.modelcontextprotocol.modern.server.McpAsyncResponse;
import io.modelcontextprotocol.modern.server.McpRequestContext;
import io.modelcontextprotocol.modern.server.McpServer;
import io.modelcontextprotocol.modern.server.feature.McpAsyncTool;
import io.modelcontextprotocol.modern.server.feature.McpAsyncToolRepository;
import io.modelcontextprotocol.modern.server.feature.ToolsFeature;
import io.modelcontextprotocol.modern.server.feature.ToolsPage;
import io.modelcontextprotocol.modern.server.transport.HttpServletMcpTransport;
import io.modelcontextprotocol.modern.server.transport.StdioMcpTransport;
import java.net.URI;
import java.util.List;
import java.util.Map;
import org.apache.catalina.LifecycleException;
import org.apache.catalina.startup.Tomcat;
import reactor.core.publisher.Mono;

/** The `echo` tool on the Java SDK. */
public final class Echo implements McpAsyncToolRepository {
  private static final McpJsonMapper JSON = McpJsonDefaults.getMapper();

  /** Decoding into the records below is the check on arguments, as in the Rust servers. */
  private static final JsonSchemaValidator NO_VALIDATION =
      (schema, value) -> JsonSchemaValidator.ValidationResponse.asValid(null);

  private static final McpAsyncTool TOOL =
      McpAsyncTool.of(
          McpSchema.Tool.builder("echo", Map.of("type", "object")).build(),
          (context, request) -> Mono.just(McpAsyncResponse.result(answer(request))));

  private record Position(double x, double y) {}

  private record Entry(long id, String name, List<String> tags, Position pos, boolean ok) {}

  private record Arguments(String text, List<Entry> data) {}

  private Echo() {}

  @Override
  public Mono<ToolsPage> list(McpRequestContext context, String cursor) {
    return Mono.just(ToolsPage.of(List.of(TOOL.definition())));
  }

  @Override
  public Mono<McpAsyncTool> find(McpRequestContext context, String name) {
    return name.equals("echo") ? Mono.just(TOOL) : Mono.empty();
  }

  private static McpSchema.CallToolOutcome answer(McpSchema.CallToolRequest request) {
    var args = JSON.convertValue(request.arguments(), Arguments.class);
    var text = args.data() == null ? args.text() : args.text() + ":" + args.data().size();
    var content = McpSchema.TextContent.builder(text).build();
    return McpSchema.CallToolResult.builder().addContent(content).build();
  }

  /** Takes `stdio` or `http HOST:PORT`. */
  public static void main(String[] args) throws LifecycleException {
    var tools =
        ToolsFeature.ofAsync(new Echo(), JSON, NO_VALIDATION, 0, McpSchema.CacheScope.PUBLIC);
    var info = McpSchema.Implementation.builder("echo", "1").build();
    var server = McpServer.builder().serverInfo(info).feature(tools).build();
    if (args.length == 1 && args[0].equals("stdio")) {
      new StdioMcpTransport(server, JSON).start().block();
    } else if (args.length == 2 && args[0].equals("http")) {
      serve(server, URI.create("http://" + args[1]));
    } else {
      System.err.println("usage: Echo <stdio | http HOST:PORT>");
      System.exit(2);
    }
  }

  private static void serve(McpServer server, URI address) throws LifecycleException {
    var tomcat = new Tomcat();
    tomcat.setSilent(true);
    tomcat.setPort(address.getPort());
    var connector = tomcat.getConnector();
    connector.setProperty("address", address.getHost());
    connector.setProperty("maxKeepAliveRequests", "-1");
    // The tool never blocks, and more threads would only starve the just-in-time compiler.
    var threads = String.valueOf(Runtime.getRuntime().availableProcessors());
    connector.setProperty("minSpareThreads", threads);
    connector.setProperty("maxThreads", threads);
    var context = tomcat.addContext("", null);
    var servlet = HttpServletMcpTransport.builder(server).build();
    Tomcat.addServlet(context, "mcp", servlet).setAsyncSupported(true);
    context.addServletMapping("/mcp", "mcp");
    tomcat.start();
    tomcat.getServer().await();
  }
}
