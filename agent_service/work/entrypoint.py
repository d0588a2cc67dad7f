"""Keeps the policy's entrypoint running. Each run is an action, so its output can be read like any."""

import asyncio
import contextlib
import shlex
import time

from agent_service.actions.action import Action, Kind
from agent_service.actions.dispatcher import Dispatcher
from agent_service.actions.workspace import workspace
from agent_service.gate.findings import Finding, Risk
from agent_service.gate.judge import Judge
from agent_service.network.ports import Ports
from agent_service.processes.command import Command
from agent_service.processes.launch import Launch
from agent_service.processes.spawner import Spawner
from agent_service.reports.cleaning import clean
from agent_service.startup.profile import Profile
from sandward.wire.errors import Refusal

_FIRST_BACKOFF_SECONDS = 0.1
# A run that lasts this long also resets the backoff.
_MAX_BACKOFF_SECONDS = 30
_RUNS_BEFORE_GIVING_UP = 3
_POLL_SECONDS = 0.02
_LAST_OUTPUT_BYTES = 800


class _Run(Command):
    is_checkpointed = False

    def submit_to(self, judge: Judge) -> None:
        judge.findings.append(
            Finding(Risk.P2, "entrypoint", "is the policy's own entrypoint", self.summary[:300], "allow")
        )


class Entrypoint:
    def __init__(self, profile: Profile, dispatcher: Dispatcher, spawner: Spawner, ports: Ports) -> None:
        self._profile = profile
        self._dispatcher = dispatcher
        self._spawner = spawner
        self._ports = ports
        self._ended_runs = 0
        self._latest: Action | None = None
        self._last_ended: Action | None = None
        self._supervisor: asyncio.Task[None] | None = None

    def start(self) -> None:
        if self._profile.policy.entrypoint.argv:
            self._supervisor = asyncio.create_task(self._supervise())

    async def failure_to_start(self) -> str:
        """Waits for the port. Empty if it answers."""
        settings = self._profile.policy.entrypoint
        seconds = settings.ready_timeout.ToMilliseconds() / 1000
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._ended_runs < _RUNS_BEFORE_GIVING_UP:
                    with contextlib.suppress(Refusal):
                        async with self._ports.connect(settings.port):
                            return ""
                    await asyncio.sleep(_POLL_SECONDS)
        if self._ended_runs >= _RUNS_BEFORE_GIVING_UP and (run := self._last_ended):
            result = run.message().result
            what = f"ended {self._ended_runs} times ({result.message or f'exit code {result.exit_code}'})"
        else:
            run, what = self._latest, f"did not open port {settings.port} within {seconds:g} s"
        output = (
            clean(run.output.retained(run.output.end - _LAST_OUTPUT_BYTES, run.output.end)) if run else ""
        )
        return f"the entrypoint {what}; its last output:\n{output.strip() or '(none)'}"

    async def _run_once(self, command: Command) -> None:
        run = self._latest = self._dispatcher.submit(lambda: command, "", self._profile.policy.entrypoint)
        await run.finished()
        await command.cancel(run)  # What it left behind may hold the port.
        self._last_ended, self._ended_runs = run, self._ended_runs + 1

    async def _supervise(self) -> None:
        settings = self._profile.policy.entrypoint
        launch = Launch(list(settings.argv), workspace.path, self._profile.environment)
        backoff = _FIRST_BACKOFF_SECONDS
        while True:
            started = time.monotonic()
            with contextlib.suppress(
                Refusal
            ):  # The audit buffer is full, or the sandbox is paused or stopping.
                await self._run_once(
                    _Run(launch, shlex.join(launch.argv), self._spawner, Kind.KIND_ENTRYPOINT)
                )
            if time.monotonic() - started > _MAX_BACKOFF_SECONDS:
                backoff = _FIRST_BACKOFF_SECONDS
            await asyncio.sleep(backoff)
            backoff = min(2 * backoff, _MAX_BACKOFF_SECONDS)
