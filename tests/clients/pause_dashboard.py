"""A person pauses breakfix on the dashboard, and resumes it. Usage: OPERATOR_URL."""

import sys

from browser import page_at
from playwright.sync_api import expect

with page_at(sys.argv[1]) as page:
    page.get_by_role("link", name="Whole cluster").click()
    page.get_by_role("button", name="Pause breakfix").click()
    expect(page.locator("#paused")).to_contain_text("Paused by")
    page.reload()
    page.get_by_role("button", name="Resume breakfix").click()
    expect(page.locator("#paused")).to_be_hidden()
print("{}")
