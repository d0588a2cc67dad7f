"""What the clients do while faults strike. Each effect leaves a mark that no other does."""

import asyncio
import contextlib
import functools
import itertools
import random
import threading

from sandward.client import SandwardError, UnavailableError
from sandward.handlers import AgentError
from tests.chaos.bystanders import SUBMITTER

# In the caller's folder, which is not on the small disk: a line for each time that a command ran.
RAN = "ran"
_RETRY_SECONDS = 0.05


def handler(history):
    async def run(task):
        attempt = f"{task.id} {task.status} {task.attempt}"
        history.note("delivery", attempt, key=task.idempotency_key)
        if task.chat_id == SUBMITTER:
            return {"text": task.input}
        choices = random.Random(f"{task.input} {task.status} {task.attempt}")
        await asyncio.sleep(choices.choice([0, 0.05, 1]))  # So that a kill finds some in flight.
        if choices.random() < 0.6:
            raise AgentError("unlucky")
        return {"text": task.input}

    return run


class Caller(threading.Thread):
    """All of them use the same few chats, so that they race."""

    def __init__(self, site, history, seed, enough):
        super().__init__(name=seed, daemon=True)
        self.site, self.history, self.enough = site, history, enough
        self.choices = random.Random(seed)
        self.marks = map(f"{seed}-{{}}".format, itertools.count())
        self.client = site.master.client()
        self.tasks = []
        self.jobs_done = 0

    def jobs(self):
        return {self.commands: 10, self.changes: 2, self.task: 4, self.delete: 0.5, self.passing_chat: 1}

    def run(self):
        jobs = self.jobs()
        with self.client:
            while not self.enough.is_set():
                try:
                    self.choices.choices(list(jobs), list(jobs.values()))[0]()
                    self.jobs_done += 1
                except SandwardError:
                    self.enough.wait(_RETRY_SECONDS)

    def commands(self):
        with self.leased(self.pick(staged=False)) as sandbox:
            for step in self.choices.choices([self.renew, self.execute, self.held, self.write], k=4):
                step(sandbox, sandbox.info.chat_id, next(self.marks))

    def renew(self, sandbox, chat, mark):
        self.history.record("renew", chat, sandbox.lease.lease_id, sandbox.renew, _expiry)
        self.history.record(
            "leases",
            chat,
            "",
            lambda: self.client.list_leases(chat),
            lambda leases: {each.lease_id: _expiry(each)["expiry"] for each in leases},
        )

    def execute(self, sandbox, chat, mark):
        def execute():
            return sandbox.execute(f"sleep 0.02; echo {mark} >> {RAN}", request_id=mark).wait()

        for _ in range(2):  # The second time is a caller who missed the answer.
            with contextlib.suppress(UnavailableError):
                self.history.record("execute", chat, mark, execute, functools.partial(_outcome, sandbox))

    def held(self, sandbox, chat, mark):
        def hold():
            process = sandbox.execute(f"echo {mark} >> {RAN}; rm -f victim", request_id=mark)
            while not process.action.ticket_id and not process.next_state().HasField("start_time"):
                if process.action.HasField("result"):
                    break
            return process

        process = self.history.record(
            "hold", chat, mark, hold, lambda each: {"ticket": each.action.ticket_id}
        )
        if self.decide(chat, mark, process.action.ticket_id):
            self.history.record("execute", chat, mark, process.wait, functools.partial(_outcome, sandbox))
        else:
            process.detach()

    def write(self, sandbox, chat, mark):
        self.history.record("write", chat, mark, lambda: sandbox.files.write(f"/chat/{mark}", mark))

    def changes(self):
        chat, mark = self.pick(staged=True), next(self.marks)
        with self.leased(chat) as sandbox:
            self.history.record("stage", chat, mark, lambda: sandbox.files.write(mark, mark))
            ticket = self.history.record(
                "propose",
                chat,
                mark,
                lambda: self.client.apply_changes(chat, mark),
                lambda ticket: {"ticket": ticket.ticket_id},
            )
            self.decide(chat, mark, ticket.ticket_id)

    def decide(self, chat, mark, ticket_id):
        """Whether it was decided: some tickets are never answered."""
        if (verb := self.choices.choice(["approve", "approve", "approve", "reject", None])) is None:
            return False
        for _ in range(2):
            self.insist(
                verb,
                chat,
                mark,
                lambda: getattr(self.client, verb)(ticket_id),
                lambda _: {"ticket": ticket_id},
            )
        return True

    def task(self):
        mark = next(self.marks)
        for _ in range(2):
            task = self.insist(
                "submit", "", mark, lambda: self.client.submit_task(mark, request_id=mark), _progress
            )
        self.tasks = [*self.tasks[-3:], task.task_id]
        self.history.record("task", "", "", lambda: self.client.get_task(self.tasks[0]), _progress)

    def delete(self):
        chat = self.choices.choice(list(self.site.chats))
        self.history.record("delete", chat, "", lambda: self.client.delete(chat))

    def passing_chat(self):
        """It may get a spare from the pool, and its sandbox ends with its lease."""
        chat = next(self.marks)
        with self.leased(chat) as sandbox:
            self.write(sandbox, chat, next(self.marks))

    @contextlib.contextmanager
    def leased(self, chat):
        sandbox = self.history.record(
            "create",
            chat,
            "",
            lambda: self.site.create(self.client, chat),
            lambda made: {
                "sandbox": made.info.sandbox_id,
                "lease": made.lease.lease_id,
                **_expiry(made.lease),
            },
        )
        try:
            yield sandbox
        finally:
            # A lease that is left keeps the sandbox for the next caller.
            if chat not in self.site.chats or self.choices.random() < 0.8:
                self.history.record("release", chat, sandbox.lease.lease_id, sandbox.close)

    def insist(self, name, chat, subject, work, facts):
        """A ticket takes a moment to reach the master, and an outage a while to end."""
        for _ in range(40):
            try:
                return self.history.record(name, chat, subject, work, facts)
            except SandwardError as error:
                if not (isinstance(error, UnavailableError) or error.reason == "TICKET_NOT_FOUND"):
                    raise
                self.enough.wait(_RETRY_SECONDS)
        return self.history.record(name, chat, subject, work, facts)

    def pick(self, *, staged):
        return self.choices.choice([chat for chat in self.site.chats if ("staged" in chat) == staged])


def _expiry(lease):
    return {"expiry": lease.expire_time.ToMilliseconds()}


def _outcome(sandbox, done):
    return {"exit_code": done.exit_code, "sandbox": sandbox.info.sandbox_id, "action": done.action.action_id}


def _progress(task):
    finished = [f"{task.task_id} AGENT_{each.agent.upper()}_WORKING {each.number}" for each in task.history]
    return {"task": task.task_id, "finished": finished}
