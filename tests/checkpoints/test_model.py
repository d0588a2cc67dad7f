"""Random file operations, checkpoints, undos and forks, against a model: a tree for each state."""

import json
import random

import pytest

from sandward.client import NotFoundError
from tests.checkpoints.conftest import AUTO
from tests.support.calls import sh
from tests.support.trees import describe_inside

NAMES = ("a", "b", "c d", "\udcff")
# Each step is tried, and may well fail.
STEPS = r"""
import json, os, shutil, sys
for step, one, other, number in json.load(sys.stdin):
    try:
        if step == "write": open(one, "wb").write(str(number).encode() * (number % 3 and number))
        if step == "append": open(one, "ab").write(b"%d" % number)
        if step == "mkdir": os.makedirs(one)
        if step == "remove": shutil.rmtree(one, ignore_errors=True); os.unlink(one)
        if step == "rename": os.rename(one, other)
        if step == "symlink": os.symlink(os.path.basename(other), one)
        if step == "chmod": os.chmod(one, number & 0o277 | 0o500)
        if step == "utime": os.utime(one, ns=(0, number * 10**12 + 1), follow_symlinks=False)
    except OSError:
        pass
"""
KINDS = "write write write append mkdir mkdir remove rename symlink chmod utime"


class Chat:
    def __init__(self, sandbox):
        self.sandbox, self.id = sandbox, sandbox.info.chat_id
        self.tree = describe_inside(sandbox)
        # By checkpoint; and, for each change that an undo may revert, the tree before it.
        self.saved, self.undoable = {}, []

    def change(self, choices):
        def path():
            return "/".join(choices.choices(NAMES, k=choices.choice([1, 1, 2, 2, 3])))

        steps = [
            (choices.choice(KINDS.split()), path(), path(), choices.randrange(300_000)) for _ in range(6)
        ]
        done = self.sandbox.execute(["python3", "-c", STEPS], stdin=json.dumps(steps)).wait()
        before, self.tree = self.tree, describe_inside(self.sandbox)
        if made := done.action.result.checkpoint_id:
            self.saved[made] = self.tree
            self.undoable.append(before)
        assert done.exit_code == 0 and (
            made or without_folders_times(before) == without_folders_times(self.tree)
        )


def without_folders_times(tree):
    return {path: (mode, content and time, content) for path, (mode, time, content) in tree.items()}


@pytest.mark.parametrize(("seed", "ordinary_user"), [(1, False), (2, True), (3, False)])
@pytest.mark.long
def test_the_trees_agree(shared_master, chat, seed, ordinary_user):
    choices = random.Random(seed)
    with shared_master("process", **{"ordinary_user": True} if ordinary_user else {}).client() as client:
        chats = [Chat(client.create(chat, policy=AUTO))]
        for step in range(90):
            one = choices.choice(chats)
            match choices.choices(["change", "take", "undo", "to", "fork", "restart"], [12, 2, 5, 3, 1, 1])[
                0
            ]:
                case "change":
                    one.change(choices)
                case "take":
                    one.saved[client.checkpoint(one.id).checkpoint_id] = one.tree
                case "undo" if one.undoable:
                    undone = client.undo(one.id)
                    one.saved[undone.before.checkpoint_id], wanted = one.tree, one.undoable.pop()
                    # A folder keeps a time that something else has given it since.
                    one.tree = describe_inside(one.sandbox)
                    assert without_folders_times(one.tree) == without_folders_times(wanted), step
                case "undo":
                    with pytest.raises(NotFoundError):
                        client.undo(one.id)
                case "to" if one.saved:
                    client.undo(one.id, to=(target := choices.choice(list(one.saved))))
                    one.undoable.append(one.tree)
                    one.tree = one.saved[target]
                case "fork":
                    source = choices.choice(["", *one.saved])
                    chats.append(Chat(client.fork(one.id, f"{chat}-{step}", checkpoint=source)))
                    assert chats[-1].tree == one.saved.get(source, one.tree), step
                case "restart":
                    client.stop(one.id)
                    client.start(one.id)
                    sh(one.sandbox, "true")
            assert describe_inside(one.sandbox) == one.tree, step
        for each in chats:
            assert describe_inside(each.sandbox) == each.tree
            each.sandbox.close()
