"""The dashboard through reloads, lost replies and outages, on a phone and by keyboard.

Usage: OPERATOR_URL DIRECT_URL TOKEN. DIRECT_URL lends no token, and TOKEN is an operator's.
"""

import json
import sys
from collections.abc import Callable

from browser import page_at, screenshot
from playwright.sync_api import Locator, Page, Route, expect

operator_url, direct_url, token = sys.argv[1:]
PHONE = {"width": 390, "height": 720}


def send(page: Page, action: str, **fields: str) -> None:
    page.select_option("#play [name=action_type]", action)
    for name, value in fields.items():
        page.fill(f"#play [name={name}]", value)
    page.get_by_role("button", name="Take step").press("Enter")


def await_steps(page: Page, count: int) -> None:
    expect(page.locator("#steps .taken")).to_have_count(count)
    expect(page.get_by_role("button", name="Take step")).to_be_enabled()


def spills(part: Locator) -> bool:
    return part.evaluate("part => part.scrollWidth > part.clientWidth")


def in_turn(*handlers: Callable[[Route], None]) -> Callable[[Route], None]:
    """Gives each request to the next handler, and the later ones to the server."""
    left = list(handlers)
    return lambda route: left.pop(0)(route) if left else route.continue_()


def lose_the_reply(route: Route) -> None:
    route.fetch()
    route.abort()


def bad_gateway(route: Route) -> None:
    route.fulfill(status=502, content_type="text/html", body="<html>Bad Gateway</html>")


with page_at(operator_url) as page:
    # A reset that has to wait, or is refused, is told beside its form.
    busy = {"status": 429, "detail": "an episode that breaks a node has the cluster"}
    page.route("**/v1/episodes", in_turn(lambda route: route.fulfill(status=429, json=busy)))
    page.get_by_role("button", name="Start an episode").click()
    expect(page.locator("#start #start-error")).to_have_text(busy["detail"])
    expect(page.get_by_role("button", name="Start an episode")).to_be_enabled()

    # An episode is its starter's even after a reload in mid-reset.
    other = page.request.post(f"{operator_url}/v1/episodes", data={"scenario": "crash-loop"}, timeout=90_000).json()
    page.select_option("#start [name=scenario]", "oom-killed")
    with page.expect_request("**/v1/episodes"):
        page.get_by_role("button", name="Start an episode").click()
    page.reload()
    page.wait_for_url("**/#episode/*")
    episode = page.url.rsplit("/", 1)[1]
    expect(page.locator("#mine a")).to_have_count(1)
    expect(page.locator("#places a").nth(1)).to_contain_text(episode)
    expect(page.locator("#places")).to_contain_text(other["id"])
    expect(page.locator("#heading")).to_be_focused()
    expect(page.locator("#faults-panel")).to_be_hidden()

    # By keyboard.
    page.reload()
    expect(page.locator("#play")).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#play [name=action_type]")).to_be_focused()
    send(page, "describe", resource_type="deployment", name="api")
    await_steps(page, 1)
    expect(page.get_by_role("button", name="Take step")).to_be_focused()
    page.locator("#mine a").focus()
    for _ in range(2):
        page.wait_for_event("response", lambda response: response.url.endswith("/observation"))
    expect(page.locator("#mine a")).to_be_focused()

    # A step whose reply is lost counts once, and its output survives a reload.
    page.route("**/step", in_turn(lose_the_reply, bad_gateway))
    send(page, "list", resource_type="pods")
    expect(page.locator("#play-error")).to_contain_text("did not answer")
    expect(page.locator("#play-error")).to_contain_text("status 502")
    await_steps(page, 2)
    page.reload()
    expect(page.locator("#steps pre")).to_have_count(2)
    expect(page.locator("#steps pre").last).to_contain_text("RESTARTS")

    # While the server is away.
    page.route("**/v1/overview", bad_gateway)
    expect(page.locator("#offline")).to_contain_text("status 502")
    page.unroute("**/v1/overview")
    expect(page.locator("#offline")).to_be_hidden()

    page.set_viewport_size(PHONE)
    expect(page.locator("#start")).to_be_hidden()
    send(page, "patch", resource_type="deployment", name="api", patch='{"spec": ')
    expect(page.locator("#play-error")).to_contain_text("not JSON")
    expect(page.locator("#play-error")).to_be_in_viewport()
    await_steps(page, 2)
    send(page, "patch", resource_type="deployment", name="api", patch='{"spec": {"replicas": "many"}}')
    expect(page.locator("#steps pre.bad")).to_contain_text("spec.replicas")
    await_steps(page, 3)
    send(page, "describe", resource_type="deployment", name="api")
    await_steps(page, 4)
    output = page.locator("#steps pre").last
    expect(output).to_be_in_viewport(ratio=0.9)
    assert output.bounding_box()["width"] > 330
    assert not any(spills(part) for part in [output, page.locator("html"), *page.locator(".event span").all()])
    assert page.locator("#health svg text").first.bounding_box()["height"] >= 11
    assert "node/" not in page.locator(".event").first.inner_text().lower()
    screenshot(page, "phone")

    # Ending asks first, and an episode that has ended is asked about no more.
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.get_by_role("button", name="End episode").click()
    assert page.request.get(f"{operator_url}/v1/episodes/{episode}").json()["phase"] == "Running"
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="End episode").click()
    expect(page.locator("#result")).to_contain_text("was ended")
    expect(page.locator("#result-panel")).to_be_focused()
    page.wait_for_event("response", lambda response: response.url.endswith("/overview"))
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    for _ in range(3):
        page.wait_for_event("response", lambda response: response.url.endswith("/overview"))
    assert not any(episode in url for url in asked), asked
    page.request.delete(f"{operator_url}/v1/episodes/{other['id']}")

with page_at(direct_url) as page:
    page.fill("#sign-in [name=token]", "wrong")
    page.keyboard.press("Enter")
    expect(page.locator("#sign-in-error")).to_be_visible()
    expect(page.get_by_role("button", name="Use this token")).to_be_enabled()
    page.fill("#sign-in [name=token]", token)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Whole cluster")
    expect(page.locator("#faults")).to_contain_text("episodes are hidden")
    expect(page.locator("#mine a")).to_have_count(0)

print(json.dumps({"ended": episode}))
