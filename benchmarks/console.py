"""How the web console bears a large installation. Run by `make bench-console`."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable

from playwright.sync_api import Page, sync_playwright

from benchmarks.speed import rig
from sandward.client import Client
from sandward.wire.home import GATEWAY_URL_FILE

SANDBOXES, TICKETS, FILES = 1000, 500, 5000
_TICKETS_EACH = 5
_WATCH_TASKS = """
window.longest = 0;
new PerformanceObserver((found) => {
  for (const each of found.getEntries()) window.longest = Math.max(window.longest, each.duration);
}).observe({ type: "longtask" });
"""


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        rig.master(gateway_listen="127.0.0.1:0") as master,
        sync_playwright() as playwright,
    ):
        _fill(master.client, folder)
        url = (master.home / GATEWAY_URL_FILE).read_text() + "/console/"
        chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or sys.exit("install Chromium")
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(120_000)
        page.add_init_script(_WATCH_TASKS)
        page.goto(f"{url}#/sign-in/{master.client.create_sign_in_code().code}")
        page.get_by_text("Sign out").wait_for()

        def load(route: str, text: str) -> None:
            page.goto("about:blank")
            page.goto(f"{url}#/{route}")
            page.get_by_text(text).first.wait_for()

        def print_100_mb() -> None:
            page.get_by_label("Command").fill("seq 20000000 | head -c 100000000; echo $((6 * 7))nd")
            page.keyboard.press("Enter")
            page.get_by_label("Output").get_by_text("42nd").wait_for()

        print("| Page | Shown after | Longest pause |\n|---|---|---|")
        _row(page, f"{SANDBOXES:,} sandboxes", lambda: load("sandboxes", f"{SANDBOXES:,} sandboxes"))
        _row(page, f"{TICKETS} tickets", lambda: load("inbox", f"({TICKETS - 100} left)"))
        _row(
            page, f"{FILES:,} changed files", lambda: load("sandboxes/staged/review", f"of {FILES:,} changes")
        )
        load("sandboxes/staged", "Fork")
        _row(page, "A command that prints 100 MB", print_100_mb)


def _fill(client: Client, folder: str) -> None:
    def create(number: int) -> None:
        asks = number < TICKETS // _TICKETS_EACH
        sandbox = client.create(f"chat-{number}", ttl=3600, provision_only=not asks)
        for each in range(_TICKETS_EACH * asks):
            sandbox.run(f"rm -f file-{each}", yield_after=0)

    rig.in_parallel(create, range(SANDBOXES - 1))
    staged = client.create("staged", workspace=folder, policy={"filesystem": {"staged": True}}, ttl=3600)
    script = f"mkdir {{0..9}}; for n in $(seq {FILES}); do seq $n $((n + 40)) > $((n % 10))/$n.txt; done"
    staged.execute(script).wait()


def _row(page: Page, name: str, work: Callable[[], None]) -> None:
    start = time.perf_counter()
    work()
    seconds = time.perf_counter() - start
    page.wait_for_timeout(6000)  # Each page loads its data again within this.
    longest = page.evaluate("longest")
    print(f"| {name} | {seconds:.1f} s | {f'{longest:.0f}' if longest else 'under 50'} ms |", flush=True)


if __name__ == "__main__":
    main()
