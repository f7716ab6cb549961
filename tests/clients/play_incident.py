"""Uses the tools of an incident over MCP, over OpenEnv and on the dashboard. Usage: URL. Prints the episodes' ids."""

import asyncio
import json
import sys
import uuid

from browser import page_at, screenshot
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client
from openenv.core.generic_client import GenericEnvClient
from playwright.sync_api import expect

url = sys.argv[1]
OPTIONS = {"scenario": "resolved-once", "settle": False}
TICKET = "gateway error"
EXEC = {"pod_name": "toolbox-0", "command": ["sh", "-c", "echo $((6 * 7)); exit 3"]}
QUERY = {"query": "vector(6) * 7"}


async def over_mcp() -> str:
    async with streamable_http_client(f"{url}/mcp") as (read, write, _), ClientSession(read, write) as session:
        await session.initialize()
        started = (
            await session.call_tool("reset", {**OPTIONS, "idempotency_key": str(uuid.uuid4())})
        ).structuredContent
        assert TICKET in started["text"] and "RequestsFailing" in started["text"], started
        episode = {"episode": started["episode"]}
        ran = (await session.call_tool("exec", episode | EXEC)).structuredContent
        assert ran["exit_code"] == 3 and ran["text"].startswith("42\n"), ran
        assert (await session.call_tool("query_metrics", episode | QUERY)).content[0].text.startswith("{} 42")
        await session.call_tool("end_episode", episode)
        return started["episode"]


def over_openenv() -> str:
    with GenericEnvClient(base_url=url).sync() as client:
        seen = client.reset(**OPTIONS).observation
        assert TICKET in seen["objective"] and seen["alerts"][0]["name"] == "RequestsFailing", seen
        ran = client.step({"action_type": "exec", **EXEC})
        assert '"exit_code": 3' in json.dumps(vars(ran)), ran
        assert "{} 42" in json.dumps(vars(client.step({"action_type": "query_metrics", **QUERY})))
        return client.state()["episode_id"]


def on_the_dashboard() -> str:
    with page_at(url) as page:
        page.select_option("#start [name=scenario]", OPTIONS["scenario"])
        page.get_by_role("button", name="Start an episode").click()
        page.wait_for_url("**/#episode/*")
        expect(page.locator("#heading")).to_contain_text(TICKET)
        expect(page.locator("#alerts")).to_contain_text("RequestsFailing")
        page.fill("#shell [name=command]", "echo $((6 * 7)); exit 3")
        page.keyboard.press("Enter")
        expect(page.locator("#steps")).to_contain_text("42\n\nExit code: 3")
        expect(page.get_by_role("button", name="Run")).to_be_enabled()
        expect(page.locator("#shell [name=command]")).to_be_focused()
        page.fill("#metrics [name=query]", "sum by (status) (rate(http_requests_total[20s])) or vector(1)")
        page.keyboard.press("Enter")
        expect(page.locator("#steps svg .line").first).to_be_attached()
        screenshot(page, "incident")
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="End episode").click()
        expect(page.locator("#result .badge")).to_have_text("unresolved")
        return page.url.rsplit("/", 1)[1]


print(json.dumps([asyncio.run(over_mcp()), over_openenv(), on_the_dashboard()]))
