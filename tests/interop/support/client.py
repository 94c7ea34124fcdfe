"""Lists a server's tools and calls one with the official Python client, then prints what it saw as JSON.

Usage: TOWLINE_TOKEN=KEY client.py URL (legacy | auto) TOOL ARGUMENTS
"""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def main(url: str, mode: str, tool: str, arguments: str) -> None:
    headers = {"Authorization": f"Bearer {os.environ['TOWLINE_TOKEN']}"}
    async with (
        # Without trust_env=False, a proxy named in the environment would get the loopback requests too.
        httpx2.AsyncClient(headers=headers, timeout=30, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        listing = await client.list_tools()
        result = await client.call_tool(tool, json.loads(arguments))
        seen = {
            "revision": client.protocol_version,
            "tools": [listed.name for listed in listing.tools],
            "result": result.model_dump(mode="json", include={"is_error", "content"}, exclude_none=True),
        }
    print(json.dumps(seen))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
