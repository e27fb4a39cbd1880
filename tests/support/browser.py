"""Chromium, found on PATH or named by RUNWATCH_CHROMIUM, and kept to loopback."""

import os
import shutil
import time
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
HOSTILE = (
    "![a](http://127.0.0.1:9/md) <img src=http://127.0.0.1:9/img onerror=window.owned=1>"
    '<a href="http://127.0.0.1:9/">go</a>"><script>window.owned=1</script> :red[x] {{7*7}}'
)

expect.set_options(timeout=30_000)


def now(*events):
    return [{**each, "ts": time.time()} for each in events]


def part(page, name):
    return page.locator(f'[data-part="{name}"]')


def visit(page, address):
    """As a link would, without the seconds that loading the page anew takes."""
    page.evaluate(
        "to => { history.pushState(null, '', to); dispatchEvent(new PopStateEvent('popstate')) }",
        address,
    )


def chromium_path():
    names = (os.environ.get("RUNWATCH_CHROMIUM"), "chromium", "chromium-browser", "google-chrome")
    return next((found for name in names if name and (found := shutil.which(name))), None)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()
