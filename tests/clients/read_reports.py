"""Reads a run's report in Chromium and its JUnit file with an XML parser. Usage: FOLDER. Prints what they show."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

from browser import page_at, screenshot, shows_as_text
from playwright.sync_api import expect

folder = Path(sys.argv[1])
with page_at((folder / "report.html").as_uri()) as page:
    shows_as_text(page, "main")
    screenshot(page, "report")
    for link in page.locator(".culprit a").all():
        link.click()
        expect(page.locator(":target")).to_be_in_viewport()
    page.set_viewport_size({"width": 390, "height": 720})
    parts = page.locator("html, .episode > summary").all()
    assert not any(part.evaluate("part => part.scrollWidth > part.clientWidth") for part in parts)
    shown = {
        "pass_at_1": page.locator(".cards b").first.inner_text(),
        "plots": page.locator(".episode polyline.health").count(),
    }
cases = ElementTree.parse(folder / "junit.xml").findall("testsuite/testcase")
print(json.dumps({**shown, "junit": sorted(child.tag for case in cases for child in case), "cases": len(cases)}))
