import os

import pytest

from agent_service.actions.output import OutputBudget, OutputLog, Stream
from agent_service.processes.lineage import Activity
from agent_service.processes.pipes import OutputPipe, drain

STARVED = Activity(ready=True, processor_seconds=7)


@pytest.mark.parametrize(
    ("second_look", "kept"),
    [(STARVED, 4), (Activity(False, 7), 0), (Activity(True, 7.1), 0)],
    ids=["starved", "asleep", "working"],
)
async def test_late_output_is_waited_for_only_while_its_writer_waits_for_a_processor(second_look, kept):
    reading, writing = os.pipe()
    log = OutputLog(OutputBudget(action_bytes=10**5, sandbox_bytes=10**6), lambda: None)
    pipe = OutputPipe(reading, Stream.STREAM_STDOUT, log)

    def looks():
        yield from (STARVED, second_look)
        os.write(writing, b"late")
        yield Activity(False, 7)

    await drain([pipe], looks().__next__)
    os.close(writing)
    await pipe.closed
    assert log.end == kept
