"""The official MCP client plays an episode, whose id it prints.

Usage: http URL, for an agent's account. Or: stdio NAMESPACE COMMAND..., for an operator's, with a live namespace
that holds the Deployment `web`.
"""

import asyncio
import json
import os
import sys
import uuid
from typing import Any

from mcp import ClientSession, McpError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from repair import SCENARIO, SEED, assert_keeps_the_secret, broken_deployment, more_memory


async def call(session: ClientSession, tool: str, /, **arguments: Any) -> dict[str, Any]:
    result = await session.call_tool(tool, arguments)
    assert not result.isError and result.content and result.structuredContent, result
    return result.structuredContent


async def is_refused(session: ClientSession, words: str, tool: str, /, **arguments: Any) -> None:
    result = await session.call_tool(tool, arguments)
    assert result.isError and words in result.content[0].text, result


async def play(session: ClientSession) -> None:
    assert (await session.initialize()).serverInfo.name == "breakfix"
    hints = {tool.name: tool.annotations for tool in (await session.list_tools()).tools}
    reading = {name for name, hint in hints.items() if hint.readOnlyHint}
    destructive = {name for name, hint in hints.items() if hint.destructiveHint}
    assert reading >= {"observe", "describe", "logs", "health"} and not reading & destructive
    assert destructive >= {"patch", "delete", "drain_node", "inject_fault", "end_episode"}
    try:
        raise AssertionError(await session.call_tool("rest", {}))
    except McpError as error:
        assert 'did you mean "reset"' in str(error)

    keyed = {"scenario": SCENARIO, "seed": SEED, "idempotency_key": str(uuid.uuid4())}
    started = await call(session, "reset", **keyed)
    episode = started["episode"]
    assert (await call(session, "reset", **keyed))["episode"] == episode
    await is_refused(session, "give the id", "observe")
    await is_refused(session, "replicas", "scale", episode=episode, deployment="api")
    await is_refused(session, "no dry runs", "rollout_restart", episode=episode, deployment="api", dry_run=True)
    await is_refused(session, "there are: ", "describe", episode=episode, resource_type="deploy", name="nothing")
    seen = await call(session, "observe", episode=episode, format="json")
    assert seen["observation"]["step"] == 1
    last = await call(session, "patch", episode=episode, **more_memory(broken_deployment(started["text"])))
    if not last["done"]:
        last = await call(session, "submit", episode=episode)
    assert last["result"]["outcome"] == "resolved", last
    assert_keeps_the_secret(started, seen, last, await call(session, "get_episode", episode=episode))
    print(json.dumps({"played": episode}))


async def work_live(session: ClientSession, namespace: str) -> None:
    async def wanted() -> int:
        seen = await call(session, "observe", namespace=namespace, format="json")
        return seen["observation"]["deployments"][0]["desired_replicas"]

    scale = {"namespace": namespace, "deployment": "web", "replicas": 2}
    slow = {"type": "bandwidth", "target": {"kind": "Deployment", "name": "web"}, "bandwidth": {"rate": "1M"}}
    assert (await call(session, "inject_fault", namespace=namespace, dryRun=True, **slow))["type"] == "bandwidth"
    await is_refused(session, 'did you mean "dry_run"', "scale", **scale, dryrun=True)
    assert (await call(session, "scale", **scale, dry_run=True))["dry_run"] and await wanted() == 1
    assert (await call(session, "scale", **scale))["changed"] and await wanted() == 2
    assert (await call(session, "health", namespace=namespace))["workloads"][0]["name"] == "web"
    assert "deployment/web" in (await call(session, "observe", namespace=namespace))["text"]
    fault = {"type": "patch", "target": {"kind": "Deployment", "name": "web"}, "patch": {"spec": {"replicas": 1}}}
    await call(session, "inject_fault", namespace=namespace, name="by-mcp", **fault)
    await call(session, "abort_fault", namespace=namespace, name="by-mcp")
    assert [fault["name"] for fault in (await call(session, "list_faults", namespace=namespace))["items"]] == ["by-mcp"]


async def main(transport: str, place: str, *command: str) -> None:
    if transport == "http":
        async with streamable_http_client(f"{place}/mcp") as (read, write, _), ClientSession(read, write) as session:
            await play(session)
            await is_refused(session, "may not", "health", namespace="kube-system")
    else:
        server = StdioServerParameters(command=command[0], args=list(command[1:]), env=dict(os.environ))
        async with stdio_client(server) as (read, write), ClientSession(read, write) as session:
            await play(session)
            await work_live(session, place)


asyncio.run(asyncio.wait_for(main(*sys.argv[1:]), 280))
