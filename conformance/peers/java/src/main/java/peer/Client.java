package peer;

import io.modelcontextprotocol.client.transport.ServerParameters;
import java.util.List;

/** A client on the Java SDK, which has one API for 2026-07-28 and another for earlier versions. */
public final class Client {
  private Client() {}

  /** Takes a protocol version, then a URL or a server's command. */
  public static void main(String[] arguments) {
    // The SDK's threads would keep the process alive, so both ways out are explicit.
    Thread.currentThread()
        .setUncaughtExceptionHandler(
            (thread, error) -> {
              error.printStackTrace();
              System.exit(1);
            });
    String url = arguments[1].startsWith("http://") ? arguments[1] : null;
    var command =
        ServerParameters.builder(arguments[1])
            .args(List.of(arguments).subList(2, arguments.length))
            .build();
    if (arguments[0].equals(Contract.STATELESS)) {
      StatelessClient.check(url, command);
    } else {
      HandshakeClient.check(arguments[0], url, command);
    }
    System.exit(0);
  }
}
