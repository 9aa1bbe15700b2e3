"""Debian's Chromium, headless and kept to this machine."""

from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = Path("/usr/bin/chromium")
_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}

needs_chromium = pytest.mark.skipif(not CHROMIUM.exists(), reason=f"needs {CHROMIUM}: apt-get install chromium")


@contextmanager
def chromium(*flags):
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=[*_OFFLINE, *flags]) as browser,
    ):
        yield browser


@contextmanager
def visiting(browser, address, **device):
    """The page at `address`. Fails on leaving if it logged an error, or asked for anything from elsewhere."""
    problems, origin = [], urlsplit(address)

    def filter_request(route):
        url = route.request.url
        if url == address or (origin.hostname == "127.0.0.1" and urlsplit(url).netloc == origin.netloc):
            route.continue_()
        else:
            problems.append(f"requested {url}")
            route.abort()

    with browser.new_context(**{"viewport": {"width": 1200, "height": 900}} | device) as context:
        context.route("**/*", filter_request)
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("console", lambda message: problems.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.goto(address)
        yield page
    assert problems == [], problems


@contextmanager
def viewing_report(browser, path, **device):
    with visiting(browser, path.as_uri(), **device) as page:
        page.wait_for_selector("body.drawn")
        yield page
