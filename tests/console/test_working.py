"""A sandbox's page, and the review of its staged changes."""

import re
import subprocess
import time

import pytest
from playwright.sync_api import expect

from sandward.master.v1.sandbox_pb2 import Sandbox
from tests.console.browsing import HOSTILE, HOSTILE_TEXT, QUOTED, SHOWN
from tests.support.calls import sh
from tests.support.processes import eventually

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
    expect(console.button("Run")).to_be_focused()
    sh(sandbox, "touch /tmp/go")
    expect(page.get_by_label("Output")).to_contain_text("ended")
    page.reload()
    expect(page.locator(".diff .added")).to_contain_text("+two")
    console.shows("exit 0", "Verdict: allow")
    expect(page.locator(".timeline > li").last).to_contain_text("as they were found")
    console.check("timeline")

    console.press("Undo")
    with page.expect_request("**/*:undo") as undo:
        console.confirm("Undo")
    assert undo.value.post_data_json["requester"] == "olga"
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
    expect(page.get_by_role("heading", level=1)).to_be_focused()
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


def test_a_merge_and_a_discard_take_nothing_that_was_not_listed(open_console, client, chat, scratch):
    commit = "git -c user.name=a -c user.email=a@example.com commit -q"
    first = "git init -q; seq 9 > both; echo '*.log' > .gitignore; mkdir docs; touch docs/page; git add -A"
    subprocess.run(f"{first}; {commit} -m first", shell=True, cwd=scratch, check=True)
    policy = {"filesystem": {"staged": True, "review": "git"}}
    with client.create(chat, workspace=scratch, policy=policy) as sandbox:
        sh(sandbox, f"echo 10 >> both; {commit} -am precious; touch run.log; rm -r docs; ln -s /etc docs")
        sh(sandbox, r"echo raw > $'\xff'; echo escape > '\xff'")
        (scratch / "both").write_text("0\n" + (scratch / "both").read_text())
        console = open_console()
        console.visit("sandboxes", chat, "review")
        console.shows("commits are not listed", "names read the same")
        for later, path in [("touch unseen", "unseen"), ("echo 11 >> both", "both")]:
            expect(console.button("Apply…")).to_be_visible()
            sh(sandbox, later)
            console.press("Apply…")
            console.shows(f"Nothing was applied: '{path}' has changed")
        console.press("Apply…")
        console.shows("3 added, 2 modified, 1 deleted", "merged", "+raw", "+escape")

        console.page.go_back()
        console.page.locator(".cautions").get_by_label("Choose docs").uncheck()
        console.page.get_by_label(r"Choose \xff").uncheck()
        sh(sandbox, "touch newer")
        console.press("Discard…")
        console.confirm("Discard")
        console.shows("Discarded 2 changes")
        left = {each.path for each in client.list_changes(chat, include_ignored=True)}
        assert left == {"docs", "docs/page", "newer", "run.log", r"\xff"}
        assert "precious" in sh(sandbox, "git log")


def test_coming_back_to_a_page_does_not_start_a_sandbox_that_expired(open_console, client, chat):
    client.create(chat, policy={"on_expiry": "stop"})
    console, held = open_console(), []
    page, leases = console.page, f"{console.master.url}/api/v1/sandboxes/{chat}/leases"
    key = {"authorization": f"Bearer {console.master.token}"}
    console.visit("sandboxes", chat, "files")
    console.shows("This folder is empty")
    # The page goes on believing that it runs, as a hidden one does until its first answer.
    with page.expect_request(f"**/sandboxes/{chat}"):
        page.route(f"**/sandboxes/{chat}", lambda route: held.append(route), times=1)
    for lease in page.request.get(leases, headers=key).json()["leases"]:
        page.request.delete(f"{leases}/{lease['leaseId']}", headers=key)
    eventually(lambda: client.get(chat).state == Sandbox.STATE_STOPPED)
    page.clock.set_fixed_time(time.time() + 200)
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    console.shows("The sandbox is not running")
    held[0].continue_()
    console.shows("Start or resume the sandbox first")
    assert client.get(chat).state == Sandbox.STATE_STOPPED
