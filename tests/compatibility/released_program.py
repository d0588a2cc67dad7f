"""A program written for e6ddfad, which runs on a release's own SDK. It is never brought up to date."""

import sys

from sandward.client import Client, NotFoundError, ToolCall

with Client(*sys.argv[1:]) as client:
    with client.create(
        "program", policy={"commands": {"rules": [{"match": "date", "decision": "ask"}]}}
    ) as box:
        box.files.write("a.txt", "one\n")
        assert box.execute("cat a.txt; exit 3").wait().exit_code == 3
        assert "one" in box.execute(ToolCall(name="read", arguments='{"path": "a.txt"}')).wait().text
        assert box.run("echo reported").action.result.exit_code == 0
        box.renew(60)

        held = box.execute("date -d @0 +%Y")
        event = next(each for each in client.watch_tickets() if each.HasField("ticket"))
        client.approve(event.ticket.ticket_id)
        assert held.wait().text == "1970\n"

    assert "program" in [each.chat_id for each in client.list_sandboxes()]
    assert "decision" in [each.kind for each in client.audit_records(chat_id="program")]
    client.stop("program")
    client.start("program")
    client.delete("program")
    try:
        client.connect("never made")
    except NotFoundError as error:
        assert error.reason == "SANDBOX_NOT_FOUND"
    else:
        sys.exit("a chat that was never made has a sandbox")

    task = client.wait_for_task(client.submit_task("help").task_id, until_human=True)
    client.resolve_task(task.task_id, "done")
    print(client.wait_for_task(task.task_id).status)
