"""What a worker asks at each turn must not take longer as finished tasks pile up."""

import pytest

from master_service.repository import tasks


@pytest.mark.parametrize(
    ("query", "indexes"),
    [
        (tasks._RUNNING, ["tasks_by_claim"]),
        (tasks._BEGUN, ["tasks_by_begun"]),
        (tasks._TURNS, ["tasks_by_turn", "tasks_by_chat"]),
        (tasks._QUEUES_DUE, ["tasks_by_due_time"]),
        (tasks._due_query(False, False), ["tasks_by_turn"]),
        (tasks._overdue_query(False), ["tasks_by_due_time"]),
    ],
)
async def test_a_queues_query_goes_by_an_index_without_finished_tasks(opened, tmp_path, query, indexes):
    def plan(connection):
        compiled = query._compiled_for(connection, {})
        values = tuple(1 for _ in range(compiled.sql.count("?")))
        steps = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {compiled.sql}", values)
        return [each.detail for each in steps if " tasks" in each.detail]

    steps = await (await opened(tmp_path / "master.db")).transact(plan)
    assert [step.partition("INDEX ")[2].split(" ")[0] for step in steps] == indexes, steps
    assert all(step.startswith("SEARCH") for step in steps), steps
