"""A person plays an episode on the dashboard, and aborts a fault. Prints the episode's id.

Usage: OPERATOR_URL AGENT_URL NAMESPACE SECRET.
The namespace has an active fault, and an event whose message is markup.
SECRET is the one that the first `connect` printed.
"""

import json
import sys

from browser import MARKUP, page_at, screenshot, shows_as_text
from playwright.sync_api import Page, Route, expect
from repair import SCENARIO, SEED, more_memory

operator_url, agent_url, namespace, secret = sys.argv[1:]


def take_step(page: Page, action: str, **fields: object) -> None:
    steps = page.locator("#steps .taken")
    before = steps.count()
    page.select_option("#play [name=action_type]", action)
    for name, value in fields.items():
        page.fill(f"#play [name={name}]", value if isinstance(value, str) else json.dumps(value))
    page.get_by_role("button", name="Take step").click()
    expect(steps).to_have_count(before + 1)
    expect(page.locator("#play .primary:not([aria-disabled]):visible, #result .badge").first).to_be_visible()


def start(page: Page) -> str:
    page.select_option("#start [name=scenario]", SCENARIO)
    page.fill("#start [name=seed]", str(SEED))
    page.get_by_role("button", name="Start an episode").click()
    page.wait_for_url("**/#episode/*")
    return page.url.rsplit("/", 1)[1]


def slow_down(page: Page) -> None:
    """So that the page is slow to learn what a step did."""
    network = page.context.new_cdp_session(page)
    network.send("Network.enable")
    conditions = {"offline": False, "latency": 300, "downloadThroughput": -1, "uploadThroughput": -1}
    network.send("Network.emulateNetworkConditions", conditions)


with page_at(operator_url) as page:
    slow_down(page)
    episode = start(page)
    expect(page.locator("h1")).to_contain_text(SCENARIO)
    down = page.locator(".node .pod.bad", has_text="OOMKilled").first
    broken = down.locator("b").inner_text().split("-")[0]
    take_step(page, "list", resource_type="pods")
    expect(page.locator("#steps pre")).to_contain_text("RESTARTS")
    screenshot(page, "playing")
    take_step(page, "patch", **more_memory(broken))
    offers_a_step = page.locator("#play").is_visible()
    assert offers_a_step == (page.request.get(f"{operator_url}/v1/episodes/{episode}").json()["phase"] == "Running")
    # On a slow machine the repair may need longer than one step gives it.
    if offers_a_step:
        take_step(page, "submit")
    expect(page.locator("#result .badge")).to_have_text("resolved")
    expect(page.locator(".pod.bad")).to_have_count(0)
    expect(page.locator(".legend")).to_contain_text("workload health 100%")
    assert page.locator("#health .line").first.get_attribute("d").count("L") > 3
    screenshot(page, "dashboard")

    page.get_by_role("link", name="Whole cluster").click()
    expect(page.locator("h1")).to_have_text("Whole cluster")
    expect(page.locator(".fault", has_text=namespace)).to_contain_text("Active")
    screenshot(page, "cluster")
    page.get_by_role("link", name=namespace).click()
    shows_as_text(page, "#events")
    # One button's slow request swallows no click on another.
    held: list[Route] = []
    page.route("**/abort", lambda route: held.append(route))
    with page.expect_request("**/abort"):
        page.get_by_role("button", name="Abort").click()
    page.select_option("#inject [name=type]", "latency")
    page.fill("#inject [name=parameters]", "{")
    page.get_by_role("button", name="Inject").click()
    expect(page.locator("#faults-error")).to_contain_text("not JSON")
    held[0].continue_()
    page.unroute("**/abort")
    expect(page.locator("#faults .badge")).to_have_text("Finished")
    expect(page.locator("#faults-error")).to_contain_text("not JSON")
    page.select_option("#inject [name=type]", "bad-image")
    page.get_by_role("button", name="Inject").click()
    expect(page.locator(".fault", has_text="bad-image")).to_contain_text("Active")
    page.get_by_role("button", name="Abort").click()
    expect(page.locator("#faults .badge")).to_have_text(["Finished"] * 2)

    page.goto(f"{operator_url}/#namespace/kube-system")
    expect(page.locator("#offline")).to_contain_text("a lent token may not")
    page.goto(f"{operator_url}/#token={secret}")
    expect(page.locator("h1")).to_have_text("Whole cluster")
    assert secret not in page.url
    page.goto(f"{operator_url}/#namespace/kube-system")
    expect(page.locator("h1")).to_contain_text("kube-system")

with page_at(agent_url) as page:
    start(page)
    take_step(page, "delete_pod", pod_name=MARKUP)
    shows_as_text(page, "#steps")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="End episode").click()
    expect(page.locator("#result .badge")).to_have_text("unresolved")
    told = page.inner_text("main") + page.inner_text("nav")
    assert SCENARIO not in told and str(SEED) not in told and episode not in told, told

print(json.dumps({"played": episode}))
