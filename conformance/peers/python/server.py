"""A server on the Python SDK."""

import socket
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import uvicorn
from mcp.server import Extension, MethodBinding, ServerRequestContext
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp_types import CallToolResult, TextContent
from pydantic import BaseModel

from contract import EXTENSION, SHOUT, TRACE, Text


async def shout(ctx: ServerRequestContext[Any, Any], params: Text) -> Text:
    return Text(text=params.text.upper(), _meta={TRACE: params.meta[TRACE]})


class Peers(Extension):
    identifier = EXTENSION

    def methods(self) -> Sequence[MethodBinding]:
        return [SHOUT.server_binding(shout)]


class Person(BaseModel):
    name: str


async def ask_name(ctx: Context) -> Elicit[Person]:
    await ctx.report_progress(1, 1)
    return Elicit("Who is there?", Person)


server = MCPServer("python-peer", log_level="WARNING", extensions=[Peers()])


@server.tool()
async def welcome(
    person: Annotated[Person, Resolve(ask_name)], ctx: Context
) -> CallToolResult:
    meta = dict(ctx.request_context.meta or {})
    return CallToolResult(
        content=[TextContent(text=f"Hello, {person.name}!")], _meta={TRACE: meta[TRACE]}
    )


if "--http" in sys.argv:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    config = uvicorn.Config(server.streamable_http_app(), log_level="warning")
    uvicorn.Server(config).run([listener])
else:
    server.run()
