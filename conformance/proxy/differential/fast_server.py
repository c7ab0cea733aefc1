"""A server on FastMCP. It serves standard input, or with `--http` a loopback port, whose URL it prints."""

import socket
import sys

import uvicorn
from fastmcp import Context, FastMCP

server = FastMCP("fast", instructions="Be quick.")


@server.tool
async def add(a: int, b: int, ctx: Context) -> int:
    await ctx.report_progress(1, 2, "adding")
    await ctx.warning("nearly there")
    return a + b


@server.resource("memo://today")
def today() -> str:
    return "Nothing yet"


@server.prompt
def review(code: str) -> str:
    return f"Review {code}"


if "--http" in sys.argv:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(server.http_app(), log_level="error")).run([listener])
else:
    server.run(show_banner=False, log_level="ERROR")
