"""Signing in, roles, the pages of an admin, and outages."""

import sqlite3

import pytest
from playwright.sync_api import expect

from sandward.client import UnauthenticatedError
from tests.console.browsing import HOSTILE, QUOTED, SHOWN, hold
from tests.support.calls import refused, sh


def test_a_link_signs_in_once_and_the_browser_never_has_the_key(open_console, master):
    link = master.cli("sign-in", text=True).stdout.strip()
    console, asked = open_console(token=None), []
    console.page.on("request", lambda request: asked.append(request.url))
    console.page.goto(link)
    console.shows("Nothing needs you")
    assert console.page.url == f"{master.url}/console/#/inbox"
    stored = console.page.context.storage_state()
    code = link.rpartition("/")[2]
    assert not stored["cookies"] and master.token not in str(stored)
    assert not [
        text for text in (*asked, master.log.read_text()) if code in text.partition("#")[0] or "sws_" in text
    ]

    late = open_console("phone", token=None)
    late.page.goto(link)
    late.shows("the sign-in link was used already")
    late.check("sign-in")
    token = console.page.evaluate("JSON.parse(localStorage['sandward.session']).token")
    with master.client(token) as copied:
        copied.list_sandboxes()
        with console.page.expect_response("**/sessions:end"):
            console.press("Sign out")
        with refused(UnauthenticatedError, "TOKEN_EXPIRED"):
            copied.list_sandboxes()
    console.page.reload()
    console.shows("Sign in to Sandward")


@pytest.mark.long
def test_the_overview_the_audit_log_and_keys(console, client, chat):
    page = console.page
    with client.create(f"{chat}/{HOSTILE}") as sandbox:
        process, ticket_id = hold(sandbox, f"rm -f {QUOTED}")
        client.approve(ticket_id, comment=HOSTILE)
        process.wait()
    console.link("Overview").click()
    console.link("Last hour").click()
    expect(page.get_by_role("img", name="Pending tickets, at most")).not_to_have_accessible_name(
        "Pending tickets, at most 0"
    )
    console.shows("median")
    console.check("overview")

    console.link("Audit log").click()
    console.press("Verify the chain")
    console.shows("The chain holds", SHOWN)
    console.check("audit")
    page.get_by_label("Chat", exact=True).fill(f"{chat}/{HOSTILE}")
    page.get_by_label("Kind").select_option("decision")
    console.press("Filter")
    page.reload()
    expect(page.locator("tbody tr")).to_have_count(1)
    page.locator("summary").click()
    expect(page.locator(".audit .facts")).to_contain_text(f"comment{SHOWN}")

    console.link("Keys").click()
    page.get_by_label("Name").fill(f"{chat}{HOSTILE}")
    page.get_by_label("viewer: only").check()
    console.press("Make the key")
    token = page.locator(".token").inner_text()
    with console.master.client(token) as viewer:
        viewer.list_sandboxes()
    expect(console.button(f"Revoke {chat}{SHOWN}")).to_be_visible()
    console.check("keys")
    console.press(f"Revoke {chat}{SHOWN}")
    console.confirm("Revoke")
    console.shows("The key was revoked")
    assert f"{chat}{HOSTILE}" not in [each.name for each in client.list_keys()]


@pytest.mark.long
@pytest.mark.parametrize(
    ("role", "pages", "buttons"),
    [
        ("viewer", ["Sandboxes", "Tasks", "Overview", "Audit log"], []),
        ("operator", ["Sandboxes", "Tasks", "Overview", "Audit log"], ["Approve"]),
        ("service", ["Sandboxes", "Tasks", "Overview"], ["Run", "Pause"]),
        ("reviewer", [], []),
    ],
)
def test_each_role_sees_what_it_may_do(open_console, client, sandbox, chat, role, pages, buttons):
    _, ticket_id = hold(sandbox, "rm -f notes")
    console, refused, seen = open_console(token=client.create_key(chat, [role]).token), [], []
    console.page.on("response", lambda answer: answer.status == 403 and refused.append(answer.url))
    expect(console.page.get_by_label("Pages").get_by_role("link")).to_have_text(["Inbox1", *pages])
    for parts, text in [
        (("inbox", "ticket", ticket_id), "Why it was held"),
        (("sandboxes", chat), "rm -f notes" if pages else "roles don't cover"),
        (("keys",), "roles don't cover"),
    ]:
        console.visit(*parts)
        console.shows(text)
        seen += [name for name in ("Approve", "Run", "Pause") if console.button(name).count()]
    assert (seen, refused) == (buttons, [])


@pytest.mark.long
def test_an_outage_a_changed_log_and_a_revoked_key_are_shown_and_got_over(open_console, new_master, chat):
    master = new_master(gated=True, gateway=True)
    with master.client() as client:
        key, sandbox = client.create_key("desk", ["operator"]), client.create(chat)
        sh(sandbox, "true")
        _, first = hold(sandbox, "rm -f first")
        console = open_console(token=key.token, on=master)
        console.visit("inbox", "ticket", first)
        console.page.get_by_label("Comment").fill("half a thought")
        master.kill()
        console.shows("Not connected", "rm -f first")
        console.check("outage")
        with sqlite3.connect(master.home / "master.db") as database:
            database.execute("UPDATE audit_records SET kind = 'stop' WHERE sequence = 1")
        master.start()
        hold(sandbox, "rm -f second")
        expect(console.link("rm -f second")).to_be_visible()
        expect(console.main).not_to_contain_text("Not connected")
        expect(console.page.get_by_label("Comment")).to_have_value("half a thought")

        console.visit("audit")
        console.press("Verify the chain")
        console.shows("the chain is broken at record 1")
        client.revoke_key(key.key_id)
        console.shows("You were signed out: key 'desk' was revoked")
        console.sign_in(master.token)
        expect(console.button("Verify the chain")).to_be_visible()


@pytest.mark.long
def test_tabs_without_the_focus_leave_the_browsers_connections_free(open_console, client, sandbox):
    console = open_console()
    context = console.page.context
    context.add_init_script("document.hasFocus = () => false")  # Playwright gives every page the focus.
    others = [context.new_page() for _ in range(4)]
    for page in others:
        page.goto(console.page.url)
        expect(page.locator("main")).to_contain_text("Nothing needs you")
    hold(sandbox, "rm -f notes")
    for page in others:
        expect(page).to_have_title("(1) Inbox · Sandward")


@pytest.mark.long
def test_the_page_cant_be_framed_or_take_markup(browser, master):
    page = browser.new_page()
    page.goto(f"{master.url}/api/v1/health")
    with page.expect_event("requestfailed") as failed:
        page.evaluate(
            "document.body.append(Object.assign(document.createElement('iframe'), {src: '/console/'}))"
        )
    assert failed.value.failure == "net::ERR_BLOCKED_BY_RESPONSE"
    page.goto(f"{master.url}/console")
    assert (
        page.evaluate("() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.name } }")
        == "TypeError"
    )
    page.close()


def test_a_sign_out_that_the_master_never_hears_of_says_so(open_console):
    console = open_console()
    console.page.route("**/sessions:end", lambda route: route.abort())
    console.press("Sign out")
    expect(console.page.locator("body")).to_contain_text("the master could not end it")
    assert console.page.evaluate("JSON.parse(localStorage['sandward.session'] ?? 'null')") is None
