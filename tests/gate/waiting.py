"""Waits until the master has heard of what an agent did."""

import itertools

from tests.support.processes import eventually


def hold(client, sandbox, command, **options):
    process = sandbox.execute(command, **options)
    while not process.action.ticket_id:
        assert not process.next_state().HasField("start_time"), process.action
    ticket_id = process.action.ticket_id
    eventually(lambda: ticket_id in [each.ticket_id for each in client.list_tickets()])
    return process, ticket_id


def asks(sandbox, script):
    process = sandbox.execute(script)
    while not (process.action.ticket_id or process.action.HasField("start_time")):
        process.next_state()
    if process.action.ticket_id:
        process.kill()
    else:
        process.wait()
    return bool(process.action.ticket_id)


def audit(client, chat, count):
    def since_first_action():
        return list(itertools.dropwhile(lambda each: each.kind == "stop", client.audit_records(chat_id=chat)))

    return eventually(lambda: len(found := since_first_action()) >= count and found)
