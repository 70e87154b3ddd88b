"""A real browser: the system's Chromium, driven by Playwright."""

import sys
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from support.host import PATIENCE
from support.needs import program

expect.set_options(timeout=PATIENCE * 1000)


@contextmanager
def chromium():
    """A browser that can resolve no name but localhost, so that neither it nor a page reaches outside."""
    path = program("chromium")
    sys.audit("subprocess.Popen", path)  # `--in-process` must skip the test before Playwright's event loop has begun
    rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=[rules]) as browser:
        yield browser


@contextmanager
def tab(browser, **options):
    """A page with its own cookies and storage. `page.problems` collects its script errors and CSP violations."""
    with browser.new_context(**{"locale": "en-US", "viewport": {"width": 1280, "height": 860}, **options}) as context:
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        page.problems = []
        page.on("pageerror", lambda error: page.problems.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and page.problems.append(line.text))
        yield page
