package peer;

import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.annotation.JsonProperty;
import io.modelcontextprotocol.json.McpJsonDefaults;
import io.modelcontextprotocol.json.McpJsonMapper;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** What the servers and the clients on the Java SDK share. See conformance/peers/README.md. */
final class Contract {
  static final McpJsonMapper JSON = McpJsonDefaults.getMapper();
  static final String STATELESS = "2026-07-28";
  static final String EXTENSION = "com.example/peers";
  static final String SHOUT = "com.example/shout";
  static final String UNKNOWN = "com.example/unknown";
  static final String TRACE = "com.example/trace";
  static final Map<String, Object> NO_ARGUMENTS = Map.of("type", "object");
  static final Map<String, Object> PERSON =
      Map.of("type", "object", "properties", Map.of("name", Map.of("type", "string")));
  static final Map<String, Object> META =
      Map.of(TRACE, List.of(1, 2.5, "世界", Collections.singletonMap("parent", null)));

  private Contract() {}

  @JsonIgnoreProperties(ignoreUnknown = true)
  record Text(String text, @JsonProperty("_meta") Map<String, Object> meta) {}

  /** The `_meta` of the result of a request with `meta`. */
  static Map<String, Object> traceOf(Map<String, Object> meta) {
    return Map.of(TRACE, meta.get(TRACE));
  }

  static void expect(String what, Object observed, Object expected) {
    if (!Objects.equals(observed, expected)) {
      throw new AssertionError(what + " is " + observed + ", not " + expected);
    }
  }
}
