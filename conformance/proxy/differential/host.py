"""A host with roots, sampling and elicitation, on the Python SDK. See README.md."""

import asyncio
import json
import sys

import mcp_types as types
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.sse import sse_client


async def main(root: str, calls: str, target: str, *args: str) -> None:
    async def roots(context: object) -> types.ListRootsResult:
        return types.ListRootsResult.model_validate({"roots": [{"uri": root}]})

    async def sample(context: object, params: object) -> types.CreateMessageResult:
        text = types.TextContent(text="Sampled")
        return types.CreateMessageResult(role="assistant", model="none", content=text)

    async def elicit(context: object, params: object) -> types.ElicitResult:
        return types.ElicitResult(action="accept", content={"name": "Zoë"})

    async def ignore(progress: float, total: float | None, message: str | None) -> None:
        pass

    async def proceed(step: str) -> None:
        print(step, flush=True)
        await asyncio.to_thread(sys.stdin.readline)

    command = stdio_client(StdioServerParameters(command=target, args=list(args)))
    url = sse_client(target) if target.endswith("/sse") else target
    async with Client(
        url if target.startswith("http://") else command,
        list_roots_callback=roots,
        sampling_callback=sample,
        elicitation_callback=elicit,
    ) as client:
        await client.list_tools()
        if client.server_capabilities.prompts:
            await client.list_prompts()
        if client.server_capabilities.resources:
            await client.list_resources()
        await proceed("listed")
        for call in json.loads(calls):
            try:
                await client.call_tool(**call, progress_callback=ignore)
            except MCPError as error:
                print(error, file=sys.stderr)
        await proceed("called")


asyncio.run(main(*sys.argv[1:]))
