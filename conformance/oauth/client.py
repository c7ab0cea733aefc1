"""A client on the Python SDK. README.md says what it does, and gives its arguments."""

import asyncio
import sys

import httpx2
from mcp import Client
from mcp.client.oauth import BrowserAuth


async def browse(url: str) -> None:
    """Go from the SDK's listener to the provider, sign in, and come back."""
    async with httpx2.AsyncClient(timeout=60) as http:
        start = (await http.get(url)).headers["location"]
        back = await http.post(httpx2.URL(start).join("/browse"), content=start)
        await http.get(back.raise_for_status().text)


async def main(
    name: str, version: str, url: str, basic: str, guarded: str, lifetime: str
) -> None:
    async with asyncio.TaskGroup() as browser:

        async def open_url(url: str) -> None:
            browser.create_task(browse(url))

        async with Client(
            url,
            auth=BrowserAuth(name, open_url=open_url),
            mode="auto" if version == "2026-07-28" else "legacy",
        ) as client:

            async def call(tool: str) -> None:
                result = await client.call_tool(tool)
                assert result.content and not result.is_error, result

            assert client.protocol_version == version, client.protocol_version
            assert guarded in [tool.name for tool in (await client.list_tools()).tools]
            await call(basic)
            await call(guarded)
            await asyncio.sleep(int(lifetime) + 1)
            await call(guarded)
            await call(basic)


asyncio.run(main(*sys.argv[1:]))
