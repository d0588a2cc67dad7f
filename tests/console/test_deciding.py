"""The inbox: tickets of each kind, and tasks."""

import re
import socket

import pytest
from playwright.sync_api import expect

from sandward.escalation.v1.task_pb2 import Task
from sandward.master.v1.approval_pb2 import Ticket
from sandward.wire.json_values import from_message
from tests.console.browsing import HOSTILE, HOSTILE_TEXT, QUOTED, SHOWN, hold
from tests.support.processes import eventually

pytestmark = pytest.mark.long


def test_held_commands_are_approved_rejected_and_remembered(console, client, chat):
    page = console.page
    console.shows("Nothing needs you")
    console.check("inbox-empty")
    with client.create(f"{chat}/{HOSTILE}", requester=HOSTILE) as sandbox:
        mild, mild_id = hold(sandbox, f"rm -f {QUOTED}", stdin=HOSTILE_TEXT.encode())
        grave, grave_id = hold(sandbox, "git push --force origin main")
        unwanted, _ = hold(sandbox, "pkill nothing")
        items = page.locator(".items a")
        expect(items).to_have_count(3)
        expect(page).to_have_title("(3) Inbox · Sandward")
        expect(items.first).to_contain_text(re.compile("P0.*git push --force.*left"))
        expect(items.nth(1)).to_contain_text(f"{SHOWN} · {chat}/{SHOWN}")
        console.check("inbox")

        items.first.click()
        console.press("Approve")
        console.confirm("Approve it")
        console.check("ticket-p0")
        assert client.get_ticket(grave_id).state == Ticket.STATE_PENDING
        console.dialog.get_by_role("checkbox").check()
        console.confirm("Approve it")
        console.shows("It was approved by you")
        assert grave.wait().exit_code != 126
        assert client.get_ticket(grave_id).on_behalf_of == "olga"

        with console.master.client(client.create_key(chat, ["reviewer"]).token) as reviewer:
            reviewer.annotate_ticket(mild_id, HOSTILE_TEXT, model=HOSTILE)
        console.link("Next").click()
        page.reload()
        console.shows("Why it was held", f"By {SHOWN}", f"{SHOWN}‹ESC›[2J‹\\r›</pre>")
        console.check("ticket")
        page.get_by_label("Remember this rule").check()
        console.press("Approve")
        assert mild.wait().exit_code == 0
        assert sandbox.execute("rm -f another").wait().exit_code == 0

        console.link("Next").click()
        console.shows("pkill nothing")
        page.get_by_label("Comment").fill(HOSTILE)
        console.press("Reject")
        assert HOSTILE in unwanted.wait().action.result.message
        expect(page).to_have_title("Inbox · Sandward")


def test_a_held_connection_and_a_decision_that_someone_else_makes(console, client, chat):
    policy = {"network": {"mode": "allowlist", "unlisted": "ask"}}
    with socket.create_server(("127.0.0.1", 0)) as server, client.create(chat, policy=policy) as sandbox:
        destination = f"127.0.0.1:{server.getsockname()[1]}"
        sandbox.execute(f"curl --noproxy '' http://{destination}/")
        console.link(destination).click()
        console.shows("A request to another machine", "the master's own host")
        console.check("ticket-network")
        [ticket] = client.list_tickets(chat_id=chat)
        client.reject(ticket.ticket_id, comment=HOSTILE_TEXT, on_behalf_of=HOSTILE)
        console.shows(f"This was already rejected by {SHOWN} (key first)")
        expect(console.button("Approve")).to_have_count(0)
        console.check("ticket-closed")


def test_a_decision_that_comes_a_moment_late_is_not_shown_as_ones_own(open_console, client, sandbox):
    console, (_, ticket_id) = open_console(), hold(sandbox, "rm -f late")
    console.visit("inbox", "ticket", ticket_id)
    console.page.route("**/*:decide", lambda route: client.reject(ticket_id) and route.continue_())
    console.press("Approve")
    console.shows("This was already rejected by key first")


def test_a_p0_is_decided_by_keyboard_and_not_by_a_held_enter(open_console, client, sandbox):
    console, (_, ticket_id) = open_console(), hold(sandbox, "git push --force origin main")
    keyboard = console.page.keyboard

    def tab_to(control):
        expect(control).to_be_visible()
        for _ in range(20):
            keyboard.press("Tab")
            if control.evaluate("(each) => each === document.activeElement"):
                return
        raise AssertionError("Tab does not reach it")

    tab_to(console.link("git push"))
    keyboard.press("Enter")
    tab_to(console.button("Approve"))
    for _ in range(4):
        keyboard.press("Enter")
    expect(console.dialog).to_be_visible()
    assert client.get_ticket(ticket_id).state == Ticket.STATE_PENDING
    keyboard.press("Space")
    keyboard.press("Enter")
    assert client.wait_for_ticket(ticket_id).state == Ticket.STATE_APPROVED


def test_a_task_is_discussed_handed_back_resolved_and_failed(console, client, chat):
    page = console.page
    task_id = client.submit_task(f"Refund {HOSTILE_TEXT}", chat_id=chat, requester=HOSTILE).task_id
    console.link("Refund").click()
    expect(page.locator(".attempts li")).to_have_text(
        [re.compile("first.*‹U\\+202E›", re.S), re.compile("second")]
    )
    console.press("Claim")
    console.shows("olga (key first)")

    page.get_by_label("Your answer").fill("Which order?")
    page.get_by_label("Attach files").set_input_files(
        {"name": "form.txt", "mimeType": "text/plain", "buffer": b"fill in"}
    )
    console.press("Reply")
    [reply] = eventually(lambda: console.shows("form.txt (7 B)") or client.get_task(task_id).messages)
    assert (reply.text, b"".join(client.read_task_file(task_id, reply.files[0].file_id))) == (
        "Which order?",
        b"fill in",
    )

    page.get_by_label("Your answer").fill("Try ")
    sent = client.upload_task_file(task_id, f"{HOSTILE}.html", b"<script>alert(3)</script>")
    client.add_follow_up(task_id, HOSTILE_TEXT, file_ids=[sent.file_id], on_behalf_of=HOSTILE)
    assert console.downloaded(console.button(f"{SHOWN}.html (25 B)")) == b"<script>alert(3)</script>"
    console.check("task")
    page.get_by_label("Your answer").press_sequentially("again")
    console.press("Hand back")
    expect(page.locator(".attempts > li").filter(has_text="second")).to_have_count(2)
    assert client.get_task(task_id).messages[-1].text in ("Try again", "againTry ")

    console.link("Its files").click()
    assert console.downloaded(console.button("Download found.txt")) == b"evidence\n"
    console.link("Back to the task").click()
    console.press("Resolve")
    console.shows("Write your answer first")
    page.evaluate("scrollTo(0, 0)")
    console.button("Sign out").click(trial=True)  # The error covers nothing.
    console.check("error")
    page.get_by_label("Your answer").fill("Refunded.")
    console.press("Resolve")
    console.shows("completed")
    assert from_message(client.get_task(task_id).result) == {"text": "Refunded."}

    other = client.submit_task("Find my parcel", chat_id=chat).task_id
    console.visit("tasks")
    expect(console.link("Find my parcel")).to_be_visible()
    console.check("tasks")
    console.link("Find my parcel").click()
    page.get_by_label("Your answer").fill("No such order.")
    console.press("Fail")
    console.confirm("Fail it")
    ended = client.wait_for_task(other)
    assert (ended.state, ended.reason) == (Task.STATE_FAILED, "No such order.")


def test_the_newest_task_is_listed_first(open_console, client, chat):
    for text in ("the older", "the newer"):
        client.cancel_task(client.submit_task(text, chat_id=chat).task_id)
    console = open_console()
    console.visit("tasks", "cancelled")
    for row, text in enumerate(("the newer", "the older")):
        expect(console.page.locator("tbody tr").nth(row)).to_contain_text(text)
