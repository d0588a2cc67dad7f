import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import serving
from tests.console.browsing import QUOTED, WIDTHS, Console
from tests.support.masters import CHECKOUT

AXE = CHECKOUT / ".tools/console/node_modules/axe-core/axe.min.js"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
FAILING_AGENT = {
    "kind": "command",
    "max_attempts": 1,
    "argv": ["bash", "-c", f"[ -e found.txt ] || echo evidence > found.txt; echo {QUOTED} >&2; exit 1"],
}


@pytest.fixture(scope="package")
def browser():
    """Not for the session: while Playwright lives, its event loop is this thread's."""
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not (chromium and AXE.exists()):
        pytest.skip("Chromium or axe-core is not installed: run make test-setup")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="package")
def master():
    escalation = {
        "agents": {"first": FAILING_AGENT, "second": FAILING_AGENT},
        "chains": {"default": ["first", "second"]},
    }
    with serving({"escalation": escalation}, gated=True, gateway=True) as started:
        yield started


@pytest.fixture(params=WIDTHS)
def width(request):
    return request.param


@pytest.fixture
def open_console(browser, master):
    """Signed in, unless `token` is None. No test may leave an exception, or a breach of the page's policy."""
    opened = []

    def start(width="desktop", token="", on=master):
        # A phone has the dark theme, so that both are checked.
        scheme = "dark" if width == "phone" else "light"
        context = browser.new_context(viewport=WIDTHS[width], color_scheme=scheme)
        opened.append(Console(context.new_page(), on, width, AXE))
        if token is not None:
            opened[-1].sign_in(token or on.token)
        return opened[-1]

    yield start
    for each in opened:
        each.page.context.close()
    with master.client() as client:  # The next test expects an empty inbox.
        for task in client.list_tasks(states=["human_working", "agent_working"])[0]:
            client.cancel_task(task.task_id)
        for ticket in client.list_tickets():
            client.reject(ticket.ticket_id)
        for sandbox in client.list_sandboxes():
            client.delete(sandbox.chat_id, allow_missing=True)
    assert not [fault for each in opened for fault in each.faults]


@pytest.fixture
def console(open_console, width):
    return open_console(width)
