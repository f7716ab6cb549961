"""Headless Chromium, which fails a test on a script error, a broken policy or a request to anywhere else."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, expect, sync_playwright

# As markup it would make an element, which the tests then look for.
MARKUP = "<img id=hostile src=x>"


@contextmanager
def page_at(url: str) -> Iterator[Page]:
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(90_000)
        faults: list[str] = []
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.goto(url)
        try:
            yield page
        except Exception:
            print(page.inner_text("body"))
            raise
        finally:
            assert not faults, faults


def shows_as_text(page: Page, selector: str) -> None:
    expect(page.locator(selector)).to_contain_text(MARKUP)
    assert page.locator("#hostile").count() == 0


def screenshot(page: Page, name: str) -> None:
    page.screenshot(path=os.path.join(os.environ["SCREENSHOTS"], f"{name}.png"))
