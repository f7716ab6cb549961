"""MCP's 2.x client plays an episode without a handshake, and prints its id. Usage: URL, or else a command for stdio."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters
from repair import SCENARIO, broken_deployment, more_memory


async def main(first: str, *rest: str) -> None:
    server = StdioServerParameters(command=first, args=list(rest), env=dict(os.environ)) if rest else first
    async with Client(server) as client:
        assert client.protocol_version >= "2026-07-28", client.protocol_version
        assert {"reset", "exec"} < {tool.name for tool in (await client.list_tools()).tools}
        while (reset := await client.call_tool("reset", {"scenario": SCENARIO})).is_error:
            assert "again" in reset.content[0].text, reset
        episode = {"episode": reset.structured_content["episode"]}
        assert (await client.call_tool("scale", episode)).is_error
        repair = more_memory(broken_deployment(reset.structured_content["text"]))
        last = await client.call_tool("patch", episode | repair)
        while not last.structured_content["done"]:
            last = await client.call_tool("submit", episode)
        print(json.dumps(episode["episode"]))


asyncio.run(asyncio.wait_for(main(*sys.argv[1:]), 280))
