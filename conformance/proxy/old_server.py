"""A server on an SDK that predates Tasks and 2026-07-28. It knows nothing of the proxy.

It serves standard input, or with `--http` or `--sse` a loopback port, whose URL it prints.
"""

import socket
import sys

import anyio
import uvicorn
from mcp.server.fastmcp import Context, FastMCP
from mcp.types import SamplingMessage, TextContent
from pydantic import BaseModel
from starlette.applications import Starlette

server = FastMCP("old", log_level="ERROR")


class Person(BaseModel):
    name: str


@server.tool()
async def report(pages: int) -> str:
    """Builds a report, slowly."""
    await anyio.sleep(0.5)
    return f"{pages} pages"


@server.tool()
async def interview(ctx: Context) -> str:  # type: ignore[type-arg]
    """Asks the host for all that a server can ask for."""
    await ctx.report_progress(1, 2)
    await ctx.warning("asking")
    roots = await ctx.session.list_roots()
    prompt = SamplingMessage(role="user", content=TextContent(type="text", text="Hi"))
    sample = await ctx.session.create_message([prompt], max_tokens=5)
    person = await ctx.elicit("Who is there?", Person)
    await ctx.report_progress(2, 2)
    return f"{len(roots.roots)} root, model {sample.model}, {person.action}"


def serve(app: Starlette, path: str) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}{path}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


if "--http" in sys.argv:
    serve(server.streamable_http_app(), "/mcp/")
elif "--sse" in sys.argv:
    serve(server.sse_app(), "/sse")
else:
    server.run()
