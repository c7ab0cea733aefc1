"""The `echo` tool on the Python SDK: `echo.py <stdio | http HOST:PORT>`."""

import sys

import uvicorn
import uvloop
from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel


class Position(BaseModel):
    x: float
    y: float


class Record(BaseModel):
    id: int
    name: str
    tags: list[str]
    pos: Position
    ok: bool


server = MCPServer("echo", log_level="WARNING")


# Async, because the SDK would hand a plain function to a thread.
@server.tool(structured_output=False)
async def echo(text: str, data: list[Record] | None = None) -> str:
    """Sends the text back."""
    return text if data is None else f"{text}:{len(data)}"


match sys.argv[1:]:
    case ["stdio"]:
        uvloop.run(server.run_stdio_async())
    case ["http", address]:
        host, port = address.rsplit(":", 1)
        app = server.streamable_http_app(json_response=True, stateless_http=True)
        uvicorn.run(app, host=host, port=int(port), log_level="warning")
    case _:
        sys.exit(__doc__)
