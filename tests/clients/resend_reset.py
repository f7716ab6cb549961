"""A stock client sends a slow reset until it is answered. Usage: openenv|mcp URL OPTIONS. Prints the episode's id."""

import asyncio
import json
import sys

way, url, options = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])


async def over_openenv() -> str:
    from openenv.core.generic_client import GenericEnvClient

    while True:
        async with GenericEnvClient(url, connect_timeout_s=60) as env:
            while True:
                try:
                    return (await env.reset(**options)).metadata["id"]
                except RuntimeError as error:
                    # Other tests may hold every place, and that closes the socket.
                    if "CAPACITY_REACHED" in str(error):
                        break
                    assert "STILL_PREPARING" in str(error), error
        await asyncio.sleep(2)


async def over_mcp() -> str:
    from mcp import ClientSession
    from mcp.client.streamable_http import streamable_http_client

    async with streamable_http_client(f"{url}/mcp") as (read, write, _), ClientSession(read, write) as session:
        await session.initialize()
        while (result := await session.call_tool("reset", options)).isError:
            assert "harness error" not in result.content[0].text, result
            await asyncio.sleep(2)
        return result.structuredContent["episode"]


print(json.dumps(asyncio.run(asyncio.wait_for(over_openenv() if way == "openenv" else over_mcp(), 280))))
