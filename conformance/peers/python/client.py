"""A client on the Python SDK."""

import asyncio
import sys
from typing import Any

from mcp import Client, MCPError, Method, StdioServerParameters, stdio_client
from mcp.client import ClientRequestContext
from mcp_types import ElicitRequestParams, ElicitResult, TextContent

from contract import EXTENSION, SHOUT, TRACE, Text

META: Any = {TRACE: {"spans": [1, 2.5, "世界"], "parent": None}}


async def answer(
    context: ClientRequestContext, params: ElicitRequestParams
) -> ElicitResult:
    return ElicitResult(action="accept", content={"name": "Zoë"})


async def check(client: Client) -> None:
    assert (client.server_capabilities.extensions or {})[EXTENSION] == {}
    assert "welcome" in [tool.name for tool in (await client.list_tools()).tools]

    shouted = await client.request(SHOUT, Text(text="héllo", _meta=META))
    assert (shouted.text, shouted.meta[TRACE]) == ("HÉLLO", META[TRACE]), shouted

    updates: list[float] = []

    async def record(progress: float, total: float | None, message: str | None) -> None:
        updates.append(progress)

    greeted = await client.call_tool("welcome", progress_callback=record, meta=META)
    assert greeted.content == [TextContent(text="Hello, Zoë!")], greeted
    assert (greeted.meta or {})[TRACE] == META[TRACE], greeted
    assert 1 in updates, updates

    try:
        await client.request(Method("com.example/unknown", Text, Text), Text(text=""))
    except MCPError as error:
        assert error.code == -32601, error
    else:
        raise AssertionError("an unknown method succeeded")


async def main(version: str, target: str, *args: str) -> None:
    command = StdioServerParameters(command=target, args=list(args))
    async with Client(
        target if target.startswith("http://") else stdio_client(command),
        mode="auto" if version == "2026-07-28" else "legacy",
        elicitation_callback=answer,
    ) as client:
        assert client.protocol_version == version, client.protocol_version
        await check(client)


asyncio.run(main(*sys.argv[1:]))
