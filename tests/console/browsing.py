"""Drives the web console as a person does."""

import os
import shlex
from pathlib import Path
from urllib.parse import quote

from playwright.sync_api import expect

WIDTHS = {"desktop": {"width": 1360, "height": 860}, "phone": {"width": 375, "height": 740}}
# Markup, a direction override and a character with no width: all that an id or a name may hold.
HOSTILE = "<img src=x onerror=alert(1)>\"'&amp;\u202egpj\u200b"
SHOWN = "<img src=x onerror=alert(1)>\"'&amp;‹U+202E›gpj‹U+200B›"
HOSTILE_TEXT = f"{HOSTILE}\x1b[2J\r</pre><script>alert(2)</script>" + "W" * 300
QUOTED = shlex.quote(HOSTILE)

_FAULTS_OF_A_VIEW = """async () => {
  const { violations } = await axe.run();
  const serious = violations.filter((each) => ["serious", "critical"].includes(each.impact));
  return [
    ...serious.map((each) => `${each.id}: ${each.nodes[0].html} ${each.nodes[0].failureSummary}`),
    ...(document.documentElement.scrollWidth > innerWidth ? ["it scrolls sideways"] : []),
    ...(/[\\u202e\\u200b\\x1b\\r]/.test(document.documentElement.outerHTML) ? ["a character is unseen"] : []),
    ...(document.querySelector("body :is(script, img[onerror])") ? ["text became markup"] : []),
  ];
}"""


class Console:
    def __init__(self, page, master, width, axe):
        self.page, self.master, self.width, self.axe = page, master, width, axe
        self.main, self.dialog, self.faults = page.locator("main"), page.get_by_role("dialog"), []
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("dialog", lambda dialog: self.faults.append(f"a script ran: {dialog.message}"))
        page.on("console", lambda line: "Content Security" in line.text and self.faults.append(line.text))

    def visit(self, *parts):
        self.page.goto(f"{self.master.url}/console/#/" + "/".join(quote(each, safe="") for each in parts))

    def sign_in(self, token):
        if self.page.url == "about:blank":
            self.visit()
        self.page.get_by_label("API key").fill(token)
        self.page.get_by_label("Your name").fill("olga")
        self.press("Sign in")
        expect(self.button("Sign out")).to_be_visible()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name)

    def press(self, name):
        self.button(name).click()

    def confirm(self, name):
        self.dialog.get_by_role("button", name=name, exact=True).click()

    def shows(self, *texts):
        for text in texts:
            expect(self.page.locator("#app")).to_contain_text(text)

    def downloaded(self, control):
        with self.page.expect_download() as download:
            control.click()
        return download.value.path().read_bytes()

    def check(self, name):
        """What every view must pass. With SCREENSHOTS set to a folder, it saves a picture there."""
        if folder := os.environ.get("SCREENSHOTS"):
            self.page.screenshot(path=Path(folder) / f"{name}-{self.width}.png", full_page=True)
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(self.axe.read_text())
        assert self.page.evaluate(_FAULTS_OF_A_VIEW) == []


def hold(sandbox, script, **options):
    """Gives the process, and its ticket's id."""
    process = sandbox.execute(script, **options)
    return process, process.action.ticket_id or process.next_state().ticket_id
