"""A server on an SDK that predates Tasks and 2026-07-28. It knows nothing of the proxy."""

import anyio
from mcp.server.fastmcp import FastMCP

server = FastMCP("old", log_level="WARNING")


@server.tool()
async def report(pages: int) -> str:
    """Builds a report, slowly."""
    await anyio.sleep(0.5)
    return f"{pages} pages"


server.run()
