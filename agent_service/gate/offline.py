"""Judges commands with no sandbox, as a new one with this workspace would."""

from agent_service.gate.bash.scanner import lines_before_error
from agent_service.gate.bash.scope import fresh_scope
from agent_service.gate.bash.syntax import CHECK_ARGV, is_complaint
from agent_service.gate.file_view import FileView, Folders, within
from agent_service.gate.findings import PastLimit
from agent_service.gate.judge import Judge
from agent_service.gate.values import UNKNOWN, from_outside
from agent_service.gate.verdict import RULED_OUT, Gate, Verdict
from sandward.policy.v1.policy_pb2 import Policy
from sandward.wire.boot import BASE_ENVIRONMENT, HOME, MAX_COMMAND_BYTES, WORKSPACE
from sandward.wire.text import whole

_HOSTS_OWN = ("/usr", "/bin", "/sbin", "/lib")
_NOWHERE = "/dev/null/none"


class OfflineGate:
    def __init__(self, policy: Policy, workspace: str, empty_folder: str) -> None:
        self._gate = Gate(policy)
        self._workspace = workspace or empty_folder
        self._empty_folder = empty_folder
        filesystem = policy.filesystem
        self._automatic = filesystem.checkpoints == filesystem.CHECKPOINTS_AUTO
        at_host_path = workspace and filesystem.workspace_path == filesystem.WORKSPACE_PATH_HOST
        folders = self._folders = Folders.of(filesystem, workspace if at_host_path else WORKSPACE)
        self._shared = (*_HOSTS_OWN, *folders.granted, *folders.staged, *filesystem.read_only.values)
        given = {
            name: UNKNOWN if "${" in value else from_outside(value)
            for name, value in policy.environment.items()
        }
        self._scope = fresh_scope(BASE_ENVIRONMENT | given, folders.workspace)

    def judge(self, script: str) -> Verdict:
        def subject(judge: Judge) -> None:
            if len(script.encode(errors="replace")) > MAX_COMMAND_BYTES:
                raise PastLimit(f"it is longer than {MAX_COMMAND_BYTES} bytes")
            judge.script(from_outside(script), self._scope, None)

        def verdict(checkpointed: tuple[str, ...]) -> Verdict:
            files = FileView(lambda path: False, self._folders, self._locate, checkpointed=checkpointed)
            return self._gate.judge(subject, files)

        plain = verdict(())
        if (
            plain.decision == "ask"
            and plain.unparsed
            and (before := _before_a_syntax_error(script)) is not None
        ):
            return self.judge(before) if before.strip() else RULED_OUT
        if plain.decision == "ask" and self._automatic:
            undoable = verdict(self._folders.in_checkpoints)
            return undoable.in_place_of(plain) if undoable.decision == "allow" else plain
        return plain

    def _locate(self, path: str) -> str:
        if within(path, WORKSPACE):
            return self._workspace + path.removeprefix(WORKSPACE)
        if path in ("/", "/tmp", HOME):
            return self._empty_folder
        return path if any(within(path, folder) for folder in self._shared) else _NOWHERE


def _before_a_syntax_error(script: str) -> str | None:
    import subprocess  # Agents load this module, and have another way to start a process.

    if "\0" in script or (before := lines_before_error(script)) is None:
        return None
    argv = [*CHECK_ARGV, "-c", "--", whole(script), "bash"]
    parsed = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, env={})
    return before if parsed.returncode >= 0 and is_complaint(parsed.stderr) else None
