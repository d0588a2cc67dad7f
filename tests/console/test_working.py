"""A sandbox's page, and the review of its staged changes."""

import re

import pytest
from playwright.sync_api import expect

from sandward.master.v1.sandbox_pb2 import Sandbox
from tests.console.browsing import HOSTILE, HOSTILE_TEXT, QUOTED, SHOWN
from tests.support.calls import sh

pytestmark = pytest.mark.long


def run(console, script):
    console.page.get_by_label("Command").fill(script)
    console.press("Run")


def test_a_sandbox_is_watched_used_undone_forked_and_ended(console, client, chat):
    page, name = console.page, f"{chat}/{HOSTILE}:stop"
    policy = {"filesystem": {"checkpoints": "auto"}, "environment": {"NOTE": HOSTILE}}
    sandbox = client.create(name, policy=policy, agent_id=HOSTILE, labels={"team": HOSTILE})
    sh(sandbox, f"mkdir docs; echo '<script>alert(3)</script>' > docs/{QUOTED}.html; echo one > notes")
    console.visit("sandboxes")
    page.get_by_label("Filter by").fill(chat)
    expect(page.locator("tbody tr")).to_have_count(1)
    console.check("sandboxes")
    console.link(chat).click()

    run(console, f"echo {QUOTED}; until [ -e /tmp/go ]; do sleep 0.1; done; echo two >> notes; echo ended")
    expect(page.get_by_label("Output")).to_have_text(SHOWN)
    sh(sandbox, "touch /tmp/go")
    expect(page.get_by_label("Output")).to_contain_text("ended")
    page.reload()
    expect(page.locator(".diff .added")).to_contain_text("+two")
    console.shows("exit 0", "Verdict: allow")
    expect(page.locator(".timeline > li").last).to_contain_text("as they were found")
    console.check("timeline")

    console.press("Undo")
    console.confirm("Undo")
    console.shows("The last change was undone")
    assert sandbox.files.read("notes") == b"one\n"
    console.press("Restore to here")
    console.confirm("Restore")
    console.shows("The files were restored")
    assert sandbox.files.read("notes") == b"one\ntwo\n"

    console.link("Details").click()
    console.shows("Memory", f"team={SHOWN}", "checkpoints: auto")
    console.check("details")
    console.link("Files").click()
    console.link("docs/").click()
    page.reload()
    assert console.downloaded(console.button(f"Download {SHOWN}.html")) == b"<script>alert(3)</script>\n"
    console.check("files")

    console.press("Pause")
    expect(console.button("Resume")).to_be_visible()
    assert client.get(name).state == Sandbox.STATE_PAUSED
    console.press("Resume")
    console.link("Timeline").click()
    page.get_by_role("button", name="mkdir docs").click()
    console.press("Fork from here")
    console.dialog.get_by_label("new chat").fill(f"{chat}-fork")
    console.confirm("Fork")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{chat}-fork")
    with client.connect(f"{chat}-fork") as fork:
        assert fork.files.read("notes") == b"one\n"

    console.visit("sandboxes", name)
    console.press("Stop")
    console.confirm("Stop")
    expect(console.button("Start")).to_be_visible()
    expect(page.get_by_role("button", name="mkdir docs")).to_contain_text("exit 0")
    assert client.get(name).state == Sandbox.STATE_STOPPED
    console.press("Remove")
    console.confirm("Remove")
    console.shows("The sandbox was removed")
    assert name not in [each.chat_id for each in client.list_sandboxes()]


def test_what_is_applied_is_what_was_shown_and_chosen(console, client, chat, scratch):
    page = console.page
    (scratch / "src").mkdir()
    (scratch / "src/app.py").write_text("def total(prices):\n    return sum(prices)\n")
    (scratch / "old.txt").write_text("precious\n")
    with client.create(chat, workspace=scratch, policy={"filesystem": {"staged": True}}) as sandbox:
        sh(
            sandbox,
            "sed -i 's/sum(prices)/sum(prices, 1)/' src/app.py; rm old.txt; echo 'all:' > src/Makefile",
        )
        sandbox.files.write(f"src/{HOSTILE}", HOSTILE_TEXT)
        console.visit("sandboxes", chat, "review")
        expect(page.locator(".tree li").first).to_contain_text("src/Makefile")
        console.shows("May run on the host: a build", "4 of 4 changes")
        page.get_by_role("button", name=SHOWN).click()
        expect(page.locator(".diff .added")).to_contain_text(f"{SHOWN}‹ESC›[2J‹\\r›")
        console.check("review-hostile")
        page.get_by_role("button", name="app.py").click()
        page.reload()
        expect(page.locator(".diff .added mark")).to_have_text(", 1")
        page.get_by_label("Choose old.txt").uncheck()
        page.get_by_label("Choose src/Makefile").first.uncheck()
        console.shows("2 of 4 changes")
        console.check("review")

        sh(sandbox, "sed -i 's/, 1/, 9/' src/app.py")
        console.press("Apply…")
        console.shows("Nothing was applied: 'src/app.py' has changed since it was shown")
        assert not client.list_tickets(chat_id=chat)
        expect(page.locator(".diff .added mark")).to_have_text(", 9")
        console.press("Apply…")
        console.shows("1 added, 1 modified, 0 deleted")
        console.check("ticket-changes")
        console.press("Approve and apply")
        console.shows("The changes were applied")
        assert "sum(prices, 9)" in (scratch / "src/app.py").read_text()
        assert {each.name for each in scratch.rglob("*")} == {"src", "app.py", HOSTILE, "old.txt"}

        console.visit("sandboxes", chat, "review")
        page.get_by_label("Choose src", exact=True).uncheck()
        console.press("Discard…")
        console.confirm("Discard")
        console.shows(re.compile("of 1 change(?!s)"))
        assert [each.path for each in client.list_changes(chat)] == ["src/Makefile"]


def test_a_new_folder_is_not_chosen_once_its_files_are_not(open_console, client, chat, scratch):
    with client.create(chat, workspace=scratch, policy={"filesystem": {"staged": True}}) as sandbox:
        sh(sandbox, "mkdir -p new/inner; touch new/inner/file")
        console = open_console()
        console.visit("sandboxes", chat, "review")
        console.page.get_by_label("Choose new/inner/file").uncheck()
        console.shows("0 of 1 change")
        expect(console.button("Discard…")).to_be_disabled()
