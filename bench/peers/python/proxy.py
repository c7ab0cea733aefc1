"""FastMCP's proxy, with no middleware, in front of one child process."""

import argparse

import uvloop
from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy
from fastmcp.utilities.logging import configure_logging


async def serve(address: str | None, command: list[str]) -> None:
    # A connected client is shared by all calls; any other is set up again for each.
    async with Client(StdioTransport(command[0], command[1:])) as upstream:
        proxy = create_proxy(upstream)
        if address is None:
            await proxy.run_stdio_async(show_banner=False, log_level="WARNING")
            return
        host, port = address.rsplit(":", 1)
        await proxy.run_http_async(
            show_banner=False,
            host=host,
            port=int(port),
            log_level="warning",
            json_response=True,
            stateless_http=True,
        )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--http", metavar="HOST:PORT")
parser.add_argument("command", nargs="+")
args = parser.parse_args()
configure_logging("WARNING")
uvloop.run(serve(args.http, args.command))
