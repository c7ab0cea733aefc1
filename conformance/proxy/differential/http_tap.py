"""Stands before a server's URL, and appends each message in either direction to a log."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlsplit

from tap import record

HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding"}


@contextmanager
def http_tap(path: str, url: str) -> Iterator[str]:
    """Gives the URL to use in place of `url`."""
    target = urlsplit(url)

    class Relay(BaseHTTPRequestHandler):
        def relay(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            # HTTP+SSE takes no message at this path. A client learns so by trying.
            if body and self.path != "/sse":
                record(path, "client", body)
            server = HTTPConnection(target.netloc)
            with closing(server), suppress(OSError, HTTPException):
                headers = {k: v for k, v in self.headers.items() if k.lower() != "host"}
                server.request(self.command, self.path, body or None, headers)
                response = server.getresponse()
                self.send_response_only(response.status)
                for name, value in response.getheaders():
                    if name.lower() not in HOP_BY_HOP:
                        self.send_header(name, value)
                self.send_header("Connection", "close")
                self.end_headers()
                for line in response:
                    message = line.removeprefix(b"data:").strip()
                    if message.startswith(b"{"):
                        record(path, "server", message)
                    self.wfile.write(line)

        do_GET = do_POST = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as tap:
        Thread(target=tap.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{tap.server_port}{target.path}"
        finally:
            tap.shutdown()
