"""The Python SDK's client, behind the gateway that .ci/checks/gateway sets up."""

import asyncio
import os
import signal
import sys
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, MCPError
from mcp.client import ClientRequestContext
from mcp.client.streamable_http import streamable_http_client
from mcp_types import ElicitRequestParams, ElicitResult

questions: list[str] = []


async def answer(
    context: ClientRequestContext, params: ElicitRequestParams
) -> ElicitResult:
    questions.append(params.message)
    if "keep" in params.message:
        return ElicitResult(action="decline")
    return ElicitResult(action="accept", content={})


async def check(client: Client, work: Path, proxy: int) -> None:
    async def names() -> set[str]:
        return {tool.name for tool in (await client.list_tools()).tools}

    async def call(name: str, **arguments: Any) -> str:
        try:
            result = await client.call_tool(name, arguments)
        except MCPError:
            return "refused"
        assert not result.is_error, result
        return str(result.content)

    listed = await names()
    assert {"files_write_file", "memory_read_graph", "remote_add"} <= listed, listed
    assert not {"files_move_file", "git_git_log"} & listed, listed
    assert "42" in await call("remote_add", a=40, b=2)
    assert "trunk" in await call("git_git_status", repo_path=str(work / "srv"))
    assert await call("git_git_log", repo_path=str(work / "srv")) == "refused"

    note = work / "srv/notes/python.md"
    await call("files_write_file", path=str(note), content=client.protocol_version)
    assert note.read_text() == client.protocol_version
    outside = f"{work}/srv/notes/../outside.md"
    assert await call("files_write_file", path=outside, content="") == "refused"

    entities: list[dict[str, Any]] = [
        {"name": name, "entityType": "note", "observations": []}
        for name in ("keep", "drop")
    ]
    await call("memory_create_entities", entities=entities)
    assert await call("memory_delete_entities", entityNames=["keep"]) == "refused"
    await call("memory_delete_entities", entityNames=["drop"])
    graph = await call("memory_read_graph")
    assert len(questions) == 2 and "keep" in graph and "drop" not in graph, graph

    (work / "proxy.toml").write_text((work / "stricter.toml").read_text())
    os.kill(proxy, signal.SIGHUP)
    while "remote_add" in await names():
        await asyncio.sleep(0.1)
    assert await call("remote_add", a=1, b=1) == "refused"
    assert "keep" in await call("memory_read_graph")


async def main(version: str, url: str, work: str, proxy: str) -> None:
    headers = {"Authorization": f"Bearer {os.environ['ALICE_TOKEN']}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        Client(
            streamable_http_client(url, http_client=http),
            mode="auto" if version == "2026-07-28" else "legacy",
            elicitation_callback=answer,
        ) as client,
    ):
        assert client.protocol_version == version, client.protocol_version
        await check(client, Path(work), int(proxy))


asyncio.run(main(*sys.argv[1:]))
