package peer;

import jakarta.servlet.Servlet;
import java.util.List;
import org.apache.catalina.LifecycleException;
import org.apache.catalina.startup.Tomcat;

/** A server on the Java SDK, which has one API for 2026-07-28 and another for earlier versions. */
public final class Server {
  private Server() {}

  /** Takes `--stateless` for 2026-07-28, and `--http`. */
  public static void main(String[] arguments) throws LifecycleException {
    boolean stateless = List.of(arguments).contains("--stateless");
    if (List.of(arguments).contains("--http")) {
      serve(stateless ? StatelessServer.servlet() : HandshakeServer.servlet());
    } else if (stateless) {
      StatelessServer.serveStdio();
    } else {
      HandshakeServer.serveStdio();
    }
  }

  private static void serve(Servlet servlet) throws LifecycleException {
    var tomcat = new Tomcat();
    tomcat.setBaseDir("target/tomcat");
    tomcat.setSilent(true);
    tomcat.setPort(0);
    tomcat.getConnector().setProperty("address", "127.0.0.1");
    var context = tomcat.addContext("", null);
    Tomcat.addServlet(context, "mcp", servlet).setAsyncSupported(true);
    context.addServletMapping("/mcp", "mcp");
    tomcat.start();
    System.out.println("http://127.0.0.1:" + tomcat.getConnector().getLocalPort() + "/mcp");
    tomcat.getServer().await();
  }
}
