"""Shows one trace across a client, the proxy and a server, each with its own OTLP exporter.

`traced.py MCP_EXTEND CONFIG` is the receiver and the client; `traced.py --serve` is the server.
"""

import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from typing import Any

import anyio
from mcp import ClientSession, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.server.fastmcp import Context, FastMCP
from opentelemetry import propagate
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
)
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.trace import Tracer

received: list[tuple[str, Span]] = []


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
            attributes = {it.key: it.value for it in batch.resource.attributes}
            service = attributes["service.name"].string_value
            for scope in batch.scope_spans:
                received.extend((service, span) for span in scope.spans)
        self.send_response(200)
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass


def tracer(service: str) -> Tracer:
    provider = TracerProvider(resource=Resource({"service.name": service}))
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
    return provider.get_tracer(service)


def serve() -> None:
    server, spans = FastMCP("traced", log_level="WARNING"), tracer("server")

    @server.tool()
    def greet(ctx: Context) -> str:  # type: ignore[type-arg]
        meta = ctx.request_context.meta
        parent = propagate.extract(meta.model_dump() if meta else {})
        with spans.start_as_current_span("greet", parent):
            return "hello"

    server.run()


async def call(command: str, config: str) -> None:
    args = ["proxy", "--config", config, "--", sys.executable, __file__, "--serve"]
    proxy = StdioServerParameters(command=command, args=args, env=dict(os.environ))
    async with stdio_client(proxy) as streams, ClientSession(*streams) as session:
        await session.initialize()
        with tracer("client").start_as_current_span("ask"):
            meta: dict[str, str] = {}
            propagate.inject(meta)
            params = {"name": "greet", "_meta": meta}
            request = {"method": "tools/call", "params": params}
            await session.send_request(
                types.ClientRequest.model_validate(request), types.CallToolResult
            )
        with anyio.fail_after(30):
            while len(lineage()) < 4:
                await anyio.sleep(0.1)


def lineage() -> list[tuple[str, str]]:
    """The server's span and its ancestors within its trace, outermost first."""
    by_id = {(span.trace_id, span.span_id): (name, span) for name, span in received}
    chain: list[tuple[str, str]] = []
    link = next((it for it in received if it[0] == "server"), None)
    while link:
        service, span = link
        chain.insert(0, (service, span.name))
        link = by_id.get((span.trace_id, span.parent_span_id))
    return chain


def check(command: str, config: str) -> None:
    receiver = HTTPServer(("127.0.0.1", 0), Receiver)
    Thread(target=receiver.serve_forever, daemon=True).start()
    os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = (
        f"http://127.0.0.1:{receiver.server_port}"
    )
    os.environ["OTEL_BSP_SCHEDULE_DELAY"] = "100"
    os.environ["NO_PROXY"] = "127.0.0.1"
    anyio.run(call, command, config)
    proxy = ("mcp-extend", "tools/call greet")
    assert lineage() == [("client", "ask"), proxy, proxy, ("server", "greet")], received
    print("one trace:", " > ".join(service for service, _ in lineage()))


if sys.argv[1] == "--serve":
    serve()
else:
    check(*sys.argv[1:])
