from agent_service.actions.output import OutputBudget, OutputLog, Stream


async def test_what_was_kept_for_a_reader_goes_when_it_leaves():
    log = OutputLog(OutputBudget(action_bytes=100_000, sandbox_bytes=10**6), lambda: None)
    with log.reader(0):
        for _ in range(5):
            log.append(Stream.STREAM_STDOUT, bytes(40_000))
        log.close()
        assert log.start == 0
    assert (log.start, log.end) == (120_000, 200_000)
