"""A server on the Python SDK that wants the key in its first argument."""

import socket
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

server = MCPServer("keyed", log_level="WARNING")


@server.tool()
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


app = server.streamable_http_app()


async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "http" and Headers(scope=scope).get("x-key") != sys.argv[1]:
        await Response(status_code=401)(scope, receive, send)
    else:
        await app(scope, receive, send)


listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
uvicorn.Server(uvicorn.Config(guarded, log_level="warning")).run([listener])
