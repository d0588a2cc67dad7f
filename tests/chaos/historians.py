"""Clients that take checkpoints, undo, fork and pause. Each has its own chats, and so knows their files."""

import contextlib

from sandward.client import SandwardError
from tests.chaos.callers import Caller

_JOBS_IN_A_CHAT = 15


def policy_of(isolation):
    return {"filesystem": {"checkpoints": "auto"}, "isolation": isolation}


class Historian(Caller):
    def __init__(self, site, history, seed, enough, isolation):
        super().__init__(site, history, seed, enough)
        self.isolation = isolation
        # By chat and checkpoint: what its one file holds.
        self.saved = {}
        self._doubtful = set()

    def jobs(self):
        return {self.story: 1}

    def story(self):
        # A call that failed may yet have its effect, until its sandbox has ended.
        for chat in list(self._doubtful):
            self.history.record(
                "delete", chat, "", lambda chat=chat: self.client.delete(chat, allow_missing=True)
            )
            self._doubtful.remove(chat)
        chat = f"{self.name}-story-{self.jobs_done // _JOBS_IN_A_CHAT}"
        self._doubtful.add(chat)
        saved, create = self.saved.setdefault(chat, {}), self.client.create
        with self.history.record(
            "open", chat, "", lambda: create(chat, policy=policy_of(self.isolation))
        ) as sandbox:
            first, second = next(self.marks), next(self.marks)
            self._write(sandbox, first)
            taken = self.history.record(
                "checkpoint", chat, first, lambda: self.client.checkpoint(chat, first)
            )
            saved[taken.checkpoint_id] = first
            made = self._write(sandbox, second)
            saved |= {made: second} if made else {}
            older = self.choices.choice(list(saved))
            match self.choices.choice(["undo", "restore", "fork", "pause"]):
                case "undo" if made:
                    self._expect("undo", sandbox, first, lambda: self.client.undo(chat))
                case "restore":
                    self._expect("restore", sandbox, saved[older], lambda: self.client.undo(chat, to=older))
                case "fork":
                    self._doubtful.add(new := next(self.marks))
                    fork = self.history.record(
                        "fork", chat, new, lambda: self.client.fork(chat, new, checkpoint=older)
                    )
                    with fork:
                        self._expect("forked", fork, saved[older], dict)
                case "pause":
                    self._expect(
                        "pause", sandbox, second, lambda: (self.client.pause(chat), self.client.resume(chat))
                    )
        self._doubtful.remove(chat)

    def check_all(self, client):
        """With the faults over: each checkpoint that was acknowledged still gives its file."""
        for chat, saved in self.saved.items():
            client.delete(chat, allow_missing=True)
            with client.create(chat, policy=policy_of(self.isolation)) as sandbox:
                for checkpoint, mark in saved.items():
                    with contextlib.suppress(SandwardError):  # The history has it.
                        self._expect(
                            "kept", sandbox, mark, lambda c=chat, to=checkpoint: client.undo(c, to=to)
                        )

    def _write(self, sandbox, mark):
        def write():
            done = sandbox.execute(["dd", "of=state", "status=none"], stdin=mark)
            if (done.action.ticket_id or done.next_state().ticket_id) or done.wait().exit_code:
                raise SandwardError("there was no room for it, or for its checkpoint", "NO_SPACE")
            return done.action.result.checkpoint_id

        return self.history.record("change", sandbox.info.chat_id, mark, write)

    def _expect(self, name, sandbox, mark, step):
        def work():
            step()
            return sandbox.files.read("state").decode()

        self.history.record(name, sandbox.info.chat_id, mark, work, lambda found: {"found": found})
