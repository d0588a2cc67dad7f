"""Judges commands with no sandbox, as a new one with this workspace would."""

from agent_service.gate.bash.scope import fresh_scope
from agent_service.gate.file_view import FileView, Folders, within
from agent_service.gate.findings import PastLimit
from agent_service.gate.judge import Judge
from agent_service.gate.values import from_outside
from agent_service.gate.verdict import Gate, Verdict
from sandward.policy.v1.policy_pb2 import Policy
from sandward.wire.boot import BASE_ENVIRONMENT, HOME, MAX_COMMAND_BYTES, WORKSPACE

_HOSTS_OWN = ("/usr", "/bin", "/sbin", "/lib")
_NOWHERE = "/dev/null/none"


class OfflineGate:
    def __init__(self, policy: Policy, workspace: str, empty_folder: str) -> None:
        self._gate = Gate(policy.commands)
        self._workspace = workspace or empty_folder
        self._empty_folder = empty_folder
        filesystem = policy.filesystem
        self._automatic = filesystem.checkpoints == filesystem.CHECKPOINTS_AUTO
        at_host_path = workspace and filesystem.workspace_path == filesystem.WORKSPACE_PATH_HOST
        folders = self._folders = Folders.of(filesystem, workspace if at_host_path else WORKSPACE)
        self._shared = (*_HOSTS_OWN, *folders.granted, *folders.staged, *filesystem.read_only.values)
        self._scope = fresh_scope(BASE_ENVIRONMENT, folders.workspace)

    def judge(self, script: str) -> Verdict:
        def subject(judge: Judge) -> None:
            if len(script.encode(errors="replace")) > MAX_COMMAND_BYTES:
                raise PastLimit(f"it is longer than {MAX_COMMAND_BYTES} bytes")
            judge.script(from_outside(script), self._scope, None)

        def verdict(checkpointed: tuple[str, ...]) -> Verdict:
            files = FileView(lambda path: False, self._folders, self._locate, checkpointed=checkpointed)
            return self._gate.judge(subject, files)

        if (plain := verdict(())).decision == "ask" and self._automatic:
            undoable = verdict(self._folders.in_checkpoints)
            return undoable.in_place_of(plain) if undoable.decision == "allow" else plain
        return plain

    def _locate(self, path: str) -> str:
        if within(path, WORKSPACE):
            return self._workspace + path.removeprefix(WORKSPACE)
        if path in ("/", "/tmp", HOME):
            return self._empty_folder
        return path if any(within(path, folder) for folder in self._shared) else _NOWHERE
